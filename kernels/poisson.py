"""Surprise of a Poisson sample under a Gamma belief, and the five-stage chain of Voorhies, Elazary and Itti.

With the prior decayed by 0.7 a frame, a belief is just its mean m, and a sample x moves it to u m, where
u = 1 + 0.3 (x - m) / m. The closed form of the KL divergence subtracts terms of 5000 to leave 0.03. Stirling's series
cancels them on paper, and with φ(u) = u - 1 - ln u it leaves

    KL = |x - m| · slope(u) + floor(u) · (1 + 0.1134 / m)       nats
    slope(u) = 0.7 φ(u) / |u - 1|       floor(u) = φ(0.7 / u) / 2

Both functions come from one table entry, found by the sign of x - m and by log2 |x - m| - log2 m: no division.
"""

import numpy as np

from farwatch.kernels.features import MAP_BITS
from farwatch.kernels.fixed import ONE_Q15, clamp, exp2, log2_q15, shift_rounded
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import i32, u32
from farwatch.kernels.planes import I32, U32

STAGES = 5
SCORE_BITS = 20
LEAST_SAMPLE_Q15 = 5 << 15  # the offset keeps Stirling's series accurate and every logarithm finite
LARGEST_SAMPLE_Q15 = 1024 << 15
BLOCK = 4
"""The spatial prior is kept for blocks of this many cells a side, and interpolated between them."""

_DECAY = 0.7
_KL_BITS = 21  # KL is at most 668 nats, so a stage's 1.1 KL fits int32
_STEP_BITS = 7  # entries per octave of |x - m| / m, as a power of two
_LOWEST_OCTAVE = -12  # a smaller change adds under 0.03% to the floor
_RISING_ENTRIES = (8 - _LOWEST_OCTAVE) << _STEP_BITS  # x is at most 2**7.7 times m
_FALLING_ENTRIES = (-_LOWEST_OCTAVE << _STEP_BITS) + 1
_STIRLING_LOG2_Q15 = round(np.log2((1 - _DECAY) ** 3 / (6 * _DECAY * (_DECAY - 1 - np.log(_DECAY)))) * ONE_Q15)
_NATS_TO_BITS_LOG2_Q15 = round(-np.log2(np.log(2)) * ONE_Q15)
_RUN = 1024  # cells worked on at a time: enough to fill vectors, few enough for the first-level cache


def _tabulate() -> U32:
    """`slope` in Q16 (below 0.7) in the high half, and `floor` in Q15 (below 1.9) in the low half."""
    change = 2 ** (np.arange(_RISING_ENTRIES) / 2**_STEP_BITS + _LOWEST_OCTAVE)
    u = 1 + (1 - _DECAY) * np.concatenate([change, -change[:_FALLING_ENTRIES]])
    slope = _DECAY * (u - 1 - np.log(u)) / abs(u - 1)
    floor = (_DECAY / u - 1 - np.log(_DECAY / u)) / 2
    return np.asarray(np.rint(slope * 2**16) * 2**16 + np.rint(floor * 2**15), np.uint32)


KL_TABLE = _tabulate()


@inline
def follow(mean_q15: int, sample_q15: int) -> int:
    """Move a mean 0.3 of the way to a sample. It never passes the sample, so it stays in the samples' range."""
    return i32((7 * u32(mean_q15) + 3 * u32(sample_q15) + 5) // 10)  # below 10 * 2**25


@kernel
def divergence(means_q15: I32, samples_q15: I32, table: U32, entries: U32, kl_q21: I32) -> None:
    """KL in nats for means and samples from 5 to 1024. `entries` is scratch.

    The look-up has a loop to itself, so that the arithmetic around it stays in the vector unit without a gather.
    """
    for x in range(means_q15.size):
        change_q15, log_mean_q15 = i32(samples_q15[x]) - means_q15[x], log2_q15(means_q15[x])
        octaves_q15 = log2_q15(abs(change_q15)) - log_mean_q15 - (_LOWEST_OCTAVE << 15)
        step = clamp(shift_rounded(octaves_q15, 15 - _STEP_BITS), 0, _RISING_ENTRIES - 1)
        entries[x] = step + _RISING_ENTRIES if change_q15 < 0 else step
        kl_q21[x] = ONE_Q15 + exp2(_STIRLING_LOG2_Q15 + (30 << 15) - log_mean_q15)  # for now 1 + 0.1134 / m, in Q15
    for x in range(means_q15.size):
        entries[x] = table[entries[x]]
    for x in range(means_q15.size):
        slope_q16, floor_q15 = u32(entries[x]) >> 16, u32(entries[x]) & 0xFFFF
        distance_q15 = u32(abs(i32(samples_q15[x]) - means_q15[x]))  # 25 bits, so it is multiplied in two parts
        rise_q21 = (distance_q15 >> 10) * slope_q16 + ((distance_q15 & 1023) * slope_q16 >> 10)
        kl_q21[x] = rise_q21 + (floor_q15 * kl_q21[x] >> 9)


@inline
def _enlarge_row(blocks_q15: I32, y: int, between_q15: I32, row_q15: I32) -> None:
    """Bilinear interpolation between block centres, which lie 1/8, 3/8, 5/8 or 7/8 of a block from a cell."""
    above, eighths = divmod(2 * y - 3, 8)
    upper, lower = blocks_q15[max(above, 0)], blocks_q15[min(above + 1, blocks_q15.shape[0] - 1)]
    for x in range(upper.size):
        between_q15[x + 1] = shift_rounded((8 - eighths) * i32(upper[x]) + eighths * i32(lower[x]), 3)
    between_q15[0], between_q15[upper.size + 1] = between_q15[1], between_q15[upper.size]
    for x in range(upper.size):
        left, own, right = i32(between_q15[x]), i32(between_q15[x + 1]), i32(between_q15[x + 2])
        row_q15[4 * x] = shift_rounded(3 * left + 5 * own, 3)
        row_q15[4 * x + 1] = shift_rounded(left + 7 * own, 3)
        row_q15[4 * x + 2] = shift_rounded(right + 7 * own, 3)
        row_q15[4 * x + 3] = shift_rounded(3 * right + 5 * own, 3)


@inline
def sample_from_map(map_q11: int) -> int:
    return clamp((i32(map_q11) << (15 - MAP_BITS)) + LEAST_SAMPLE_Q15, LEAST_SAMPLE_Q15, LARGEST_SAMPLE_Q15)


@kernel
def chain(maps_q11: I32, means_q15: I32, priors_q15: I32, table: U32, cells_q20: I32, start: int, stop: int) -> None:
    """Feed each map through its five stages, update their means, and average the maps' surprise into `cells_q20`.

    `means_q15` is maps × stages × rows × columns, and `priors_q15` the same for blocks. A map's surprise is the cube
    root of the geometric mean of its stages, at most 10.2 bits, so the sum of 72 maps fits int32 in Q20.
    """
    count, _, width = maps_q11.shape
    rows_at_a_time = max(1, _RUN // width)
    scratch = np.empty((5, rows_at_a_time * width + BLOCK), np.int32)
    first_samples, priors, temporal, spatial, log_product = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    entries, between = np.empty(scratch.shape[1], np.uint32), np.empty(priors_q15.shape[3] + 2, np.int32)
    for top in range(start, stop, rows_at_a_time):
        bottom = min(top + rows_at_a_time, stop)
        cells = cells_q20[top:bottom].reshape(-1)
        cells[:] = 0
        for index in range(count):
            values, samples = maps_q11[index, top:bottom].reshape(-1), first_samples
            for x in range(cells.size):
                samples[x] = sample_from_map(values[x])
                log_product[x] = STAGES * (_NATS_TO_BITS_LOG2_Q15 - (_KL_BITS << 15)) + 15 * (SCORE_BITS << 15)
            for stage in range(STAGES):
                means = means_q15[index, stage, top:bottom].reshape(-1)
                for y in range(top, bottom):
                    _enlarge_row(priors_q15[index, stage], y, between, priors[(y - top) * width :])
                divergence(means, samples, table, entries, temporal)
                divergence(priors[: cells.size], samples, table, entries, spatial)
                for x in range(cells.size):
                    log_product[x] += log2_q15(temporal[x] + u32(spatial[x]) // 10)
                    means[x] = follow(means[x], samples[x])
                samples = means
            for x in range(cells.size):
                cells[x] += exp2(u32(log_product[x]) // 15)
        for x in range(cells.size):
            cells[x] = u32(cells[x]) // count
