"""Starts the broker, the hub and the cameras of a fleet file, follows that file, and stops them all."""

import contextlib
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from setproctitle import setproctitle

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.login import public_url
from farwatch.edge.delivery.broker import check_secrets
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.tools.bench.loopback import HOST, find_mosquitto
from farwatch.tools.fleet.broker.logins import BrokerLogin
from farwatch.tools.fleet.file import MAX_FLEET_BYTES, Fleet, load_fleet
from farwatch.tools.fleet.keys import generate_key, load_key
from farwatch.tools.fleet.rollout import listed
from farwatch.tools.fleet.survey import Survey
from farwatch.tools.fleet.toml_editing import TomlFile
from farwatch.tools.up import processes
from farwatch.tools.up.broker import OPERATOR, OwnBroker, is_own
from farwatch.tools.up.cameras import (
    FARWATCH,
    ConfigSender,
    load_kernels,
    run_camera,
    trusting,
    with_sources_only,
    write_config,
)
from farwatch.tools.up.folder import StateFolder
from farwatch.tools.up.processes import STOP_SIGNALS, Process, program

log = logging.getLogger(__name__)

_TURN_S = 0.25
_CAMERAS_STOP_S, _HUB_STOP_S, _BROKER_STOP_S = 5.0, 2.5, 1.0  # of the 10 s that Docker allows


class _Stopped(BaseException):
    """A signal has asked for the end."""


class Supervisor:
    def __init__(
        self,
        fleet_file: Path,
        folder: StateFolder,
        hub_options: Sequence[str | Path],
        *,
        key_file: Path | None = None,
        trust_clock: bool = False,
        beside: Sequence[Process] = (),
    ) -> None:
        """`beside` are more processes to keep running."""
        self._fleet_file, self._folder, self._hub_options = fleet_file.absolute(), folder, hub_options
        self._key_file, self._trust_clock = (key_file or folder.key).absolute(), trust_clock
        self._key = load_key(self._key_file) if key_file or folder.key.exists() else generate_key(folder.key)
        self._is_stopping = self._may_interrupt = False
        self._own_broker: OwnBroker | None = None
        self._mosquitto: list[Process] = []
        self._services = {process.name: process for process in beside}
        self._cameras: dict[str, Process] = {}
        self._configs: dict[str, bytes] = {}

    def run(self, announce: Callable[[str], None]) -> None:
        """Until a signal ends it. `announce` is given the console's address."""
        setproctitle(f"farwatch up {self._fleet_file}")  # its command line may hold passwords
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._stop)
        try:
            with contextlib.suppress(_Stopped):
                self._run(announce)
        finally:
            deadline = time.monotonic()  # what one part leaves of its share goes to the next, for a busy machine
            for part, share_s in (
                ([*self._cameras.values()], _CAMERAS_STOP_S),
                ([*self._services.values()], _HUB_STOP_S),
                (self._mosquitto, _BROKER_STOP_S),
            ):
                deadline = max(deadline, time.monotonic()) + share_s
                processes.stop(part, deadline - time.monotonic())

    def _run(self, announce: Callable[[str], None]) -> NoReturn:
        fleet = self._load()
        if fleet.mqtt and not is_own(fleet.mqtt, self._folder.broker):
            self._broker = fleet.mqtt
            check_secrets(self._broker)
        else:
            self._broker = self._start_broker(fleet)
        read_at = self._edition()  # starting the broker may have changed the file
        self._adopt(fleet)
        announce(self._start_hub())
        self._load_kernels()
        while True:
            for process in (*self._mosquitto, *self._services.values(), *self._cameras.values()):
                process.tend()
            self._pause(_TURN_S)
            if (edition := self._edition()) != read_at:
                read_at = edition
                self._reload()

    def _stop(self, *_: object) -> None:
        self._is_stopping = True
        if self._may_interrupt:
            self._may_interrupt = False
            raise _Stopped

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        """For a step that may be long, and that starts or ends no process."""
        self._may_interrupt = True
        try:
            if self._is_stopping:
                raise _Stopped
            yield
        finally:
            self._may_interrupt = False

    def _pause(self, seconds: float) -> None:
        with self._interruptible():
            time.sleep(seconds)

    def _load(self) -> Fleet:
        return trusting(with_sources_only(load_fleet(self._fleet_file)), self._key)

    def _edition(self) -> object:
        with contextlib.suppress(OSError):
            status = self._fleet_file.stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def _reload(self) -> None:
        try:
            fleet = self._load()
            self._adopt(fleet)
        except (FarwatchError, OSError) as error:
            log.warning("%s; the cameras go on as they were", error)
            return
        if fleet.mqtt and fleet.mqtt.address != self._broker.address:
            log.warning("%s names another broker, which counts from the next start", self._fleet_file)

    def _await(self, process: Process, is_done: Callable[[], object]) -> None:
        while True:
            for each in (*self._mosquitto, *self._services.values()):
                each.tend()
            if is_done():
                return
            if process.status is not None and process.status >= 0:  # one that was killed gets another try
                error = InputError if process.status == InputError.exit_status else FarwatchError
                raise error(f"the {process.name} failed, for the reason above")
            self._pause(0.05)

    def _load_kernels(self) -> None:
        """A child compiles them first if need be, since Numba keeps over 100 MB from that."""
        compiler = self._services["compiler"] = Process("compiler", load_kernels)
        self._await(compiler, lambda: compiler.status == 0)
        processes.stop([self._services.pop("compiler")], 0)
        with self._interruptible():
            load_kernels()

    def _start_broker(self, fleet: Fleet) -> MqttSettings:
        mosquitto = os.path.abspath(find_mosquitto())  # noqa: PTH100 (a link is not to be followed)
        own = self._own_broker = OwnBroker(self._folder.broker)
        own.admit(fleet.devices)
        self._mosquitto = [
            Process("broker", program([mosquitto, "-c", own.config], own.folder), if_orphaned=signal.SIGTERM)
        ]
        self._await(self._mosquitto[0], lambda: _accepts(own.port))
        settings = own.settings_of(OPERATOR)
        if fleet.mqtt or self._fleet_file == self._folder.fleet_file:  # so that `farwatch fleet` can use the file
            password_file = os.path.relpath(OPERATOR.path(own.folder), self._fleet_file.parent)
            file = TomlFile(self._fleet_file, MAX_FLEET_BYTES)
            file.edit((), {("mqtt",): {"url": settings.url, "username": OPERATOR.name, "password_file": password_file}})
            file.save()
        return settings

    def _start_hub(self) -> str:
        command = [*FARWATCH, *self._hub_options, "--fleet", self._fleet_file, "--signing-key", self._key_file]
        command += ["--state-dir", self._folder.hub]
        if self._own_broker:  # any other is the fleet file's
            password_file = OPERATOR.path(self._folder.broker)
            command += [self._broker.url, "--username", OPERATOR.name, "--password-file", password_file]
        hub = self._services["hub"] = Process("hub", program(command, self._folder.path))
        self._await(hub, lambda: hub.printed)
        return str(hub.printed).split()[-1]

    def _adopt(self, fleet: Fleet) -> None:
        """Make the cameras those of the fleet. They start when they are next tended."""
        if self._own_broker is None:
            self._refuse_those_online([name for name in fleet.devices if name not in self._cameras])
        elif self._own_broker.admit(fleet.devices):
            self._mosquitto[0].send_signal(signal.SIGHUP)
        paths = {
            name: write_config(fleet, device, self._login_of(fleet, name), self._folder, trust_clock=self._trust_clock)
            for name, device in fleet.devices.items()
        }
        configs = {name: path.read_bytes() for name, path in paths.items()}
        outdated = [name for name in self._cameras if configs.get(name) != self._configs[name]]
        processes.stop([self._cameras.pop(name) for name in outdated], _CAMERAS_STOP_S)
        self._configs = configs
        for name, path in paths.items():
            if name not in self._cameras:
                self._cameras[name] = Process(name, partial(run_camera, path))
        if "configs" in self._services:
            processes.stop([self._services.pop("configs")], _BROKER_STOP_S)
        self._services["configs"] = Process("configs", ConfigSender(fleet, self._broker, self._key).run)
        if self._own_broker:
            with self._interruptible():
                self._own_broker.forget_all_but(fleet.devices)

    def _refuse_those_online(self, names: list[str]) -> None:
        if not names:
            return
        with self._interruptible(), Survey(self._broker, names) as survey:
            online = [name for name, view in survey.views.items() if view.online]
        if online:
            where = public_url(self._broker.url)
            raise FarwatchError(f"already online at {where}: {listed(online)}; two cameras cannot share an id")

    def _login_of(self, fleet: Fleet, name: str) -> MqttSettings:
        """The camera's own if `fleet broker` made one, and else the operator's."""
        login = BrokerLogin("device", name)
        if self._own_broker:
            return self._own_broker.settings_of(login)
        if fleet.broker_dir and login.path(fleet.broker_dir).is_file():
            own = {"username": name, "password_file": login.path(fleet.broker_dir), "password_credential": None}
            return self._broker.model_copy(update=own | {"url": public_url(self._broker.url)})
        return self._broker


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
