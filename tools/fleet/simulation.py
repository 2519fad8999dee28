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
from farwatch.edge.fleet.good_config import last_good
from farwatch.edge.fleet.probation import WatchStatus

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
        self._reloader, self._frames = Reloader(last_good(load_device(config)), self), 0
        self._connect()

    @property
    def camera(self) -> DeviceConfig:
        return self._reloader.in_force

    @property
    def status(self) -> WatchStatus:
        """As if it played a file of one frame a second."""
        if self.camera.source.url == _WORKING_CAMERA:
            return WatchStatus(self._frames, self._frames, "watching")
        return WatchStatus(self._frames, self._frames, "no_signal", "no such camera")

    def prepare(self, device: DeviceConfig) -> None:
        device.source.login()

    def reserve(self, device: DeviceConfig) -> None:
        """It shares nothing with another process."""

    def protect(self, rules: PrivacyRules) -> None:
        """It takes no pictures."""

    def switch(self, old: DeviceConfig, new: DeviceConfig, rules: PrivacyRules) -> None:
        if new.config.mqtt != old.config.mqtt:
            self._link.close()
            self._connect()

    def tend(self) -> None:
        if self.status.state == "watching":
            self._frames += _FRAMES_EACH_TIME
        self._reloader.tend()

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
