"""The change from one frame to the next, reduced to level 1 while its rows are still in the cache."""

import numpy as np

from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i16
from farwatch.kernels.planes import U8, U16
from farwatch.kernels.pyramid import BAND_ROWS, reduce_band


@kernel
def reduce_change(previous: U8, level_q8: U16, luma: U8, start: int, stop: int) -> None:
    """Fill rows of level 1 of |luma - previous|, and overwrite `previous` with the luma under them.

    The filters of the rows either side read three of those rows too. `remember_ends` overwrites them afterwards.
    """
    height, width = luma.shape
    changes = np.empty((2 * BAND_ROWS + 3, width), np.uint8)
    for top in range(start, stop, BAND_ROWS):
        bottom = min(top + BAND_ROWS, stop)
        first, last = max(2 * top - 2, 0), min(2 * bottom + 1, height)
        for y in range(first, last):
            now, before, change = luma[y], previous[y], changes[y - first]
            for x in range(width):
                change[x] = abs(i16(now[x]) - before[x])
            if 2 * start < y < 2 * bottom - 2:
                for x in range(width):
                    before[x] = now[x]
        reduce_band(
            changes[: last - first], level_q8[top:bottom], 2 * top - first, np.int64(0), np.int64(0), bottom - top
        )


def remember_ends(previous: U8, luma: U8, start: int, stop: int) -> None:
    for rows in (2 * start, slice(2 * stop - 2, 2 * stop)):
        previous[rows] = luma[rows]
