"""Changes the config of a running daemon, at a reload or at the word of the fleet's chooser."""

import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Protocol

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.chooser import ConfigChooser, Settled, settle
from farwatch.edge.fleet.client import FleetClient
from farwatch.edge.fleet.probation import Seeing
from farwatch.edge.system.threads import Worker


class Host(Protocol):
    def prepare(self, camera: DeviceConfig) -> None:
        """Do all that is slow or may refuse a config, on another thread, and touch nothing that is in force."""

    def reserve(self, camera: DeviceConfig) -> None:
        """Take what another process may hold, or raise `FarwatchError`."""

    def switch_from(self, old: DeviceConfig) -> None:
        """`Reloader.in_force` has changed."""

    def protect(self, rules: PrivacyRules) -> None:
        """The privacy zones may have changed. This comes before any `switch_from` that they go with."""


class Reloader:
    """Belongs to the host's thread. A new config is prepared beside the running watch, which goes on meanwhile."""

    def __init__(self, settled: Settled, host: Host) -> None:
        self._host, self._chooser = host, ConfigChooser(settled)
        self.fleet = FleetClient(self._chooser)
        self.fault = settled.fault
        """Why a local config is not in force, or the fleet's is set aside."""
        self.in_force = self._aim = settled.camera
        """The one place that holds the config in force."""
        self._protected_at = self._chooser.news
        self._prepared: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._reloading = threading.Lock()
        self._frames = 0

    @property
    def privacy(self) -> PrivacyRules:
        return self._chooser.privacy(self.in_force)

    def reload(self, load: Callable[[], DeviceConfig]) -> None:
        """Read the local config again. A bad one changes nothing."""
        Worker("reload", lambda: self._prepare_reload(load)).start()

    def tend(self, seeing: Seeing) -> None:
        """Call this a few times a second."""
        self._frames, set_aside = seeing.frames, self._chooser.settled.fault
        self.fleet.read_inbox(self._protect)
        self.fleet.tend(seeing)
        if self.fault == set_aside:
            self.fault = self._chooser.settled.fault
        self._follow_chooser()
        while not self._prepared.empty():
            self._prepared.get()()
            self._follow_chooser()
            self.fleet.report()
        self._protect()

    def blame_trial(self, error: Exception) -> bool:
        """If a config is on trial, go back to the last good one. Return whether that was so."""
        if on_trial := self.in_force is not self._chooser.settled.camera:
            self._chooser.fail(_explain(error))
            self._follow_chooser()
        return on_trial

    def stop(self) -> None:
        """Call this at a clean shutdown only, since a crash counts against a config on trial."""
        self._chooser.stop()

    def _prepare_reload(self, load: Callable[[], DeviceConfig]) -> None:
        with self._reloading:
            try:
                local = load()
                if (local.id, local.state_dir) != (self.in_force.id, self.in_force.state_dir):
                    raise InputError("a new device.id or device.state_dir needs a restart")
                settled = settle(local, self._host.prepare)
                if settled.fault and not self._chooser.settled.fault:
                    raise InputError(f"with it, {settled.fault}")
            except Exception as error:  # whatever it is, the old config still works
                self._refuse(error)
            else:
                self._prepared.put(lambda: self._rebase(settled))

    def _rebase(self, settled: Settled) -> None:
        try:
            self._host.reserve(settled.camera)
        except FarwatchError as error:
            self._refuse(error)
        else:
            self._chooser.rebase(settled)
            self.fault = settled.fault

    def _refuse(self, error: Exception) -> None:
        self.fault = f"the new config was refused, and the old one stays: {_explain(error)}"

    def _follow_chooser(self) -> None:
        wanted, settled = self._chooser.wanted, self._chooser.settled.camera
        if wanted is self._aim:
            return
        self._aim = wanted
        if self.in_force is not settled:  # the way back is not prepared, so that nothing can refuse it
            with contextlib.suppress(FarwatchError):
                self._host.reserve(settled)
            self._switch_to(settled)
        if wanted is not settled:
            Worker("trial", lambda: self._prepare_trial(wanted)).start()

    def _prepare_trial(self, camera: DeviceConfig) -> None:
        fault = None
        try:
            self._host.prepare(camera)
        except Exception as error:  # whatever it is, the old config still works
            fault = _explain(error)
        self._prepared.put(lambda: self._begin_trial(camera, fault))

    def _begin_trial(self, camera: DeviceConfig, fault: str | None) -> None:
        if camera is not self._chooser.wanted:
            return
        try:
            if fault:
                raise FarwatchError(fault)
            self._host.reserve(camera)
        except FarwatchError as error:
            self._chooser.fail(str(error))
        else:
            self._switch_to(camera)
            self._chooser.started(self._frames)

    def _switch_to(self, camera: DeviceConfig) -> None:
        old, self.in_force = self.in_force, camera
        self._host.protect(self.privacy)
        self._host.switch_from(old)

    def _protect(self) -> None:
        if self._protected_at != self._chooser.news:
            self._protected_at = self._chooser.news
            self._host.protect(self.privacy)


def _explain(error: Exception) -> str:
    """Other messages than these may hold a password."""
    return str(error) if isinstance(error, FarwatchError | OSError) else f"it raised {type(error).__name__}"
