"""From the evidence of `far`'s bands to a score. Evidence is log2 of z in Q11, on a grid of cells 4 pixels a side.

All planes have margins, as `vectors.new_plane` makes them.
"""

import numpy as np

from farwatch.kernels.fixed import (
    OCTAVE_Q11,
    centred,
    clamp,
    limited_difference,
    octaves_above_q11,
    share,
    shift_rounded,
)
from farwatch.kernels.grids import expanded, interpolate_row
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32, u16, u32
from farwatch.kernels.planes import I32, U8, U16
from farwatch.kernels.vectors import across, new_row, prefetch, repeat_ends

_FAR_JUMP_Q11 = 2 * OCTAVE_Q11  # what it costs to look for a target's last place among many more cells

SCORE_BITS = 20
_SHAPE = 50  # of the Gamma belief about a cell's precision, when it forgets a hundredth per frame
_Q = (2 ** (np.arange(20 * OCTAVE_Q11) / OCTAVE_Q11) - 1) / (2 * _SHAPE)
SURPRISE_Q20: I32 = np.rint(_SHAPE * (np.log1p(_Q) - _Q / (1 + _Q)) / np.log(2) * 2**SCORE_BITS).astype(np.int32)
"""Bits of surprise for every value of a cell, which is read as log2(1 + z)."""


@kernel
def add_coarse(
    coarse_q11: U16,
    level_q8: U16,
    mean_q8: U16,
    rest_q8: U8,
    variance_q18: I32,
    rate_q16: int,
    evidence_q11: U16,
    start: int,
    stop: int,
) -> None:
    """Raise the evidence to that of the coarser grid, but no further than the cell's own brightness has changed.

    A coarse band rings far around a target. This keeps what lies on the target itself. The mean moves.
    """
    between = new_row(coarse_q11.shape[1], np.uint16)
    for y in range(start, stop):
        interpolate_row(coarse_q11, y, between)
        values, means, rests = level_q8[y], mean_q8[y], rest_q8[y]
        variances, evidence = variance_q18[y], evidence_q11[y]
        for x in across(values.size):
            prefetch(y + 2, x, (level_q8, mean_q8, rest_q8, variance_q18, evidence_q11))
            change_q8 = limited_difference(centred(values[x]), centred(means[x]))
            step_q8, rests[x] = share(change_q8, rate_q16, rests[x])
            means[x] = means[x] + u16(step_q8)
            own_q11 = octaves_above_q11(abs(change_q8), (u32(variances[x]) >> 1) + (1 << 15))
            evidence[x] = max(evidence[x], min(expanded(between, x), own_q11))


@kernel
def gather(more_q11: U16, evidence_q11: U16, peak_q11: U16, stir_q11: U16, start: int, stop: int) -> int:
    """Raise the evidence to `more_q11`. For blocks of 4×4 cells, give its peak, and its mean up to 3 octaves.

    Return the sum of those means.
    """
    (height, width), total_q11 = evidence_q11.shape, 0
    peaks, sums = new_row(width, np.uint16), new_row(width, np.uint16)
    for block_row in range(start, stop):
        for x in across(width):
            top = total = u16(0)
            for k in range(4):
                y = min(4 * block_row + k, height - 1)
                prefetch(y + 4, x, (evidence_q11, more_q11))
                highest = evidence_q11[y][x] = max(evidence_q11[y][x], more_q11[y][x])
                top, total = max(top, highest), total + min(highest, 3 * OCTAVE_Q11)  # eight of them fit
            peaks[x], sums[x] = top, total
        repeat_ends(peaks)
        repeat_ends(sums)
        peak, stir = peak_q11[block_row], stir_q11[block_row]
        for x in across(peak.size):
            peak[x] = max(max(peaks[4 * x], peaks[4 * x + 1]), max(peaks[4 * x + 2], peaks[4 * x + 3]))
            stir[x] = shift_rounded(u32(sums[4 * x] + sums[4 * x + 1]) + u32(sums[4 * x + 2] + sums[4 * x + 3]), 4)
        for x in range(stir.size):
            total_q11 += stir[x]
    return total_q11


@kernel
def follow(
    evidence_q11: U16,
    doubt_q11: U16,
    reachable_q11: U16,
    last_trail_q11: U16,
    weight_q15: int,
    trail_q11: U16,
    scores_q11: U16,
    start: int,
    stop: int,
) -> None:
    """Take each block's doubt off the evidence, and average what is left along the best path into each cell.

    A path comes from the trail within two cells or, at a cost, from the best score that its block can be reached from.
    """
    height, width = evidence_q11.shape
    columns = new_row(width, np.uint16)
    for y in range(start, stop):
        a, b, c = last_trail_q11[max(y - 2, 0)], last_trail_q11[max(y - 1, 0)], last_trail_q11[y]
        d, e = last_trail_q11[min(y + 1, height - 1)], last_trail_q11[min(y + 2, height - 1)]
        for x in across(width):
            columns[x] = max(max(max(a[x], b[x]), max(c[x], d[x])), e[x])
        repeat_ends(columns)
        evidence, trail, scores = evidence_q11[y], trail_q11[y], scores_q11[y]
        doubts, jumps = doubt_q11[y >> 2], reachable_q11[y >> 2]
        for x in across(width):
            prefetch(y + 4, x, (evidence_q11, last_trail_q11, trail_q11, scores_q11))
            best = max(jumps[x >> 2], _FAR_JUMP_Q11) - _FAR_JUMP_Q11
            for k in range(-2, 3):
                best = max(best, columns[x + k])
            # Doubt fades from 4 octaves to 8: a gust explains a flutter, but not a van.
            weak_q13 = 8 * OCTAVE_Q11 - clamp(evidence[x], 4 * OCTAVE_Q11, 8 * OCTAVE_Q11)
            discount = u16(shift_rounded(u32(weak_q13) * u32(doubts[x >> 2]), 13))
            now = max(evidence[x], discount) - discount
            along = best + u16(shift_rounded((i32(now) - i32(best)) * weight_q15, 15))  # 20 × 2**11 × 2**15 fits
            trail[x], scores[x] = along, min(now + OCTAVE_Q11, along)
