"""What users stored with farwatch 0.1.0 opens whole.

`version-1/` is what its daemon and console left after a signed config, one delivered event, one event made during an
outage, and a disarming.
"""

import contextlib
import json
import shutil
import sqlite3
import zlib
from pathlib import Path

import pytest

from farwatch.edge.config import Config
from farwatch.edge.config.device import load_device
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.fleet.good_config import last_good
from farwatch.edge.protocol.events import EventPicture
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.filters import HistoryFilter
from farwatch.tools.hub.history import History
from farwatch.tools.synthetic.walk import walk
from support.broker import eventually
from support.daemon import running
from support.delivery import opened, stored, waiting
from support.disks import blocks_with, small_disk, spoil
from support.messages import event
from support.video import write_video


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored/version-1", tmp_path / "site")


def queued(state):
    with contextlib.closing(sqlite3.connect(state / "outbox.sqlite")) as database:
        return [(topic.decode(), payload) for topic, payload in database.execute("SELECT topic, payload FROM queue")]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_config_and_the_fleets_signed_config_are_in_force(site):
    good = last_good(load_device(site / "cam.toml"))
    config = good.device.config
    assert (good.fault, sorted(config.zones), config.events.lost_s) == (None, ["gate", "neighbour"], 0.5)
    assert (config.outbox.quota_mb, config.mqtt.last_snapshot, config.zones["neighbour"].privacy) == (50, True, True)


def test_an_upgraded_daemon_sends_what_waited_stays_disarmed_and_leaves_the_evidence(site, broker, heard):
    (site / "cam.toml").write_text((site / "cam.toml").read_text().replace("mqtt://broker", broker.url))
    write_video(site / "walk.mkv", walk(20, range(0)), fps=20)
    before, evidence = queued(site / "state"), contents(site / "state/evidence")

    def sent():
        return [(message.topic.removeprefix("farwatch/cam/"), message.payload) for message in list(heard.messages)]

    with running(site / "cam.toml") as daemon:
        eventually(lambda: set(before) <= set(sent()) and heard.json("health") and heard.json("reported"), 120)
        eventually(lambda: not daemon._frames.uplink.waiting)  # a picture's file has another name until it is answered
    health, report = heard.json("health")[-1], heard.json("reported")[-1]
    assert (health["armed"], health["seq"], health["problems"], report["revision"]) == (False, 4, [], 3)
    assert (len(before), heard.payloads("event")) == (4, [payload for topic, payload in before if topic == "event"])
    assert contents(site / "state/evidence") == evidence


def test_the_outbox_goes_on_counting_and_hands_over_armed(site):
    with opened(site / "state") as outbox:
        stored(outbox, event("end"))
        assert (waiting(outbox), outbox.problems, outbox.state.spent_bytes > 200_000) == ([3, 4, 5], [], True)
        assert [message.seq for message in outbox.find(outbox.state.stream, 1, 9, 9)] == [3, 4, 5]
    assert not Arming(site / "state").armed


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_the_outbox_is_read_whole_on_a_disk_that_is_full_or_read_only(site, tmp_path, fault):
    with small_disk(tmp_path / "disk", 2) as disk:
        state = shutil.copytree(site / "state", disk.folder / "state")
        disk.fill() if fault == "full" else disk.remount("ro")
        with opened(state) as outbox:
            assert (waiting(outbox), outbox.health.pictures, Arming(state).armed) == ([3, 4], 2, False)
        with opened(state) as outbox:
            assert (waiting(outbox), Arming(state).armed) == ([3, 4], False)
            assert outbox.health.pictures + outbox.health.dropped["picture"] == 2


@pytest.mark.parametrize("other_block", [0, 1, -1])
def test_two_bad_blocks_in_an_outbox_cost_only_their_own_messages(site, other_block):
    path, payloads = site / "state/outbox.sqlite", [event("end", seq=seq).model_dump_json() for seq in range(5, 405)]
    rows = [(data, zlib.crc32(data, zlib.crc32(b"event"))) for data in map(str.encode, payloads)]
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executemany("INSERT INTO queue VALUES (NULL, 0, 3, CAST('event' AS BLOB), ?, ?)", rows)
        database.execute("UPDATE counters SET value = 404 WHERE name = 'seq'")
    blocks = blocks_with(path, b'"type":"end"')
    spoil(path, [blocks[10], blocks[-1] if other_block < 0 else other_block])
    whole = [seq for seq, payload in enumerate(payloads, 5) if payload.encode() in path.read_bytes()]
    with opened(site / "state") as outbox:
        assert [seq for seq in waiting(outbox) if seq >= 5] == whole
        assert outbox.health.dropped["damaged"] >= 400 - len(whole) > 0
        assert "damaged" in outbox.problems[0]


def test_the_evidence_is_taken_over_in_its_order(site):
    folders = sorted((site / "state/evidence").iterdir())
    store = EvidenceStore(site / "state", Config(evidence={"quota_mb": 0.13}))
    assert store.events() == [folder.name[-32:] for folder in folders]
    store.add("snapshot", EventPicture("a" * 32, 1, bytes(50_000)), to_send=False)
    store.close()
    names = sorted(folder.name for folder in (site / "state/evidence").iterdir())
    assert names == [folders[1].name, f"v1-00000003-{'a' * 32}"]


def test_the_consoles_history_shows_what_it_showed(site):
    def holds(now, then):
        return all(holds(now[key], then[key]) for key in then) if isinstance(then, dict) else now == then

    then = json.loads((site / "console/entries.json").read_text())
    with contextlib.closing(Database(site / "console/history.sqlite")) as database:
        history = History(database)
        entries = json.loads(json.dumps(history.entries(HistoryFilter())))
        assert database.value("SELECT alerts FROM sessions") == f"farwatch-console-{then['session']}-alerts"
        assert len(entries) == len(then["entries"])
        assert all(map(holds, entries, then["entries"]))
        (snapshot,) = (entry["snapshot"] for entry in entries if entry.get("snapshot"))
        assert history.picture(snapshot) == next(site.rglob("snapshot-*.jpg")).read_bytes()
        alert = next(entry for entry in entries if entry["kind"] == "alert")
        assert history.mark(alert["number"], "false")
        assert history.tallies(0)[alert["device"]].false == 1
        assert [found["number"] for found in history.entries(HistoryFilter(event=alert["latest"]["event"]))] == [
            alert["number"]
        ]
        history.add_event(event(device="old", seq=2, time="2026-12-01T00:00:00Z"), 2e9)
        assert [(e["first"], e["last"]) for e in history.entries(HistoryFilter()) if e["kind"] == "gap"] == [(3, 3)]
