"""Ordinary motion detectors as baselines, each with a graded score for every chip."""

import collections
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.tools.evaluation.chips import ChipGrid, Scores
from farwatch.tools.evaluation.pictures import SharedPicture

WIDER_PATCHES = (25, 75)


class FrameDifference:
    """The blurred change since `gap` frames ago."""

    def __init__(self, grid: ChipGrid, *, blur: float, gap: int) -> None:
        self._grid, self._blur = grid, blur
        self._earlier: collections.deque[NDArray[Any]] = collections.deque(maxlen=gap)

    def __call__(self, picture: SharedPicture) -> Scores:
        now = _blurred(picture.grey, self._blur)
        change = cv2.absdiff(now, self._earlier[0] if self._earlier else now)
        self._earlier.append(now)
        return self._grid.maxima(change)


class RunningAverage:
    """The distance of the blurred frame from its exponential average."""

    def __init__(self, grid: ChipGrid, *, blur: float, rate: float) -> None:
        self._grid, self._blur, self._rate = grid, blur, rate
        self._average: NDArray[Any] | None = None
        self._frames = 0

    def __call__(self, picture: SharedPicture) -> Scores:
        return self._grid.maxima(self.distance(picture))

    def distance(self, picture: SharedPicture) -> NDArray[Any]:
        now = _blurred(self._prepare(picture), self._blur)
        if self._average is None:
            self._average = now.copy()
        distance = cv2.absdiff(now, self._average)
        self._frames += 1
        # A plain mean at first, or a target in the first frame would leave its ghost for hundreds more.
        cv2.accumulateWeighted(now, self._average, max(self._rate, 1 / self._frames))
        return distance

    def _prepare(self, picture: SharedPicture) -> NDArray[Any]:
        return picture.grey


class ShrunkAverage(RunningAverage):
    """The same on 100 rows. Frigate shrinks by picking pixels, and then stretches the contrast."""

    ROWS = 100

    def __init__(self, grid: ChipGrid, *, blur: float, rate: float, pick: bool, stretch: bool) -> None:
        super().__init__(grid, blur=blur, rate=rate)
        self._size = max(1, self.ROWS * grid.width // grid.height), self.ROWS
        self._interpolation = cv2.INTER_NEAREST if pick else cv2.INTER_AREA
        self._stretch = stretch
        self._ranges: collections.deque[NDArray[np.float64]] = collections.deque(maxlen=50)

    def _prepare(self, picture: SharedPicture) -> NDArray[Any]:
        small = cv2.resize(picture.grey, self._size, interpolation=self._interpolation)
        if not self._stretch:
            return small
        self._ranges.append(np.percentile(small.astype(float), [4, 96]))
        dark, light = np.mean(self._ranges, axis=0)
        return np.asarray(np.interp(small.astype(float), [dark, max(light, dark + 1)], [0, 255]))


class _Subtractor:
    """OpenCV gives only a mask, so the score is the share of foreground in a chip's densest patch."""

    def __init__(self, grid: ChipGrid, model: cv2.BackgroundSubtractor, patch: int, colour: bool) -> None:
        self._grid, self._model, self._patch, self._colour = grid, model, patch, colour
        self._frames = 0

    def __call__(self, picture: SharedPicture) -> Scores:
        self._frames += 1
        cv2.setRNGSeed(self._frames)  # KNN draws from OpenCV's shared generator
        mask = self._model.apply(picture.bgr if self._colour else picture.grey)
        return densest_patch(self._grid, mask, self._patch)


class Mog2(_Subtractor):
    def __init__(self, grid: ChipGrid, *, threshold: float, history: int, patch: int, colour: bool) -> None:
        super().__init__(grid, cv2.createBackgroundSubtractorMOG2(history, threshold, False), patch, colour)


class Knn(_Subtractor):
    def __init__(self, grid: ChipGrid, *, threshold: float, history: int, patch: int, colour: bool) -> None:
        super().__init__(grid, cv2.createBackgroundSubtractorKNN(history, threshold, False), patch, colour)


def densest_patch(grid: ChipGrid, foreground: NDArray[Any], patch: int) -> Scores:
    """The largest share of foreground (255) in a square centred in each chip.

    A small square is soon full, and chips that tie at the top could not be told apart at any threshold. So wider ones
    break ties, with the weight of one pixel.
    """

    def densest(side: int) -> Scores:
        return grid.maxima(cv2.boxFilter(foreground, cv2.CV_32S, (side, side), normalize=False)) / (255 * side**2)

    tie_break: Scores = np.mean([densest(side) for side in WIDER_PATCHES], axis=0)
    return densest(patch) + tie_break / patch**2


def _blurred(grey: NDArray[Any], sigma: float) -> NDArray[Any]:
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma)
