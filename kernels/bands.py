"""One band-pass level of `far`: how far each cell is from its mean, beside how much it usually varies.

Rows go through two steps while they are in the cache. `_measure` takes a row's residuals and moves its mean. One row
later, when its neighbours are known, `judge` turns them into *evidence*, log2 of z, and moves its variance.
"""

from typing import NamedTuple

import numpy as np

from farwatch.kernels.fixed import (
    clamp,
    moved_mean_q15,
    octaves_above_q11,
    shift_rounded,
    straight_log2_q11,
    times_rate,
)
from farwatch.kernels.grids import expand_row, repeat_row
from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.lanes import i32, past, u16, u32
from farwatch.kernels.planes import I32, U16, U32

OPEN_GATE_Q12, CLOSED_GATE_Q12 = 4096, 512
_GATE_CLOSES_FROM_Q11 = 5120  # 2.5 octaves
_MOST_VARIANCE_Q16 = 1024 << 16
_MOST_SPREAD_Q16 = 4096 << 16
_BELOW, _COLUMNS = 3, 4  # slots of `Rows`: the row under a thread's last, and three rows combined


class Band(NamedTuple):
    """From the mean on, planes are on the level's *grid*, which is half its size if the level is pooled."""

    level_q8: U16
    coarser_q8: U16
    mean_q15: I32
    """Phase × row × column. A pooled level has four phases, in reading order within each 2×2, and any other has one."""
    variance_q18: I32
    evidence_q11: U16
    last_score_q11: U16
    """What the last frame made of each cell. Where it saw a target, learning slows."""
    light_q12: U16
    """By what share the light has changed, for blocks of 2**block_bits cells a side."""
    block_bits: int
    pooled: int
    """1 if each 2×2 of the level shares a variance, or else 0."""
    floor_q16: int
    """The variance that is expected of a cell that has never changed."""


class Rates(NamedTuple):
    mean_q16: int
    variance_q17: int
    least_gate_q12: int


class Rows(NamedTuple):
    """One thread's scratch for one band."""

    residuals_q8: U16
    """Three rows in turn, then `_BELOW` and `_COLUMNS`. Each has one repeated value at either end."""
    spreads_q16: U32
    narrow: U16
    wide: I32


def new_rows(band: Band) -> Rows:
    ring, longest = (_COLUMNS + 1, band.variance_q18.shape[1] + 2), band.level_q8.shape[1] + 16
    scratch = np.zeros((5, longest), np.uint16), np.zeros((4, longest), np.int32)
    return Rows(np.zeros(ring, np.uint16), np.zeros(ring, np.uint32), *scratch)


@inline
def _gated(rate: int, last_score_q11: int, least_gate_q12: int) -> int:
    """The gate closes over two octaves, so a Q11 score is already its Q12 opening."""
    gate_q12 = clamp(OPEN_GATE_Q12 + _GATE_CLOSES_FROM_Q11 - i32(last_score_q11), least_gate_q12, OPEN_GATE_Q12)
    return shift_rounded(gate_q12 * rate, 12)


@inline
def _learn(level_q8: int, smooth_q10: int, means_q15: I32, x: int, rate_q16: int) -> tuple[int, int, int]:
    """Move one mean. Return the sizes of the residual, of the old mean and of the band-pass value, in Q15."""
    value_q15, mean_q15 = (4 * i32(level_q8) - smooth_q10) << 5, i32(means_q15[x])  # each within ±255
    means_q15[x] = moved_mean_q15(mean_q15, value_q15 - mean_q15, rate_q16)
    return abs(value_q15 - mean_q15), abs(mean_q15), abs(value_q15)


@inline
def _pad_row(row: U16, padded: U16) -> None:
    for x in range(row.size):
        padded[x] = row[x]
    padded[row.size] = row[-1]


@kernel_without_allocation
def _learn_squares(band: Band, y: int, rows: Rows) -> None:
    """Each 2×2 of the level lies between four values of the coarser one, so it needs no interpolated row."""
    upper, lower, above, below = rows.narrow[0], rows.narrow[1], rows.narrow[2], rows.narrow[3]
    _pad_row(band.level_q8[2 * y], upper)
    _pad_row(band.level_q8[min(2 * y + 1, len(band.level_q8) - 1)], lower)
    _pad_row(band.coarser_q8[y], above)
    _pad_row(band.coarser_q8[min(y + 1, len(band.coarser_q8) - 1)], below)
    rates, misses, usual, present = rows.wide[0], rows.wide[1], rows.wide[2], rows.wide[3]
    first, second, third, fourth = band.mean_q15[0, y], band.mean_q15[1, y], band.mean_q15[2, y], band.mean_q15[3, y]
    for x in range(first.size):
        own, right, rate_q16 = i32(above[x]), i32(above[past(x, 1)]), i32(rates[x])
        a = _learn(upper[2 * x], 4 * own, first, x, rate_q16)
        b = _learn(upper[2 * x + 1], 2 * (own + right), second, x, rate_q16)
        c = _learn(lower[2 * x], 2 * (own + below[x]), third, x, rate_q16)
        d = _learn(lower[2 * x + 1], own + right + below[x] + below[past(x, 1)], fourth, x, rate_q16)
        misses[x] = max(max(a[0], b[0]), max(c[0], d[0]))
        usual[x] = max(max(a[1], b[1]), max(c[1], d[1]))
        present[x] = max(max(a[2], b[2]), max(c[2], d[2]))


@kernel_without_allocation
def _measure(band: Band, y: int, rate_q16: int, least_gate_q12: int, rows: Rows, slot: int) -> None:
    """Fill a slot for one row of the grid, with the size of each residual and the spread that it offers others."""
    rates, misses, usual, present = rows.wide[0], rows.wide[1], rows.wide[2], rows.wide[3]
    last_scores, variances = band.last_score_q11[y], band.variance_q18[y]
    for x in range(variances.size):
        rates[x] = _gated(rate_q16, last_scores[x], least_gate_q12)
    if band.pooled:
        _learn_squares(band, y, rows)
    else:
        values, means = band.level_q8[y], band.mean_q15[0, y]
        expand_row(band.coarser_q8, y, usual, present)
        for x in range(values.size):
            misses[x], usual[x], present[x] = _learn(values[x], i32(present[x]), means, x, i32(rates[x]))

    residuals, spreads, light = rows.residuals_q8[slot], rows.spreads_q16[slot], rows.narrow[4]
    repeat_row(band.light_q12[y >> band.block_bits], band.block_bits, light)
    for x in range(variances.size):
        edge_q8, edge_now_q8 = shift_rounded(i32(usual[x]), 7), shift_rounded(i32(present[x]), 7)
        miss_q8 = min(shift_rounded(i32(misses[x]), 7), 255 << 8)
        residuals[past(x, 1)] = _unexplained(miss_q8, edge_q8, edge_now_q8, light[x])
        spreads[past(x, 1)] = _spread(variances[x], edge_q8, edge_now_q8)
    residuals[0], residuals[-1], spreads[0], spreads[-1] = residuals[1], residuals[-2], spreads[1], spreads[-2]


def start_mean(band: Band, rows: Rows) -> None:
    """Take the level as it stands for the background. The mean must be zero, so that a rate of 1/2 gives half of it."""
    for y in range(len(band.variance_q18)):
        _measure(band, y, 1 << 15, OPEN_GATE_Q12, rows, 0)
    band.mean_q15[:] <<= 1


@inline
def _unexplained(miss_q8: int, edge_q8: int, edge_now_q8: int, light_q12: int) -> int:
    """Light scales an edge, so that much of a change in its strength is no residual."""
    relit_q8 = shift_rounded(i32(edge_q8) * i32(light_q12), 12)  # light is at most 4
    return max(i32(miss_q8) - min(relit_q8, abs(i32(edge_now_q8) - i32(edge_q8))), 0)


@inline
def _spread(variance_q18: int, edge_q8: int, edge_now_q8: int) -> int:
    """The learned variance, plus two ways in which an edge of the background changes with no target there."""
    edge_q16, now_q16 = u32(edge_q8) * u32(edge_q8), u32(edge_now_q8) * u32(edge_now_q8)  # at most 255² × 2**16
    jitter_q16 = edge_q16 >> 5
    ghost_q16 = (edge_q16 - min(now_q16, edge_q16)) >> 2  # the edge has gone: something was learned, and has left
    return min((u32(variance_q18) >> 2) + jitter_q16 + ghost_q16, _MOST_SPREAD_Q16)


def measure_borders(band: Band, rows: Rows, start: int, stop: int) -> None:
    """Measure the rows just outside a thread's share, without learning. Call it before any thread calls `judge`."""
    for y, slot in ((start - 1, (start - 1) % 3), (stop, _BELOW)):
        if 0 <= y < len(band.variance_q18):
            _measure(band, y, 0, OPEN_GATE_Q12, rows, slot)


@kernel_without_allocation
def judge(band: Band, rates: Rates, rows: Rows, start: int, stop: int) -> None:
    """Fill rows `start` to `stop` of the evidence, and learn from them."""
    peaks_q8, sums_q16 = rows.residuals_q8[_COLUMNS], rows.spreads_q16[_COLUMNS]
    for ahead in range(start, stop + 1):
        if ahead < stop:
            _measure(band, ahead, rates.mean_q16, rates.least_gate_q12, rows, ahead % 3)
        if ahead == start:
            continue
        y = ahead - 1
        above, below = max(y - 1, 0) % 3, min(ahead, len(band.variance_q18) - 1) % 3
        if stop == ahead < len(band.variance_q18):
            below = _BELOW
        upper, residuals, lower = rows.residuals_q8[above], rows.residuals_q8[y % 3], rows.residuals_q8[below]
        for x in range(peaks_q8.size):
            peaks_q8[x] = max(upper[x], residuals[x], lower[x])
        top, middle, bottom = rows.spreads_q16[above], rows.spreads_q16[y % 3], rows.spreads_q16[below]
        for x in range(sums_q16.size):
            sums_q16[x] = u32(top[x]) + u32(middle[x]) + u32(bottom[x])

        variances, evidence, last_scores = band.variance_q18[y], band.evidence_q11[y], band.last_score_q11[y]
        for x in range(variances.size):
            variance_q18, residual_q8 = i32(variances[x]), u32(residuals[past(x, 1)])
            around_q16 = u32(sums_q16[x]) + sums_q16[past(x, 1)] + sums_q16[past(x, 2)]  # at most 9 × 2**28
            expected_q16 = (u32(variance_q18) >> 2) + (around_q16 >> 3) + band.floor_q16
            evidence[x] = straight_log2_q11(expected_q16)

            # Clipping keeps a slow target from hiding itself. Where all is calm again, the variance falls faster.
            taught_q18 = i32(min(min(residual_q8 * residual_q8, 2 * expected_q16), _MOST_VARIANCE_Q16)) << 2
            peak_q8 = i32(min(max(max(u16(peaks_q8[x]), peaks_q8[past(x, 1)]), peaks_q8[past(x, 2)]), 32 << 8))
            excess_q18 = max(variance_q18 - 8 * peak_q8 * peak_q8, 0)
            rate_q17 = _gated(rates.variance_q17, last_scores[x], rates.least_gate_q12)
            variances[x] = max(variance_q18 + times_rate(taught_q18 - variance_q18 - 4 * excess_q18, rate_q17), 0)
        for x in range(variances.size):
            evidence[x] = octaves_above_q11(residuals[past(x, 1)], evidence[x])  # below 19
