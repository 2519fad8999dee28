"""A small network in floats, for as many cases at once as a register has lanes.

Every value of every layer is a row of `values`, with a column for each case. A table says which rows a neuron sums, so
one kernel serves convolutions of any stride and dense layers, and joining or flattening costs nothing.
"""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.planes import I32
from farwatch.kernels.vectors import LANES, at_least, new_row, plus_product, run_at

Floats = NDArray[np.float32]

CASES = LANES // 2
GROUP = 8
"""How many neurons are summed side by side. Fewer would wait for their own sums, and more would not fit NEON."""
ZERO, ONE = 0, 1
"""The rows that stand for padding, and for a bias."""

_BLOCK = 16

_Four = tuple[float, float, float, float]


def new_values(rows: int) -> Floats:
    values: Floats = new_row(rows * CASES, np.float32).reshape(rows, CASES)
    values[ONE] = 1
    return values


@kernel_without_allocation
def put(inputs: Floats, values: Floats, first: int) -> None:
    """Fill rows from `first` on, from cases × inputs."""
    for start in range(0, inputs.shape[1], _BLOCK):  # in blocks, or the cases would drive each other out of the cache
        for case in range(len(inputs)):
            block, rows = inputs[case, start : start + _BLOCK], values[first + start :]
            for k in range(block.size):
                rows[k, case] = block[k]


@inline
def _four_more(totals: _Four, value: float, weights: Floats) -> _Four:
    a, b, c, d = totals
    return (
        plus_product(a, value, weights[0]),
        plus_product(b, value, weights[1]),
        plus_product(c, value, weights[2]),
        plus_product(d, value, weights[3]),
    )


@kernel_without_allocation
def layer(values: Floats, sources: I32, weights: Floats, floor: float, first: int) -> None:
    """`sources` is places × terms, and `weights` groups × terms × `GROUP`. No result is below `floor`.

    The results fill rows from `first` on, place by place.
    """
    cases = run_at(0, CASES)
    zero = values[ZERO][cases]
    for place in range(len(sources)):
        terms = sources[place]
        for group in range(len(weights)):
            low = high = zero, zero, zero, zero
            for term in range(terms.size):
                if terms[term] != ZERO:
                    value, own = values[np.uint32(terms[term])][cases], weights[group, term]
                    low, high = _four_more(low, value, own), _four_more(high, value, own[4:])
            rows = values[first + GROUP * (place * len(weights) + group) :]
            for k in range(4):
                rows[k][cases], rows[4 + k][cases] = at_least(low[k], floor), at_least(high[k], floor)


def compile_all() -> None:
    values = new_values(2)
    put(values[:0], values, 0)
    layer(values, np.empty((0, 0), np.int32), np.empty((0, 0, GROUP), np.float32), 0.0, 0)
