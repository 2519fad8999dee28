"""Where to look: the local maxima of a detector's cells."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.crops import Places

_APART_PX = 8
_MOST_PEAKS = 4096  # sorted in one frame
_NEAR_PATH_PX = 16


class Peaks(NamedTuple):
    places: Places
    scores: NDArray[np.float64]

    def where(self, which: NDArray[np.bool_ | np.intp] | slice) -> "Peaks":
        return Peaks(self.places[which], self.scores[which])

    def expected_first(self, expected: Places) -> "Peaks":
        """The strongest peak near each expected place, and then the others in their order."""
        if not (expected.size and self.places.size):
            return self
        near = np.abs(self.places - expected[:, None]) <= _NEAR_PATH_PX
        later = np.ones(self.places.size, bool)
        later[near.argmax(axis=1)[near.any(axis=1)]] = False
        return self.where(np.argsort(later, kind="stable"))


NO_PEAKS = Peaks(np.empty(0, complex), np.empty(0))


def find_peaks(detector: Detector, least_score: float, watched: NDArray[np.bool_] | None = None) -> Peaks:
    """The strongest come first. `watched` says which cells count."""
    model, cell_px = detector.model, detector.cell_px
    cells = model.cells if model.cells.dtype == np.uint16 else model.cells.astype(np.float32)  # as OpenCV takes them
    reach = max(_APART_PX // cell_px, 1)
    is_peak = (cells > model.highest_cell(least_score)) & (cells == cv2.dilate(cells, np.ones((2 * reach + 1,) * 2)))
    is_peak[:, 1:] &= ~is_peak[:, :-1]  # one corner stands for a plateau
    is_peak[1:] &= ~is_peak[:-1]
    indices = np.flatnonzero(is_peak if watched is None else is_peak & watched)
    weakness = -model.cells.take(indices).astype(np.int64)
    if indices.size > _MOST_PEAKS:
        strongest = np.sort(np.argpartition(weakness, _MOST_PEAKS)[:_MOST_PEAKS])
        indices, weakness = indices[strongest], weakness[strongest]
    indices = indices[np.argsort(weakness, kind="stable")]
    rows, columns = np.divmod(indices, cells.shape[1])
    return Peaks((columns + 0.5 + 1j * (rows + 0.5)) * cell_px, model.scores(model.cells.take(indices)))
