"""Wheels and models through real mosquitto, under the ACL of 0.1.0, to the daemon's own code and the real installer."""

import contextlib
import json
import os
import random
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from farwatch.edge.config.device import load_device
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.events.network import SHIPPED_MODEL
from farwatch.edge.fleet.download import Download
from farwatch.edge.fleet.good_config import last_good, upcoming
from farwatch.edge.fleet.probation import WatchStatus
from farwatch.edge.protocol.software import PIECE_BYTES
from farwatch.edge.upgrade.upgrader import Upgrader
from farwatch.tools.fleet import feeding, rollout, simulation
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.simulation import SimulatedDevice, Simulation, write_device
from support import needs
from support.board import Board
from support.broker import Subscriber, eventually, mosquitto
from support.fleet import Operator, caught_up
from support.wheels import tiny_wheel

RELEASED_ACL = """
pattern read farwatch/%u/#
pattern write farwatch/%u/availability
pattern write farwatch/%u/health
pattern write farwatch/%u/reply/#
pattern write farwatch/%u/config/reported
user operator
topic read farwatch/#
topic write farwatch/+/config/desired
topic write farwatch/+/config/keys
topic write farwatch/+/command/#
"""


class Camera(SimulatedDevice):
    """It sleeps unless the daemon's upgrader wakes it. Where systemd would start the installer, it runs at once."""

    boards = None

    def _connect(self):
        self.board, self._served = self.boards[self.camera.id], None
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RUNTIME_DIRECTORY", str(self.board.places.daemon_dir))
            self._upgrader = Upgrader(self.camera, self._reloader.fleet)
        self._link = EventLink(self.camera.config.mqtt, self.camera.id)
        for part in (self._reloader.fleet, self._upgrader):
            part.attach(self._link)
        self._link.start()

    def tend(self):
        super().tend()
        self._upgrader.tend(self.camera, WatchStatus(99, 99, "watching" if self._upgrader.needs_frames else "asleep"))
        if (request := self.board.places.request).exists() and request.read_bytes() != self._served:
            self._served = request.read_bytes()
            self.board.serve()

    def close(self):
        if download := self._upgrader._downloader._download:
            download.close()
            download._worker.join()  # as at the end of a process, it must store nothing more
        super().close()


class Site:
    def __init__(self, folder, capsys, broker, heard):
        self.folder, self.broker, self.heard = folder, broker, heard
        self.ann = Operator(folder / "ann", capsys, broker.url.replace("//", "//operator:pw@"), "abc")
        self.boards = {n: Board(folder / f"board-{n}", [self.ann.public_key], n, folder / n) for n in "abc"}

    @contextlib.contextmanager
    def online(self, names, allowed=True):
        def has_reported(name):
            reports = [report for report in self.heard.json("reported")[count:] if report["device"] == name]
            return reports and ("software" in reports[-1] or not allowed)

        count, more = len(caught_up(self.heard).json("reported")), {"fleet": {"allow_upgrade": allowed}}
        urls = {name: self.broker.url.replace("//", f"//{name}:pw@") for name in names}
        with Simulation(write_device(self.folder, n, urls[n], [self.ann.public_key], more) for n in names) as running:
            eventually(lambda: all(map(has_reported, names)))
            yield running.devices

    def upgrade(self, *options, **wheel):
        status, rows = self.ann.ask("upgrade", "--wheel", tiny_wheel(self.folder / "wheels", **wheel), *options)
        return status, {name: row["detail"] or row["result"] for name, row in rows.items()}

    def pieces(self):
        """The latest payload of each piece's topic."""
        return {m.topic: m.payload for m in list(caught_up(self.heard).messages) if m.topic.count("/") == 5}


@pytest.fixture
def site(tmp_path, capsys, monkeypatch):
    (tmp_path / "acl").write_text(RELEASED_ACL)
    (passwords := tmp_path / "passwords").write_text("operator:pw\na:pw\nb:pw\nc:pw\n")
    subprocess.run([needs.program("mosquitto_passwd", "apt-get install mosquitto"), "-U", passwords], check=True)
    monkeypatch.setattr(os, "sync", lambda: None)  # it would wait for every other test's files
    monkeypatch.setattr(simulation, "SimulatedDevice", Camera)
    monkeypatch.setattr(simulation, "_TEND_EVERY_S", 0.02)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with (
        mosquitto(tmp_path, f"password_file {passwords}\nacl_file {tmp_path}/acl") as broker,
        Subscriber(broker, ("operator", "pw")) as heard,
    ):
        monkeypatch.setattr(Camera, "boards", (site := Site(tmp_path, capsys, broker, heard)).boards)
        yield site


def test_a_wheel_goes_out_in_waves_with_only_the_missing_dependencies(site):
    for name, version, requires in [
        ("new", "1.5", ["deep"]),
        ("new", "2.0", []),
        ("deep", "1.0", []),
        ("old", "9", []),
    ]:
        tiny_wheel(site.folder / "wheels", name, version, requires=requires)
    tiny_wheel(site.folder / "wheels", "deep", "1.1", tag="cp39-cp39-win_amd64")
    requires = ["old", "new<2", 'absent; sys_platform == "win32"', 'absent; extra == "tools"']
    with site.online("c"):
        pass
    with site.online("ab"):
        results = site.upgrade(requires=requires)
        assert results == (0, {"a": "confirmed", "b": "confirmed", "c": "it gets this when it returns"})
        assert site.upgrade("--skip", "c", requires=requires) == (0, {})
    with site.online("c"):
        eventually(lambda: site.boards["c"].version_of() == "2.0")
    sent = [m.topic.split("/")[1] for m in caught_up(site.heard).messages if m.topic.endswith("command/upgrade")]
    versions = [site.boards["b"].version_of(name) for name in ("farwatch", "old", "new", "deep")]
    assert (sent, versions, len(site.pieces())) == (["a", "b", "c"], ["2.0", "1.0", "1.5", "1.0"], 9)
    assert {topic.split("/")[1] for topic, piece in site.pieces().items() if piece} == {"c"}


def test_a_bad_wheel_halts_at_the_canary_and_then_needs_force_as_does_a_lower_version(site):
    bad = {"files": {"farwatch/fate": "crash"}}
    with site.online("abc"):
        status, results = site.upgrade(**bad)
        assert (status, "crashed" in results["a"], results["c"]) == (1, True, "the rollout was halted")
        assert (site.ann.run("status"), "upgrade: failed: the new version crashed" in site.ann.out) == (0, True)
        assert (site.upgrade(**bad), "has failed there" in site.ann.err) == ((1, {}), True)
        assert (site.upgrade(version="0.9"), "later than 0.9" in site.ann.err) == ((1, {}), True)
        assert (site.upgrade("--force", version="0.9")[0], site.boards["c"].version_of()) == (0, "0.9")


def test_a_transfer_resumes_after_a_break_and_the_broker_holds_little_of_it(site, monkeypatch):
    def take_piece(self, connection, file, real=Download._take_piece):
        if len(taken) == 40 and not mended.is_set():
            return False
        taken.extend([1] * (took := real(self, connection, file)))
        return took

    def monotonic():
        """The operator's second lasts a minute until the break, and is then over."""
        return time.monotonic() / (60 if len(taken) < 40 else 1)

    taken, mended = [], threading.Event()
    monkeypatch.setattr(rollout, "time", SimpleNamespace(monotonic=monotonic, sleep=time.sleep))
    monkeypatch.setattr(Download, "_take_piece", take_piece)
    monkeypatch.setattr(feeding, "AHEAD_BYTES", 36 * PIECE_BYTES)
    large = {"files": {"farwatch/noise": random.Random(0).randbytes(80 * PIECE_BYTES)}}
    with site.online("a"):
        assert "goes on from there" in site.upgrade("--device", "a", "--timeout", 1, **large)[1]["a"]
    assert (len(taken), sum(map(bool, site.pieces().values()))) == (40, 36)
    with next(site.folder.glob("a/upgrade/*.part")).open("ab") as partial:
        partial.write(b"torn by a power cut")
    mended.set()
    with site.online("a"):
        assert site.upgrade("--device", "a", **large) == (0, {"a": "confirmed"})
    assert len(taken) == 81 + 1  # each piece once, and the check of the whole
    eventually(lambda: not any(site.pieces().values()))


@pytest.mark.parametrize(("spoil", "cause"), [(lambda p: p[:-1], "wrong size"), (lambda p: p[::-1], "signed hash")])
def test_a_file_that_was_spoilt_on_the_broker_is_not_installed(site, monkeypatch, spoil, cause):
    with site.online("a"):
        pass
    site.upgrade("--device", "a")
    ((topic, piece),) = eventually(site.pieces).items()
    site.heard.publish(topic, spoil(piece), retain=True)
    with site.online("a"):
        eventually(lambda: cause in str(site.heard.json("reported")[-1].get("upgrade")))
        monkeypatch.setattr(rollout, "_LOOK_EVERY_S", 1)  # the device is quicker than the operator
        assert site.upgrade("--device", "a", "--force") == (0, {"a": "confirmed"})


def test_each_device_that_cannot_be_upgraded_says_why_and_a_bad_wheel_sends_nothing(site):
    with site.online("b"):
        released = {key: value for key, value in site.heard.json("reported")[-1].items() if key != "abilities"}
    with Subscriber(site.broker, ("b", "pw")) as camera:
        camera.publish("farwatch/b/config/reported", json.dumps(released | {"version": "0.1.0"}), retain=True)
    with site.online("a", allowed=False):
        status, results = site.upgrade()
    causes = {"a": "allow_upgrade is not set", "b": "0.1.0, which can only be upgraded by hand", "c": "never heard"}
    assert (status, [causes[name] in results[name] for name in "abc"]) == (1, [True] * 3)
    with site.online("c"):
        assert "pip finds no wheel of absent" in site.upgrade(requires=["absent"])[1]["c"]
        assert "not for its Python" in site.upgrade(tag="cp39-cp39-win_amd64")[1]["c"]
        (wheel := tiny_wheel(site.folder)).write_bytes(wheel.read_bytes()[:-30])
        assert (site.ann.run("upgrade", "--wheel", wheel), "cut short" in site.ann.err) == (2, True)
    assert not caught_up(site.heard).payloads("upgrade")


def test_a_sites_own_model_travels_with_its_config_and_a_rollback_needs_no_file(site):
    def models(devices):
        return [device.camera.config.events.model.read_bytes() for device in devices.values()]

    ann, first = site.ann, SHIPPED_MODEL.read_bytes()
    (model := ann.path.with_name("yard.onnx")).write_bytes(first)
    with site.online("ab") as devices:
        results = ann.results("apply", defaults={"events": {"model": "yard.onnx"}})
        assert (results, models(devices)) == ((0, {"a": "confirmed", "b": "confirmed", "c": "offline"}), [first] * 2)
        model.write_bytes(b"trained again")
        assert (ann.run("apply", "--device", "a"), models(devices)) == (0, [b"trained again", first])
        assert (ann.run("rollback"), models(devices)) == (0, [first] * 2)
    with site.online("c") as devices:
        eventually(lambda: site.heard.json("reported")[-1]["state"] == "applied")
        assert models(devices) == [first]
    assert load_fleet(ann.path).device("a").config().events.model == model
    ann.run("flash", "--device", "b", "--to", site.folder, "--allow-upgrade")
    image = write_device(site.folder, "image", site.broker.url, [], {"fleet": {"card_dir": "farwatch"}})
    config = upcoming(last_good(load_device(image))).device.config
    assert (config.events.model.read_bytes(), config.fleet.allow_upgrade) == (b"trained again", True)
    model.unlink()
    assert (ann.run("plan"), "events.model" in ann.err) == (2, True)
