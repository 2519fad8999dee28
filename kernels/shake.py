"""Measuring how far a picture has moved, in whole pixels, by matching the outlines of a few tiles."""

import numpy as np

from farwatch.kernels.jit import kernel, kernel_without_allocation
from farwatch.kernels.lanes import i32, past, u16
from farwatch.kernels.planes import I32, U8, U16

REACH = 12
"""The largest shift that is searched, in pixels. A best match at that very limit is not believed."""
MARGIN = REACH + 1
NO_VOTE = 99


@kernel_without_allocation
def outlines(luma: U8, corners: I32, sums: U16, slopes: I32) -> None:
    """For each tile and axis (rows, then columns), the slope of its sums across that axis, `REACH` further each way.

    A tile is at most 256 pixels a side, so that a sum fits 16 bits, and lies at least `MARGIN` inside the picture.
    `sums` is scratch: two rows, each two margins longer than a side.
    """
    down, across, side = sums[0], sums[1], sums.shape[1] - 2 * MARGIN
    for tile in range(len(corners)):
        top, left = corners[tile, 0], corners[tile, 1]
        for y in range(down.size):
            pixels, total = luma[top - MARGIN + y, left : left + side], u16(0)
            for x in range(side):
                total += pixels[x]
            down[y] = total
        for x in range(across.size):
            across[x] = 0
        for y in range(top, top + side):
            pixels = luma[y, left - MARGIN : left + side + MARGIN]
            for x in range(across.size):
                across[x] = u16(across[x]) + pixels[x]
        for axis in range(2):
            for x in range(down.size - 2):
                slopes[axis, tile, x] = i32(sums[axis, past(x, 2)]) - sums[axis, x]


@kernel
def vote(slopes: I32, usual_q4: I32, last_shift: int, votes: I32) -> None:
    """Each tile's shift along one axis, or `NO_VOTE` where no shift matches at least twice as well as most do."""
    costs = np.empty(2 * REACH + 1, np.int64)
    for tile in range(len(slopes)):
        now, usual = slopes[tile], usual_q4[tile]
        for offset in range(costs.size):
            cost = i32(0)
            for x in range(usual.size):
                cost += abs(16 * i32(now[past(x, offset)]) - usual[x])  # 256 of at most 2**21
            costs[offset] = cost
        best = 0
        for offset in range(costs.size):
            best = offset if costs[offset] < costs[best] else best
        if not 0 < best < 2 * REACH or 2 * costs.size * costs[best] >= costs.sum():
            votes[tile] = NO_VOTE
        else:  # a near tie is a shift of half a pixel, and following it would only add jitter
            votes[tile] = best - REACH if 4 * costs[best] < 3 * costs[last_shift + REACH] else last_shift
