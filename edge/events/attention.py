"""When to look, where, and with how many looks."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.crops import PictureHistory
from farwatch.edge.events.peaks import NO_PEAKS, PeakFinder, Peaks
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.kernels import looks
from farwatch.kernels.detections import Numbers
from farwatch.kernels.history import Places

ROUND_S = 0.2
"""The time from one round of looks to the next, if frames come that fast."""

_LOOKS_PER_MEGAPIXEL, _FEWEST_LOOKS, _MOST_LOOKS = 48, 40, 192
_SHARE_OF_SECOND_ZOOM, _LOOKS_OF_HIGHER_ZOOMS = 0.2, 4
_LIGHT_LEVELS = 10
_FLASH_RISE, _FLASH_CHIPS, _CALM_PEAKS = 8.0, 2, 4


class Attention:
    """For one frame size, and one scene that the detector has learned."""

    def __init__(self, detector: Detector, zooms: list[int], budget: int | None = None) -> None:
        """`budget` is the most looks of a round at a zoom of 1. By default it follows from the frame's size."""
        self._detector, self._least_score = detector, PROFILES[detector.settings.profile].least
        megapixels = detector.width * detector.height / 1e6
        budget = budget or min(max(round(_LOOKS_PER_MEGAPIXEL * megapixels), _FEWEST_LOOKS), _MOST_LOOKS)
        self.zooms = zooms
        budgets = [budget, round(_SHARE_OF_SECOND_ZOOM * budget), *[_LOOKS_OF_HIGHER_ZOOMS] * len(zooms)]
        self._budgets = np.array([*zip(zooms, budgets, strict=False)], np.intp)
        self._peak_finder = PeakFinder(detector, zooms, self._least_score)
        self._histories: list[PictureHistory] = []
        self._frame_at = self._looked_at = self._flashed_at = -math.inf
        self._last_scores, self._was_calm = np.zeros(1), False
        self.shift = 0j
        """From the steady picture to the frame of the latest round."""

    def is_due(self, now: float, chip_scores: NDArray[np.float64]) -> bool:
        """Take every frame. In a calm scene a flash gets a round at once, since the next could miss a strobe."""
        interval, self._frame_at = now - self._frame_at, now
        last_scores, self._last_scores = self._last_scores, chip_scores
        if now - self._looked_at + interval / 2 <= ROUND_S:
            is_wary = self._was_calm and now - self._flashed_at > 2 * ROUND_S
            if not (is_wary and 0 < self._flashes(last_scores, chip_scores) <= _FLASH_CHIPS):
                return False
            self._flashed_at = now
        down, right = self._detector.shift
        self._looked_at, self.shift = now, complex(right, down)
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
        found = NO_PEAKS if is_quiet else self._peak_finder.find(watched)
        self._was_calm = found.finest_count <= _CALM_PEAKS
        return found._replace(places=found.places - self.shift) if self.shift else found

    def choose(self, peaks: Peaks, places: Places, sizes: Numbers) -> Peaks:
        """Spend each zoom's budget. Up to half of it goes where tracks of these sizes are expected, in their order."""
        view = -self.shift, complex(self._detector.width, self._detector.height) - self.shift
        offered = peaks.places, peaks.scores, peaks.zooms
        return Peaks(*looks.choose(offered, (places, sizes), view, float(self._least_score), self._budgets))

    def crops(self, frame: Frame, peaks: Peaks) -> list[Pixels]:
        """Call it once in every round. It gives crops of luma and, with `colour`, of U and V."""
        planes = [(frame.pixels if frame.pixels.ndim == 2 else frame.grey(), 1)]
        if self._detector.settings.colour and frame.has_colour:
            planes += [(plane, 2) for plane in frame.chroma or _chroma(frame.pixels)]
        self._histories += [
            PictureHistory(frame.width, frame.height, self.zooms) for _ in planes[len(self._histories) :]
        ]
        pairs = zip(self._histories, planes, strict=False)
        return [history.advance(plane, step_px, self.shift, peaks) for history, (plane, step_px) in pairs]

    def share_relit(self) -> float:
        """How much of the view is lit otherwise than it usually is."""
        return self._histories[0].share_changed(_LIGHT_LEVELS)

    def patches(self, box: Box) -> tuple[Pixels, Pixels]:
        return self._histories[0].patches(box)


def _chroma(bgr: Pixels) -> tuple[Pixels, Pixels]:
    halved = cv2.resize(bgr, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    _, v, u = cv2.split(cv2.cvtColor(halved, cv2.COLOR_BGR2YCrCb))
    return np.asarray(u, np.uint8), np.asarray(v, np.uint8)
