import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.tools.console.viewfinder import Viewfinder
from farwatch.tools.hub.filters import HistoryFilter
from farwatch.tools.hub.hub import Hub
from farwatch.tools.mqtt.parsing import MAX_MESSAGE_BYTES
from support.broker import Subscriber, eventually, mosquitto
from support.console import StandIn
from support.messages import event

EVENTS = "farwatch/cam/event"


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 1000") as broker:  # mosquitto's default
        yield broker


@pytest.fixture
def device(broker):
    with Subscriber(broker) as device:
        device.client.unsubscribe("#")
        yield device


@contextlib.contextmanager
def listening(broker, folder):
    with Hub(MqttSettings(url=broker.url), folder) as hub, hub.listening():
        eventually(lambda: not hub.status()["fault"])
        yield hub


def events_of(hub):
    return [entry["latest"]["event"] for entry in hub.history.entries(HistoryFilter(kind="alert"))]


def test_what_was_sent_while_the_console_was_off_is_collected(broker, device, tmp_path):
    with listening(broker, tmp_path):
        pass
    for number in range(1100):  # more than a session's queue holds
        device.publish(f"farwatch/cam/crop/old/{number}", b"\xff\xd8\xff")
        device.client.publish("farwatch/cam/health", '{"state": "watching"}', qos=1)
    device.publish(EVENTS, event().model_dump_json())
    with listening(broker, tmp_path) as hub:
        assert eventually(lambda: events_of(hub)) == ["e1"]


def test_an_alert_that_cannot_be_written_stays_with_the_broker(broker, device, tmp_path):
    with listening(broker, tmp_path) as hub:
        hub.database.run("PRAGMA query_only = ON")
        device.publish(EVENTS, event().model_dump_json())
        eventually(lambda: "history.sqlite cannot be used" in (hub.status()["fault"] or ""))
        hub.database.run("PRAGMA query_only = OFF")
        assert eventually(lambda: events_of(hub)) == ["e1"]


def test_bad_messages_are_counted_and_a_later_version_is_understood(broker, device, tmp_path):
    good = json.loads(event().model_dump_json())
    changes = [{"seq": 1 << 70}, {"score": float("nan")}, {"device": "other"}, {"frame_size": [0, 0]}]
    changes += [{"event": "\ud800"}, {"time": "noon"}, {"padding": "x" * MAX_MESSAGE_BYTES}]
    bad = [(EVENTS, json.dumps(good | change | {"id": str(change)[:20]})) for change in changes]
    bad += [(EVENTS, payload) for payload in (b"", b"\xff", b"[" * 9000, b"null")]
    bad += [("farwatch/<b>/availability", "online"), ("farwatch/cam/availability", "asleep")]
    bad += [("farwatch/cam/health", "{}"), ("farwatch/cam/config/reported", "[]"), ("farwatch/cam/notice", "{}")]
    bad += [("farwatch/cam/snapshot/e1/1", "<svg/>"), ("farwatch/cam/snapshot/e1/one", b"\xff\xd8\xff")]
    bad += [("farwatch/cam/clip/e1", "<html>")]
    with listening(broker, tmp_path) as hub:
        for topic, payload in bad:
            device.publish(topic, payload)
        device.publish(EVENTS, json.dumps(good | {"event": "new", "schema": 2, "type": "pause", "colour": "red"}))
        eventually(lambda: hub.status()["skipped"]["count"] == len(bad))
        assert eventually(lambda: events_of(hub)) == ["new"]
        assert hub.cameras.states == {}


def test_a_thousand_devices_come_through_a_default_broker(broker, device, tmp_path):
    padding = {"padding": "x" * 4000}
    payloads = {"availability": "online", "health": json.dumps({"state": "watching"} | padding)}
    payloads["config/reported"] = json.dumps({"revision": 3} | padding)
    for number in range(1000):
        for level, payload in payloads.items():
            device.publish(f"farwatch/cam-{number}/{level}", payload, retain=True)
    with listening(broker, tmp_path) as hub:

        def whole():
            return sum(bool(s.online and s.health and s.report) for s in hub.cameras.states.copy().values())

        eventually(lambda: whole() == 1000)
        for level in payloads:
            device.publish(f"farwatch/cam-0/{level}", b"", retain=True)
        eventually(lambda: whole() == 999)
        assert len(hub.cameras.states) == 1000


def test_viewers_share_pictures_and_take_turns_within_the_cameras_allowance(broker, tmp_path):
    with listening(broker, tmp_path) as hub, Subscriber(broker) as others, ThreadPoolExecutor(4) as viewers:
        camera, viewfinder = StandIn(others), Viewfinder(hub)
        camera.health()
        camera.report(config={"commands": {"pictures_per_minute": 200}})
        eventually(lambda: hub.cameras["cam"].report and hub.cameras["cam"].health)  # each on its own connection
        began, chips = time.monotonic(), [None, None, None, (1, 1)]
        watched = viewers.map(lambda chip: [viewfinder.picture("cam", chip).ok for _ in range(3)], chips)
        assert [*watched] == [[True] * 3] * 4
    assert len(camera.asked) < 12
    assert all(when >= began + turn * 60 / 200 for turn, (when, _) in enumerate(camera.asked))
