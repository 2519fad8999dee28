"""Measuring how far a picture has moved, in whole pixels, by matching the outlines of a few tiles."""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.jit import inline, kernel, kernel_without_allocation
from farwatch.kernels.lanes import i32, past, u16
from farwatch.kernels.planes import I32, U8, U16
from farwatch.kernels.rows import PaddedRows, in_full_range, row_of
from farwatch.kernels.vectors import within

REACH = 12
"""How far from its expected place a tile is looked for, in pixels. A best match at that very limit is not believed."""
MARGIN = REACH + 1
NO_MATCH = REACH
BIN_PX, STRIPS = 4, 4
_LEAST_VOTES = 3
_MEMORY_FRAMES = 16

Counts = NDArray[np.int64]


@kernel_without_allocation
def outlines(source: PaddedRows, limited: bool, corners: I32, sums: U16, slopes: I32) -> None:
    """For each tile and axis (rows, then columns), the slope of its sums across that axis, `REACH` further each way.

    A tile is 6 to 256 pixels a side, so that its sums fill a vector and fit 16 bits, and lies at least `MARGIN` inside
    the picture. `sums` is scratch: two rows, each two margins longer than a side.
    """
    down, across, side = sums[0], sums[1], sums.shape[1] - 2 * MARGIN
    for tile in range(len(corners)):
        top, left = corners[tile, 0], corners[tile, 1]
        for run in within(across.size):  # no CPU foresees such short, distant rows, so ask for many at once
            totals = u16(0)
            for y in range(top, top + side):
                totals = totals + in_full_range(row_of(source, y)[run + (left - MARGIN)], limited)
            across[run] = totals
        for y in range(down.size):
            pixels, total = row_of(source, top - MARGIN + y)[left:], u16(0)
            for x in range(side):
                total += in_full_range(pixels[x], limited)
            down[y] = total
        for axis in range(2):
            for x in range(down.size - 2):
                slopes[axis, tile, x] = i32(sums[axis, past(x, 2)]) - sums[axis, x]


@kernel
def match(slopes: I32, usual_q4: I32, last_shift: int) -> int:
    """The shift along one axis that most tiles agree on, or `NO_MATCH`."""
    costs, votes = np.empty(2 * REACH + 1, np.int64), np.zeros(2 * REACH + 1, np.int64)
    last = min(max(last_shift, 1 - REACH), REACH - 1) + REACH
    for tile in range(len(slopes)):
        _vote(slopes[tile], usual_q4[tile], last, costs, votes)
    return _consensus(votes, last) - REACH


@kernel_without_allocation
def learn(slopes: I32, usual_q4: I32, shift: int, frames: int) -> None:
    """Move the tiles' usual outlines along one axis, as the mean of `frames`."""
    for tile in range(len(slopes)):
        aligned, usual = slopes[tile, REACH + shift :], usual_q4[tile]
        for x in range(usual.size):
            change_q4 = 16 * aligned[x] - usual[x]
            usual[x] += change_q4 // frames if frames < _MEMORY_FRAMES else change_q4 // _MEMORY_FRAMES


@inline
def _vote(now: I32, usual_q4: I32, last: int, costs: Counts, votes: Counts) -> None:
    """A tile abstains unless one offset matches at least twice as well as most do."""
    best = total = 0
    for offset in range(costs.size):
        cost = i32(0)
        for x in range(usual_q4.size):
            cost += abs(16 * i32(now[past(x, offset)]) - usual_q4[x])  # 256 of at most 2**21
        costs[offset] = cost
        best, total = offset if costs[offset] < costs[best] else best, total + costs[offset]
    if 0 < best < 2 * REACH and 2 * costs.size * costs[best] < total:
        # A near tie is a shift of half a pixel, and following it would only add jitter.
        votes[best if 4 * costs[best] < 3 * costs[last] else last] += 1


@inline
def _consensus(votes: Counts, last: int) -> int:
    """The median, if enough votes are within a pixel of it. Of two medians, the one nearer to `last`."""
    cast = so_far = lower = upper = 0
    for offset in range(votes.size):
        cast += votes[offset]
    for offset in range(votes.size - 1):
        so_far += votes[offset]
        lower, upper = lower + (so_far <= (cast - 1) // 2), upper + (so_far <= cast // 2)
    median = lower if abs(lower - last) < abs(upper - last) else upper
    if cast < _LEAST_VOTES:
        return REACH + NO_MATCH
    agreeing = votes[median - 1] + votes[median] + votes[median + 1]  # none is for the first or the last offset
    return median if agreeing >= max(_LEAST_VOTES, cast // 2 + 1) else REACH + NO_MATCH


@kernel_without_allocation
def profiles(luma: U8, down: I32, across: I32) -> None:
    """Sum every second row of the picture in `STRIPS` upright strips, and in as many level ones.

    `down` has a sum for each `BIN_PX` rows of each upright strip, and `across` for each column of each level one.
    """
    width, bins = luma.shape[1] // STRIPS, down.shape[1]
    for strip in range(STRIPS):
        for x in range(bins):
            down[strip, x] = 0
        for x in range(across.shape[1]):
            across[strip, x] = 0
    for y in range(0, bins * BIN_PX, 2):
        row, sums = luma[y], across[y // BIN_PX * STRIPS // bins]
        for x in range(sums.size):
            sums[x] = i32(sums[x]) + row[x]
        for strip in range(STRIPS):
            total = i32(0)
            for x in range(width):
                total += row[past(x, strip * width)]
            down[strip, y // BIN_PX] += int(total)
