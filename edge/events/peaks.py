"""Where to look: the local maxima of a detector's cells, and of their means over ever larger squares."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.detector import Detector
from farwatch.kernels import looks
from farwatch.kernels.history import Places
from farwatch.kernels.planes import Plane
from farwatch.kernels.vectors import new_plane

_APART_PX, _SQUARE_PX = 8, 4  # each times the zoom
_MOST_PEAKS = 4096  # sorted in one frame


class Peaks(NamedTuple):
    places: Places
    scores: NDArray[np.float64]
    zooms: NDArray[np.intp]
    """How many times smaller the picture is in which each is looked at."""

    @classmethod
    def at_zoom(cls, zoom: int, places: Places, scores: NDArray[np.float64]) -> "Peaks":
        return cls(places, scores, np.full(places.size, zoom, np.intp))

    @classmethod
    def joined(cls, each: Iterable["Peaks"]) -> "Peaks":
        return cls(*map(np.concatenate, zip(*each, strict=True)))

    @property
    def finest_count(self) -> int:
        """How many have a zoom of 1, if those come first."""
        return int(self.zooms.searchsorted(1, "right"))

    @property
    def finest(self) -> "Peaks":
        count = self.finest_count
        return Peaks(self.places[:count], self.scores[:count], self.zooms[:count])


NO_PEAKS = Peaks.at_zoom(1, np.empty(0, complex), np.empty(0))


class PeakFinder:
    """A mean favours what is large, so the few looks of a high zoom are not spent on specks."""

    def __init__(self, detector: Detector, zooms: Sequence[int], least_score: float) -> None:
        self._detector, self._least = detector, detector.model.highest_cell(least_score)
        self._squares_px = [detector.cell_px, *(max(_SQUARE_PX * zoom, detector.cell_px) for zoom in zooms[1:])]
        self._levels = np.array([*zip(zooms, self._squares_px, strict=True)], np.intp)
        # To Numba, a plane of one row is of another type, so each has a spare one.
        shapes = [(-(-detector.height // px) + 1, -(-detector.width // px)) for px in self._squares_px[1:]]
        self._means = [new_plane(shape, detector.model.cells.dtype) for shape in shapes]

    def find(self, watched: NDArray[np.bool_] | None) -> Peaks:
        """By zoom, and then the strongest first. `watched` says which cells count."""
        model, squares_px = self._detector.model, self._squares_px
        cells, least, watched = model.cells, self._least, looks.ALL_CELLS if watched is None else watched
        keys = [_sorted_peaks(cells, least, max(_APART_PX // squares_px[0], 1), watched)]
        for means, finer_px, px in zip(self._means, squares_px, squares_px[1:], strict=False):
            looks.pool(cells, watched, px // finer_px, means)
            cells, watched = means, looks.ALL_CELLS
            keys.append(_sorted_peaks(cells, least, _APART_PX // _SQUARE_PX, watched))
        counts = np.array([each.size for each in keys], np.intp)
        places, heights, zooms = looks.read_peaks(np.concatenate(keys), counts, self._levels)
        return Peaks(places, model.scores(heights.astype(cells.dtype)), zooms)


def _sorted_peaks(cells: Plane, least: int, reach: int, watched: NDArray[np.bool_]) -> NDArray[np.int64]:
    keys = looks.find_peaks(cells, least, reach, watched)
    if keys.size > _MOST_PEAKS:
        keys = np.partition(keys, _MOST_PEAKS)[:_MOST_PEAKS]
    keys.sort()
    return keys
