"""The foreground detector of Li, Huang, Gu and Tian (2003), with the constants of OpenCV's retired FGD model.

Each pixel counts how often it has shown each colour (when still) and each pair of successive colours (when moving),
and how often that was background. Bayes' rule on those counts gives the probability of foreground.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.errors import InputError
from farwatch.edge.frame import Pixels
from farwatch.edge.system import board
from farwatch.kernels.jit import inline, kernel
from farwatch.tools.evaluation.chips import ChipGrid, Mask, Scores
from farwatch.tools.evaluation.motion import densest_patch
from farwatch.tools.evaluation.pictures import SharedPicture

BYTES_PER_PIXEL = 880  # with both tables full

_REFERENCE_RATE = 0.1
_TRAINED_RATE, _UNTRAINED_RATE = 0.005, 0.1
_ENOUGH = 0.9
_LEAST_AREA = 15


class FeatureTable(NamedTuple):
    """Entry by pixel, in falling frequency. Most pixels use few entries, so the rest of the memory is never touched."""

    features: Pixels
    frequencies: NDArray[np.float32]
    """In all, and as background."""
    length: NDArray[np.int8]
    prior: NDArray[np.float32]
    trained: Mask
    used: int
    """How many of the commonest entries count."""
    tolerance: int


def new_table(pixels: int, components: int, kept: int, used: int, tolerance: int) -> FeatureTable:
    return FeatureTable(
        features=np.zeros((kept, pixels, components), np.uint8),
        frequencies=np.zeros((kept, pixels, 2), np.float32),
        length=np.zeros(pixels, np.int8),
        prior=np.zeros(pixels, np.float32),
        trained=np.zeros(pixels, bool),
        used=used,
        tolerance=tolerance,
    )


def check_memory(grid: ChipGrid, copies: int) -> None:
    needed = copies * grid.width * grid.height * BYTES_PER_PIXEL
    allowed = board.memory_bytes() // 2
    if needed > allowed:
        raise InputError(
            f"li needs up to {needed / 1e9:.1f} GB for {grid.width}x{grid.height} frames, which is over half of "
            "this machine's memory; leave it out of --methods, or crop the footage"
        )


class Li:
    def __init__(self, grid: ChipGrid, *, tolerance: int, least_change: int, patch: int) -> None:
        self._grid, self._least_change, self._patch = grid, least_change, patch
        pixels = grid.width * grid.height
        self._colours = new_table(pixels, 3, kept=25, used=15, tolerance=tolerance)
        self._pairs = new_table(pixels, 6, kept=40, used=25, tolerance=2 * tolerance)
        self._previous: Pixels | None = None
        self._reference = np.zeros((grid.height, grid.width, 3), np.float32)

    def __call__(self, picture: SharedPicture) -> Scores:
        now, grid = picture.bgr, self._grid
        if self._previous is None:
            self._previous, self._reference[:] = now, now
        moving = self._changed(now, self._previous)
        changed = self._changed(now, cv2.convertScaleAbs(self._reference))
        colours = now.reshape(-1, 3)
        pairs = np.asarray(cv2.merge([self._previous, now]), np.uint8).reshape(-1, 6)

        probability = np.zeros(moving.shape, np.float32)
        probability[moving] = 1  # stands where a table is untrained
        classify(self._colours, colours, (changed & ~moving).ravel(), probability.ravel())
        classify(self._pairs, pairs, moving.ravel(), probability.ravel())
        marked = probability >= 0.5
        self._end_training_in_floods(marked)
        background = ~_cleaned(marked)

        learn(self._colours, colours, ~moving.ravel(), background.ravel())
        learn(self._pairs, pairs, moving.ravel() | ~self._pairs.trained, background.ravel())
        for rate, where in ((_REFERENCE_RATE, background), (1, background & (moving | changed))):
            cv2.accumulateWeighted(now, self._reference, rate, where.view(np.uint8))
        self._previous = now
        return densest_patch(grid, cv2.convertScaleAbs(probability, alpha=255), self._patch)

    def _changed(self, now: Pixels, before: NDArray[Any]) -> Mask:
        distance, changed = np.asarray(cv2.absdiff(now, before), np.uint8), np.empty(now.shape[:2], bool)
        find_changes(distance, self._grid.x_edges, self._grid.y_edges, self._least_change, changed)
        return changed

    def _end_training_in_floods(self, marked: Mask) -> None:
        x, y = self._grid.x_edges, self._grid.y_edges
        counts = np.diff(np.diff(cv2.integral(marked.view(np.uint8))[np.ix_(y, x)], axis=0), axis=1)
        for row, column in np.argwhere(2 * counts > np.outer(np.diff(y), np.diff(x))):
            for table in (self._colours, self._pairs):
                table.trained.reshape(marked.shape)[y[row] : y[row + 1], x[column] : x[column + 1]] = True


def _cleaned(marked: Mask) -> Mask:
    """Open and close the mask, fill its holes and drop its specks."""
    square = np.ones((3, 3), np.uint8)
    mask = cv2.morphologyEx(cv2.morphologyEx(marked.view(np.uint8), cv2.MORPH_OPEN, square), cv2.MORPH_CLOSE, square)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cleaned = np.zeros(marked.shape, np.uint8)
    for outline in outlines:
        _, _, width, height = cv2.boundingRect(outline)
        if width * height >= _LEAST_AREA:
            cv2.drawContours(cleaned, [outline], 0, (1,), cv2.FILLED)
    return cleaned.view(bool)


@kernel
def find_changes(distance: Pixels, x: NDArray[np.int64], y: NDArray[np.int64], least: int, out: Mask) -> None:
    """Mark the pixels where any colour's distance is above that colour's threshold in the chip."""
    for row in range(y.size - 1):
        for column in range(x.size - 1):
            counts = np.zeros((3, 256), np.int64)
            for j in range(y[row], y[row + 1]):
                for i in range(x[column], x[column + 1]):
                    for colour in range(3):
                        counts[colour, distance[j, i, colour]] += 1
            blue, green, red = _threshold(counts[0], least), _threshold(counts[1], least), _threshold(counts[2], least)
            for j in range(y[row], y[row + 1]):
                for i in range(x[column], x[column + 1]):
                    out[j, i] = (distance[j, i, 0] > blue) | (distance[j, i, 1] > green) | (distance[j, i, 2] > red)


@kernel
def _threshold(counts: NDArray[np.int64], least: int) -> int:
    """The largest standard deviation of any upper tail of a histogram."""
    number = total = squares = variance = 0.0
    for level in range(255, -1, -1):
        if counts[level]:
            number += counts[level]
            total += counts[level] * level
            squares += counts[level] * level * level
            variance = max(variance, squares / number - (total / number) ** 2)
    return max(least, int(variance**0.5))


@kernel
def classify(table: FeatureTable, features: Pixels, chosen: Mask, probability: NDArray[np.float32]) -> None:
    """Write the probability of foreground at the chosen pixels whose table is trained."""
    known, frequencies, length, prior, trained, used, tolerance = table
    for pixel in range(chosen.size):
        if chosen[pixel] and trained[pixel]:
            seen = as_background = 0.0
            for entry in range(min(length[pixel], used)):
                common = frequencies[entry, pixel, 0] > _TRAINED_RATE
                if common and _distance(known, entry, features, pixel, tolerance) >= 0:
                    seen += frequencies[entry, pixel, 0]
                    as_background += frequencies[entry, pixel, 1]
            probability[pixel] = min(1.0, max(0.0, 1 - prior[pixel] * as_background / seen)) if seen else 1.0


@kernel
def learn(table: FeatureTable, features: Pixels, chosen: Mask, background: Mask) -> None:
    """Count the chosen pixels' features. It is one function because Numba is slow to hand arrays to another."""
    known, frequencies, length, prior, trained, used, tolerance = table
    kept, _, components = known.shape
    for pixel in range(chosen.size):
        if not chosen[pixel]:
            continue
        rate = _TRAINED_RATE if trained[pixel] else _UNTRAINED_RATE
        prior[pixel] += rate * (background[pixel] - prior[pixel])

        match, nearest = -1, 1 << 30
        for entry in range(length[pixel]):
            frequencies[entry, pixel, 0] *= 1 - rate
            frequencies[entry, pixel, 1] *= 1 - rate
            distance = _distance(known, entry, features, pixel, tolerance)
            if 0 <= distance < nearest:
                match, nearest = entry, distance
        if match < 0:  # take a free entry, or else the rarest
            match = min(length[pixel], kept - 1)
            length[pixel] = match + 1
            frequencies[match, pixel, 0] = frequencies[match, pixel, 1] = 0
            for i in range(components):
                known[match, pixel, i] = features[pixel, i]
            frequencies[match, pixel, 1] += rate
        else:
            frequencies[match, pixel, 1] += rate * background[pixel]
        frequencies[match, pixel, 0] += rate

        while match > 0 and frequencies[match, pixel, 0] > frequencies[match - 1, pixel, 0]:
            _swap_upwards(frequencies, match, pixel)
            _swap_upwards(known, match, pixel)
            match -= 1

        seen = as_background = 0.0
        for entry in range(min(length[pixel], used)):
            seen += frequencies[entry, pixel, 0]
            as_background += frequencies[entry, pixel, 1]
        trained[pixel] |= seen > _ENOUGH
        if seen - prior[pixel] * as_background > _ENOUGH:  # the foreground has stayed, so it is the background now
            for entry in range(min(length[pixel], used)):
                as_foreground = frequencies[entry, pixel, 0] - prior[pixel] * frequencies[entry, pixel, 1]
                frequencies[entry, pixel, 1] = as_foreground / max(1 - prior[pixel], 1e-6)
            if components == 3:
                prior[pixel] = 1 - prior[pixel]


@inline
def _distance(known: Pixels, entry: int, features: Pixels, pixel: int, tolerance: int) -> int:
    """The summed distance of a pixel's feature from an entry, or -1 if any component is out of tolerance."""
    total = largest = 0
    for i in range(features.shape[1]):
        gap = int(abs(np.int64(known[entry, pixel, i]) - np.int64(features[pixel, i])))
        total, largest = total + gap, max(largest, gap)
    return total if largest <= tolerance else -1


@inline
def _swap_upwards(entries: NDArray[Any], entry: int, pixel: int) -> None:
    for i in range(entries.shape[2]):
        above = entries[entry - 1, pixel, i]
        entries[entry - 1, pixel, i] = entries[entry, pixel, i]
        entries[entry, pixel, i] = above
