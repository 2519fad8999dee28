"""Where to look: the local maxima of a detector's cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.detector import Detector
from farwatch.kernels.history import Places

_APART_PX = 8
_MOST_PEAKS = 4096  # sorted in one frame
_NEAR_TRACK_PX = 7


class Peaks(NamedTuple):
    places: Places
    scores: NDArray[np.float64]

    def where(self, which: NDArray[np.bool_ | np.intp] | slice) -> "Peaks":
        return Peaks(self.places[which], self.scores[which])

    def expected_first(self, expected: Places, no_score: float) -> "Peaks":
        """A look for each expected place, and then the other peaks in their order.

        It goes to the nearest peak or, since a faint or slow target soon surprises no more, to the place itself.
        """
        if not expected.size:
            return self
        distances = np.abs(np.concatenate([self.places, [np.inf]]) - expected[:, None])
        has_peak, is_later = distances.min(axis=1) <= _NEAR_TRACK_PX, np.ones(self.places.size, bool)
        is_later[distances.argmin(axis=1)[has_peak]] = False
        places, scores = self.where(is_later.argsort(kind="stable"))
        bare = expected[~has_peak]
        return Peaks(np.concatenate([bare, places]), np.concatenate([[no_score] * bare.size, scores]))


NO_PEAKS = Peaks(np.empty(0, complex), np.empty(0))


def find_peaks(detector: Detector, least_score: float, watched: NDArray[np.bool_] | None = None) -> Peaks:
    """The strongest come first. `watched` says which cells count."""
    model, cell_px = detector.model, detector.cell_px
    is_peak = detector.peaks_above(least_score, max(_APART_PX // cell_px, 1))
    rows, columns = np.divmod(np.flatnonzero(is_peak if watched is None else is_peak & watched), is_peak.shape[1])
    heights = model.cells[rows, columns]
    weakness = np.negative(heights, dtype=np.int64)
    if weakness.size > _MOST_PEAKS:
        strongest = np.sort(weakness.argpartition(_MOST_PEAKS)[:_MOST_PEAKS])
        order = strongest[weakness[strongest].argsort(kind="stable")]
    else:
        order = weakness.argsort(kind="stable")
    return Peaks((columns[order] + 1j * rows[order] + (0.5 + 0.5j)) * cell_px, model.scores(heights[order]))
