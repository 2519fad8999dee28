"""Root's part of an upgrade. docs/how-it-works/upgrades.md says what it trusts, and what each step survives."""

import contextlib
import logging
import time
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from pydantic import ValidationError

from farwatch.edge.config.tables import FleetSettings
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.ledger import KeyRecord, check_rising
from farwatch.edge.fleet.probation import MOST_LEARNING_S
from farwatch.edge.protocol.documents import digest_of, unseal
from farwatch.edge.protocol.software import Package, Phase, SignedFile, Software, UpgradeDocument, UpgradeProgress
from farwatch.edge.system.files import ServiceUser, write_whole
from farwatch.edge.upgrade.exchange import (
    NOT_ALLOWED,
    START_S,
    TRIAL_VARIABLE,
    InstallerRequest,
    InstallerStatus,
    Places,
    TrialVerdict,
)
from farwatch.edge.upgrade.wheels import WheelStore

log = logging.getLogger(__name__)

ENVIRONMENT = "software.env"
"""systemd reads the version from it. Its last line, a comment, holds the installer's state, so both change at once."""

_MOST_TRIES = 5
_LOOK_EVERY_S = 0.25
_MAX_DAEMON_FILE_BYTES = 2 << 20

Exchanged = TypeVar("Exchanged", InstallerRequest, TrialVerdict)


class Trust(NamedTuple):
    """From files that the service's user cannot change."""

    device: str
    settings: FleetSettings
    card: bytes | None
    """The config on its card."""
    wheels_dir: Path
    """Where the daemon leaves what it has fetched."""


class Host(Protocol):
    def read_trust(self) -> Trust:
        """Or raise `InputError`."""

    def try_out(self, python_path: str) -> None:
        """As the service's user, import the new version and compile its kernels, or raise `FarwatchError`."""

    def start_trial(self, limit_s: float) -> None:
        """Restart the service and wait until it is ready, or raise `FarwatchError`."""

    def trial_is_alive(self) -> bool: ...

    def restart(self) -> None:
        """This does not wait."""


class InstallerState(KeyRecord):
    base: str = ""
    """The farwatch that was installed by hand when `good` was laid over it."""
    good: tuple[Package, ...] = ()
    highest_revision: int = 0
    upgrade: UpgradeProgress | None = None


class _UnlinkedError(FarwatchError):
    """The trial proved nothing."""


class Installer:
    """It may be killed at any moment. Each step is stored before it is taken, and each run first goes back."""

    def __init__(self, home: Path, places: Places, store: WheelStore, user: ServiceUser, host: Host) -> None:
        self._home, self._places, self._store, self._user, self._host = home, places, store, user, host
        self._state = read_state(home)
        self._answered = ""
        self._asked_for = ""
        self._refusal: UpgradeProgress | None = None
        self._missing: tuple[SignedFile, ...] = ()

    def serve(self) -> None:
        """Return when the daemon's latest request has been dealt with."""
        self._recover()
        while (found := self._read(self._places.request, InstallerRequest)) and found[1] != self._answered:
            request, self._answered = found
            self._asked_for, self._refusal, self._missing = digest_of((request.upgrade or "").encode()), None, ()
            try:
                trust = self._follow_keys(request)
                if request.upgrade:
                    self._consider(request.upgrade.encode(), trust, request.ready_after_tries)
            except (FarwatchError, OSError) as error:
                log.warning("refused: %s", error)
                self._refusal = UpgradeProgress(digest=self._asked_for, phase="refused", reason=str(error)[:500])
            self._publish()

    def _recover(self) -> None:
        if self._state.base != (base := self._store.packages_of()[0].contents):  # someone has installed by hand
            if self._state.good:
                self._places.trial_environment.touch()
            self._note(base=base, good=())
        self._go_back()
        if self._state.upgrade and self._state.upgrade.phase in ("installing", "probation"):
            self._end("interrupted", "the power failed, or the installer was stopped")

    def _follow_keys(self, request: InstallerRequest) -> Trust:
        trust, state = self._host.read_trust(), self._state
        if state.device != trust.device:
            state = InstallerState(device=trust.device, base=state.base, good=state.good)
        state = state.caught_up(trust.card, request.key_changes, trust.settings.public_keys)
        if state != self._state:
            self._save(state)
        return trust

    def _verify(self, envelope: bytes, trust: Trust) -> UpgradeDocument:
        if not trust.settings.allow_upgrade:
            raise InputError(NOT_ALLOWED)
        keys = self._state.trusted(trust.settings.public_keys)
        document = unseal(envelope, UpgradeDocument, trust.device, keys).document
        if not (self._state.upgrade and self._state.upgrade.digest == digest_of(envelope)):
            check_rising(document.revision, self._state.highest_revision)
        if document.replaces != self._store.packages_of(self._state.good)[0].contents:
            raise InputError("it was made to replace other software than this device runs")
        return document

    def _consider(self, envelope: bytes, trust: Trust, ready_after_tries: int | None) -> None:
        progress, digest = self._state.upgrade, digest_of(envelope)
        if progress and progress.digest == digest and progress.phase in ("confirmed", "failed"):
            return
        document = self._verify(envelope, trust)
        lacking = [package for package in document.packages if self._store.lacks(package)]
        if unsent := [package.name for package in lacking if package.wheel is None]:
            raise InputError(f"it takes for granted a build of {unsent[0]} that this device does not have")
        if progress is None or progress.digest != digest:
            progress = UpgradeProgress(digest=digest, phase="fetching")
            self._save(self._state.but(highest_revision=document.revision, upgrade=progress))
        self._missing = tuple(package.wheel for package in lacking if package.wheel)
        if ready_after_tries != progress.tries:
            return
        try:
            self._install(envelope, document, trust, progress.tries + 1)
        except (FarwatchError, OSError) as error:
            self._go_back()
            self._end("interrupted" if isinstance(error, _UnlinkedError) else "failed", str(error))
        self._missing = tuple(p.wheel for p in lacking if p.wheel and self._store.lacks(p))

    def _install(self, envelope: bytes, document: UpgradeDocument, trust: Trust, tries: int) -> None:
        progress = UpgradeProgress(digest=digest_of(envelope), phase="installing", tries=tries)
        self._advance(progress)
        self._store.keep_only([*self._state.good, *document.packages])
        for package in document.packages:
            if package.wheel and self._store.lacks(package):
                with self._user.open(trust.wheels_dir / package.wheel.sha256) as source:
                    self._store.add(package, package.wheel, source)
        if (python_path := self._python_path(document.packages)) != self._python_path(self._state.good):
            self._host.try_out(python_path)
            self._verify_again(envelope)
            self._advance(progress.model_copy(update={"phase": "probation"}))
            self._run_trial(python_path, f"{progress.digest}-{tries}", trust.settings.probation_s)
            self._verify_again(envelope)
        old, good = self._state.good, tuple(Package(**dict(package)) for package in document.packages)
        confirmed = progress.model_copy(update={"phase": "confirmed"})
        self._save(self._state.but(good=good, upgrade=confirmed))
        self._places.trial_environment.unlink(missing_ok=True)
        log.info("farwatch %s has passed probation", good[0].version)
        with contextlib.suppress(OSError):
            self._store.keep_only([*good, *old])  # so that going back a version costs no data

    def _verify_again(self, envelope: bytes) -> None:
        """Its key may have been revoked in the minutes since."""
        found = self._read(self._places.request, InstallerRequest)
        self._verify(envelope, self._follow_keys(found[0] if found else InstallerRequest()))

    def _run_trial(self, python_path: str, trial: str, probation_s: float) -> None:
        environment = _environment(python_path) + f"{TRIAL_VARIABLE}={trial}\n".encode()
        write_whole(self._places.trial_environment, environment)
        self._host.start_trial(probation_s + START_S)
        deadline = time.monotonic() + probation_s + START_S + MOST_LEARNING_S
        while not ((found := self._read(self._places.verdict, TrialVerdict)) and found[0].trial == trial):
            if not self._host.trial_is_alive():
                raise FarwatchError("the new version crashed or hung: see `fleet logs`")
            if time.monotonic() > deadline:
                raise FarwatchError("the new version never ended its probation")
            time.sleep(_LOOK_EVERY_S)
        if (verdict := found[0]).outcome != "pass":
            raise (_UnlinkedError if verdict.outcome == "unlinked" else FarwatchError)(verdict.reason)

    def _go_back(self) -> None:
        """This needs no room on the disk. The file in RAM goes last, since it shows that a restart is owed."""
        if self._places.trial_environment.exists():
            write_whole(self._places.trial_environment, _environment(self._python_path(self._state.good)))
            self._host.restart()
            self._places.trial_environment.unlink()

    def _end(self, phase: Phase, reason: str) -> None:
        progress = self._state.upgrade
        assert progress
        if phase == "interrupted" and progress.tries >= _MOST_TRIES:
            phase, reason = "failed", f"it was tried {progress.tries} times, and in the last {reason}"
        log.warning("the upgrade is %s: %s", "given up" if phase == "failed" else "to be tried again", reason)
        with contextlib.suppress(OSError):
            if phase == "failed":  # first, since that may make the room to store the news
                self._store.keep_only(self._state.good)
        self._note(upgrade=progress.model_copy(update={"phase": phase, "reason": reason[:500]}))

    def _advance(self, progress: UpgradeProgress) -> None:
        self._save(self._state.but(upgrade=progress))
        self._publish()

    def _python_path(self, version: tuple[Package, ...]) -> str:
        return ":".join(map(str, self._store.path_for(version)))

    def _read(self, path: Path, kind: type[Exchanged]) -> tuple[Exchanged, str] | None:
        with contextlib.suppress(OSError, ValidationError), self._user.open(path) as file:
            return kind.model_validate_json(content := file.read(_MAX_DAEMON_FILE_BYTES)), digest_of(content)
        return None

    def _publish(self) -> None:
        state = self._state
        software = Software(
            platform=self._store.platform,
            packages=self._store.packages_of(state.good),
            highest_revision=state.highest_revision,
            keys_revision=state.keys_revision,
        )
        is_asked_for = state.upgrade is not None and state.upgrade.digest == self._asked_for
        status = InstallerStatus(
            request=self._answered,
            software=software,
            python_path=self._python_path(state.good),
            upgrade=self._refusal or (state.upgrade if is_asked_for else None),
            missing=self._missing,
        )
        write_whole(self._places.status, status.model_dump_json().encode(), 0o644)

    def _save(self, state: InstallerState) -> None:
        """For a step that must not be taken unless it will be remembered."""
        _write_state(self._home, state, self._python_path(state.good))
        self._state = state

    def _note(self, **changes: object) -> None:
        """For a step towards safety, which is taken even if the disk fails."""
        self._state = self._state.but(**changes)
        with contextlib.suppress(OSError):
            self._save(self._state)


def drop_overtaken_upgrades(home: Path, store: WheelStore) -> None:
    """For `farwatch install`: another version, installed by hand, takes the place of what came by the broker."""
    with contextlib.suppress(InputError):
        state, base = read_state(home), store.packages_of()[0].contents
        if state.good and state.base != base:
            _write_state(home, state.but(base=base, good=()), "")


def read_state(home: Path) -> InstallerState:
    """Starting afresh would forget which keys were revoked."""
    try:
        return InstallerState.model_validate_json((home / ENVIRONMENT).read_bytes().partition(b"\n# ")[2])
    except FileNotFoundError:
        return InstallerState()
    except ValidationError:
        raise InputError(f"{home / ENVIRONMENT} is damaged, or from a later farwatch: no upgrade is taken") from None


def _write_state(home: Path, state: InstallerState, python_path: str) -> None:
    write_whole(home / ENVIRONMENT, _environment(python_path) + f"# {state.model_dump_json()}\n".encode(), 0o644)


def _environment(python_path: str) -> bytes:
    return f"PYTHONPATH={python_path}\n".encode()
