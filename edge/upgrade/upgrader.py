"""The daemon's part of an upgrade: it fetches the wheels, calls the installer, and judges a new version's probation."""

import contextlib
import logging
import math
import os
import shutil
import time
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.delivery.broker import Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.errors import InputError
from farwatch.edge.fleet.client import FleetClient
from farwatch.edge.fleet.download import Downloader
from farwatch.edge.fleet.probation import Probation, Terms, WatchStatus
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.documents import digest_of, unseal
from farwatch.edge.protocol.payload import Payload
from farwatch.edge.protocol.software import UpgradeDocument, UpgradeProgress
from farwatch.edge.system.files import write_whole
from farwatch.edge.system.logbook import runtime_dir
from farwatch.edge.upgrade import backup
from farwatch.edge.upgrade.exchange import (
    NOT_ALLOWED,
    TRIAL_VARIABLE,
    InstallerRequest,
    InstallerStatus,
    Places,
    TrialVerdict,
)

log = logging.getLogger(__name__)

_CALL_AGAIN_S = 3.0  # systemd does not notice a call that comes while the installer is ending
_HANDOVER = "handover.json"

Stored = TypeVar("Stored", bound=Payload)


class _Handover(Payload):
    """From the process that makes way for a trial. Other versions read it, so its fields keep their names."""

    seeing: WatchStatus
    stopped_at: float
    """By `time.monotonic`, which all processes of one boot share."""


def is_on_trial() -> bool:
    return TRIAL_VARIABLE in os.environ


class Upgrader:
    """Belongs to the control thread."""

    def __init__(self, device: DeviceConfig, fleet: FleetClient) -> None:
        self._fleet, self._state_dir = fleet, device.state_dir
        self._places = Places(folder) if (folder := runtime_dir()) else None
        self._downloader = Downloader(device.id, "upgrade", device.state_dir)
        self._offered = b""
        self._checked: tuple[object, str | None] = None, None
        self._status: InstallerStatus | None = None
        self._status_stamp, self._call_due, self._called = 0, -math.inf, b""
        self._tidied: object = None
        self._handover = self._places and _read(self._places.daemon_dir / _HANDOVER, _Handover)
        self._unwatched_s: float | None = None
        self.needs_frames = is_on_trial()
        """Whether an upgrade has its files, and so waits to compare how the camera sees. It must not sleep then."""
        self._trial, self._probation = os.environ.get(TRIAL_VARIABLE, ""), None
        if self._trial:
            before = self._handover.seeing if self._handover else None
            self._probation = Probation(device.config.fleet.probation_s, before=before)
            self._probation.run(Terms(), 0)

    @property
    def is_on_trial(self) -> bool:
        return bool(self._trial)

    def attach(self, link: EventLink) -> None:
        link.subscribe(topics.topic(link.device, topics.UPGRADE), self._receive)

    def tend(self, device: DeviceConfig, seen: WatchStatus) -> None:
        """Call this a few times a second."""
        offered, status = self._offered, self._read_status()
        self._judge(seen)
        digest, objection = digest_of(offered), self._objection(offered, device)
        progress = status.upgrade if status and status.upgrade and status.upgrade.digest == digest else None
        is_due = not objection and progress is not None and progress.phase in ("fetching", "interrupted")
        self._downloader.want(device.config.mqtt, status.missing if status and is_due else (), digest)
        fetching, failure = self._downloader.fetching, self._downloader.failure
        has_files = is_due and not (fetching or failure)
        is_ready = has_files and seen.is_known and self._fleet.vitals(seen).hears_broker
        is_installing = progress is not None and progress.phase in ("installing", "probation")
        self.needs_frames = has_files or is_installing or self.is_on_trial
        request = InstallerRequest(
            key_changes=self._fleet.key_changes,
            upgrade=offered.decode() if offered and not objection else None,
            ready_after_tries=progress.tries if progress and is_ready and not self._trial else None,
        )
        if device.config.fleet.allow_upgrade or request.key_changes:
            self._call_installer(request)
        if objection:
            progress = UpgradeProgress(digest=digest, phase="refused", reason=objection)
        elif progress:
            news = {"phase": "failed", "reason": failure} if failure else {}
            progress = progress.model_copy(update=news | {"unwatched_s": self._unwatched_s})
        software = status.software if status and device.config.fleet.allow_upgrade else None
        self._fleet.tell_of_software(software, progress, fetching)
        if progress and status:
            self._tidy(progress, status)

    def make_way(self, seen: WatchStatus, stopped_at: float, *, alerts_wait: bool) -> None:
        """Call this last at a clean stop, in case a new version is to follow."""
        status = self._read_status()
        if self._places and not self._trial and status and status.upgrade and status.upgrade.phase == "probation":
            _write(self._places.daemon_dir / _HANDOVER, _Handover(seeing=seen, stopped_at=stopped_at))
            backup.keep(self._state_dir, alerts_wait=alerts_wait)

    def _receive(self, message: Received) -> None:
        self._offered = message.payload

    def _objection(self, offered: bytes, device: DeviceConfig) -> str | None:
        """The installer checks all this again, and trusts nothing that is decided here."""
        keys, is_allowed = self._fleet.public_keys(), device.config.fleet.allow_upgrade
        if offered and (case := (offered, keys, is_allowed)) != self._checked[0]:
            try:
                unseal(offered, UpgradeDocument, device.id, keys)
                if not (is_allowed and self._places):
                    raise InputError("it is not run as the systemd service" if is_allowed else NOT_ALLOWED)
                self._checked = case, None
            except InputError as error:
                log.warning("refused an upgrade: %s", error)
                self._checked = case, str(error)[:500]
        return self._checked[1] if offered else None

    def _judge(self, seen: WatchStatus) -> None:
        if self._places is None:
            return
        if self._handover and self._unwatched_s is None and seen.state not in ("learning", "no_signal"):
            self._unwatched_s = round(time.monotonic() - self._handover.stopped_at, 1)
            log.info("the change of version left %g s unwatched", self._unwatched_s)
        if self._probation and (verdict := self._probation.judge(self._fleet.vitals(seen))):
            outcome = {"pass": "pass", "pause": "unlinked"}.get(verdict, "fail")
            fields = {"trial": self._trial, "outcome": outcome, "reason": self._probation.reason}
            _write(self._places.verdict, TrialVerdict.model_validate(fields))
            self._probation = None
        if self._trial and self._status and self._status.python_path == os.environ.get("PYTHONPATH"):  # it has passed
            self._trial, self._probation = "", None
            backup.discard(self._state_dir)
        if self._unwatched_s is not None and not self._trial and self._handover:
            self._handover = None
            (self._places.daemon_dir / _HANDOVER).unlink(missing_ok=True)

    def _read_status(self) -> InstallerStatus | None:
        with contextlib.suppress(OSError):
            if self._places and (stamp := self._places.status.stat().st_mtime_ns) != self._status_stamp:
                self._status_stamp, self._status = stamp, _read(self._places.status, InstallerStatus)
        return self._status

    def _call_installer(self, request: InstallerRequest) -> None:
        content, now = request.model_dump_json().encode(), time.monotonic()
        is_answered = self._status is not None and self._status.request == digest_of(content)
        if self._places and (content != self._called or (now >= self._call_due and not is_answered)):
            self._called, self._call_due = content, now + _CALL_AGAIN_S
            _write(self._places.request, request)

    def _tidy(self, progress: UpgradeProgress, status: InstallerStatus) -> None:
        """Delete the wheels that are of no more use. Those of a refused upgrade may serve the next."""
        if (progress.digest, progress.phase) == self._tidied:
            return
        self._tidied = progress.digest, progress.phase
        if progress.phase in ("confirmed", "failed"):
            shutil.rmtree(self._downloader.folder, ignore_errors=True)
        elif progress.phase == "fetching":
            for path in self._downloader.folder.glob("*"):
                if path.stem not in {file.sha256 for file in status.missing}:
                    with contextlib.suppress(OSError):
                        path.unlink()


def _read(path: Path, kind: type[Stored]) -> Stored | None:
    with contextlib.suppress(OSError, ValidationError):
        return kind.model_validate_json(path.read_bytes())
    return None


def _write(path: Path, content: Payload) -> None:
    with contextlib.suppress(OSError):  # the installer then goes back, or is called again
        write_whole(path, content.model_dump_json().encode())
