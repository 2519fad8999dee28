"""From a camera's messages to people and machines, through a real broker. A stand-in gives the labels."""

import contextlib
import json
import subprocess
import threading
import time
from importlib.resources import files
from types import SimpleNamespace

import pytest
import tomlkit

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.errors import InputError
from farwatch.tools.hub import hub as hub_module
from farwatch.tools.hub.filters import HistoryFilter
from farwatch.tools.hub.hub import Hub
from farwatch.tools.notify import pacing, sender
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.relay import Relay
from farwatch.tools.notify.routes import load_routes
from support import needs
from support.broker import Subscriber, eventually, mosquitto
from support.frigate import frigate
from support.people import Cameras, webhook

FRAME = {"frame_size": (1000, 500)}
ELSEWHERE = {"box": (900, 400, 10, 10)} | FRAME


class LabelReader:
    """A close-up spells its label."""

    def __init__(self):
        self.may_answer, self.asked = threading.Event(), []
        self.may_answer.set()

    def label(self, key, jpeg, part=None):
        self.asked.append((key[1], part))
        self.may_answer.wait()
        return jpeg[2:].decode() if part is None else "person"


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(hub_module, "_TURN_S", 0.05)
    monkeypatch.setattr(hub_module, "SETTLED_S", 0)
    monkeypatch.setattr(hub_module, "LABEL_WAIT_S", 600)
    monkeypatch.setattr(pacing, "PICTURE_WAIT_S", 0)
    monkeypatch.setattr(sender, "_PAUSES_S", (0.02, 0.05))


@pytest.fixture
def site(tmp_path, broker, heard):
    """`pushes` has what a person was sent."""
    pushes, model = [], LabelReader()

    def close_up(name, label, frame=1, device="mast"):
        heard.publish(f"farwatch/{device}/crop/{name}/{frame}", b"\xff\xd8" + label.encode())

    @contextlib.contextmanager
    def running(load=None, url=broker.url, **route):
        (tmp_path / "routes.toml").write_text(tomlkit.dumps({"routes": {"mine": {"to": [phone]} | route}}))
        audience = Audience(load_routes(tmp_path / "routes.toml", {}, {}))
        with Hub(MqttSettings(url=url), tmp_path, load_labeller=load) as hub, Relay(hub, audience), hub.listening():
            eventually(lambda: not hub.fault and (load is None or hub._labels.is_ready or not hub._labels._load))
            yield hub

    def titles(count):
        eventually(lambda: len(pushes) >= count)
        return [push["title"] for push in pushes]

    with webhook(lambda push: (pushes.append(push) or 200, {})) as phone:
        parts = {"running": running, "close_up": close_up, "titles": titles, "pushes": pushes, "model": model}
        yield SimpleNamespace(send=Cameras(heard).send, **parts)


def judged(hub):
    return {
        entry["latest"]["event"]: (entry["level"], entry["label"]) for entry in hub.history.entries(HistoryFilter())
    }


def test_an_incident_is_told_once_and_published_with_all_its_events(site, heard):
    with site.running() as hub:
        site.send("start", "leaf", level="possible", **FRAME)
        for name in "abc":
            site.send("start", name, position={"bearing_deg": 88, "range_m": 843}, **FRAME)
        site.send("start", "other", **ELSEWHERE)
        assert site.titles(2) == ["Movement at mast, 840 m east", "Movement at mast"]
        eventually(lambda: len(heard.json("alert")) == 4)
        incidents = {entry["latest"]["event"]: entry["incident"] for entry in hub.history.entries(HistoryFilter())}
        assert len(hub.history.entries(HistoryFilter(incident=incidents["a"]))) == 3
    alerts = heard.json("alert")
    assert [(alert["type"], alert["events"], alert["incident"]) for alert in alerts] == [
        ("start", ["a"], incidents["a"]),
        ("update", ["a", "b"], incidents["b"]),
        ("update", ["a", "b", "c"], incidents["c"]),
        ("start", ["other"], incidents["other"]),
    ]
    assert len(set(incidents.values())) == 3
    schema = json.loads((files("farwatch.firmware_config") / "schemas/alert.json").read_text())
    for alert in alerts:
        assert set(schema["required"]) <= set(alert) <= set(schema["properties"])


def test_an_alert_waits_for_its_label_and_a_label_raises_a_possible_event(site):
    with site.running(lambda: site.model) as hub:
        site.send("start", "walker", **FRAME)
        site.send("start", "leaf", level="possible", **FRAME)
        site.close_up("leaf", "unknown")
        site.close_up("walker", "person")
        assert site.titles(1) == ["Person at mast"]
        site.close_up("far", "boat")  # before its event
        site.send("start", "far", level="possible", **ELSEWHERE)
        assert site.titles(2)[1:] == ["Boat at mast"]
        assert judged(hub) == {
            "walker": ("confirmed", "person"),
            "leaf": ("possible", "unknown"),
            "far": ("possible", "boat"),
        }


def test_an_event_waits_for_a_label_again_when_it_is_confirmed(site, monkeypatch):
    monkeypatch.setattr(hub_module, "LABEL_WAIT_S", 0)
    with site.running(lambda: site.model) as hub:
        site.send("start", "walker", level="possible")
        eventually(lambda: judged(hub) and not hub.history.held_since())
        monkeypatch.setattr(hub_module, "LABEL_WAIT_S", 600)
        site.send("update", "walker", confirms=True)
        eventually(lambda: judged(hub)["walker"] == ("confirmed", "unknown"))
        site.close_up("walker", "person")
        assert site.titles(1) == ["Person at mast"]


def test_a_burst_goes_unlabelled_sooner_than_late_and_a_later_label_is_news(site, heard, monkeypatch):
    monkeypatch.setattr(hub_module, "LABEL_WAIT_S", 0.2)
    site.model.may_answer.clear()
    with site.running(lambda: site.model):
        for name in "abc":
            site.send("start", name, **FRAME)
            site.close_up(name, "person")
        assert site.titles(1) == ["Movement at mast"]
        eventually(lambda: len(heard.json("alert")) == 3)
        site.model.may_answer.set()
        assert site.titles(2)[1:] == ["Person at mast"]


def test_ignored_animals_hide_neither_an_unknown_nor_one_that_proves_a_person(site, monkeypatch):
    with site.running(lambda: site.model, ignore_labels=["animal"], daily="0:00") as hub:
        for name in ("deer", "crouching", "elk"):
            site.send("start", name, **FRAME)
            site.close_up(name, "animal")
        site.send("start", "leaf", level="possible", **FRAME)
        eventually(lambda: [label for _, label in judged(hub).values()].count("animal") == 3)
        monkeypatch.setattr(hub_module, "LABEL_WAIT_S", 0)
        site.send("start", "who", **FRAME)
        assert site.titles(1) == ["Movement at mast"]
        site.send("start", "who-again", **FRAME)
        site.close_up("crouching", "person", frame=9)
        assert site.titles(2)[1:] == ["Person at mast"]
        eventually(lambda: len(judged(hub)) == 6 and not hub.history.held_since())
        hub.teller.tend(5)
        site.titles(3)
    assert "event who" in site.pushes[0]["message"]
    reasons = "2 labelled animal, 1 part of an incident that was told, 1 only possible"
    assert f"Not told in the last 24 hours: 4 events ({reasons})." in site.pushes[2]["message"]


def test_what_waited_for_a_label_at_a_stop_is_told_after_it(site):
    site.model.may_answer.clear()
    with site.running(lambda: site.model) as hub:
        site.send("start", "faint", level="possible", **FRAME)
        site.close_up("faint", "vehicle")
        eventually(lambda: site.model.asked and judged(hub))
        hub._labels.is_ready = False  # so that the stop, like a kill, does not wait for the model
    with site.running(LabelReader):
        assert site.titles(1) == ["Vehicle at mast"]


def test_a_picture_that_breaks_the_model_costs_only_its_label(site, heard):
    with site.running(lambda: site.model):
        site.send("start", "odd", **FRAME)
        for frame, content in enumerate((b"", b"GIF89a", b"\xff\xd8" + bytes(3 << 20), b"\xff\xd8\xff\xff")):
            heard.publish(f"farwatch/mast/crop/odd/{frame}", content)
        eventually(lambda: site.model.asked)
        site.close_up("odd", "person", frame=9)
        assert site.titles(1) == ["Person at mast"]


def test_the_snapshots_inset_is_labelled_only_for_a_camera_that_sends_no_close_ups(site, heard):
    with site.running(lambda: site.model):
        site.send("start", "new", **FRAME)
        old = eventually(lambda: heard.json("event"))[0] | {"id": "m2", "event": "old", "seq": 2}
        del old["level"]
        heard.publish("farwatch/mast/event", json.dumps(old))
        for name in ("new", "old"):
            heard.publish(f"farwatch/mast/snapshot/{name}/1", b"\xff\xd8")
        assert site.titles(1) == ["Person at mast"]
    assert site.model.asked == [("old", (630, 210, 320, 320))]


def test_without_the_model_nothing_waits_and_the_log_says_why_once(site, caplog):
    def load():
        raise InputError("the model is missing")

    with site.running(load):
        site.close_up("a", "person")
        site.send("start", "a")
        assert site.titles(1) == ["Movement at mast"]
    assert caplog.messages.count("events get no labels: the model is missing") == 1


def test_the_old_behaviour_is_two_keys_away(site):
    with site.running(level="possible", quiet_s=0):
        site.send("start", "a", level="possible")
        site.send("update", "a")
        site.send("start", "b")
        assert site.titles(2) == ["Possible movement at mast", "Movement at mast"]


def test_a_webhook_gets_every_alert_in_order_through_failures_and_a_restart(site, caplog):
    taken, answers = [], iter([500, 302, 200, 503])

    def answer(alert):
        status = next(answers, 200) if is_up else 503
        if status == 200:
            taken.append(alert)
        return status, {"Location": "/moved"}

    is_up = False
    with webhook(answer) as url:
        hook = url.replace("json:", "http:") + "/hunter2"
        with site.running(webhook=hook + "-typo") as hub:
            for number in range(30):
                site.send("start", f"e{number}")
            eventually(lambda: len(judged(hub)) == 30 and "routes.mine.webhook has not" in str(hub.teller.faults))
        is_up = True
        with site.running(webhook=hook, quiet_s=0.1):
            eventually(lambda: len(taken) == 31)
    assert [(alert["type"], alert["event_count"]) for alert in taken] == [
        ("start", 1),
        *(("update", count) for count in range(2, 31)),
        ("end", 30),
    ]
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("login", [None, ("admin", "hunter2@")])
def test_frigate_gets_an_event_with_its_label_and_box_until_the_incident_ends(site, caplog, login):
    with frigate(["mast"], login) as nvr:
        url = f"http://{'admin:hunter2%40@' * bool(login)}{nvr.address}/"
        with site.running(lambda: site.model, frigate=url):
            site.send("start", "not-there", "gate")
            site.close_up("not-there", "bird", device="gate")
            eventually(lambda: "routes.mine.frigate has no camera named gate" in caplog.text)
            for name, label in [("a", "animal"), ("b", "animal"), ("c", "person")]:
                site.send("start", name, box=(100, 100, 50, 200), **FRAME)
                site.close_up(name, label)
                eventually(lambda name=name: (name, None) in site.model.asked)
            eventually(lambda: len(nvr.events) == 2)
        assert [(event.camera, event.label, event.is_open) for event in nvr.events] == [
            ("mast", "animal", True),
            ("mast", "person", True),
        ]
        assert nvr.events[1].draw["boxes"][0]["box"] == [0.1, 0.2, 0.05, 0.4]
        with site.running(frigate=url, quiet_s=0.1):
            eventually(lambda: not any(event.is_open for event in nvr.events))
    assert "hunter2" not in caplog.text


def test_with_an_old_login_people_are_told_and_the_log_names_the_line_of_the_acl(site, tmp_path, caplog):
    folder = tmp_path / "strict"
    folder.mkdir()
    tool = needs.program("mosquitto_passwd", "apt-get install mosquitto")
    subprocess.run([tool, "-b", "-c", folder / "passwords", "notify", "x"], check=True)
    (folder / "acl").write_text("topic readwrite #\nuser notify\ntopic read farwatch/#\n")
    settings = f"allow_anonymous true\npassword_file {folder}/passwords\nacl_file {folder}/acl"
    with mosquitto(folder, settings) as broker, Subscriber(broker) as others:
        with site.running(url=broker.url.replace("//", "//notify:x@")) as hub:
            cameras = Cameras(others)
            cameras.send("start", "a", **FRAME)
            cameras.send("start", "b", **ELSEWHERE)
            site.titles(2)
            eventually(lambda: not hub.teller._store.owed(hub.teller._topic.id, None, time.time(), 1))
        assert others.json("alert") == []
    assert caplog.text.count("`topic write farwatch/+/alert`") == 1


def test_a_route_follows_the_sun_of_each_camera(site, heard, monkeypatch):
    monkeypatch.setattr(pacing, "_QUIET_S", 0)
    places = {"day": {"latitude": 0, "longitude": 0}, "night": {"latitude": 0, "longitude": 179}, "nowhere": None}
    with site.running(schedule=["sunset-sunrise"], time_zone="UTC") as hub:
        for device, place in places.items():
            report = {"device": device, "version": "0.3.0", "revision": 0, "hash": "", "state": "local"}
            heard.publish(f"farwatch/{device}/config/reported", json.dumps(report | {"config": {"site": place}}))
        eventually(lambda: all(hub.cameras[device].report for device in places))
        for device in places:
            site.send("start", device, device, time="2026-06-01T12:00:00Z", time_trusted=True, **FRAME)
        eventually(lambda: "nowhere" in str(site.pushes))
        told = " ".join(push["title"] + push["message"] for push in site.pushes)
    assert ("at night" in told, "at nowhere" in told, "at day" in told) == (True, True, False)
