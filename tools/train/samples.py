"""The peaks that the real detector finds in takes, with their crops and what is truly there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.attention import ROUND_S, Attention
from farwatch.edge.events.crops import PLANES
from farwatch.edge.events.detections import OUTPUTS, detections_of, shades_of
from farwatch.edge.events.network import Network
from farwatch.edge.events.peaks import NO_PEAKS
from farwatch.edge.events.tracks import Tracker
from farwatch.edge.frame import Pixels
from farwatch.kernels.history import SIDE, Places
from farwatch.tools.train.takes import Shot, Take

EMPTY, UNSURE, REAL = -1, -2, 1000
PEAK = np.dtype(
    [
        ("round", np.int32),
        ("place", np.complex64),
        ("score", np.float32),
        ("shade", np.float32),
        ("outputs", np.float32, OUTPUTS),  # the scout's
        ("target", np.int32),  # its number in the take, from REAL on if it was not pasted; or EMPTY, or UNSURE
        ("offset", np.complex64),  # to the target's middle. This and the next two are NaN unless it was pasted
        ("extent", np.complex64),  # its width and height
        ("step", np.complex64),  # its movement since the round before
    ]
)

_ON_PX, _BESIDE_PX = 3, 10
_LEAST_CHANGE = 40  # one pixel by 40 grey levels, or 25 by eight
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
        return np.asarray(np.memmap(self.path, np.uint8, "r")).reshape(-1, PLANES, SIDE, SIDE)

    def spans(self) -> Iterator[tuple[Record, slice]]:
        stop = 0
        for record in self.records:
            yield record, slice(stop, stop := stop + len(record.peaks))


def record_take(take: Take, scout: Network | None, random: np.random.Generator, crop_file: BinaryIO) -> Record:
    """A `scout` follows paths, and so asks for the looks that the daemon would. Without one, those are made up."""
    profile = "flicker" if random.random() < _FLICKER_SHARE else "far"
    detector, tracker = Detector(take.width, take.height, take.fps, profile), Tracker()
    attention, times, found = Attention(detector), list[float](), [np.empty(0, PEAK)]
    attention.budget = int(random.integers(7, 14) * take.width * take.height / 50_000) + 4  # as a large frame's share
    for shot in take.shots():
        now, scores = shot.frame.time, detector.update(shot.frame)
        if not attention.is_due(now, scores):
            continue
        if detector.learning or now < 0:
            attention.crops(shot.frame, NO_PEAKS.places)
            continue
        expected = tracker.expected(now) if scout else _guesses(take, now, found[-1], random) - attention.shift
        peaks = attention.choose(attention.peaks(scores), expected)
        (crops,) = attention.crops(shot.frame, peaks.places)
        crop_file.write(crops.tobytes())
        rows = np.zeros(len(peaks.places), PEAK)
        rows["round"], rows["place"], rows["score"], rows["shade"] = len(times), *peaks, shades_of(crops)
        if scout:
            rows["outputs"] = scout.look(crops)
            tracker.update(detections_of(peaks, rows["outputs"], rows["shade"]), now)
        _label(
            rows, peaks.places + attention.shift, take, shot, times[-1] if times else now - ROUND_S, detector.cell_px
        )
        times.append(now)
        found.append(rows)
    kind = len(take.intruders), take.is_plain, bool(take.footage.boxes)
    return Record(take.footage.name, (take.width, take.height), times, np.concatenate(found), *kind)


def _guesses(take: Take, now: float, last_peaks: NDArray[np.void], random: np.random.Generator) -> Places:
    """Near some of the intruders, and near some of the last round's peaks."""
    places = [intruder.centre(now) for intruder in take.intruders if intruder.box(now) and random.random() < 0.6]
    places += random.permutation(last_peaks["place"])[:2].tolist()
    return np.asarray(np.array(places, complex) + random.normal(0, 2.5, (len(places), 2)) @ [1, 1j])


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
        on &= not intruder.waits or abs(centre - intruder.course.places[0]) > _ON_PX
        targets[on], rows["offset"][on] = number, centre - places[on]
        rows["extent"][on] = complex(outline.width, outline.height)
        rows["step"][on] = centre - intruder.centre(last_time) if intruder.box(last_time) else math.nan


def _gaps(places: Places, x: float, y: float, width: float, height: float) -> NDArray[np.float64]:
    across, down = np.abs(places.real - x - width / 2) - width / 2, np.abs(places.imag - y - height / 2) - height / 2
    return np.asarray(np.maximum(across, down))
