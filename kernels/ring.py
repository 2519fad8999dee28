"""The spatial prior: the mean of a ring of neighbours, which leaves a target out of its own prior.

The ring has 2,000 taps and is smooth, so it is applied to sums of 4×4 cells, at 1/200 of the cost.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from farwatch.kernels.fixed import shift_rounded
from farwatch.kernels.jit import kernel, kernel_without_allocation
from farwatch.kernels.lanes import i32, i64
from farwatch.kernels.planes import I32, U32
from farwatch.kernels.poisson import BLOCK, Q11_TO_Q15, sample_from_map
from farwatch.kernels.vectors import LANES, across, new_row, new_rows, run_at, with_margins

_REACH = 6  # blocks; beyond it every weight is under 1% of the largest
_OUTER_SIGMA, _HOLE_SIGMA = 8, 3  # cells, as in a chip of 256×270 pixels


def _ring_weights_q16() -> I32:
    offsets = BLOCK * np.arange(-_REACH, _REACH + 1)
    squared = offsets[:, None] ** 2 + offsets**2
    weights = np.exp(-squared / (2 * _OUTER_SIGMA**2)) - 1.5 * np.exp(-squared / (2 * _HOLE_SIGMA**2))
    return np.where(weights > 0.01 * weights.max(), np.rint(weights * 2**16), 0).astype(np.int32)


@kernel_without_allocation
def _sum_blocks(map_q11: I32, samples_q15: I32, sums_q15: U32) -> None:
    """Of up to four rows of a map."""
    width = map_q11.shape[1]
    for x in across(width):
        column_q15 = i32(0)
        for y in range(len(map_q11)):
            column_q15 += sample_from_map(map_q11[y][x], Q11_TO_Q15)
        samples_q15[x] = column_q15
    samples_q15[run_at(width)] = 0
    for x in across(sums_q15.size):
        sums_q15[x] = samples_q15[4 * x] + samples_q15[4 * x + 1] + samples_q15[4 * x + 2] + samples_q15[4 * x + 3]


@kernel_without_allocation
def _convolve(sums_q15: U32, quadrant_q16: U32, shares_q32: NDArray[np.int64], folds: U32, ring_q15: I32) -> None:
    """One row of blocks, from the 13 around it. Mirror images share a weight, and four blocks add up within uint32."""
    for dy in range(_REACH + 1):
        for x in across(ring_q15.size + 2 * _REACH):
            folds[dy][x] = sums_q15[_REACH + dy][x] + int(dy > 0) * sums_q15[_REACH - dy][x]
    for x in across(ring_q15.size):
        total_q31 = i64(0)
        for dy in range(_REACH + 1):
            fold, weights = folds[dy], quadrant_q16[dy]
            total_q31 += i64(fold[x + _REACH]) * weights[0]
            for dx in range(1, _REACH + 1):
                total_q31 += i64(fold[x + (_REACH + dx)] + fold[x + (_REACH - dx)]) * weights[dx]
        ring_q15[x] = shift_rounded((total_q31 >> 12) * shares_q32[x], 36)  # a mean, so at most 2**61


@kernel
def _fill(map_q11: I32, quadrant_q16: U32, shares_q32: NDArray[np.int64], ring_q15: I32) -> None:
    rows, columns = shares_q32.shape
    samples_q15, folds = new_row(map_q11.shape[1], np.int32), new_rows(_REACH + 1, columns + 2 * _REACH, np.uint32)
    sums_q15 = new_rows(rows + 2 * _REACH, columns + 2 * _REACH + LANES, np.uint32)
    for y in range(rows):
        _sum_blocks(map_q11[BLOCK * y : BLOCK * (y + 1)], samples_q15, sums_q15[_REACH + y, _REACH : _REACH + columns])
    for y in range(rows):
        _convolve(sums_q15[y:], quadrant_q16, shares_q32[y], folds, ring_q15[y])


class Ring:
    """The ring for maps of one shape."""

    def __init__(self, shape: tuple[int, int]) -> None:
        rows, columns = (np.bincount(np.arange(side) // BLOCK) for side in shape)
        self.blocks = rows.size, columns.size
        self.weights_q16 = weights_q16 = _ring_weights_q16()
        if self.blocks == (1, 1):
            weights_q16[_REACH, _REACH] = 1 << 16  # no neighbours: the prior is the plain mean
        self._quadrant_q16 = weights_q16[_REACH:, _REACH:].astype(np.uint32)
        cells_around = sliding_window_view(np.pad(np.outer(rows, columns), _REACH), weights_q16.shape)
        self.totals_q16 = np.einsum("...ij,ij", cells_around, weights_q16)
        """For each block, the sum of the weights of the cells around it."""
        self._shares_q32 = with_margins((1 << 48) // self.totals_q16)

    def fill(self, map_q11: I32, ring_q15: I32) -> None:
        """Give each block the mean of one map's samples around it."""
        _fill(map_q11, self._quadrant_q16, self._shares_q32, ring_q15)
