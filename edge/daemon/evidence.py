"""Encodes, sends and stores pictures off the frame loop, and clears them of a privacy zone that came later."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import EvidenceSettings
from farwatch.edge.evidence.collector import Shot
from farwatch.edge.evidence.remasking import Remasker
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.protocol.events import EventMessage, EventPicture, PictureKind
from farwatch.edge.system.memory import return_free_blocks
from farwatch.edge.system.threads import JobQueue

_MOST_UNENCODED = 64  # about 50 MB. Past that, pictures are skipped.
_SKIP_SHOWN_S = 600.0


class EvidenceService:
    def __init__(
        self,
        state_dir: Path,
        rules: PrivacyRules,
        store: EvidenceStore,
        send: Callable[[PictureKind, EventPicture, EventMessage], None],
    ) -> None:
        """`send` stores a picture, and has it sent if there is a broker."""
        self._file = PrivacyFile(state_dir)
        self.privacy = self._file.recall(rules)
        self.store, self._send = store, send
        self._encoding = JobQueue("pictures")
        self._remasker = Remasker(store, self._file, behind=self._encoding)
        self._skipped_at = -math.inf
        self._file.save_if_due(self.privacy.tied)

    @property
    def problems(self) -> list[str]:
        skipping = time.monotonic() < self._skipped_at + _SKIP_SHOWN_S
        found = [
            self.store.fault and f"evidence cannot be stored: {self.store.fault}",
            "pictures were skipped, because the board could not keep up" if skipping else None,
            self._encoding.problem,
            self.store.jobs.problem,
            self._file.problem,
            self._remasker.problem,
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
        """Begin whatever is due. This may wait for the card."""
        tied = self.privacy.tied
        if not (expects_frames and tied.awaits_frame):
            self._remasker.tend(tied)
        self._file.save_if_due(tied)

    def close(self, timeout_s: float) -> None:
        """Finish what waits, for as long as that is allowed."""
        deadline = time.monotonic() + timeout_s
        self._encoding.close(timeout_s)
        self.store.jobs.put(partial(self._file.save_if_due, self.privacy.tied, closing=True))
        self.store.flush(max(0, deadline - time.monotonic()))

    def _encode(self, shot: Shot) -> None:
        self._send(shot.kind, shot.picture(), shot.message)
        if shot.kind == "clip":  # the encoder's buffers are the largest that come and go
            return_free_blocks()
