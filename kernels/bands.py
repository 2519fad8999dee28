"""One band-pass level of `far`: how far each cell is from its mean, beside how much it usually varies.

Rows go through two steps while they are in the cache. `_measure` takes a row's residuals and moves its mean. One row
later, when its neighbours are known, `judge` turns them into *evidence*, log2 of z, and moves its variance.
"""

from typing import NamedTuple

import numpy as np

from farwatch.kernels.fixed import (
    HALF_Q8,
    average,
    centred,
    limited_difference,
    octaves_above_q11,
    share,
    times_q12,
    times_rate,
)
from farwatch.kernels.grids import expanded, interpolate_row
from farwatch.kernels.instructions import high_product
from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.lanes import i32, u16, u32
from farwatch.kernels.planes import I16, I32, U8, U16, U32
from farwatch.kernels.vectors import across, new_plane, prefetch, repeat_ends

OPEN_GATE_Q12, CLOSED_GATE_Q12 = 4096, 512
_GATE_CLOSES_FROM_Q11 = 5120  # 2.5 octaves
_MOST_DEVIATION_Q8 = 32 << 8
_MOST_SPREAD_Q16 = 4096 << 16
_BELOW, _COLUMNS = 3, 4  # slots of `Rows`: the row under a thread's last, and three rows combined


class Band(NamedTuple):
    """Planes have margins. From the mean on, they are on the level's *grid*: half its size, if it is pooled."""

    level_q8: U16
    coarser_q8: U16
    mean_q8: I16
    """Phase × row × column. A pooled level has four phases, in reading order within each 2×2, and any other has one."""
    rest_q8: U8
    """What each mean has yet to move by, in its own units, plus a half."""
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
    """Below 1/2."""
    variance_q17: int
    least_gate_q12: int


_STARTING = Rates((1 << 15) - 1, 0, OPEN_GATE_Q12)
_NOT_LEARNING = Rates(0, 0, OPEN_GATE_Q12)


class Rows(NamedTuple):
    """One thread's scratch for one band."""

    residuals_q8: U16
    """Three rows in turn, then `_BELOW` and `_COLUMNS`."""
    spreads_q16: U32
    coarser_q8: U16
    """The coarser level, at the upper and at the lower row of the squares."""


def new_rows(band: Band) -> Rows:
    ring, coarser = (_COLUMNS + 1, band.variance_q18.shape[1]), (2, band.coarser_q8.shape[1])
    return Rows(new_plane(ring, np.uint16), new_plane(ring, np.uint32), new_plane(coarser, np.uint16))


@inline
def _gated(rate_q16: int, last_score_q11: int, least_gate_q12: int) -> int:
    """For a rate below 1/2. The gate closes over two octaves, so a Q11 score is already its Q12 closing."""
    excess_q11 = max(last_score_q11, _GATE_CLOSES_FROM_Q11) - _GATE_CLOSES_FROM_Q11
    closing_q12 = min(excess_q11, OPEN_GATE_Q12 - least_gate_q12)
    return rate_q16 - average(high_product(closing_q12 << 4, u16(2 * rate_q16)), u16(0))


@inline
def _learn(level_q8: int, smooth_q8: int, means_q8: I16, rests_q8: U8, x: int, rate_q16: int) -> tuple[int, ...]:
    """Move one mean. Return the sizes of the residual, of the old mean and of the band-pass value."""
    value_q8, mean_q8 = limited_difference(centred(level_q8), centred(smooth_q8)), means_q8[x]
    residual_q8 = limited_difference(value_q8, mean_q8)
    step_q8, rests_q8[x] = share(residual_q8, rate_q16, rests_q8[x])
    means_q8[x] = mean_q8 + step_q8
    return u16(abs(residual_q8)), u16(abs(mean_q8)), u16(abs(value_q8))


@inline
def _larger(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return max(first[0], second[0]), max(first[1], second[1]), max(first[2], second[2])


@inline
def _of_block(blocks: U16, x: int, bits: int) -> int:
    if bits == 2:
        return u16(blocks[x >> 2])
    return u16(blocks[x >> 3] if bits == 3 else blocks[x >> 1] if bits == 1 else blocks[x])


@kernel_without_allocation
def _measure(band: Band, y: int, rates: Rates, rows: Rows, slot: int) -> None:
    """Fill a slot for one row of the grid, with the size of each residual and the spread that it offers others."""
    top, bottom = y << band.pooled, min((y << band.pooled) + 1, len(band.level_q8) - 1)
    upper, lower, above, below = band.level_q8[top], band.level_q8[bottom], rows.coarser_q8[0], rows.coarser_q8[1]
    interpolate_row(band.coarser_q8, top, above)
    if band.pooled:
        interpolate_row(band.coarser_q8, bottom, below)
        repeat_ends(upper)
        repeat_ends(lower)
    last_scores, variances, light = band.last_score_q11[y], band.variance_q18[y], band.light_q12[y >> band.block_bits]
    residuals, spreads = rows.residuals_q8[slot], rows.spreads_q16[slot]
    means, rests = band.mean_q8[:, y], band.rest_q8[:, y]
    for x in across(variances.size):
        rate = _gated(rates.mean_q16, last_scores[x], rates.least_gate_q12)
        if band.pooled:
            first = _learn(upper[2 * x], above[x], means[0], rests[0], x, rate)
            second = _learn(upper[2 * x + 1], average(above[x], above[x + 1]), means[1], rests[1], x, rate)
            third = _learn(lower[2 * x], below[x], means[2], rests[2], x, rate)
            fourth = _learn(lower[2 * x + 1], average(below[x], below[x + 1]), means[3], rests[3], x, rate)
            sizes = _larger(_larger(first, second), _larger(third, fourth))
        else:
            sizes = _learn(upper[x], expanded(above, x), means[0], rests[0], x, rate)
        miss_q8, edge_q8, edge_now_q8 = sizes
        residuals[x] = _unexplained(miss_q8, edge_q8, edge_now_q8, _of_block(light, x, band.block_bits))
        spreads[x] = _spread(variances[x], edge_q8, edge_now_q8)


def start_mean(band: Band, rows: Rows) -> None:
    """Take the level as it stands for the background. The mean must be zero, so that a rate of 1/2 gives half of it."""
    for y in range(len(band.variance_q18)):
        _measure(band, y, _STARTING, rows, 0)
    band.mean_q8[:] <<= 1
    band.rest_q8[:] = HALF_Q8


@inline
def _unexplained(miss_q8: int, edge_q8: int, edge_now_q8: int, light_q12: int) -> int:
    """Light scales an edge, so that much of a change in its strength is no residual."""
    explained_q8 = min(times_q12(edge_q8, light_q12), max(edge_q8, edge_now_q8) - min(edge_q8, edge_now_q8))
    return max(miss_q8, explained_q8) - explained_q8


@inline
def _spread(variance_q18: int, edge_q8: int, edge_now_q8: int) -> int:
    """The learned variance, plus two ways in which an edge of the background changes with no target there."""
    edge_q16, now_q16 = u32(edge_q8) * u32(edge_q8), u32(edge_now_q8) * u32(edge_now_q8)  # at most 2**30
    jitter_q16 = edge_q16 >> 5
    ghost_q16 = (edge_q16 - min(now_q16, edge_q16)) >> 2  # the edge has gone: something was learned, and has left
    return min((u32(variance_q18) >> 2) + jitter_q16 + ghost_q16, _MOST_SPREAD_Q16)


def measure_borders(band: Band, rows: Rows, start: int, stop: int) -> None:
    """Measure the rows just outside a thread's share, without learning. Call it before any thread calls `judge`."""
    for y, slot in ((start - 1, (start - 1) % 3), (stop, _BELOW)):
        if 0 <= y < len(band.variance_q18):
            _measure(band, y, _NOT_LEARNING, rows, slot)


@inline
def _prefetch(band: Band, y: int, x: int) -> None:
    """What `_measure` will need, so that memory is not idle while `judge` computes."""
    means, rests = band.mean_q8, band.rest_q8
    prefetch(y, x, (means[0], rests[0], band.variance_q18, band.last_score_q11, band.evidence_q11))
    if band.pooled:
        prefetch(y, x, (means[1], rests[1], means[2], rests[2], means[3], rests[3], band.coarser_q8))
        prefetch(2 * y, 2 * x, (band.level_q8, band.level_q8[1:]))
    else:
        prefetch(y, x, (band.level_q8,))


@kernel_without_allocation
def judge(band: Band, rates: Rates, rows: Rows, start: int, stop: int) -> None:
    """Fill rows `start` to `stop` of the evidence, and learn from them."""
    peaks_q8, sums_q16 = rows.residuals_q8[_COLUMNS], rows.spreads_q16[_COLUMNS]
    half_rate_q17 = min(rates.variance_q17 >> 1, (1 << 15) - 1)
    for ahead in range(start, stop + 1):
        if ahead < stop:
            _measure(band, ahead, rates, rows, ahead % 3)
        if ahead == start:
            continue
        y = ahead - 1
        above, below = max(y - 1, 0) % 3, min(ahead, len(band.variance_q18) - 1) % 3
        if stop == ahead < len(band.variance_q18):
            below = _BELOW
        upper, residuals, lower = rows.residuals_q8[above], rows.residuals_q8[y % 3], rows.residuals_q8[below]
        top, middle, bottom = rows.spreads_q16[above], rows.spreads_q16[y % 3], rows.spreads_q16[below]
        for x in across(residuals.size):
            peaks_q8[x] = max(max(upper[x], residuals[x]), lower[x])
            sums_q16[x] = top[x] + middle[x] + bottom[x]
        repeat_ends(peaks_q8)
        repeat_ends(sums_q16)

        variances, evidence, last_scores = band.variance_q18[y], band.evidence_q11[y], band.last_score_q11[y]
        for x in across(residuals.size):
            _prefetch(band, y + 2, x)
            variance_q18, lesson_q8 = variances[x], u32(min(residuals[x], _MOST_DEVIATION_Q8))
            around_q16 = sums_q16[x - 1] + sums_q16[x] + sums_q16[x + 1]  # at most 9 × 2**28
            expected_q16 = (u32(variance_q18) >> 2) + (around_q16 >> 3) + band.floor_q16
            evidence[x] = octaves_above_q11(residuals[x], expected_q16)  # below 17

            # Clipping keeps a slow target from hiding itself. Where all is calm again, the variance falls faster.
            taught_q18 = i32(min(lesson_q8 * lesson_q8, 2 * expected_q16)) << 2
            peak_q8 = i32(min(max(max(peaks_q8[x - 1], peaks_q8[x]), peaks_q8[x + 1]), _MOST_DEVIATION_Q8))
            excess_q18 = max(variance_q18 - 8 * peak_q8 * peak_q8, 0)
            rate_q17 = 2 * i32(_gated(half_rate_q17, last_scores[x], rates.least_gate_q12))
            variances[x] = max(variance_q18 + times_rate(taught_q18 - variance_q18 - 4 * excess_q18, rate_q17), 0)
