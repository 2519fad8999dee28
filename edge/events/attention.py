"""When to look, and with how many looks. Training and the daemon get their crops from this one place."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.crops import History
from farwatch.edge.events.peaks import NO_PEAKS, Peaks, find_peaks
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.kernels.history import Places

ROUND_S = 0.2
"""The time from one round of looks to the next, if frames come that fast."""

_LOOKS_PER_MEGAPIXEL, _FEWEST_LOOKS, _MOST_LOOKS = 48, 40, 192
_LIGHT_LEVELS = 10
_FLASH_RISE, _FLASH_CHIPS, _CALM_PEAKS = 8.0, 2, 4


class Attention:
    """For one frame size, and one scene that the detector has learned."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._least_score = detector, PROFILES[detector.settings.profile].least
        megapixels = detector.width * detector.height / 1e6
        self.budget = min(max(round(_LOOKS_PER_MEGAPIXEL * megapixels), _FEWEST_LOOKS), _MOST_LOOKS)
        """The most looks in a round."""
        self._histories: list[History] = []
        self._frame_at = self._looked_at = self._flashed_at = -math.inf
        self._last_scores, self._was_calm = np.zeros(1), False

    @property
    def shift(self) -> complex:
        """From the steady picture to this frame."""
        down, right = self._detector.shift
        return complex(right, down)

    def is_due(self, now: float, chip_scores: NDArray[np.float64]) -> bool:
        """Take every frame. In a calm scene a flash gets a round at once, since the next could miss a strobe."""
        interval, self._frame_at = now - self._frame_at, now
        last_scores, self._last_scores = self._last_scores, chip_scores
        if now - self._looked_at + interval / 2 <= ROUND_S:
            is_wary = self._was_calm and now - self._flashed_at > 2 * ROUND_S
            if not (is_wary and 0 < self._flashes(last_scores, chip_scores) <= _FLASH_CHIPS):
                return False
            self._flashed_at = now
        self._looked_at = now
        return True

    def _flashes(self, last_scores: NDArray[np.float64], scores: NDArray[np.float64]) -> int:
        resting = self._detector.resting
        least_excess = np.maximum(_FLASH_RISE * (last_scores - resting), 2 * (self._least_score - resting))
        return int(np.count_nonzero(scores - resting > least_excess))

    def peaks(self, chip_scores: NDArray[np.float64], watched: NDArray[np.bool_] | None = None) -> Peaks:
        """In the steady picture."""
        if self._detector.learning:
            return NO_PEAKS
        is_quiet = chip_scores.max() <= self._least_score
        found = NO_PEAKS if is_quiet else find_peaks(self._detector, self._least_score, watched)
        self._was_calm = found.places.size <= _CALM_PEAKS
        return Peaks(found.places - self.shift, found.scores)

    def choose(self, peaks: Peaks, expected: Iterable[complex]) -> Peaks:
        """Spend the budget. Up to half of it goes where targets are expected, the likeliest first."""
        shift, width, height = self.shift, self._detector.width, self._detector.height
        in_view = [at for at in expected if 0 <= (at + shift).real < width and 0 <= (at + shift).imag < height]
        return peaks.expected_first(np.array(in_view[: self.budget // 2]), self._least_score).where(slice(self.budget))

    def crops(self, frame: Frame, places: Places) -> list[Pixels]:
        """Call it once in every round. It gives crops of luma and, with `colour`, of U and V."""
        planes = [(frame.pixels if frame.pixels.ndim == 2 else frame.grey(), 1)]
        if self._detector.settings.colour and frame.has_colour:
            planes += [(plane, 2) for plane in frame.chroma or _chroma(frame.pixels)]
        self._histories += [History(frame.width, frame.height) for _ in planes[len(self._histories) :]]
        pairs = zip(self._histories, planes, strict=False)
        return [history.advance(plane, step_px, self.shift, places) for history, (plane, step_px) in pairs]

    def light_has_changed(self) -> bool:
        return self._histories[0].differs_by(_LIGHT_LEVELS)

    def patches(self, box: Box) -> tuple[Pixels, Pixels]:
        return self._histories[0].patches(box)


def _chroma(bgr: Pixels) -> tuple[Pixels, Pixels]:
    halved = cv2.resize(bgr, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    _, v, u = cv2.split(cv2.cvtColor(halved, cv2.COLOR_BGR2YCrCb))
    return np.asarray(u, np.uint8), np.asarray(v, np.uint8)
