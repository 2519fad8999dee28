"""Where the second look looks, and what its network is shown there."""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.history import DEVIATION_GAIN
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import past
from farwatch.kernels.network import Floats
from farwatch.kernels.planes import U8, Plane
from farwatch.kernels.vectors import side_by_side

_GREY_UNIT = np.float32(24)


@kernel
def mark_peaks(cells: Plane, least: int, reach: int, is_peak: NDArray[np.bool_]) -> None:
    """Mark the cells over `least` that none within `reach` exceeds. `is_peak` starts false, and no cell is negative.

    Of a plateau, only a corner is marked. Most rows have no cell over `least`, and are read only once.
    """
    height, width = cells.shape
    padded, highest = np.zeros(width + 2 * reach, cells.dtype), np.empty(width, cells.dtype)
    columns, tops = padded[reach : reach + width], np.zeros(width + 1, np.bool_)
    above, above_y = np.zeros(width, np.bool_), -2
    for y in range(height):
        row, most = side_by_side(cells[y]), cells[y, 0]
        for x in range(width):
            most = max(most, row[x])
        if most <= least:
            continue
        for x in range(width):
            columns[x] = highest[x] = 0
        for near in range(max(y - reach, 0), min(y + reach + 1, height)):
            values = side_by_side(cells[near])
            for x in range(width):
                columns[x] = max(columns[x], values[x])
        for k in range(2 * reach + 1):
            for x in range(width):
                highest[x] = max(highest[x], padded[past(x, k)])
        for x in range(width):
            tops[past(x, 1)] = (row[x] == highest[x]) & (row[x] > least)
        marks, adjoins = is_peak[y], above_y == y - 1
        for x in range(width):
            is_leftmost = tops[past(x, 1)] > tops[x]
            marks[x], above[x] = is_leftmost > (above[x] & adjoins), is_leftmost
        above_y = y


@inline
def _squashed(value: np.float32, unit: np.float32) -> np.float32:
    """Within ±3, and 1 at `unit`."""
    return np.float32(np.float32(3) * value / (np.float32(2) * unit + np.abs(value)))


@kernel
def scale_inputs(crops: U8, first: int, ages: int, centred: bool, inputs: Floats) -> None:
    """Both are planes × pixels × places. From `first` on, `crops` has a picture of each age, the mean and deviation.

    The inputs are each change over the usual change; the newest change; the newest picture and the mean, less 128 or,
    if `centred`, less the newest's own mean; the deviation; and, if there is room, the last plane of `crops`.
    """
    _, pixels, places = crops.shape
    planes, targets = crops.reshape(len(crops), -1), inputs.reshape(len(inputs), -1)
    newest, mean, deviation = planes[first], planes[first + ages], planes[first + ages + 1]
    for age in range(ages):
        picture, target = planes[first + age], targets[age]
        for x in range(target.size):
            usual = np.float32(deviation[x]) * np.float32(2 / DEVIATION_GAIN) + np.float32(4)
            target[x] = _squashed(np.float32(picture[x]) - np.float32(mean[x]), usual)
    greys, target = np.empty(pixels * places, np.float32), targets[ages]
    for place in range(places):
        total = 0
        for pixel in range(pixels * centred):
            total += crops[first, pixel, place]
        greys[place] = total / pixels if centred else 128
    for x in range(greys.size - places):
        greys[past(x, places)] = greys[x]
    for x in range(target.size):
        target[x] = _squashed(np.float32(newest[x]) - np.float32(mean[x]), _GREY_UNIT)
    for k in range(1, len(targets) - ages):
        source, target = planes[(first, first + ages, first + ages + 1, -1)[k - 1]], targets[ages + k]
        gain, grey_gain = np.float32(2 if k == 4 else 1), np.float32(k <= 2)
        for x in range(target.size):
            target[x] = _squashed(gain * np.float32(source[x]) - grey_gain * greys[x], _GREY_UNIT)


def compile_all() -> None:
    """`mark_peaks` is compiled with each profile, for its cells."""
    scale_inputs(np.zeros((2, 1, 1), np.uint8), 0, 0, False, np.empty((1, 1, 1), np.float32))
