"""Discovery and the blueprints, in the real Home Assistant. Only the phone is a stand-in."""

import json
import shutil
import subprocess
import time
import urllib.request
from datetime import datetime, timedelta, timezone
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from farwatch.edge.config import Config
from farwatch.edge.delivery.home_assistant import discovery
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.hub.alert import Alert
from farwatch.tools.synthetic.walk import walk
from support import needs
from support.broker import Subscriber, eventually, mosquitto
from support.daemon import running, write_config
from support.messages import event
from support.people import jpeg_of
from support.video import write_video

pytestmark = pytest.mark.slow

LAUNCHER = Path(__file__).parents[1] / "support/home_assistant_launcher.py"
PATIENCE_S = 1
CONSOLE = "https://console.example.org"


class HomeAssistant:
    def __init__(self, folder, port, broker, heard):
        self.folder, self.port, self.broker, self.heard = folder, port, broker, heard

    def request(self, path, body=None):
        headers = {"Authorization": f"Bearer {(self.folder / 'token').read_text()}"}
        request = urllib.request.Request(
            f"http://{HOST}:{self.port}{path}", body and json.dumps(body).encode(), headers
        )
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.read()

    def state(self, entity):
        return {row["entity_id"]: row["state"] for row in json.loads(self.request("/api/states"))}.get(entity)

    def phone(self, word):
        """The notifications so far whose tag has this word."""
        calls = map(json.loads, (self.folder / "phone.jsonl").read_text().split("\n")[:-1])
        return [call for call in calls if word in call["data"]["tag"]]

    def picture(self, notification):
        """As a phone fetches it: over HTTP, and only now."""
        return self.request(notification["data"]["image"]) if "image" in notification["data"] else None

    def wait_until_kept(self, file):
        """That it exists is not enough: a blueprint disowns it if the next picture comes before its last check."""
        eventually(lambda: f"farwatch/{file}" in (self.folder / "kept").read_text().split())

    def publish(self, level, payload, retain=False):
        self.heard.publish(f"farwatch/mast/{level}", payload, retain)

    def report(self, state, reason=None):
        figures = {"fps": 3, "temperature_c": 40, "outbox": {"events": 0}}
        self.publish("health", json.dumps({"state": state, "reason": reason, "armed": True} | figures), retain=True)

    def start(self, name, kind="start", device="mast", **fields):
        self.heard.publish(
            f"farwatch/{device}/event", event(kind, device=device, event=name, **fields).model_dump_json()
        )

    def snapshot(self, name, device="mast", frame=1):
        self.heard.publish(f"farwatch/{device}/snapshot/{name}/{frame}", jpeg_of(name * frame))

    def alert(self, name, device="north-gate", **fields):
        """As the hub publishes it. The incident has the name of its event."""
        facts = {"incident": name, "type": "start", "news": ["new"], "time": time.time(), "started": time.time()}
        alert = Alert(device=device, event=name, events=[name], **facts | fields)
        self.heard.publish(f"farwatch/{device}/alert", alert.model_dump_json())


def configuration(folder, port):
    def automation(blueprint, **inputs):
        return {"use_blueprint": {"path": f"farwatch/{blueprint}", "input": inputs | {"notify_action": "notify.phone"}}}

    media = {"media_folder": str(folder / "media")}
    automations = [automation("alerts.yaml", ignore_labels=["animal"], console=f"{CONSOLE}/", **media)]
    automations.append(
        automation("notify.yaml", camera_id="ford", snapshot="image.ford_last_snapshot", level="possible", **media)
    )
    for camera in ("mast", "cam"):
        picture = {"snapshot": f"image.{camera}_last_snapshot"} | media
        automations.append(automation("notify.yaml", camera_id=camera, **picture))
        automations.append(automation("health.yaml", health=f"sensor.{camera}_health", patience=PATIENCE_S))
    return {
        "homeassistant": {"time_zone": "UTC", "media_dirs": {"local": str(folder / "media")}},
        "http": {"server_host": HOST, "server_port": port},
        "api": {},
        "media_source": {},
        "automation": automations,
    }


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    python = Path(needs.program("hass", ".ci/run home_assistant")).with_name("python")
    folder, port = tmp_path_factory.mktemp("home"), free_port()
    shutil.copytree(files("farwatch.firmware_config") / "home_assistant", folder / "blueprints/automation/farwatch")
    (folder / "media").mkdir()
    (folder / "phone.jsonl").touch()
    (folder / "kept").touch()
    (folder / "configuration.yaml").write_text(yaml.dump(configuration(folder, port)))
    with (
        mosquitto(folder) as broker,
        Subscriber(broker) as heard,
        subprocess.Popen([python, "-P", LAUNCHER, folder, str(broker.port)]) as process,
    ):
        try:
            home = HomeAssistant(folder, port, broker, heard)
            for device in ("ford", "north-gate", "south-gate", "mast"):
                described = json.dumps(discovery(device, Config()))
                heard.publish(f"homeassistant/device/{device}/config", described, retain=True)
                heard.publish(f"farwatch/{device}/availability", "online", retain=True)
            home.report("watching")
            eventually(lambda: process.poll() is not None or (folder / "token").exists(), timeout=120)
            eventually(lambda: b"online" in heard.payloads("status") and home.state("sensor.mast_health") == "watching")
            yield home
        finally:
            process.kill()
    assert " ERROR " not in (folder / "home-assistant.log").read_text()


def told(home, names):
    """One notification for each event."""
    eventually(lambda: all(home.phone(name) for name in names), timeout=60)
    assert [len(home.phone(name)) for name in names] == [1] * len(names)
    return [home.phone(name)[0] for name in names]


def test_events_a_second_apart_each_carry_their_own_picture(home):
    names = [new_id() for _ in range(8)]
    for index, name in enumerate(names):
        next_due = time.monotonic() + 1
        for send in (home.snapshot, home.start) if index % 3 == 2 else (home.start, home.snapshot):
            send(name)
        home.wait_until_kept(f"mast/{name}.jpg")
        time.sleep(max(0, next_due - time.monotonic()))
    assert [*map(home.picture, told(home, names))] == [*map(jpeg_of, names)]


def test_a_backlog_is_told_whole_and_never_with_another_events_picture(home):
    names = [new_id() for _ in range(60)]
    for name in names:
        home.start(name, time=datetime.now(timezone.utc) - timedelta(hours=1))
    for name in names[1::2]:  # all at once, and the others' were dropped
        home.heard.client.publish(f"farwatch/mast/snapshot/{name}/1", jpeg_of(name), qos=1)
    notifications = told(home, names)
    pictures = dict(zip(names, map(home.picture, notifications), strict=True))
    assert all(picture in (None, jpeg_of(name)) for name, picture in pictures.items())
    assert pictures[names[-1]]
    assert {notification["title"] for notification in notifications} == {"Late: Movement at mast"}


def test_a_notification_says_where_and_a_zones_name_stays_text(home):
    name, when = new_id(), datetime.now(timezone.utc)
    place = {"bearing_deg": 91.26, "range_m": 840.2, "latitude": 35.001, "longitude": -115.99, "height_m": 1.8}
    home.start(name, time=when, zones=["{{ 1/0 }}"], position=place)
    home.snapshot(name)
    (notification,) = told(home, [name])
    assert (
        notification["message"] == f"In {{{{ 1/0 }}}} at {when:%H:%M:%S, %d %b}, 840 m away, bearing 91.3° ({name[:8]})"
    )
    assert notification["data"]["url"] == "https://www.openstreetmap.org/?mlat=35.001&mlon=-115.99"


@pytest.mark.parametrize(("device", "count"), [("mast", 1), ("ford", 2)])
def test_a_possible_event_is_told_only_once_it_is_confirmed_unless_that_is_asked_for(home, device, count):
    doubtful, confirmed = new_id(), new_id()
    for name in (doubtful, confirmed):
        home.start(name, device=device, level="possible")
        home.snapshot(name, device)
        home.wait_until_kept(f"{device}/{name}.jpg")
    home.start(confirmed, "update", device, confirms=True)
    home.start(confirmed, "update", device)
    home.start(last := new_id(), device=device)
    home.snapshot(last, device)
    told(home, [confirmed, last])
    eventually(lambda: len(home.phone(doubtful) + home.phone(confirmed)) >= count)  # each run has its own pace
    assert len(home.phone(doubtful) + home.phone(confirmed)) == count


def test_one_automation_tells_every_cameras_alerts_with_their_labels_and_pictures(home):
    names, when = [new_id() for _ in range(3)], datetime.now(timezone.utc)
    place = {"bearing_deg": 91.26, "range_m": 840.2, "latitude": 35.001, "longitude": -115.99}
    home.alert(names[0], label="person", position=place, zones=["{{ 1/0 }}"], time=when.timestamp())
    home.snapshot(names[0], "north-gate")
    home.snapshot(names[1], "south-gate")
    home.alert(names[1], "south-gate", label="vehicle", level="possible")
    home.alert(names[2], "undiscovered", time=time.time() - 3600)
    home.snapshot(names[2], "undiscovered")
    person, vehicle, unknown = notifications = told(home, names)
    assert [*map(home.picture, notifications)] == [jpeg_of(names[0]), jpeg_of(names[1]), None]
    assert (person["title"], vehicle["title"]) == ("Person at north-gate, 840 m east", "Vehicle at south-gate")
    assert person["message"] == f"In {{{{ 1/0 }}}} at {when:%H:%M:%S, %d %b}"
    assert person["data"]["clickAction"] == f"{CONSOLE}/#/alerts/{names[0]}"
    assert unknown["title"] == "Late: Movement at undiscovered"


def test_an_incident_is_told_only_of_news_that_is_not_ignored_with_its_latest_picture(home):
    name = new_id()
    for frame in (1, 2):
        home.snapshot(name, "north-gate", frame)
        home.wait_until_kept(f"north-gate/{name}-{frame}.jpg")
    home.alert(name, label="animal")
    home.alert(name, type="update", news=[], label="vehicle")
    home.alert(name, type="end", news=[], label="vehicle")
    home.snapshot(other := new_id(), "north-gate")
    home.alert(other)
    told(home, [other])
    home.alert(name, type="update", news=["label"], label="person")
    (notification,) = told(home, [name])
    assert (notification["title"], home.picture(notification)) == ("Person at north-gate", jpeg_of(name * 2))


def test_each_fault_is_told_once_and_so_is_the_recovery(home):
    def titles():
        return [call["title"] for call in home.phone("mast_health")][earlier:]

    earlier = len(home.phone("mast_health"))
    home.report("blind", "covered")
    assert eventually(titles) == ["mast is blind"]
    assert home.phone("mast_health")[-1]["message"].endswith(": covered")
    home.publish("availability", "offline", retain=True)
    eventually(lambda: titles()[1:])
    home.report("watching")
    for availability in ["online", "offline"] * 4 + ["online"]:
        home.publish("availability", availability, retain=True)
        time.sleep(0.6 * PATIENCE_S)
    eventually(lambda: titles()[2:])
    assert titles() == ["mast is blind", "mast is offline", "Recovered: mast is watching"]


def test_a_real_camera_is_told_with_its_picture_and_is_plainly_disarmed(home, tmp_path):
    video = write_video(tmp_path / "a.mkv", walk(), fps=10)
    tables = {"home_assistant": {"discovery": True}, "commands": {"allow_disarm": True}}
    source = {"realtime": True, "loop": True}
    with running(write_config(tmp_path, video, home.broker.url, source=source, mqtt={"last_snapshot": True}, **tables)):
        eventually(lambda: home.state("sensor.cam_health") == "watching", timeout=120)
        earlier = len(home.heard.messages)
        snapshot = eventually(
            lambda: next((m for m in home.heard.messages[earlier:] if "cam/snapshot/" in m.topic), None), timeout=120
        )
        (notification,) = told(home, [snapshot.topic.split("/")[3]])
        assert home.picture(notification) == snapshot.payload
        home.request("/api/services/switch/turn_off", {"entity_id": "switch.cam_armed"})
        eventually(lambda: "cam is disarmed" in [call["title"] for call in home.phone("cam_health")])
        assert home.state("sensor.cam_health") == "disarmed"
