"""Rollouts to `farwatch run` itself, through real mosquitto."""

import contextlib
import itertools
import signal
import time

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from farwatch.edge.errors import InputError
from farwatch.edge.evidence.pictures import to_jpeg
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.bench.loopback import HOST, MjpegCamera, free_port
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually, mosquitto
from support.daemon import farwatch, running, write_config
from support.fleet import Operator, refused_documents, signed
from support.video import write_video


class Site:
    def __init__(self, folder, capsys, broker, heard):
        self.folder, self.broker, self.heard = folder, broker, heard
        self.operator = Operator(folder / "desk", capsys, broker.url)
        self._video = write_video(folder / "quiet.mkv", walk(50, range(0), (128, 96)), fps=50)

    def config(self, probation_s=30, **tables):
        fleet = {"public_keys": [self.operator.public_key], "probation_s": probation_s}
        playing = {"realtime": True, "loop": True}
        return write_config(self.folder, self._video, self.broker.url, source=playing, fleet=fleet, **tables)

    @contextlib.contextmanager
    def daemon(self, probation_s=30):
        count = len(self.heard.payloads("health"))
        with farwatch("run", "-c", self.config(probation_s)) as process:
            eventually(lambda: self.heard.payloads("health")[count:], timeout=120)
            yield process

    def latest(self, level, **wanted):
        def matching():
            return [message for message in self.heard.json(level)[-1:] if message.items() >= wanted.items()]

        return eventually(matching, timeout=120)[0]  # a probation at 1 frame/s alone takes half of the usual 30 s

    def apply(self, **defaults):
        status, rows = self.operator.ask("apply", defaults=defaults)
        return status, rows["cam"]["detail"] or rows["cam"]["result"]


@pytest.fixture
def site(tmp_path, capsys):
    with mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        yield Site(tmp_path, capsys, broker, heard)


def test_a_daemon_that_was_offline_picks_up_its_config_and_keeps_its_scene_through_the_next(site):
    assert site.apply(events={"lost_s": 1}) == (
        0,
        "the broker knows no device with this id; it gets this if one connects",
    )
    with site.daemon() as process:
        site.latest("reported", revision=1, state="applied")
        site.latest("health", state="watching")
        count = len(site.heard.payloads("health"))
        zones = {"gate": {"polygon": [[0, 0], [1, 0], [1, 1]]}}
        assert site.apply(detector={"threshold": 0.6}, zones=zones) == (0, "confirmed")
        site.config(events={"still_s": 30})
        process.send_signal(signal.SIGHUP)
        eventually(lambda: site.heard.json("reported")[-1]["config"]["events"]["still_s"] == 30)
        config = site.latest("reported", revision=2, state="applied")["config"]
        assert (config["detector"]["threshold"], list(config["zones"])) == (0.6, ["gate"])
        assert {health["state"] for health in site.heard.json("health")[count:]} == {"watching"}
        assert site.heard.payloads("availability") == [b"online"]


@pytest.mark.slow
def test_a_network_camera_that_only_its_card_names_passes_check_and_its_first_boot(site):
    def stream():
        for frame in itertools.cycle(walk(50, range(0), (128, 96))):
            yield to_jpeg(frame)
            time.sleep(0.02)

    (image := site.folder / "image.toml").write_text("device.state_dir = 'state'\nfleet.card_dir = 'farwatch'")
    with MjpegCamera(stream) as camera:
        devices = {"cam": {"board": "rtsp-box", "source": {"url": camera.url}}}
        assert site.operator.run("flash", "--device", "cam", "--to", site.folder, devices=devices) == 0
        assert main(["check", "-c", str(image), "--seconds", "0.2"]) == 0
        with running(image):
            site.latest("reported", revision=1, state="applied")


def test_a_bad_camera_a_missing_file_and_a_bad_broker_are_each_rolled_back(site):
    nowhere = f"{HOST}:{free_port()}"
    with site.daemon(probation_s=2):
        for tables, reason in [
            ({"source": {"url": f"rtsp://{nowhere}/"}}, f"no frames flowed within 2 s: rtsp://{nowhere}"),
            ({"source": {"url": "missing.mkv"}}, "missing.mkv: no such file"),
            ({"mqtt": {"url": f"mqtt://{nowhere}"}}, f"not reached within 2 s: cannot reach mqtt://{nowhere}"),
        ]:
            status, detail = site.apply(**tables)
            assert (status, detail.startswith("rolled back"), reason in detail) == (1, True, True), detail
            site.latest("reported", revision=0, state="rolled_back")
        site.latest("health", state="watching")


@pytest.mark.slow
def test_a_move_is_confirmed_on_both_brokers_and_can_be_rolled_back_from_the_new(site, tmp_path):
    with mosquitto(tmp_path) as other, Subscriber(other) as there, site.daemon():
        assert site.apply(mqtt={"url": other.url}) == (0, "confirmed")
        eventually(lambda: there.json("reported")[-1:] == site.heard.json("reported")[-1:] != [])
        eventually(lambda: site.heard.payloads("availability")[-1] == b"offline")
        assert there.payloads("availability") == [b"online"]
        assert site.operator.results("rollback", mqtt={"url": other.url}) == (0, {"cam": "confirmed"})
        site.latest("reported", revision=2, state="applied")


@pytest.mark.slow
@pytest.mark.parametrize("kills", [1, 3])
def test_a_kill_during_the_switch_repeats_the_trial_but_not_for_ever(site, kills):
    @contextlib.contextmanager
    def one_run():
        """Yield a function for this run's own reports. The broker's will comes after the last of them."""
        count = len(site.heard.payloads("reported"))
        with site.daemon():
            yield lambda: site.heard.json("reported")[count:]
        eventually(lambda: site.heard.payloads("availability")[-1] == b"offline")

    site.apply(source={"fps": 1})  # slow enough to be caught on probation
    for _ in range(kills):
        with one_run() as reports:
            eventually(lambda: (1, "probation") in [(report["revision"], report["state"]) for report in reports()], 120)
    with one_run() as reports:
        first = eventually(reports)[0]
        assert (first["revision"], "the process crashed" in first["reason"]) == (0, True)
        site.latest("reported", **{"revision": 1, "state": "applied"} if kills == 1 else {"state": "rolled_back"})


@pytest.mark.slow
def test_a_daemon_reports_each_kind_of_refused_document_and_keeps_its_config(site):
    with site.daemon() as process:
        assert site.apply(events={"lost_s": 1}) == (0, "confirmed")
        for payload, reason in refused_documents(site.operator.key, Ed25519PrivateKey.generate(), 1):
            site.heard.publish("farwatch/cam/config/desired", payload, retain=True)
            eventually(lambda reason=reason: reason in str(site.heard.json("reported")[-1]["reason"]))
            assert site.latest("reported", revision=1, state="refused")["config"]["events"]["lost_s"] == 1
        assert (site.apply(events={"lost_s": 1}), process.poll()) == ((0, "confirmed"), None)


def test_a_detector_that_cannot_take_the_frames_is_rolled_back_at_once(site, monkeypatch):
    def process(self, frame, real=Pipeline.process):
        if self.settings.detector.threads == 2:
            raise InputError("the frame is too large")
        return real(self, frame)

    monkeypatch.setattr(Pipeline, "process", process)
    site.heard.publish("farwatch/cam/config/desired", signed(site.operator.key, 1, {"detector": {"threads": 2}}), True)
    with running(site.config()):
        site.latest("reported", state="rolled_back", reason="the frame is too large")
