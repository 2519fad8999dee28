"""Bruce, Shi and Tsotsos's way to score a saliency map: pixels in boxes, above each of the frame's own percentiles."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from farwatch.edge import Detector
from farwatch.edge.detector.fraim.model import FraimModel
from farwatch.edge.frame import Frame
from farwatch.kernels.planes import Plane
from farwatch.tools.evaluation.chips import IGNORED, NEGATIVE, POSITIVE, Labels, Scores
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.truth import TruthBox

PAPER_PERCENTILES = range(1, 100)
FINE_PERCENTILES = (99.9, 99.99)
"""The 99th still marks 1% of a frame, which is far more than a distant target covers."""

_SHARES = np.array([*PAPER_PERCENTILES, *FINE_PERCENTILES]) / 100


@dataclass(frozen=True, eq=False)
class PixelCounts:
    """Columns are empty pixels and target pixels. Counts add up over frames and clips before any is divided."""

    fired: NDArray[np.int64] = field(default_factory=lambda: np.zeros((len(_SHARES), 2), np.int64))
    """One row for each percentile."""
    totals: NDArray[np.int64] = field(default_factory=lambda: np.zeros(2, np.int64))

    def __add__(self, other: "PixelCounts") -> "PixelCounts":
        return PixelCounts(self.fired + other.fired, self.totals + other.totals)

    @property
    def rates(self) -> Scores:
        """The false-positive and the true-positive rate at each percentile. NaN where there is no such pixel."""
        return np.asarray(self.fired / np.where(self.totals > 0, self.totals, np.nan))

    @property
    def roc(self) -> Scores:
        """The paper's curve, as false-positive rates and true-positive rates from 0 to 1."""
        return np.vstack([[0, 0], self.rates[len(PAPER_PERCENTILES) - 1 :: -1], [1, 1]]).T

    @property
    def auc(self) -> float:
        false_rates, true_rates = self.roc
        return float(np.diff(false_rates) @ (true_rates[:-1] + true_rates[1:]) / 2)

    def found_at(self, percentile: float) -> float:
        return float(self.rates[[*PAPER_PERCENTILES, *FINE_PERCENTILES].index(percentile), 1])


def label_pixels(clip: Clip, boxes: Iterable[TruthBox]) -> Labels:
    """Pixels that a box touches are positive. None is negative in a box marked as not scored, or outside the region."""
    labels = np.full((clip.grid.height, clip.grid.width), NEGATIVE, np.int8)
    if clip.inside is not None:
        labels[~clip.inside.repeat(np.diff(clip.grid.y_edges), 0).repeat(np.diff(clip.grid.x_edges), 1)] = IGNORED
    for box in sorted(boxes, key=lambda box: box.scored):
        labels[_span(box.y, box.height), _span(box.x, box.width)] = POSITIVE if box.scored else IGNORED
    return labels


def _span(start: float, length: float) -> slice:
    return slice(max(math.floor(start), 0), max(math.ceil(start + length), 0))


def pixels_in_cells(labels: Labels, cell_px: int) -> NDArray[np.int64]:
    """For each cell in reading order, how many of its pixels are empty and how many are on a target."""
    padded = np.pad(labels, [(0, -side % cell_px) for side in labels.shape], constant_values=IGNORED)
    kinds = np.array([padded == NEGATIVE, padded == POSITIVE], np.int32)
    rows = sum(kinds[:, offset::cell_px] for offset in range(cell_px))
    cells = np.sum([np.asarray(rows)[..., offset::cell_px] for offset in range(cell_px)], axis=0, dtype=np.int64)
    return np.asarray(cells.reshape(2, -1).T)


def count_pixels(saliency: Plane, pixels: NDArray[np.int64]) -> PixelCounts:
    """A pixel has its cell's value, and fires if that is strictly above the percentile."""
    order = saliency.ravel().argsort()
    rising, up_to = saliency.ravel()[order], pixels.take(order, axis=0).cumsum(axis=0)
    thresholds = rising[np.searchsorted(up_to[:, 0] + up_to[:, 1], _SHARES * up_to[-1].sum() - 1e-6)]
    return PixelCounts(up_to[-1] - up_to[np.searchsorted(rising, thresholds, "right") - 1], up_to[-1].copy())


def saliency_maps(clip: Clip, profiles: Sequence[str]) -> Iterator[tuple[int, Frame, dict[str, tuple[Plane, int]]]]:
    """Yield each scored frame with every profile's map and its cell size. The next frame overwrites the maps."""
    detectors = {name: Detector(clip.grid.width, clip.grid.height, clip.fps, name) for name in profiles}
    for number, frame in clip.frames():
        for detector in detectors.values():
            detector.update(frame)
        if number >= clip.first_scored_frame:
            yield number, frame, {name: (_map_of(one), one.cell_px) for name, one in detectors.items()}


def _map_of(detector: Detector) -> Plane:
    """The paper scores FRAIM's saliency itself, and not the excess over the usual that a live profile reports."""
    return detector.model.saliency_q15 if isinstance(detector.model, FraimModel) else detector.model.cells


def count_frame(labels: Labels, maps: Mapping[str, tuple[Plane, int]]) -> dict[str, PixelCounts]:
    pixels = {cell_px: pixels_in_cells(labels, cell_px) for cell_px in {cell_px for _, cell_px in maps.values()}}
    return {name: count_pixels(saliency, pixels[cell_px]) for name, (saliency, cell_px) in maps.items()}
