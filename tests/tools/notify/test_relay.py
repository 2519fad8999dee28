"""The relay between a real broker and real ntfy and SMTP servers. Its clock for faults is in the test's hands."""

import contextlib
import json
import socket
import threading
import time
from datetime import datetime, timedelta, timezone

import pytest
import tomlkit

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.bench.loopback import HOST
from farwatch.tools.hub.database import DatabaseError
from farwatch.tools.hub.hub import Hub
from farwatch.tools.notify import pacing, sender
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.relay import Relay
from farwatch.tools.notify.routes import load_routes
from farwatch.tools.notify.store import Store
from support.broker import eventually
from support.people import Cameras, MailServer, jpeg_of, ntfy_server, webhook

PLACE = {"bearing_deg": 91.26, "range_m": 840.2, "latitude": 35.001, "longitude": -115.99, "height_m": 1.8}


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(pacing, "_QUIET_S", 0.3)
    monkeypatch.setattr(sender, "_PAUSES_S", (0.05, 0.2))
    monkeypatch.setattr(sender, "_PAUSES_WHEN_REFUSED_S", (0.05, 0.2))


@pytest.fixture
def ntfy(tmp_path):
    with ntfy_server(tmp_path) as server:
        yield server


@pytest.fixture
def cameras(heard):
    return Cameras(heard)


@pytest.fixture
def relay(tmp_path, broker):
    @contextlib.contextmanager
    def relay(*urls, routes=None, **file):
        """Each event is told, as these tests are of the sending. The hub's own are of incidents."""
        routes = (routes or {}) | ({"all": {"to": urls}} if urls else {})
        file["routes"] = {name: {"quiet_s": 0} | route for name, route in routes.items()}
        (tmp_path / "routes.toml").write_text(tomlkit.dumps(file))
        audience = Audience(load_routes(tmp_path / "routes.toml", {}, {}))
        with Hub(MqttSettings(url=broker.url), tmp_path) as hub, Relay(hub, audience) as running, hub.listening():
            eventually(lambda: not hub.fault)
            yield running

    return relay


def awaited(ntfy, name, topic="all"):
    """Every message so far, once one has this event's id."""
    eventually(lambda: any(name[:8] in message["message"] for message in ntfy.messages(topic)))
    return ntfy.messages(topic)


def titles_after(running, ntfy, count):
    """Let the relay's time pass until there are so many notifications."""
    eventually(lambda: running.tend(1) or len(ntfy.messages("all")) >= count)
    return [message["title"] for message in ntfy.messages("all")]


def waiting(running):
    (person,) = running._audience.destinations
    return running._store.owed(person.id, None, time.time(), 999)


def test_an_alert_says_what_and_where_with_its_own_picture(relay, ntfy, cameras):
    when, file = datetime.now(timezone.utc), {"console": "https://console.example.org/", "time_zone": "Asia/Tokyo"}
    with MailServer() as mail, relay(ntfy.url("all"), mail.url(), **file):
        cameras.snapshot(other := new_id())
        name = cameras.alert(time=when, zones=["gate"], position=PLACE)
        cameras.send("update", name)
        cameras.send("end", name)
        cameras.send("start", other)
        eventually(lambda: len(mail.messages) == len(ntfy.messages("all")) == 2)
    by_event = {message["message"].split("event ")[1][:8]: message for message in ntfy.messages("all")}
    first, second, local = by_event[name[:8]], by_event[other[:8]], when + timedelta(hours=9)
    assert (first["title"], "icon" in first) == ("Movement at mast, 840 m east", False)
    assert first["message"].splitlines() == [
        f"mast, in gate: event {name[:8]}",
        f"{local:%H:%M:%S} JST, {local:%a} {local.day} {local:%b}",
        "840 m away, bearing 91.3° (E), 1.8 m tall",
        "https://www.openstreetmap.org/?mlat=35.001000&mlon=-115.990000#map=16/35.001000/-115.990000",
        f"https://console.example.org/#/alerts/{name}",
    ]
    assert (ntfy.picture(first), ntfy.picture(second)) == (jpeg_of(name), jpeg_of(other))
    (letter,) = (letter for letter in mail.messages if name[:8] in letter.get_body().get_content())
    assert [part.get_content() for part in letter.iter_attachments()] == [jpeg_of(name)]


def test_an_alert_whose_picture_never_comes_goes_without_and_holds_up_no_other(relay, ntfy, cameras, monkeypatch):
    monkeypatch.setattr(pacing, "PICTURE_WAIT_S", 600)
    with relay(ntfy.url("all")):
        cameras.send("start", bare := new_id())
        assert len(awaited(ntfy, cameras.alert())) == 1
        monkeypatch.setattr(pacing, "PICTURE_WAIT_S", 0)
        assert ntfy.picture(awaited(ntfy, bare)[1]) is None


def test_a_server_that_takes_no_attachments_still_gets_the_text(relay, cameras, tmp_path):
    with ntfy_server(tmp_path, attachments=False) as ntfy, relay(ntfy.url("all")):
        assert len(awaited(ntfy, cameras.alert())) == 1


def test_nothing_is_lost_or_told_twice_through_each_restart(relay, ntfy, cameras, broker, heard):
    with relay(ntfy.url("all")) as running:
        names = [cameras.alert()]
        awaited(ntfy, names[-1])
        eventually(lambda: not waiting(running))  # ntfy lists a message before it answers for it
        ntfy.stop()
        names.append(cameras.alert())
        eventually(lambda: "cannot be reached" in str(running.faults))
    names.append(cameras.alert())
    broker.stop()
    eventually(lambda: not heard.client.is_connected())
    broker.start()
    eventually(heard.client.is_connected)
    with relay(ntfy.url("all")):
        ntfy.start()
        cameras.send("end", names[0])
        names.append(cameras.alert())
        for name in names:
            text = "\n".join(message["message"].partition("The picture")[0] for message in awaited(ntfy, name))
    assert [text.count(name[:8]) for name in names] == [1] * 4


@pytest.mark.slow
def test_a_backlog_is_one_digest_that_names_each_event_and_says_it_is_late(relay, ntfy, cameras, monkeypatch):
    monkeypatch.setattr(pacing, "_QUIET_S", 600)
    monkeypatch.setattr(pacing, "_LONGEST_GATHERING_S", 600)
    with relay(ntfy.url("all")) as running:
        names = [cameras.alert(time=datetime.now(timezone.utc) - timedelta(hours=3)) for _ in range(100)]
        eventually(lambda: sum(owed.has_picture for owed in waiting(running)) == 100)
        monkeypatch.setattr(pacing, "_QUIET_S", 0)
        (digest,) = awaited(ntfy, names[-1])
    assert digest["title"] == "Late: 100 alerts at mast"
    assert all(name[:8] in digest["message"] for name in names)
    assert digest["message"].endswith(f"late by 3 h\nThe picture is of {names[-1][:8]}.")
    assert ntfy.picture(digest) == jpeg_of(names[-1])


def test_a_destination_that_hangs_holds_up_no_other(relay, ntfy, cameras):
    with socket.create_server((HOST, 0)) as deaf, relay(f"json://{HOST}:{deaf.getsockname()[1]}/", ntfy.url("all")):
        first = cameras.alert()
        with deaf.accept()[0]:
            awaited(ntfy, first)
            assert len(awaited(ntfy, cameras.alert())) == 2
            deaf.close()


@pytest.mark.parametrize(("headers", "least_s"), [({"Retry-After": "1"}, 1), ({"Retry-After": "soon"}, 0.03)])
def test_a_rate_limit_is_waited_out_and_costs_no_picture(relay, cameras, headers, least_s):
    requests = []

    def answer(request):
        requests.append((time.monotonic(), request))
        return (429, headers) if len(requests) == 1 else (200, {})

    with webhook(answer) as url, relay(url):
        cameras.alert()
        eventually(lambda: len(requests) == 2)
    assert requests[1][0] - requests[0][0] >= least_s
    assert requests[1][1]["attachments"]


def test_a_stop_waits_for_a_notification_that_is_on_its_way(relay, cameras):
    requests, stopping = [], threading.Event()

    def answer(request):
        requests.append(request["message"])
        stopping.wait()
        return 200, {}

    with webhook(answer) as url:
        with relay(url):
            cameras.alert()
            eventually(lambda: requests)
            threading.Timer(0.3, stopping.set).start()
        with relay(url):
            second = cameras.alert()
            eventually(lambda: second[:8] in requests[-1])
    assert len(requests) == 2


def test_a_full_disk_loses_nothing_and_repeats_nothing(relay, ntfy, cameras, monkeypatch):
    def fail_at_first(name):
        method, failures = getattr(Store, name), iter(range(2))

        def failing(*arguments):
            if next(failures, None) is not None:
                raise DatabaseError("the disk is full")
            return method(*arguments)

        monkeypatch.setattr(Store, name, failing)

    fail_at_first("owe")
    fail_at_first("note_told")
    with relay(ntfy.url("all")):
        awaited(ntfy, cameras.alert())
        assert len(awaited(ntfy, cameras.alert())) == 2


def test_a_url_that_is_put_right_gets_what_the_wrong_one_was_owed(relay, ntfy, cameras):
    with webhook(lambda _: (401, {})) as wrong, relay(wrong, ntfy.url("other")) as running:
        awaited(ntfy, name := cameras.alert(), "other")
        eventually(lambda: "401 Unauthorized" in str(running.faults))
    with relay(ntfy.url("all"), ntfy.url("other")):
        assert ntfy.picture(*awaited(ntfy, name)) == jpeg_of(name)
    assert len(ntfy.messages("other")) == 1


def test_a_route_for_a_zone_is_told_when_a_target_enters_it(relay, ntfy, cameras):
    routes = {"gate": {"to": [ntfy.url("gate")], "cameras": ["north-*"], "zones": ["Gate"]}}
    with relay(ntfy.url("all"), routes=routes):
        awaited(ntfy, cameras.alert("south", zones=["gate"]))
        awaited(ntfy, cameras.alert("north-1", zones=["road"]))
        awaited(ntfy, name := cameras.alert("north-1"))
        cameras.send("update", name, "north-1", zones=["gate"])
        assert [*map(ntfy.picture, awaited(ntfy, name, "gate"))] == [jpeg_of(name)]
    assert len(ntfy.messages("all")) == 3


def test_a_fault_and_its_recovery_are_each_told_once_through_restarts(relay, ntfy, cameras):
    cameras.report(state="blind", reason="covered")
    with relay(ntfy.url("all")) as running:
        assert titles_after(running, ntfy, 1) == ["mast is blind"]
    with relay(ntfy.url("all")) as running:
        for _ in range(20):
            running.tend(5)
    cameras.report()
    with relay(ntfy.url("all")) as running:
        assert titles_after(running, ntfy, 2) == ["mast is blind", "Recovered: mast is watching"]


def test_people_hear_of_a_lost_broker_and_of_alerts_that_cannot_be_had(relay, ntfy, cameras, broker):
    with relay(ntfy.url("all")) as running:
        awaited(ntfy, cameras.alert())
        next(cameras.seqs["mast"])
        cameras.alert()
        assert "Alerts from mast may be missing" in titles_after(running, ntfy, 3)
        broker.stop()
        assert titles_after(running, ntfy, 4)[3] == "The relay has lost the broker"
        broker.start()
        assert titles_after(running, ntfy, 5)[4] == "Recovered: the relay has the broker again"


def test_the_daily_line_comes_once_a_day_and_a_misspelt_camera_is_named(relay, ntfy, cameras, caplog):
    cameras.report()
    at_noon = f"Etc/GMT{datetime.now(timezone.utc).hour - 12:+d}"  # so that no day begins between the two runs
    route = {"to": [ntfy.url("all")], "daily": "0:00", "time_zone": at_noon, "cameras": ["mast", "mats"]}
    for _ in range(2):
        with relay(routes={"me": route}) as running:
            running.tend(5)
            awaited(ntfy, cameras.alert())
    assert [message["title"] for message in ntfy.messages("all")].count("Daily check: all is well") == 1
    assert "routes.me: no camera on the broker matches 'mats', so far" in caplog.messages


def test_text_from_a_device_stays_text(relay, ntfy, cameras):
    zones = ["<img src=x>", "a\\nb", "c\r\nBcc: d@example.org", "@everyone"]
    with MailServer() as mail, relay(ntfy.url("all"), mail.url() + "&format=html"):
        (message,) = awaited(ntfy, cameras.alert(zones=zones))
        (letter,) = eventually(lambda: mail.messages)
    assert len(message["message"].splitlines()) == 2
    assert ("<img src=x>" in message["message"], "@everyone" in message["message"]) == (True, False)
    assert ("&lt;img" in letter.get_body(["html"]).get_content(), letter["Bcc"]) == (True, None)


def test_junk_on_the_broker_stops_nothing(relay, ntfy, cameras, heard, caplog):
    ancient = {"id": "1", "device": "mast", "time": "0002-01-01T00:00:00Z", "text": "old"}
    with relay(ntfy.url("all")):
        for level in ("event", "notice", "health", "availability", "config/reported", "snapshot/e/1"):
            for payload in (b"\xff{", b"[]", b"{}", b"[" * 100_000):
                heard.publish(f"farwatch/mast/{level}", payload)
        heard.publish("farwatch//notice", json.dumps(ancient))
        heard.publish("farwatch/mast/notice", json.dumps(ancient))
        awaited(ntfy, cameras.alert())
        assert len(eventually(lambda: ntfy.messages("all")[1:])) == 1
    assert not [record for record in caplog.records if record.exc_info]
