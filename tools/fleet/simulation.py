"""Devices without cameras. Their connection, checks, probation and stored state are the daemon's own code."""

import threading
from collections.abc import Iterable
from pathlib import Path

import tomlkit

from farwatch.edge.config.device import DeviceConfig, load_device
from farwatch.edge.config.loading import Layer, merge
from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.daemon.reloader import Reloader
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.fleet.chooser import settle
from farwatch.edge.fleet.probation import Seeing

_TEND_EVERY_S = 0.1
_FRAMES_EACH_TIME = 10
_WORKING_CAMERA = "picamera2://0"


def write_device(folder: Path, name: str, broker_url: str, public_keys: list[str], more: Layer | None = None) -> Path:
    tables = {"device": {"id": name, "state_dir": name}, "source": {"url": _WORKING_CAMERA}}
    values = merge(tables | {"mqtt": {"url": broker_url}, "fleet": {"public_keys": public_keys}}, more or {})
    (path := folder / f"{name}.toml").write_text(tomlkit.dumps(values))
    return path


class SimulatedDevice:
    """Frames flow for as long as `source.url` names its one camera."""

    def __init__(self, config: Path) -> None:
        settled = settle(load_device(config))
        self._reloader, self._frames = Reloader(settled, self), 0
        self._connect()

    @property
    def camera(self) -> DeviceConfig:
        return self._reloader.in_force

    def prepare(self, camera: DeviceConfig) -> None:
        camera.source.login()

    def reserve(self, camera: DeviceConfig) -> None:
        """It shares nothing with another process."""

    def protect(self, rules: PrivacyRules) -> None:
        """It takes no pictures."""

    def switch_from(self, old: DeviceConfig) -> None:
        if self.camera.config.mqtt != old.config.mqtt:
            self._link.close()
            self._connect()

    def tend(self) -> None:
        works = self.camera.source.url == _WORKING_CAMERA
        self._frames += _FRAMES_EACH_TIME * works
        seeing = Seeing(self._frames, self._frames, "watching")  # as if it played a file of one frame a second
        self._reloader.tend(seeing if works else seeing._replace(state="no_signal", reason="no such camera"))

    def close(self) -> None:
        self._reloader.stop()
        self._link.close()

    def _connect(self) -> None:
        assert self.camera.config.mqtt
        self._link = EventLink(self.camera.config.mqtt, self.camera.id)
        self._reloader.fleet.attach(self._link)
        self._link.start()


class Simulation:
    """Runs devices on one thread, inside a `with`."""

    def __init__(self, configs: Iterable[Path]) -> None:
        self.devices = {device.camera.id: device for device in map(SimulatedDevice, configs)}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Simulation":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        for device in self.devices.values():
            device.close()

    def _run(self) -> None:
        while not self._stopping.wait(_TEND_EVERY_S):
            for device in self.devices.values():
                device.tend()
