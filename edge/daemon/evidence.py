"""Encodes, sends and stores pictures off the frame loop, and clears them of a privacy zone that came later."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import EvidenceSettings
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.evidence.collector import Shot
from farwatch.edge.evidence.remasking import remask
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.privacy.zones import TiedZones
from farwatch.edge.protocol.events import EventMessage, Picture, PictureKind
from farwatch.edge.system.memory import return_free_blocks
from farwatch.edge.system.threads import JobQueue

_MOST_UNENCODED, _MOST_UNSTORED = 64, 512  # about 50 MB each. Past them, pictures are skipped.
_RETRY_S = 30.0
_SKIP_SHOWN_S = 600.0


class EvidenceService:
    """Storing has its own thread, so that a slow card holds up no picture on its way to the broker."""

    def __init__(self, state_dir: Path, rules: PrivacyRules, send: Callable[[PictureKind, Picture], None]) -> None:
        self._file = PrivacyFile(state_dir)
        self.privacy, self._cleared = self._file.recall(rules)
        self.store = EvidenceStore(state_dir / "evidence")
        self._send = send
        self._encoding, self._storing = JobQueue("pictures"), JobQueue("evidence")
        self._due = dict.fromkeys(("drop", "remask", "save"), 0.0)
        """When each chore may next begin. It is infinite while one is under way."""
        self._faults: dict[str, str | None] = {}
        self._skipped_at = -math.inf
        self._save(self.privacy.tied)

    @property
    def waiting_pictures_are_masked(self) -> bool:
        return self.privacy.keys <= self._cleared.waiting

    @property
    def problems(self) -> list[str]:
        skipping = time.monotonic() < self._skipped_at + _SKIP_SHOWN_S
        found = [
            self.store.fault and f"evidence cannot be stored: {self.store.fault}",
            "pictures were skipped, because the board or its card could not keep up" if skipping else None,
            self._encoding.problem,
            self._storing.problem,
            *self._faults.copy().values(),
        ]
        return [*self.privacy.problems, *filter(None, found)]

    def add(self, shots: Sequence[Shot], messages: Sequence[EventMessage], settings: EvidenceSettings) -> None:
        for shot in shots:
            self._offer(self._encoding, _MOST_UNENCODED, partial(self._encode, shot, settings.quota_mb))
        for end in (message for message in messages if message.type == "end" and settings.pictures):
            self._keep(end.event, "event.json", end.model_dump_json().encode(), settings.quota_mb)

    def tend(self, outbox: Outbox | None, *, expects_frames: bool) -> None:
        """Begin whatever is due. Each chore waits its turn behind the pictures that were cut before it."""
        tied, accepted = self.privacy.tied, self.privacy.accepted_keys
        self._cleared.waiting &= tied.keys  # a zone that comes back is a new one
        self._cleared.stored &= tied.keys
        if outbox and not self.waiting_pictures_are_masked and self._begins("drop"):
            self._encoding.put(partial(self._drop, outbox, self.privacy.keys))
        if (
            not accepted <= self._cleared.stored
            and not (expects_frames and tied.awaits_frame)
            and self._begins("remask")
        ):
            steps = self._remask(tied.accepted())
            self._encoding.put(partial(self._storing.put, partial(self._step, steps)))
        if self._file.is_stale(tied, self._cleared) and self._begins("save"):
            self._storing.put(partial(self._save, tied))

    def close(self, timeout_s: float) -> None:
        """Finish what waits, for as long as that is allowed."""
        deadline = time.monotonic() + timeout_s
        self._encoding.close(timeout_s)
        if self._file.is_stale(self.privacy.tied, self._cleared, closing=True):
            self._storing.put(partial(self._save, self.privacy.tied))
        self._storing.close(max(0, deadline - time.monotonic()))

    def _offer(self, jobs: JobQueue, most: int, job: Callable[[], None]) -> None:
        if jobs.waiting < most:
            jobs.put(job)
        else:
            self._skipped_at = time.monotonic()

    def _encode(self, shot: Shot, quota_mb: float) -> None:
        picture = shot.picture()
        self._send(shot.kind, picture)
        name = f"{shot.kind}-{picture.frame}.{'mp4' if shot.kind == 'clip' else 'jpg'}"
        self._keep(picture.event, name, picture.content, quota_mb)
        if shot.kind == "clip":  # the encoder's buffers are the largest that come and go
            return_free_blocks()

    def _keep(self, event: str, name: str, content: bytes, quota_mb: float) -> None:
        self._offer(self._storing, _MOST_UNSTORED, partial(self.store.keep, event, name, content, quota_mb))

    def _begins(self, chore: str) -> bool:
        if is_due := time.monotonic() >= self._due[chore]:
            self._due[chore] = math.inf
        return is_due

    def _ends(self, chore: str, fault: str | None = None, *, shown: bool = True) -> None:
        self._due[chore] = time.monotonic() + (_RETRY_S if fault else 0)
        self._faults[chore] = fault if shown else None

    def _drop(self, outbox: Outbox, keys: frozenset[str]) -> None:
        if outbox.drop_pictures():
            self._cleared.waiting = keys
            self._ends("drop")
        else:
            self._ends("drop", "pictures are held back: those from before a privacy zone cannot be deleted")

    def _remask(self, zones: TiedZones) -> Iterator[bool]:
        fault = None
        for event in self.store.events():
            try:
                self.store.rewrite(event, lambda folder: remask(folder, zones))
            except OSError as error:
                fault = f"stored evidence still shows a privacy zone, since it cannot be changed: {error.strerror}"
            yield True
        if fault is None:
            self._cleared.stored = zones.keys
        self._ends("remask", fault)

    def _step(self, steps: Iterator[bool]) -> None:
        """One event at a time, so that new evidence is stored in between."""
        if next(steps, False):
            self._storing.put(partial(self._step, steps))

    def _save(self, tied: TiedZones) -> None:
        try:
            self._file.save(tied, self._cleared)
        except OSError as error:
            fault = f"the place of the privacy zones cannot be stored: {error.strerror}"
            self._ends("save", fault, shown=bool(tied.zones))
        else:
            self._ends("save")
