"""What the relay and the console of 0.2.0 stored. It had told one alert, and owed another and a camera's fault."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.errors import InputError
from farwatch.tools.hub.carry_over import take_over_relay
from farwatch.tools.hub.filters import HistoryFilter
from farwatch.tools.hub.hub import Hub
from farwatch.tools.notify import pacing
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.relay import Relay
from farwatch.tools.notify.routes import load_routes
from farwatch.tools.notify.store import Store
from farwatch.tools.subscriber.subscription import Subscription
from support.broker import eventually
from support.people import Cameras, jpeg_of, webhook

STORED = Path(__file__).parent / "version-2"


@pytest.fixture
def old(tmp_path):
    for name in ("notify", "console"):
        shutil.copytree(STORED / name, tmp_path / name)
    return tmp_path


def first_value(path, query):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchone()[0]


def leave_session(broker, client_id):
    link = Subscription(MqttSettings(url=broker.url), client_id, {"farwatch/+/event": 1}, print, session_s=600)
    with contextlib.closing(link):
        link.start()
        eventually(lambda: link.connected)


def test_the_console_shows_what_it_showed(old):
    def holds(now, then):
        return all(holds(now[key], then[key]) for key in then) if isinstance(then, dict) else now == then

    birth = first_value(old / "console/progress.sqlite", "SELECT time FROM birth")
    with Hub(MqttSettings(url="mqtt://127.0.0.1"), old / "console") as hub:
        entries = json.loads(json.dumps(hub.history.entries(HistoryFilter())))
        for now, then in zip(entries, json.loads((old / "console/entries.json").read_text()), strict=True):
            assert holds(now, then)
            assert (now["level"], now["label"]) == ("confirmed", "unknown")
            assert hub.history.picture(now["snapshot"]) == jpeg_of(now["latest"]["event"])
        assert len({entry["incident"] for entry in entries}) == 2
        assert hub.cameras["mast"].health.reason == "covered"
        assert hub.database.run("SELECT time FROM birth") == [(birth,)]
    assert [path.name for path in old.glob("console/*.sqlite")] == ["history.sqlite"]


@pytest.mark.parametrize("is_relay_upgraded", [False, True])
def test_the_hub_tells_what_was_owed_and_what_the_broker_kept(old, broker, heard, monkeypatch, is_relay_upgraded):
    monkeypatch.setattr(pacing, "PICTURE_WAIT_S", 0)
    monkeypatch.setattr(pacing, "_QUIET_S", 0)
    cameras, settings, pushes = Cameras(heard), MqttSettings(url=broker.url), []
    for _ in range(2):
        next(cameras.seqs["mast"])
    leave_session(
        broker, f"farwatch-console-{first_value(old / 'console/history.sqlite', 'SELECT * FROM session')}-alerts"
    )
    cameras.send("start", "heard-by-the-relay", "gate")
    leave_session(broker, f"farwatch-notify-{first_value(old / 'notify/notify.sqlite', 'SELECT * FROM session')}")
    cameras.send("start", "meantime")
    if is_relay_upgraded:
        with Hub(settings, old / "notify") as hub:
            Relay(hub, Audience(load_routes(None, {}, {})))

    with webhook(lambda push: (pushes.append(push) or 200, {})) as url, Hub(settings, old / "console") as hub:
        take_over_relay(hub.database, old / "notify")
        with Relay(hub, Audience(load_routes(None, {}, {"to": [url]}))), hub.listening():
            eventually(lambda: len(pushes) == 3 and len(hub.history.entries(HistoryFilter())) == 4)
        assert Store(hub.database, hub.history).told_faults() == [("mast", "blind", "The reason: covered")]
    titles = {push["title"].removeprefix("Late: "): push for push in pushes}
    assert set(titles) == {"Movement at mast, 840 m east", "mast is blind", "Movement at mast"}
    assert "in gate: event owed" in titles["Movement at mast, 840 m east"]["message"]
    assert titles["Movement at mast, 840 m east"]["attachments"]
    assert "event meantime" in titles["Movement at mast"]["message"]
    assert not list(old.glob("notify/*.sqlite*"))


def test_a_kill_before_the_old_file_is_deleted_repeats_nothing(old):
    for _ in range(2):
        shutil.copytree(STORED / "notify", old / "notify", dirs_exist_ok=True)
        with Hub(MqttSettings(url="mqtt://127.0.0.1"), old / "console") as hub:
            take_over_relay(hub.database, old / "notify")
            assert hub.database.run("SELECT event, body NOTNULL FROM news") == [(None, 0), ("owed", 1), (None, 1)]
            assert hub.database.value("SELECT count(*) FROM pictures") == 2


@pytest.mark.parametrize("cause", ["not a database", "version 2, from a later farwatch"])
def test_a_relays_file_that_cannot_be_read_is_refused_and_left_alone(old, cause):
    path = old / "notify/notify.sqlite"
    if "later" in cause:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2")
    else:
        path.write_bytes(b"?" * 4096)
    before = path.read_bytes()
    with Hub(MqttSettings(url="mqtt://127.0.0.1"), old / "console") as hub, pytest.raises(InputError, match=cause):
        take_over_relay(hub.database, old / "notify")
    assert path.read_bytes() == before
