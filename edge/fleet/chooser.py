"""Which config is in force: the last good one, or one on trial.

    settled ──take──▶ waiting ──tick──▶ preparing ──started──▶ running ──passes──▶ settled, on the new config
                         ▲                                        │ the broker is lost
                         └── the old config has none either ── comparing

`fail` leads from any state to `settled`, on the old config. Only in `running` is the new one in force.
"""

import logging
from pathlib import Path
from typing import Literal, NamedTuple

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.login import public_url
from farwatch.edge.config.source import UNSET_URL
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.good_config import GoodConfig, last_good
from farwatch.edge.fleet.ledger import LedgerFile, TrialRecord, check_rising
from farwatch.edge.fleet.probation import Probation, ProbationPhase, Terms, Vitals
from farwatch.edge.protocol.documents import ConfigDocument, Signed, unseal
from farwatch.edge.protocol.report import Attempt

log = logging.getLogger(__name__)

_MOST_CRASHES = 3
_MOST_POWER_CUTS = 5  # a config can cause them, by drawing more than a weak supply gives
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class ConfigTrial(NamedTuple):
    signed: Signed[ConfigDocument]
    by_card: bool
    probation: Probation
    device: DeviceConfig
    """The local file under `signed`, from `preparing` on."""

    def attempt(self, reason: str | None) -> Attempt:
        return Attempt(revision=self.signed.document.revision, hash=self.signed.document.hash, reason=reason)


class ConfigChooser:
    """It has no thread and no connection. Each step is stored before it is taken, and each start is on `good`."""

    def __init__(self, good: GoodConfig, file: LedgerFile) -> None:
        self.good, self._file = good, file
        self.trial: ConfigTrial | None = None
        self._resume()

    @property
    def state(self) -> Literal["settled"] | ProbationPhase:
        return self.trial.probation.phase if self.trial else "settled"

    @property
    def in_force(self) -> DeviceConfig:
        return self.trial.device if self.trial and self.state == "running" else self.good.device

    def take(self, signed: Signed[ConfigDocument], *, by_card: bool) -> None:
        """Put a config from a trusted key on trial, in place of any other, or raise `FarwatchError`."""
        document, good = signed.document, self.good
        check_rising(document.revision, self._file.ledger.highest_revision)
        device = good.local.under(document.config)
        if not good.fault and document.config == good.layer:  # nothing to try
            self._file.store(highest_revision=document.revision, good=signed.text, trial=None)
            self.good, self.trial = good._replace(signed=signed), None
        else:
            record = TrialRecord(envelope=signed.text, by_card=by_card)
            self._file.store(highest_revision=document.revision, trial=record)
            self.trial = ConfigTrial(signed, by_card, Probation(good.local.config.fleet.probation_s), device)
        log.info("took revision %d from %r", document.revision, document.author)

    def tick(self, vitals: Vitals) -> DeviceConfig | None:
        """On entering `preparing`, return the config to prepare. Then call `started` or `fail`."""
        if (trial := self.trial) is None:
            return None
        try:
            match trial.probation.judge(vitals):
                case "start":
                    return self._start(trial)
                case "pass":
                    self._confirm(trial)
                case "fail":
                    self.fail(trial.probation.reason or "")
                case "pause":
                    log.warning("back on the last good config: %s", trial.probation.reason)
                    self.stop()
        except FarwatchError as error:
            self.fail(str(error))
        return None

    def started(self, frames: int) -> None:
        """The config on trial is in force, after this many frames on others."""
        assert self.trial
        new, old, by_card = self.trial.device, self.good.device, self.trial.by_card
        new_link = new.config.mqtt != old.config.mqtt
        needs_link = new.config.mqtt is not None and (new_link or not by_card)  # a card's camera may have none
        may_await_signal = by_card or old.source.url == UNSET_URL or new.source == old.source
        self.trial.probation.run(Terms(needs_link, new_link, may_await_signal), frames)

    def fail(self, reason: str) -> None:
        """Give up the config on trial for good."""
        assert self.trial
        attempt, self.trial = self.trial.attempt(reason), None
        log.warning("revision %d is rolled back: %s", attempt.revision, reason)
        self._file.note(trial=None, failed=attempt)

    def stop(self) -> None:
        """Note that a try has ended without blame, as at a clean shutdown."""
        record = self._file.ledger.trial
        if record and record.running_in_boot:
            self._file.note(trial=record.but(running_in_boot=None))

    def rebase(self, good: GoodConfig) -> None:
        """The local file has changed. A trial starts again on top of it."""
        self.good = good if good.fault else last_good(good.local)  # a trial may have passed since
        self.stop()
        self._resume()

    def _start(self, trial: ConfigTrial) -> DeviceConfig:
        local, ledger = self.good.local, self._file.ledger
        assert ledger.trial
        if trial.signed.key not in ledger.trusted(local.config.fleet.public_keys):
            raise InputError("its signature is by a key that this device does not trust")
        self.trial = trial._replace(device=local.under(trial.signed.document.config))
        self._file.store(trial=ledger.trial.but(running_in_boot=_boot_id()))
        return self.trial.device

    def _confirm(self, trial: ConfigTrial) -> None:
        ledger, document = self._file.ledger, trial.signed.document
        old, new = self.good.device.config.mqtt, trial.device.config.mqtt
        has_moved = old and new and public_url(old.url) != public_url(new.url)
        was_forced = ledger.failed and ledger.failed.hash == document.hash
        self._file.store(
            good=trial.signed.text,
            trial=None,
            failed=None if was_forced else ledger.failed,
            left_behind=self.good.layer if has_moved else ledger.left_behind,
        )
        self.good, self.trial = GoodConfig(self.good.local, trial.device, trial.signed), None
        log.info("revision %d has passed probation", document.revision)

    def _resume(self) -> None:
        """Take up a trial that an earlier process left, and count how that process ended."""
        local = self.good.local
        if (record := self._file.ledger.trial) is None:
            return
        try:
            signed = unseal(record.envelope.encode(), ConfigDocument, local.id)
        except InputError:
            self._file.note(trial=None)
            return
        cause = "it was interrupted"
        if record.running_in_boot == _boot_id():
            cause, record = "the process crashed", record.but(crashes=record.crashes + 1)
        elif record.running_in_boot:
            cause, record = "the board lost power or rebooted", record.but(power_cuts=record.power_cuts + 1)
        if record.running_in_boot:
            self._file.note(trial=record.but(running_in_boot=None))
        probation = Probation(local.config.fleet.probation_s, f"{cause}, so it will be tried again")
        self.trial = ConfigTrial(signed, record.by_card, probation, self.good.device)
        if record.crashes >= _MOST_CRASHES or record.power_cuts >= _MOST_POWER_CUTS:
            self.fail(f"{cause} {max(record.crashes, record.power_cuts)} times while it was on probation")


def _boot_id() -> str:
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else "unknown"
