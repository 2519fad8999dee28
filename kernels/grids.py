"""Moving between the grids of a pyramid, and looking at neighbours. Beyond a border, its last value repeats.

All planes have margins, as `vectors.new_plane` makes them.
"""

import numpy as np

from farwatch.kernels.fixed import average, clamp, shift_rounded
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import u16, u32
from farwatch.kernels.planes import U16
from farwatch.kernels.vectors import across, new_row, repeat_ends


@inline
def interpolate_row(coarse: U16, y: int, between: U16) -> None:
    """Fill a row as wide as `coarse` with what lies at row `y` of the next finer level."""
    above, below = coarse[y >> 1], coarse[min((y + 1) >> 1, len(coarse) - 1)]
    for x in across(between.size):
        between[x] = average(above[x], below[x])
    repeat_ends(between)


@inline
def expanded(between: U16, x: int) -> int:
    """What lies in that row at column `x` of the finer level."""
    return average(between[x >> 1], between[(x + 1) >> 1])


@kernel
def raise_to_coarser(coarse: U16, fine: U16, start: int, stop: int) -> None:
    """Raise each value of `fine` to the interpolated `coarse`, where that is higher."""
    between = new_row(coarse.shape[1], np.uint16)
    for y in range(start, stop):
        interpolate_row(coarse, y, between)
        row = fine[y]
        for x in across(row.size):
            row[x] = max(row[x], expanded(between, x))


@kernel
def fold_maxima(fine: U16, coarse: U16, start: int, stop: int) -> None:
    """The largest of each 2×2."""
    for y in range(start, stop):
        upper, lower, row = fine[2 * y], fine[min(2 * y + 1, len(fine) - 1)], coarse[y]
        for x in across(row.size):
            row[x] = max(max(upper[2 * x], lower[2 * x]), max(upper[2 * x + 1], lower[2 * x + 1]))
        if upper.size % 2:
            row[-1] = max(upper[-1], lower[-1])


@kernel
def window_maxima(source: U16, reach: int, target: U16, start: int, stop: int) -> None:
    """The largest value within `reach` rows and columns. Each is written once, so threads may share a row."""
    height, width = source.shape
    columns = new_row(width, np.uint16)
    for y in range(start, stop):
        for x in across(width):
            highest = u16(0)
            for near in range(max(y - reach, 0), min(y + reach + 1, height)):
                highest = max(highest, source[near][x])
            columns[x] = highest
        repeat_ends(columns)
        for x in across(width):
            highest = u16(0)
            for k in range(-reach, reach + 1):
                highest = max(highest, columns[x + k])
            target[y][x] = highest


@kernel
def window_means(source: U16, reach: int, target: U16, start: int, stop: int) -> None:
    """The rounded mean within `reach` rows and columns. The reach is at most 3, and values are below 2**14."""
    height, width = source.shape
    columns = new_row(width, np.uint32)
    share_q17 = (2**18 // (2 * reach + 1) ** 2 + 1) // 2
    for y in range(start, stop):
        for x in across(width):
            total = u32(0)
            for near in range(y - reach, y + reach + 1):
                total = total + u32(source[clamp(near, 0, height - 1)][x])
            columns[x] = total
        repeat_ends(columns)
        for x in across(width):
            total = u32(0)
            for k in range(-reach, reach + 1):
                total = total + columns[x + k]
            target[y][x] = shift_rounded(total * share_q17, 17)  # about 2**31 at most
