"""Brings the stored pictures under privacy zones that came after them."""

import contextlib
import math
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from pydantic import ValidationError

from farwatch.edge.evidence.labels import PictureLabel, label_of
from farwatch.edge.evidence.pictures import blank_inset, to_jpeg, view_size
from farwatch.edge.evidence.store import EvidenceStore, pictures_in
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.privacy.zones import TiedZones
from farwatch.edge.protocol.events import EventMessage
from farwatch.edge.system.files import write_whole
from farwatch.edge.system.threads import JobQueue

_RETRY_S = 30.0
_SHAKE_SHARE = 0.02  # of the width: how far the view can have moved between an event's snapshot and its close-ups


class Remasker:
    """Works through the store on the store's own thread, one event at a time, so that new evidence fits in between."""

    def __init__(self, store: EvidenceStore, file: PrivacyFile, behind: JobQueue) -> None:
        """It waits `behind` the queue of the pictures that were cut before a zone came."""
        self.problem: str | None = None
        self._store, self._file, self._behind = store, file, behind
        self._due_at = 0.0

    def tend(self, tied: TiedZones) -> None:
        self._file.cleared &= tied.keys  # a zone that comes back is a new one
        zones = tied.accepted()
        if time.monotonic() >= self._due_at and not zones.keys <= self._file.cleared:
            self._due_at = math.inf
            self._behind.put(partial(self._store.jobs.put, partial(self._step, self._steps(zones))))

    def _steps(self, zones: TiedZones) -> Iterator[bool]:
        problem = None
        for event in self._store.events():
            try:
                self._store.rewrite(event, partial(remask, zones=zones))
            except OSError as error:
                problem = f"stored evidence still shows a privacy zone, since it cannot be changed: {error.strerror}"
            yield True
        if problem is None:
            self._file.cleared = zones.keys
        self.problem, self._due_at = problem, time.monotonic() + (_RETRY_S if problem else 0)

    def _step(self, steps: Iterator[bool]) -> None:
        if next(steps, False):
            self._store.jobs.put(partial(self._step, steps))


def remask(folder: Path, zones: TiedZones) -> None:
    """The view in each snapshot is masked. A close-up is kept only if every snapshot shows it clear of every zone.

    This may be repeated after an interruption. Raises `OSError`.
    """
    labels = {path: label_of(path.read_bytes()) for path in pictures_in(folder)}
    stale = {path: label for path, label in labels.items() if label is None or not zones.keys <= label.masked}
    # A snapshot that has been masked has fewer landmarks, and could no longer vouch for what it spared.
    spared = {name for path, label in labels.items() if label and path not in stale for name in label.spared}
    stale = {path: label for path, label in stale.items() if path.name not in spared}
    if not stale:
        return
    snapshots = {path: StoredSnapshot.read(path, labels[path], zones) for path in labels if path.match("snapshot-*")}
    for path in stale.keys() - snapshots.keys():
        if snapshots and all(one and one.is_clear(stale[path]) for one in snapshots.values()):
            spared.add(path.name)
        else:
            path.unlink()
    for path, snapshot in snapshots.items():
        if path in stale:
            _replace(path, snapshot.masked(stale[path], zones.keys, frozenset(spared)) if snapshot else None)


def _replace(path: Path, masked: bytes | None) -> None:
    with contextlib.suppress(OSError):  # on a full disk, it can still be deleted
        if masked:
            write_whole(path, masked, path.stat().st_mode & 0o777)
            return
    path.unlink()


class StoredSnapshot:
    def __init__(self, picture: Pixels, frame_size: tuple[int, int], rotation: int, zones: TiedZones) -> None:
        width, height = view_size(frame_size)
        self._picture, self._frame_size, self._rotation = picture, frame_size, rotation
        view = Frame(picture[:height, :width], 0)
        outlines = zones.outlines_in_stored(view, rotation)
        self._view = MaskedFrame(view, lambda: outlines)

    @classmethod
    def read(cls, path: Path, label: PictureLabel | None, zones: TiedZones) -> "StoredSnapshot | None":
        """None if the picture is damaged, or it is not known which part of it is the view."""
        picture = cv2.imread(str(path))
        frame_size = label.frame_size if label else _recorded_frame_size(path.parent)
        if picture is None or frame_size is None:
            return None
        return cls(
            np.asarray(picture, np.uint8), frame_size, label.rotation if label else zones.framing.rotation, zones
        )

    def is_clear(self, label: PictureLabel | None) -> bool:
        if label is None or label.close_up is None:
            return label is not None
        scale, spare = self._view.size[0] / label.frame_size[0], round(_SHAKE_SHARE * self._view.size[0])
        x, y, width, height = (round(scale * value) for value in label.close_up)
        return bool(self._view.public(Box(x - spare, y - spare, width + 2 * spare, height + 2 * spare)).all())

    def masked(self, label: PictureLabel | None, keys: frozenset[str], spared: frozenset[str]) -> bytes | None:
        (width, height), picture = self._view.size, self._picture.copy()
        is_clear = self.is_clear(label)
        if not (is_clear or blank_inset(picture)):
            return None
        picture[:height, :width] &= self._view.public(self._view.whole)[..., None]
        close_up = label.close_up if label and is_clear else None
        relabelled = PictureLabel(
            frame_size=self._frame_size, rotation=self._rotation, close_up=close_up, masked=keys, spared=spared
        )
        return relabelled.on_jpeg(to_jpeg(picture, 90))


def _recorded_frame_size(folder: Path) -> tuple[int, int] | None:
    try:
        return EventMessage.model_validate_json((folder / "event.json").read_bytes()).frame_size
    except (FileNotFoundError, ValidationError):
        return None
