"""Brings the stored pictures under the privacy zones that a camera has confirmed since it sent them."""

import contextlib
import io
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import cv2
import imagesize
import numpy as np
from pydantic import BaseModel, TypeAdapter

from farwatch.edge.config.privacy import Framing, PrivateZone
from farwatch.edge.config.zones import Zone
from farwatch.edge.evidence.labels import PictureLabel, label_of
from farwatch.edge.evidence.pictures import surroundings, view_size
from farwatch.edge.evidence.remasking import StoredSnapshot
from farwatch.edge.frame import Box, Pixels
from farwatch.edge.privacy.zones import TiedZone, TiedZones
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.payload import Side
from farwatch.edge.protocol.report import Report
from farwatch.edge.system.threads import Worker
from farwatch.tools.hub.cameras import Cameras
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.history import History

log = logging.getLogger(__name__)

Polygon = tuple[tuple[float, float], ...]
Fate = Literal["masked", "deleted"]

_TURN_S = 0.25
_LARGEST_SIDE_PX = 2000  # a camera's are 960
_FRAMING = TypeAdapter(tuple[tuple[Side, Side], Literal[0, 90, 180, 270]])


class _Progress(BaseModel):
    zones: frozenset[str]
    checked: int = 0
    """The pictures up to this number show none of those zones."""
    undescribed: int = 0
    """Pictures of 0.1.0 do not say what is masked in them. Those up to this number are older than a zone."""


class _Exposed(NamedTuple):
    """A picture that may show a zone."""

    number: int
    fate: Fate
    content: bytes
    label: PictureLabel | None


class Masker:
    def __init__(self, database: Database, history: History, cameras: Cameras, is_current: Callable[[], bool]) -> None:
        """While `is_current` is false, the cameras' reports may be out of date."""
        self._database, self._history, self._cameras, self._is_current = database, history, cameras, is_current
        self._due: set[str] = set()
        self._stopping = threading.Event()
        self._worker = Worker("masking", self._run, restart=True)

    def start(self) -> None:
        self._worker.start()

    def close(self) -> None:
        self._stopping.set()
        self._worker.join()

    def check(self, device: str) -> None:
        """Call it after each of its reports and pictures."""
        self._due.add(device)

    def foresee(self, device: str, polygons: Sequence[Polygon]) -> Counter[Fate]:
        """What would become of the stored pictures under these zones."""
        zones, newest = self._tied(device, polygons), self._newest(device)
        return Counter(picture.fate for picture in self._exposed(device, zones, range(newest + 1), newest))

    def _run(self) -> None:
        while not self._stopping.wait(_TURN_S):
            while self._due and self._is_current() and not self._stopping.is_set():
                device = self._due.pop()
                try:
                    self.bring_up_to_date(device)
                except Exception:  # as on a full disk
                    self._due.add(device)
                    raise

    def bring_up_to_date(self, device: str) -> None:
        polygons = _confirmed_polygons(self._cameras[device].report)
        if polygons is None:
            return
        zones = self._tied(device, polygons)
        body = self._database.value("SELECT body FROM masking WHERE device = ?", device)
        before = _Progress.model_validate_json(body) if body else _Progress(zones=zones.keys)
        if body and not (zones.keys or before.zones):
            return
        newest, is_new = self._newest(device), not zones.keys <= before.zones
        progress = _Progress(zones=zones.keys, checked=newest, undescribed=newest if is_new else before.undescribed)
        unchecked = range(0 if is_new else before.checked + 1, newest + 1)
        fates = Counter[Fate]()
        for picture in self._exposed(device, zones, unchecked, progress.undescribed):
            if self._stopping.is_set():
                return
            masked = _masked(picture, zones)
            self._history.replace_picture(picture.number, masked)
            fates["masked" if masked else "deleted"] += 1
        if fates:
            self._database.wipe_log()
            log.info("privacy zones of %s: %d pictures masked, %d deleted", device, fates["masked"], fates["deleted"])
        if newest and (not body or progress != before):
            self._database.run("REPLACE INTO masking VALUES (?, ?)", device, progress.model_dump_json())

    def _newest(self, device: str) -> int:
        return self._database.value("SELECT max(+number) FROM pictures WHERE device = ?", device) or 0

    def _tied(self, device: str, polygons: Sequence[Polygon]) -> TiedZones:
        report = self._cameras[device].report
        rotation = report and report.config.get("source", {}).get("rotation")
        framing = Framing(rotation if rotation in (90, 180, 270) else 0)
        return TiedZones(tuple(TiedZone(PrivateZone("", polygon, framing)) for polygon in polygons), framing)

    def _exposed(self, device: str, zones: TiedZones, numbers: range, undescribed: int) -> Iterator[_Exposed]:
        if not zones.keys:
            return
        query = "SELECT number, event, kind FROM pictures WHERE device = ? AND +number >= ? AND +number < ?"
        blanks: dict[tuple[object, ...], StoredSnapshot] = {}
        for number, event, kind in self._database.run(query, device, numbers.start, numbers.stop):
            content = self._history.picture(number)
            label = label_of(content) if content else None
            if not content or (zones.keys <= label.masked if label else number > undescribed):
                continue
            label = _if_sound(label or self._guessed_label(device, event, zones))
            if label is None:
                yield _Exposed(number, "deleted", content, None)
            elif kind == topics.SNAPSHOT:
                yield _Exposed(number, "masked", content, label)
            else:
                missing = _missing_from(label, zones)
                key = label.frame_size, label.rotation, missing.keys
                if key not in blanks:
                    blank = np.zeros((*view_size(label.frame_size)[::-1], 3), np.uint8)
                    blanks[key] = StoredSnapshot(blank, label.frame_size, label.rotation, missing)
                if not blanks[key].is_clear(label):
                    yield _Exposed(number, "deleted", content, label)

    def _guessed_label(self, device: str, event: str, zones: TiedZones) -> PictureLabel | None:
        """Its close-up shows some part of its target's path."""
        record = self._history.record(device, event)
        if record is None or record.latest.frame_size is None:
            return None
        frame_size, path = record.latest.frame_size, np.array(record.path, int)
        # A record of 0.1.0 has only the last box, and an earlier one may have been larger.
        reach_px = surroundings(Box(0, 0, *(record.size or record.latest.box[2:])), frame_size).size
        corner, size = path.min(axis=0) - reach_px, np.ptp(path, axis=0) + 2 * reach_px
        shown = Box(*corner.tolist(), *size.tolist())
        return PictureLabel(frame_size=frame_size, rotation=zones.framing.rotation, close_up=shown, masked=frozenset())


def decoded(jpeg: bytes) -> Pixels | None:
    """None for one that is damaged, or far larger than a camera's."""
    if not all(0 < side <= _LARGEST_SIDE_PX for side in imagesize.get(io.BytesIO(jpeg))):
        return None
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    return None if picture is None else np.asarray(picture, np.uint8)


def _confirmed_polygons(report: Report | None) -> list[Polygon] | None:
    """None while a config is on probation, since it may yet be rolled back."""
    if report is None or report.state == "probation" or (report.trial and report.trial.revision == report.revision):
        return None
    polygons = []
    for zone in report.config.get("zones", {}).values():
        with contextlib.suppress(ValueError):
            if isinstance(zone, dict) and zone.get("privacy"):
                polygons.append(Zone.model_validate({"polygon": zone.get("polygon")}).polygon)
    return polygons


def _if_sound(label: PictureLabel | None) -> PictureLabel | None:
    """A picture's own account of itself may be nonsense."""
    if label is None:
        return None
    try:
        _FRAMING.validate_python((label.frame_size, label.rotation))
    except ValueError:
        return None
    part = label.close_up
    is_sound = part is None or (min(part[2:]) > 0 and max(map(abs, part)) <= 3 * max(label.frame_size))
    return label if is_sound else None


def _missing_from(label: PictureLabel, zones: TiedZones) -> TiedZones:
    return TiedZones(tuple(tied for tied in zones.zones if tied.zone.key not in label.masked), zones.framing)


def _masked(picture: _Exposed, zones: TiedZones) -> bytes | None:
    """None if it cannot be masked."""
    label, pixels = picture.label, decoded(picture.content) if picture.fate == "masked" else None
    if label is None or pixels is None or np.less(pixels.shape[1::-1], view_size(label.frame_size)).any():
        return None
    snapshot = StoredSnapshot(pixels, label.frame_size, label.rotation, _missing_from(label, zones))
    return snapshot.masked(label, label.masked | zones.keys, spared=frozenset())
