"""Encodes, sends and stores pictures off the frame loop, and clears them of a privacy zone that came later."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import EvidenceSettings
from farwatch.edge.evidence.collector import Shot
from farwatch.edge.evidence.remasking import remask
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.privacy.zones import TiedZones
from farwatch.edge.protocol.events import EventMessage, Picture, PictureKind
from farwatch.edge.system.memory import return_free_blocks
from farwatch.edge.system.threads import JobQueue

_MOST_UNENCODED = 64  # about 50 MB. Past that, pictures are skipped.
_RETRY_S = 30.0
_SKIP_SHOWN_S = 600.0


class EvidenceService:
    def __init__(
        self,
        state_dir: Path,
        rules: PrivacyRules,
        store: EvidenceStore,
        send: Callable[[PictureKind, Picture, EventMessage], None],
    ) -> None:
        """`send` stores a picture, and has it sent if there is a broker."""
        self._file = PrivacyFile(state_dir)
        self.privacy, self._cleared = self._file.recall(rules)
        self.store, self._send = store, send
        self._encoding, self._storing = JobQueue("pictures"), store.jobs
        self._due = dict.fromkeys(("remask", "save"), 0.0)
        """When each chore may next begin. It is infinite while one is under way."""
        self._faults: dict[str, str | None] = {}
        self._skipped_at = -math.inf
        self._save(self.privacy.tied)

    @property
    def problems(self) -> list[str]:
        skipping = time.monotonic() < self._skipped_at + _SKIP_SHOWN_S
        found = [
            self.store.fault and f"evidence cannot be stored: {self.store.fault}",
            "pictures were skipped, because the board could not keep up" if skipping else None,
            self._encoding.problem,
            self._storing.problem,
            *self._faults.copy().values(),
        ]
        return [*self.privacy.problems, *filter(None, found)]

    def add(self, shots: Sequence[Shot], messages: Sequence[EventMessage], settings: EvidenceSettings) -> None:
        for shot in shots:
            if self._encoding.waiting < _MOST_UNENCODED:
                self._encoding.put(partial(self._encode, shot))
            else:
                self._skipped_at = time.monotonic()
        for end in (message for message in messages if message.type == "end" and settings.pictures):
            self.store.add_record(end.event, end.model_dump_json().encode())

    def tend(self, *, expects_frames: bool) -> None:
        """Begin whatever is due. Each chore waits its turn behind the pictures that were cut before it."""
        tied, accepted = self.privacy.tied, self.privacy.accepted_keys
        self._cleared.stored &= tied.keys  # a zone that comes back is a new one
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
        self.store.flush(max(0, deadline - time.monotonic()))

    def _encode(self, shot: Shot) -> None:
        self._send(shot.kind, shot.picture(), shot.message)
        if shot.kind == "clip":  # the encoder's buffers are the largest that come and go
            return_free_blocks()

    def _begins(self, chore: str) -> bool:
        if is_due := time.monotonic() >= self._due[chore]:
            self._due[chore] = math.inf
        return is_due

    def _ends(self, chore: str, fault: str | None = None, *, shown: bool = True) -> None:
        self._due[chore] = time.monotonic() + (_RETRY_S if fault else 0)
        self._faults[chore] = fault if shown else None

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
