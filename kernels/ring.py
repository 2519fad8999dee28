"""The spatial prior: the mean of a ring of neighbours, which leaves a target out of its own prior.

The ring has 2,000 taps and is smooth, so it is applied to sums of 4×4 cells, at 1/200 of the cost.
"""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i64, past
from farwatch.kernels.planes import I32
from farwatch.kernels.poisson import BLOCK, STAGES, follow, sample_from_map

_REACH = 6  # blocks; beyond it every weight is under 1% of the largest
_OUTER_SIGMA, _HOLE_SIGMA = 8, 3  # cells, as in a chip of 256×270 pixels


def _ring_weights_q16() -> I32:
    offsets = BLOCK * np.arange(-_REACH, _REACH + 1)
    squared = offsets[:, None] ** 2 + offsets**2
    weights = np.exp(-squared / (2 * _OUTER_SIGMA**2)) - 1.5 * np.exp(-squared / (2 * _HOLE_SIGMA**2))
    return np.where(weights > 0.01 * weights.max(), np.rint(weights * 2**16), 0).astype(np.int32)


@kernel
def _convolve(padded: I32, weights_q16: I32, y: int, totals: NDArray[np.int64]) -> None:
    totals[:] = 0
    for dy in range(2 * _REACH + 1):
        weights, row = weights_q16[dy], padded[y + dy]
        for x in range(totals.size):
            total = i64(totals[x])
            for dx in range(2 * _REACH + 1):
                total += i64(weights[dx]) * row[past(x, dx)]  # block sums take 30 bits, and all the weights 21
            totals[x] = total


@kernel
def _update_priors(map_q11: I32, weights_q16: I32, weight_sums_q16: NDArray[np.int64], priors_q15: I32) -> None:
    height, width = map_q11.shape
    rows, columns = weight_sums_q16.shape
    sums_q15 = np.zeros((rows + 2 * _REACH, columns + 2 * _REACH), np.int32)
    samples_q15, totals = np.zeros(BLOCK * columns, np.int32), np.empty(columns, np.int64)
    for y in range(height):
        values, sums = map_q11[y], sums_q15[_REACH + y // BLOCK, _REACH:]
        for x in range(width):
            samples_q15[x] = sample_from_map(values[x])
        for x in range(columns):
            sums[x] += samples_q15[4 * x] + samples_q15[4 * x + 1] + samples_q15[4 * x + 2] + samples_q15[4 * x + 3]
    for y in range(rows):
        _convolve(sums_q15, weights_q16, y, totals)
        for x in range(columns):
            priors_q15[0, y, x] = totals[x] // weight_sums_q16[y, x]
    # The ring and the chain are both linear, so the ring of a later stage's input follows from the earlier ring.
    for stage in range(1, STAGES):
        earlier, later = priors_q15[stage - 1].reshape(-1), priors_q15[stage].reshape(-1)
        for x in range(later.size):
            later[x] = follow(later[x], earlier[x])


class Ring:
    """The ring for maps of one shape."""

    def __init__(self, shape: tuple[int, int]) -> None:
        rows, columns = (np.bincount(np.arange(side) // BLOCK) for side in shape)
        self.blocks = rows.size, columns.size
        self._weights_q16 = _ring_weights_q16()
        if self.blocks == (1, 1):
            self._weights_q16[_REACH, _REACH] = 1  # no neighbours: the prior is the plain mean
        cells_in_block = np.pad(np.outer(rows, columns), _REACH).astype(np.int32)
        self._weight_sums_q16 = np.empty(self.blocks, np.int64)
        for y, totals in enumerate(self._weight_sums_q16):
            _convolve(cells_in_block, self._weights_q16, y, totals)

    def update(self, map_q11: I32, priors_q15: I32) -> None:
        """Bring one map's priors (stages × block rows × block columns) up to this frame."""
        _update_priors(map_q11, self._weights_q16, self._weight_sums_q16, priors_q15)
