"""Moving between the grids of a pyramid, and looking at neighbours. Beyond a border, its last value repeats."""

import numpy as np

from farwatch.kernels.fixed import clamp, shift_rounded
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import i32, past, u32
from farwatch.kernels.planes import I32, U16


@inline
def expand_row(coarse: U16, y: int, columns: I32, times_4: I32) -> None:
    """Four times row `y` of the next finer level, by linear interpolation.

    `columns` is scratch, one longer than a coarse row. `times_4` is twice as long as a coarse row.
    """
    above, below = coarse[y >> 1], coarse[min((y + 1) >> 1, len(coarse) - 1)]
    for x in range(above.size):
        columns[x] = i32(above[x]) + i32(below[x])
    columns[above.size] = columns[above.size - 1]
    for x in range(above.size):
        times_4[2 * x] = 2 * i32(columns[x])
        times_4[2 * x + 1] = i32(columns[x]) + i32(columns[past(x, 1)])


@inline
def repeat_row(coarse: U16, doublings: int, row: U16) -> None:
    """Repeat each value 2**doublings times. `row` has room for them all."""
    if doublings == 2:  # the common case, spelled out so that it vectorises
        for x in range(coarse.size):
            row[4 * x] = row[4 * x + 1] = row[4 * x + 2] = row[4 * x + 3] = coarse[x]
    else:
        for x in range(coarse.size << doublings):
            row[x] = coarse[np.uint64(x >> doublings)]


@kernel
def raise_to_coarser(coarse: U16, fine: U16, start: int, stop: int) -> None:
    """Raise each value of `fine` to the interpolated `coarse`, where that is higher."""
    columns, times_4 = np.empty(coarse.shape[1] + 1, np.int32), np.empty(2 * coarse.shape[1], np.int32)
    for y in range(start, stop):
        expand_row(coarse, y, columns, times_4)
        row = fine[y]
        for x in range(row.size):
            row[x] = max(i32(row[x]), shift_rounded(i32(times_4[x]), 2))


@kernel
def fold_maxima(fine: U16, coarse: U16, start: int, stop: int) -> None:
    """The largest of each 2×2."""
    columns = np.zeros(2 * coarse.shape[1], np.uint16)
    for y in range(start, stop):
        upper, lower, row = fine[2 * y], fine[min(2 * y + 1, len(fine) - 1)], coarse[y]
        for x in range(upper.size):
            columns[x] = max(upper[x], lower[x])
        for x in range(row.size):
            row[x] = max(columns[2 * x], columns[2 * x + 1])


@kernel
def window_maxima(source: U16, reach: int, target: U16, start: int, stop: int) -> None:
    """The largest value within `reach` rows and columns. Each is written once, so threads may share a row."""
    height, width = source.shape
    padded, highest = np.zeros(width + 2 * reach, np.uint16), np.empty(width, np.uint16)
    columns = padded[reach : reach + width]
    for y in range(start, stop):
        columns[:] = 0
        highest[:] = 0
        for near in range(max(y - reach, 0), min(y + reach + 1, height)):
            values = source[near]
            for x in range(width):
                columns[x] = max(columns[x], values[x])
        for k in range(1, 2 * reach + 1):
            for x in range(width):
                highest[x] = max(highest[x], padded[past(x, k)])
        row = target[y]
        for x in range(width):
            row[x] = max(highest[x], padded[x])


@kernel
def window_means(source: U16, reach: int, target: U16, start: int, stop: int) -> None:
    """The rounded mean within `reach` rows and columns. The reach is at most 3, and values are below 2**14."""
    height, width = source.shape
    padded, totals = np.empty(width + 2 * reach, np.uint32), np.empty(width, np.uint32)
    columns = padded[reach : reach + width]
    share_q17 = (2**18 // (2 * reach + 1) ** 2 + 1) // 2
    for y in range(start, stop):
        columns[:] = 0
        totals[:] = 0
        for near in range(y - reach, y + reach + 1):
            values = source[clamp(near, 0, height - 1)]
            for x in range(width):
                columns[x] = u32(columns[x]) + u32(values[x])
        for x in range(reach):
            padded[x], padded[reach + width + x] = columns[0], columns[-1]
        for k in range(2 * reach + 1):
            for x in range(width):
                totals[x] = u32(totals[x]) + u32(padded[past(x, k)])
        row = target[y]
        for x in range(width):
            row[x] = shift_rounded(u32(totals[x]) * share_q17, 17)  # about 2**31 at most
