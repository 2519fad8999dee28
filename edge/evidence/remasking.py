"""Brings the stored pictures of one event under privacy zones that came after them."""

import contextlib
from pathlib import Path

import cv2
import numpy as np
from pydantic import ValidationError

from farwatch.edge.evidence.labels import Label, label_of
from farwatch.edge.evidence.pictures import blank_inset, to_jpeg, view_size
from farwatch.edge.evidence.store import pictures_in
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.privacy.zones import TiedZones
from farwatch.edge.protocol.events import EventMessage
from farwatch.edge.system.files import write_whole

_SHAKE_SHARE = 0.02  # of the width: how far the view can have moved between an event's snapshot and its close-ups


def remask(folder: Path, zones: TiedZones) -> None:
    """The snapshot's view is masked. A close-up is kept only if its label shows that it is clear of every zone.

    This may be repeated after an interruption. Raises `OSError`.
    """
    keys = zones.keys
    labels = {path: label_of(path.read_bytes()) for path in pictures_in(folder)}
    stale = {path: label for path, label in labels.items() if label is None or not keys <= label.masked}
    if not stale:
        return
    snapshot_path = next(folder.glob("snapshot-*.jpg"), None)
    snapshot = _Snapshot.read(snapshot_path, labels[snapshot_path], zones) if snapshot_path else None
    for path, label in stale.items():
        if path != snapshot_path and not (snapshot and snapshot.is_clear(label)):
            path.unlink()
    if snapshot_path and snapshot_path in stale:
        masked = snapshot and snapshot.masked(stale[snapshot_path], keys)
        with contextlib.suppress(OSError):  # on a full disk, it can still be deleted
            if masked:
                write_whole(snapshot_path, masked, snapshot_path.stat().st_mode & 0o777)
                return
        snapshot_path.unlink()


class _Snapshot:
    def __init__(self, picture: Pixels, frame_size: tuple[int, int], rotation: int, zones: TiedZones) -> None:
        width, height = view_size(frame_size)
        self._picture, self._frame_size, self._rotation = picture, frame_size, rotation
        view = Frame(picture[:height, :width], 0)
        outlines = zones.outlines_in_stored(view, rotation)
        self._view = MaskedFrame(view, lambda: outlines)

    @classmethod
    def read(cls, path: Path, label: Label | None, zones: TiedZones) -> "_Snapshot | None":
        """None if the picture is damaged, or it is not known which part of it is the view."""
        picture = cv2.imread(str(path))
        frame_size = label.frame_size if label else _recorded_frame_size(path.parent)
        if picture is None or frame_size is None:
            return None
        return cls(
            np.asarray(picture, np.uint8), frame_size, label.rotation if label else zones.framing.rotation, zones
        )

    def is_clear(self, label: Label | None) -> bool:
        if label is None or label.close_up is None:
            return label is not None
        scale, spare = self._view.size[0] / label.frame_size[0], round(_SHAKE_SHARE * self._view.size[0])
        x, y, width, height = (round(scale * value) for value in label.close_up)
        return bool(self._view.public(Box(x - spare, y - spare, width + 2 * spare, height + 2 * spare)).all())

    def masked(self, label: Label | None, keys: frozenset[str]) -> bytes | None:
        (width, height), picture = self._view.size, self._picture.copy()
        is_clear = self.is_clear(label)
        if not (is_clear or blank_inset(picture)):
            return None
        picture[:height, :width] &= self._view.public(self._view.whole)[..., None]
        close_up = label.close_up if label and is_clear else None
        relabelled = Label(frame_size=self._frame_size, rotation=self._rotation, close_up=close_up, masked=keys)
        return relabelled.on_jpeg(to_jpeg(picture, 90))


def _recorded_frame_size(folder: Path) -> tuple[int, int] | None:
    try:
        return EventMessage.model_validate_json((folder / "event.json").read_bytes()).frame_size
    except (FileNotFoundError, ValidationError):
        return None
