"""The peaks that the real detector finds in takes, with their crops and what is truly there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.attention import Attention
from farwatch.edge.events.crops import PLANES, SIDE, Places
from farwatch.edge.frame import Pixels
from farwatch.tools.train.takes import Shot, Take

EMPTY, UNSURE, REAL = -1, -2, 1000
PEAK = np.dtype(
    [
        ("round", np.int32),
        ("place", np.complex64),
        ("score", np.float32),
        ("target", np.int32),  # its number in the take, from REAL on if it was not pasted; or EMPTY, or UNSURE
        ("offset", np.complex64),  # to the target's middle. This and the next two are NaN unless it was pasted
        ("extent", np.complex64),  # its width and height
        ("step", np.complex64),  # its movement since the round before
    ]
)

_ON_PX, _BESIDE_PX = 3, 10
_LEAST_CHANGE = 25  # one pixel by 25 grey levels, or 25 by five
_FLICKER_SHARE = 0.08  # of the takes, so that the network also knows peaks that are placed to 16 pixels


class Record(NamedTuple):
    """All that is kept of a take, but for the crops."""

    footage: str
    size: tuple[int, int]
    times: list[float]
    """Of its rounds."""
    peaks: NDArray[np.void]
    targets: int
    """How many were pasted."""
    is_plain: bool
    is_labelled: bool
    """In a clip with targets of its own, a peak beside them may be a bird or a shadow that has no label."""


@dataclass(frozen=True, eq=False)
class Samples:
    records: Sequence[Record]
    path: Path
    """Of the crops: 5 kB for each peak, so they stay on disk."""

    @property
    def peaks(self) -> NDArray[np.void]:
        return np.concatenate([record.peaks for record in self.records])

    @property
    def crops(self) -> Pixels:
        return np.memmap(self.path, np.uint8, "r").reshape(-1, PLANES, SIDE, SIDE)

    def spans(self) -> Iterator[tuple[Record, slice]]:
        stop = 0
        for record in self.records:
            yield record, slice(stop, stop := stop + len(record.peaks))


def record_take(take: Take, random: np.random.Generator, crop_file: BinaryIO) -> Record:
    profile = "flicker" if random.random() < _FLICKER_SHARE else "far"
    detector = Detector(take.width, take.height, take.fps, profile)
    attention, times, found = Attention(detector), list[float](), [np.empty(0, PEAK)]
    budget = int(random.integers(6, 12) * take.width * take.height / 50_000) + 2  # nearer a large frame's share
    for shot in take.shots():
        scores = detector.update(shot.frame)
        if not attention.is_due(shot.frame.time, scores):
            continue
        peaks = attention.peaks(scores).where(slice(min(budget, attention.budget) * (shot.frame.time >= 0)))
        crop_file.write(attention.crops(shot.frame, peaks.places)[0].data)
        if detector.learning or shot.frame.time < 0:
            continue
        rows = np.zeros(len(peaks.places), PEAK)
        rows["round"], rows["place"], rows["score"] = len(times), peaks.places, peaks.scores
        last_time = times[-1] if times else shot.frame.time - 0.2
        _label(rows, peaks.places + attention.shift, take, shot, last_time, detector.cell_px)
        times.append(shot.frame.time)
        found.append(rows)
    kind = take.is_plain, bool(take.footage.boxes)
    return Record(
        take.footage.name, (take.width, take.height), times, np.concatenate(found), len(take.intruders), *kind
    )


def _label(rows: NDArray[np.void], places: Places, take: Take, shot: Shot, last_time: float, cell_px: int) -> None:
    time, targets = shot.frame.time, rows["target"]
    targets[:], rows["offset"], rows["extent"], rows["step"] = EMPTY, math.nan, math.nan, math.nan
    for box in shot.boxes:  # these are loose, so only the strongest peak in each is sure
        gaps = _gaps(places, *box[:4])
        targets[(gaps <= _BESIDE_PX + max(box.width, box.height) / 2) & (targets == EMPTY)] = UNSURE
        targets[np.flatnonzero(gaps <= 0)[: 1 + int(box.width * box.height / 3000)]] = REAL + max(box.id, 0)
    for number, (intruder, change) in enumerate(zip(take.intruders, shot.changes, strict=True)):
        if (outline := intruder.box(time)) is None:
            continue
        gaps, centre = _gaps(places, *outline), intruder.centre(time)
        targets[(gaps <= _BESIDE_PX + cell_px / 2) & (targets == EMPTY)] = UNSURE
        on = (gaps <= max(_ON_PX, cell_px / 2)) & (change >= _LEAST_CHANGE)
        targets[on], rows["offset"][on] = number, centre - places[on]
        rows["extent"][on] = complex(outline.width, outline.height)
        rows["step"][on] = centre - intruder.centre(last_time) if intruder.box(last_time) else math.nan


def _gaps(places: Places, x: float, y: float, width: float, height: float) -> NDArray[np.float64]:
    across, down = np.abs(places.real - x - width / 2) - width / 2, np.abs(places.imag - y - height / 2) - height / 2
    return np.asarray(np.maximum(across, down))
