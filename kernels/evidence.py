"""From the evidence of `far`'s bands to a score. Evidence is log2 of z in Q11, on a grid of cells 4 pixels a side."""

import numpy as np

from farwatch.kernels.fixed import (
    OCTAVE_Q11,
    clamp,
    moved_mean_q15,
    octaves_above_q11,
    shift_rounded,
    straight_log2_q11,
)
from farwatch.kernels.grids import expand_row, repeat_row
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32, past, u16, u32
from farwatch.kernels.planes import I32, U16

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
    mean_q15: I32,
    variance_q18: I32,
    rate_q16: int,
    evidence_q11: U16,
    start: int,
    stop: int,
) -> None:
    """Raise the evidence to that of the coarser grid, but no further than the cell's own brightness has changed.

    A coarse band rings far around a target. This keeps what lies on the target itself. The mean moves.
    """
    columns, times_4 = np.empty(coarse_q11.shape[1] + 1, np.int32), np.empty(2 * coarse_q11.shape[1], np.int32)
    changes_q8, own_q11 = np.empty(level_q8.shape[1], np.uint16), np.empty(level_q8.shape[1], np.uint16)
    for y in range(start, stop):
        expand_row(coarse_q11, y, columns, times_4)
        values, means, variances, evidence = level_q8[y], mean_q15[y], variance_q18[y], evidence_q11[y]
        for x in range(values.size):
            mean = i32(means[x])
            residual_q15 = (i32(values[x]) << 7) - mean
            means[x] = moved_mean_q15(mean, residual_q15, rate_q16)
            changes_q8[x] = shift_rounded(abs(residual_q15), 7)
            own_q11[x] = straight_log2_q11((u32(variances[x]) >> 1) + (1 << 15))
        for x in range(values.size):
            own_q11[x] = octaves_above_q11(changes_q8[x], own_q11[x])
        for x in range(values.size):
            evidence[x] = max(i32(evidence[x]), min(shift_rounded(i32(times_4[x]), 2), own_q11[x]))


@kernel
def gather(more_q11: U16, evidence_q11: U16, peak_q11: U16, stir_q11: U16, start: int, stop: int) -> int:
    """Raise the evidence to `more_q11`. For blocks of 4×4 cells, give its peak, and its mean up to 3 octaves.

    Return the sum of those means.
    """
    (height, width), total_q11 = evidence_q11.shape, 0
    peaks, sums = np.empty(4 * peak_q11.shape[1], np.uint16), np.empty(4 * peak_q11.shape[1], np.uint16)
    for block_row in range(start, stop):
        peaks[:] = sums[:] = 0
        for y in range(4 * block_row, 4 * block_row + 4):
            more, evidence = more_q11[min(y, height - 1)], evidence_q11[min(y, height - 1)]
            for x in range(width):
                highest = evidence[x] = max(u16(evidence[x]), more[x])
                peaks[x] = max(highest, peaks[x])
                sums[x] = min(highest, 3 * OCTAVE_Q11) + sums[x]  # four of them fit
        peaks[width:], sums[width:] = peaks[width - 1], sums[width - 1]
        peak, stir = peak_q11[block_row], stir_q11[block_row]
        for x in range(peak.size):
            peak[x] = max(peaks[4 * x], peaks[4 * x + 1], peaks[4 * x + 2], peaks[4 * x + 3])
            stir[x] = shift_rounded(u32(sums[4 * x]) + sums[4 * x + 1] + sums[4 * x + 2] + sums[4 * x + 3], 4)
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
    padded = np.zeros(width + 4, np.uint16)
    columns, doubts, jumps = padded[2:-2], np.empty(width + 3, np.uint16), np.empty(width + 3, np.uint16)
    for y in range(start, stop):
        if y == start or y % 4 == 0:
            repeat_row(doubt_q11[y >> 2], 2, doubts)
            repeat_row(reachable_q11[y >> 2], 2, jumps)
        a, b, c = last_trail_q11[max(y - 2, 0)], last_trail_q11[max(y - 1, 0)], last_trail_q11[y]
        d, e = last_trail_q11[min(y + 1, height - 1)], last_trail_q11[min(y + 2, height - 1)]
        for x in range(width):
            columns[x] = max(a[x], b[x], c[x], d[x], e[x])
        evidence, trail, scores = evidence_q11[y], trail_q11[y], scores_q11[y]
        for x in range(width):
            best = max(u16(jumps[x]), _FAR_JUMP_Q11) - _FAR_JUMP_Q11
            for k in range(5):
                best = max(best, padded[past(x, k)])
            # Doubt fades from 4 octaves to 8: a gust explains a flutter, but not a van.
            weak_q13 = clamp(8 * OCTAVE_Q11 - i32(evidence[x]), 0, 4 * OCTAVE_Q11)
            now = max(i32(evidence[x]) - shift_rounded(weak_q13 * i32(doubts[x]), 13), 0)
            along = i32(best) + shift_rounded((now - i32(best)) * weight_q15, 15)  # 20 × 2**11 × 2**15 fits
            trail[x], scores[x] = along, min(now + OCTAVE_Q11, along)
