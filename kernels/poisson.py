"""The five-stage chain of Poisson surprise of Voorhies, Elazary and Itti.

Each stage of each cell has two divergences: a temporal one from its own mean, and a spatial one from the mean around
it. Between the steps of `kernels.divergence` they share three words, the temporal one in the lower halves. The
middle step sees those as twice as many 16-bit values, so nothing has to be narrowed or widened.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.divergence import KL_BITS, operands, terms, total
from farwatch.kernels.features import MAP_BITS
from farwatch.kernels.fixed import clamp, exp2, log2_q15, shift_rounded
from farwatch.kernels.jit import inline, kernel, kernel_without_allocation
from farwatch.kernels.lanes import f32, i32, leading_zeros, u32
from farwatch.kernels.planes import I32, U16, U32
from farwatch.kernels.vectors import LANES, across, new_row, new_rows, prefetch, run_at

Maps = NDArray[np.int32 | np.float32]
"""As the kernels give them, or an accelerator. Rows may be read up to a register past their end."""

STAGES = 5
Q11_TO_Q15 = np.int32(1 << (15 - MAP_BITS))
SCORE_BITS = 20
LEAST_SAMPLE_Q15 = 5 << 15  # the offset keeps Stirling's series accurate and every logarithm finite
LARGEST_SAMPLE_Q15 = 1024 << 15
BLOCK = 4
"""The spatial prior is kept for blocks of this many cells a side, and interpolated between them."""

_SPATIAL_WEIGHT_Q16 = 6554  # 0.1
_ROOT = 3 * STAGES
_NATS_TO_BITS_LOG2_Q15 = round(-np.log2(np.log(2)) * 2**15)
# Undoes the shifts that keep the product within 32 bits, and turns the root into bits in Q20.
_LOG_OFFSET_Q15 = STAGES * (_NATS_TO_BITS_LOG2_Q15 + ((32 - KL_BITS) << 15)) + ((_ROOT * SCORE_BITS - 31) << 15)
_EIGHTHS = np.resize(np.array([5, 7, 1, 3], np.uint32), LANES)  # of a block, from the last block centre to a cell


@inline
def follow(mean_q15: int, sample_q15: int) -> int:
    """Move a mean 0.3 of the way to a sample. It never passes the sample, so it stays in the samples' range.

    One product of floats is the same on every CPU, and takes a third of the instructions of a division by 10.
    """
    return i32(mean_q15) + i32(f32(i32(sample_q15) - i32(mean_q15)) * 0.3)


@inline
def sample_from_map(value: int, to_q15: Any) -> int:
    return clamp(i32(value * to_q15) + LEAST_SAMPLE_Q15, LEAST_SAMPLE_Q15, LARGEST_SAMPLE_Q15)


@kernel_without_allocation
def pass_down(rings_q15: I32, priors_q15: I32) -> None:
    """Bring the spatial priors up to this frame, from the ring of each map.

    The ring and the chain are both linear, so the ring of a later stage's input follows from the earlier ring.
    """
    for index in range(len(rings_q15)):
        for y in range(rings_q15.shape[1]):
            for x in across(rings_q15.shape[2]):
                prior_q15 = priors_q15[index, 0, y][x] = rings_q15[index, y][x]
                for stage in range(1, STAGES):
                    prior_q15 = priors_q15[index, stage, y][x] = follow(priors_q15[index, stage, y][x], prior_q15)


@kernel_without_allocation
def _interpolate_down(priors_q15: I32, y: int, lines_q18: U32) -> None:
    """Each stage's priors at the height of a row of cells. The blocks at both ends are repeated."""
    (above, eighths), (_, rows, columns) = divmod(2 * y - 3, 8), priors_q15.shape
    for stage in range(STAGES):
        upper, lower = priors_q15[stage, max(above, 0)], priors_q15[stage, min(above + 1, rows - 1)]
        line = lines_q18[stage]
        for x in across(columns):
            line[x + 1] = (8 - eighths) * upper[x] + eighths * lower[x]
        line[0], line[columns + 1] = line[1], line[columns]


@kernel_without_allocation
def _learn(values: Maps, to_q15: Any, means_q15: I32, lines_q18: U32, samples_q15: I32, words: U32) -> None:
    """Pass a row of a map down the stages, and leave the `operands` in `words`."""
    eighths = _EIGHTHS[run_at(0)]
    for x in across(values.size):
        samples_q15[x] = sample_from_map(values[x], to_q15)
    for stage in range(STAGES):
        means, line = means_q15[stage], lines_q18[stage]
        for x in across(values.size):
            mean_q15, sample_q15, left, right = means[x], samples_q15[x], line[(x + 2) >> 2], line[(x + 6) >> 2]
            around_q15 = i32(shift_rounded(8 * left + eighths * (right - left), 6))  # at most 2**31 before the shift
            temporal, spatial = operands(mean_q15, sample_q15), operands(around_q15, sample_q15)
            for k in range(3):
                words[k, stage][x] = temporal[k] >> 16 | spatial[k] & 0xFFFF0000
            means[x] = samples_q15[x] = follow(mean_q15, sample_q15)


@kernel_without_allocation
def _find_terms(first: U16, second: U16, third: U16) -> None:
    for x in across(first.size):
        first[x], second[x], third[x] = terms(first[x], second[x], third[x])


@kernel_without_allocation
def _add_scores(words: U32, logs_q15: I32, cells_q20: I32, next_map: Maps, next_means_q15: I32) -> None:
    """From the `terms` in `words`. The product of the stages is kept as a mantissa and a count of shifts.

    This waits for no memory of its own, so meanwhile it asks for the next row of the map and of its means.
    """
    for x in across(cells_q20.size):
        prefetch(0, x, (next_map,))
        product, shifts = u32(1 << 31), u32(0)
        for stage in range(STAGES):
            prefetch(stage, x, (next_means_q15,))
            first, second, third = words[0, stage][x], words[1, stage][x], words[2, stage][x]
            kl_q20 = total(first & 0xFFFF, second & 0xFFFF, third & 0xFFFF, 1 << 16)
            kl_q20 += total(first >> 16, second >> 16, third >> 16, _SPATIAL_WEIGHT_Q16)
            product = (product >> 16) * (kl_q20 << leading_zeros(kl_q20) >> 16)
            shifts += leading_zeros(kl_q20)
        logs_q15[x] = log2_q15(product) - (i32(shifts) << 15) + _LOG_OFFSET_Q15
    for x in across(cells_q20.size):
        cells_q20[x] += exp2(u32(logs_q15[x]) // _ROOT)


@kernel
def chain(maps: Maps, to_q15: Any, means_q15: I32, priors_q15: I32, cells_q20: I32, start: int, stop: int) -> None:
    """Feed each map through its five stages, update their means, and average the maps' surprise into `cells_q20`.

    `maps` is features × scales × rows × columns, and times `to_q15` in Q15. `means_q15` is maps × rows × stages ×
    columns, and `priors_q15` maps × stages × rows × columns of blocks. A map's surprise is the cube root of the
    geometric mean of its stages, at most 10.2 bits, so 72 add up within int32.
    """
    count, scales, width = len(means_q15), maps.shape[1], maps.shape[3]
    row, words = new_row(width, np.int32), new_rows(3 * STAGES, width, np.uint32).reshape(3, STAGES, -1)
    lines_q18 = new_rows(STAGES, priors_q15.shape[3] + LANES, np.uint32)
    halves = words.reshape(3, -1).view(np.uint16)
    cells_q20[start:stop] = 0
    for index in range(count):
        values = maps[index // scales, index % scales]
        for y in range(start, stop):
            _interpolate_down(priors_q15[index], y, lines_q18)
            _learn(values[y], to_q15, means_q15[index, y], lines_q18, row, words)
            _find_terms(halves[0], halves[1], halves[2])
            ahead = min(y + 1, stop - 1)
            _add_scores(words, row, cells_q20[y], values[ahead:], means_q15[index, ahead])
    for y in range(start, stop):
        for x in across(width):
            cells_q20[y][x] = u32(cells_q20[y][x]) // count
