"""No pixel of a privacy zone is sent or stored: the real daemon, through mosquitto."""

import contextlib
import shutil
import threading
from datetime import datetime, timedelta, timezone

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from farwatch.edge.config.device import load_device
from farwatch.edge.daemon import loop
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.evidence import collector
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.fleet.chooser import ConfigChooser
from farwatch.edge.protocol.commands import PictureCommand
from farwatch.edge.protocol.documents import public_key_of
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.cli import main
from support.broker import Subscriber, eventually
from support.daemon import running, write_config
from support.fleet import signed
from support.garden import ZONES, magenta, passing
from support.video import write_video

PICTURE_LEVELS = ("snapshot", "crop", "clip", "last_snapshot")
KEY = Ed25519PrivateKey.generate()

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def quick_chores(monkeypatch):
    monkeypatch.setattr(loop, "_CHORES_EVERY_S", 0.02)
    monkeypatch.setattr("farwatch.edge.evidence.pictures._LEAST_CLOSE_UP_PX", 80)  # so that it reaches the zone


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    scenes = {
        "still": passing(),
        "quiet": passing(10, ()),
        "knocked": passing(aim=lambda _: (-100, 0)),
        "elsewhere": passing(aim=lambda _: (-60, 40), seed=1),
    }
    return {name: write_video(folder / f"{name}.mkv", scene, layout="yuv420p") for name, scene in scenes.items()}


class Site:
    def __init__(self, folder, footage, broker, heard):
        self.folder, self.footage, self.broker, self.heard = folder, footage, broker, heard

    def config(self, scene="still", *, live=False, **tables):
        shutil.copy(self.footage[scene], video := self.folder / "camera.mkv")
        usual = {
            "source": {"realtime": live, "loop": live},
            "mqtt": {"crops": True, "last_snapshot": True},
            "events": {"update_s": 0.5},
            "commands": {"allow_pictures": True},
            "fleet": {"public_keys": [public_key_of(KEY)]},
        }
        return write_config(self.folder, video, self.broker.url, **usual | tables)

    def play(self, scene="still", **tables):
        """Run the daemon to the end of the footage."""
        loop.Daemon(load_device(self.config(scene, **tables))).run()

    @contextlib.contextmanager
    def watching(self, scene="quiet", **tables):
        """Run the daemon on footage that loops, from when it has subscribed."""
        if self.heard.payloads("availability"):
            eventually(lambda: self.heard.payloads("availability")[-1] == b"offline")
        count = len(self.heard.payloads("health"))
        with running(self.config(scene, live=True, **tables)):
            eventually(lambda: self.heard.payloads("health")[count:])
            yield

    def play_offline(self, monkeypatch, **tables):
        with monkeypatch.context() as patch:
            patch.setattr(Uplink, "drain", lambda *_, **__: None)  # no broker will come
            self.play(mqtt={"url": f"mqtt://{HOST}:{free_port()}", "crops": True, "last_snapshot": True}, **tables)

    def sign(self, revision, config):
        self.heard.publish("farwatch/cam/config/desired", signed(KEY, revision, config), retain=True)

    def wait_for(self, level, **wanted):
        """A trial takes up to 20 s even on an idle machine."""
        return eventually(lambda: [one for one in self.heard.json(level)[-1:] if one.items() >= wanted.items()], 120)[0]

    def live_picture(self):
        request = PictureCommand(id=new_id(), expires=datetime.now(timezone.utc) + timedelta(seconds=60))
        self.heard.publish("farwatch/cam/command/picture", request.model_dump_json())
        return eventually(lambda: self.heard.payloads(request.id))[0]

    def recording(self, config):
        output = self.folder / "out.mkv"
        assert main(["record", str(output), "-c", str(config), "--force"]) == 0
        return output.read_bytes()

    @property
    def sent(self):
        return [payload for level in PICTURE_LEVELS for payload in self.heard.payloads(level) if payload]

    @property
    def stored_files(self):
        return [
            path for path in sorted((self.folder / "state/evidence").glob("*/*")) if path.suffix in (".jpg", ".mp4")
        ]

    @property
    def stored(self):
        """Not while the daemon runs, since it renames each picture that it has sent."""
        return [path.read_bytes() for path in self.stored_files]


@pytest.fixture
def site(tmp_path, footage, broker, heard):
    return Site(tmp_path, footage, broker, heard)


def test_without_a_zone_every_kind_of_picture_shows_the_garden(site):
    site.play()
    eventually(lambda: all(magenta(*site.heard.payloads(level)) for level in PICTURE_LEVELS))
    (folder,) = (site.folder / "state/evidence").iterdir()
    assert {path.name.partition("-")[0] for path in folder.iterdir()} == {"snapshot", "crop", "clip", "event.json"}
    assert next(folder.glob("snapshot-*.jpg")).read_bytes() == site.heard.payloads("snapshot")[0]


@pytest.mark.parametrize(
    "cause", ["a secret is gone", "fleet.json is damaged", "the keys are gone", "both at an upgrade"]
)
def test_a_signed_zone_holds_when_its_config_is_set_aside(site, cause):
    (secret := site.folder / "secrets/camera").parent.mkdir()
    secret.write_text("hunter2")
    site.sign(1, {"zones": ZONES, "source": {"username": "me", "password_credential": "camera"}})
    with site.watching():
        site.wait_for("reported", revision=1, state="applied")
    site.heard.publish("farwatch/cam/config/desired", b"", retain=True)
    tables = {"fleet": {}} if cause == "the keys are gone" else {}
    if cause == "fleet.json is damaged":
        (site.folder / "state/fleet.json").write_text("{")
    elif not tables:
        secret.unlink()
    if cause == "both at an upgrade":
        (site.folder / "state/privacy.json").unlink()
    site.play(**tables)
    eventually(lambda: site.heard.payloads("snapshot"))
    assert magenta(*site.sent, *site.stored, site.recording(site.config(**tables))) == 0


def test_a_signed_zone_goes_only_once_a_config_without_it_has_passed(site, monkeypatch):
    site.sign(1, {"zones": ZONES})
    with site.watching():
        site.wait_for("reported", revision=1, state="applied")
        with monkeypatch.context() as patch:
            patch.setattr(ConfigChooser, "_confirm", lambda *_: None)
            site.sign(2, {})
            site.wait_for("reported", revision=2, state="probation")
            assert magenta(site.live_picture()) == 0
        site.wait_for("reported", revision=2, state="applied")
        eventually(lambda: magenta(site.live_picture()) > 0)


def test_the_mask_follows_a_knock_between_two_runs(site):
    site.play("quiet", zones=ZONES)
    site.play("knocked", zones=ZONES)
    eventually(lambda: site.heard.payloads("snapshot"))
    assert magenta(*site.sent, *site.stored, site.recording(site.config("knocked", zones=ZONES))) == 0


def test_in_an_unknown_view_events_go_on_without_pictures_also_after_a_restart(site, capsys):
    site.play("quiet", zones=ZONES)
    for runs in (1, 2):
        site.play("elsewhere", zones=ZONES)
        eventually(lambda runs=runs: [event["type"] for event in site.heard.json("event")].count("end") == runs)
    with site.watching("elsewhere", zones=ZONES):
        assert b"redraw each privacy zone" in site.live_picture()
        eventually(lambda: "redraw each privacy zone" in str(site.heard.json("health")[-1]["problems"]))
    assert main(["record", str(site.folder / "out.mkv"), "-c", str(site.config("elsewhere", zones=ZONES))]) == 1
    assert "pictures are withheld" in capsys.readouterr().err
    assert site.sent == site.stored == []


@pytest.mark.parametrize("rotation", [90, 180])
def test_a_signed_rotation_moves_a_local_zone(site, rotation):
    site.sign(1, {"source": {"rotation": rotation}})
    for _ in range(2):
        with site.watching(zones=ZONES):
            site.wait_for("reported", revision=1, state="applied")
            assert magenta(site.live_picture()) == 0


@pytest.mark.parametrize("way", ["a signed config", "an edit while stopped", "an edit, and then check"])
def test_pictures_that_waited_through_an_outage_never_show_a_later_zone(site, monkeypatch, way):
    site.play_offline(monkeypatch)
    unmasked = site.stored
    assert magenta(*unmasked) > 0
    (record,) = (site.folder / "state/evidence").glob("*/event.json")
    before = record.read_bytes()
    if way == "a signed config":
        monkeypatch.setattr(loop, "_CHORES_EVERY_S", 0.5)  # as long as a config may lie unread
        site.sign(1, {"zones": ZONES})
    config = site.config("quiet", live=True, zones={} if way == "a signed config" else ZONES)
    if way.endswith("check"):
        main(["check", "-c", str(config), "--send-test", "--seconds", "0.1"])
    with running(config):
        eventually(lambda: "end" in [event["type"] for event in site.heard.json("event")])
        eventually(lambda: not list(record.parent.glob("*.mp4")), 120)
    assert (magenta(*site.sent, *site.stored), record.read_bytes(), len(site.stored) > 0) == (0, before, True)
    outbox = b"".join(path.read_bytes() for path in (site.folder / "state").glob("outbox*"))
    assert not any(picture[at : at + 64] in outbox for picture in unmasked for at in (1000, 2000))


def test_a_retained_picture_is_cleared_and_evidence_is_spared_by_a_zone_that_fails_probation(site):
    site.play()
    before = site.stored
    site.sign(1, {"zones": ZONES, "source": {"url": "missing.mkv"}})
    with site.watching():
        site.wait_for("reported", state="rolled_back")
        eventually(lambda: site.heard.payloads("last_snapshot")[-1] == b"")
    with Subscriber(site.broker) as newcomer:
        eventually(lambda: newcomer.payloads("health"))
        assert (newcomer.payloads("last_snapshot"), site.stored) == ([], before)


def test_without_a_record_of_zones_evidence_is_left_alone_but_a_picture_that_lacks_one_is_not_sent(site, monkeypatch):
    site.play_offline(monkeypatch)
    before = site.stored
    (site.folder / "state/privacy.json").unlink()  # the released version has no such file
    with site.watching(zones=ZONES):
        eventually(lambda: site.heard.json("event") and not list(site.folder.rglob("*.unsent.*")))
    assert (set(site.stored), site.sent) == (set(before), [])


@pytest.mark.parametrize(("owner", "name"), [(collector, "to_jpeg"), (EvidenceStore, "_write")])
def test_alerts_wait_neither_for_a_jpeg_nor_for_the_card(site, monkeypatch, owner, name):
    released, original = threading.Event(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: released.wait(60) and original(*arguments))
    with running(site.config(source={"loop": True})):
        eventually(lambda: "end" in [event["type"] for event in site.heard.json("event")])
        if name == "_write":
            eventually(lambda: site.heard.payloads("snapshot"))
        assert site.stored_files == []
        released.set()
        eventually(lambda: site.stored_files)
