"""Changes the config of a running daemon, at a reload or at the word of the fleet's chooser."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.errors import FarwatchError, InputError, safe_message
from farwatch.edge.fleet.client import FleetClient
from farwatch.edge.fleet.good_config import GoodConfig, last_good
from farwatch.edge.fleet.intake import Intake
from farwatch.edge.fleet.probation import WatchStatus
from farwatch.edge.system.threads import in_background


class Reloadable(Protocol):
    @property
    def status(self) -> WatchStatus: ...

    def prepare(self, device: DeviceConfig) -> None:
        """Do all that is slow or may refuse a config, on another thread, and touch nothing that is in force."""

    def reserve(self, device: DeviceConfig) -> None:
        """Take what another process may hold, or raise `FarwatchError`."""

    def switch(self, old: DeviceConfig, new: DeviceConfig, rules: PrivacyRules) -> None:
        """Put a config and its privacy zones in force, both before the same frame."""

    def protect(self, rules: PrivacyRules) -> None:
        """The privacy zones may have changed, and the config in force has not."""


class Reloader:
    """Belongs to the control thread. A new config is prepared on another, while the old one stays in force."""

    def __init__(self, good: GoodConfig, host: Reloadable) -> None:
        self._host, self._intake = host, Intake(good)
        self._chooser = self._intake.chooser
        self.fleet = FleetClient(self._intake)
        self.in_force = good.device
        self._protected = self._privacy_facts
        self._refusal: str | None = None
        self._load: Callable[[], DeviceConfig] | None = None
        self._reloading: Future[GoodConfig] | None = None
        self._preparing: Future[None] | None = None

    @property
    def problems(self) -> list[str]:
        return list(filter(None, (self._refusal or self._chooser.good.fault, self._intake.problem)))

    @property
    def has_trial(self) -> bool:
        return self._chooser.trial is not None

    @property
    def privacy(self) -> PrivacyRules:
        trial = self._chooser.trial
        return self._chooser.good.privacy(self.in_force, trial.signed.document.config if trial else {})

    def reload(self, load: Callable[[], DeviceConfig]) -> None:
        """Have the local config read again. A bad one changes nothing."""
        self._load = load

    def tend(self, *, hold_trials: bool = False) -> None:
        """Call this a few times a second."""
        self.fleet.read_inbox(then=self._follow_chooser)
        if not (self.fleet.awaits_model() or hold_trials):
            self._advance_trial()
        self._advance_reload()
        self._follow_chooser()
        self.fleet.report()
        self.fleet.tell_the_broker_left_behind()

    def blame_trial(self, error: Exception) -> bool:
        """If a config on trial is in force, go back to the last good one. Return whether that was so."""
        if self._chooser.state != "running":
            return False
        self._chooser.fail(safe_message(error))
        self._switch_to(self._chooser.in_force)
        return True

    def stop(self) -> None:
        """Call this at a clean shutdown only, since a crash counts against a config on trial."""
        self._chooser.stop()

    def _advance_trial(self) -> None:
        chooser = self._chooser
        if device := chooser.tick(self.fleet.vitals(self._host.status)):
            self._preparing = in_background("trial", lambda: self._host.prepare(device))
        elif chooser.trial and chooser.state == "preparing" and self._preparing and self._preparing.done():
            try:
                self._preparing.result()
                self._host.reserve(chooser.trial.device)
            except Exception as error:  # whatever it is, the old config still works
                chooser.fail(safe_message(error))
            else:
                self._switch_to(chooser.trial.device)
                chooser.started(self._host.status.frames)

    def _advance_reload(self) -> None:
        if self._reloading and self._reloading.done():
            reloaded, self._reloading = self._reloading, None
            try:
                self._host.reserve(reloaded.result().device)
            except Exception as error:  # whatever it is, the old config still works
                self._refusal = f"the new config was refused, and the old one stays: {safe_message(error)}"
            else:
                self._refusal = None
                self._chooser.rebase(reloaded.result())
                self._intake.read_card()
                self._switch_to(self._chooser.in_force)
        if self._load and not self._reloading:
            load, self._load = self._load, None
            self._reloading = in_background("reload", lambda: self._prepare_reload(load()))

    def _prepare_reload(self, local: DeviceConfig) -> GoodConfig:
        if (local.id, local.state_dir) != (self.in_force.id, self.in_force.state_dir):
            raise InputError("a new device.id or device.state_dir needs a restart")
        good = last_good(local).prepared(self._host.prepare)
        if good.fault and not self._chooser.good.fault:
            raise InputError(f"with it, {good.fault}")
        return good

    def _follow_chooser(self) -> None:
        if self._chooser.in_force != self.in_force:
            self._switch_to(self._chooser.in_force)
        elif self._privacy_facts != self._protected:
            self._protected = self._privacy_facts
            self._host.protect(self.privacy)

    def _switch_to(self, device: DeviceConfig) -> None:
        with contextlib.suppress(FarwatchError):  # nothing may refuse the way back
            self._host.reserve(device)
        old, self.in_force = self.in_force, device
        self._protected = self._privacy_facts
        self._host.switch(old, device, self.privacy)

    @property
    def _privacy_facts(self) -> object:
        trial = self._chooser.trial
        return self._chooser.good, trial and trial.signed
