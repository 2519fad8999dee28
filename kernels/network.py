"""A small network in floats, for as many cases at once as a register has lanes.

Every value of every layer is a row of `values`, with a column for each case. A table says which rows a neuron sums, so
one kernel serves convolutions of any stride and dense layers, and joining or flattening costs nothing.
"""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.jit import kernel, kernel_without_allocation
from farwatch.kernels.planes import I32
from farwatch.kernels.vectors import LANES, at_least, new_row, plus_product, run_at

Floats = NDArray[np.float32]

CASES = LANES // 2
GROUP = CASES
"""How many neurons are summed side by side. Their totals fill half of the registers."""
ZERO, ONE = 0, 1
"""The rows that stand for padding, and for a bias."""

_BITS, _SQUARE, _HALF_SQUARE = CASES.bit_length() - 1, CASES**2, CASES**2 // 2


def new_values(rows: int) -> Floats:
    values: Floats = new_row(rows * CASES, np.float32).reshape(rows, CASES)
    values[ONE] = 1
    return values


@kernel
def put(inputs: Floats, values: Floats, first: int) -> None:
    """Fill rows from `first` on, from cases × inputs."""
    square, side, half = new_row(_SQUARE, np.float32), run_at(0, CASES), run_at(0, _HALF_SQUARE)
    whole = inputs.shape[1] - inputs.shape[1] % CASES
    for start in range(0, whole, CASES):
        for case in range(len(inputs)):
            square[side + case * CASES] = inputs[case][side + start]
        for _ in range(_BITS - 1):  # sorting into even and odd, this often and once more, transposes
            square[half], square[half + _HALF_SQUARE] = square[2 * half], square[2 * half + 1]
        rows = values[first + start]
        rows[half], rows[half + _HALF_SQUARE] = square[2 * half], square[2 * half + 1]
    for rest in range(whole, inputs.shape[1]):
        for case in range(len(inputs)):
            values[first + rest, case] = inputs[case, rest]


@kernel_without_allocation
def layer(values: Floats, sources: I32, weights: Floats, floor: float, first: int) -> None:
    """`sources` is places × terms, and `weights` groups × terms × `GROUP`. No result is below `floor`.

    The results fill rows from `first` on, place by place.
    """
    each = run_at(0, _SQUARE)
    for place in range(len(sources)):
        terms = sources[place]
        for group in range(len(weights)):
            totals = values[ZERO][each % CASES]
            for term in range(terms.size):
                if terms[term] != ZERO:
                    cases, neurons = values[np.uint32(terms[term])], weights[group, term]
                    totals = plus_product(totals, cases[each % CASES], neurons[each >> _BITS])
            values[first + GROUP * (place * len(weights) + group)][each] = at_least(totals, floor)


def compile_all() -> None:
    values = new_values(2)
    put(values[:0], values, 0)
    layer(values, np.empty((0, 0), np.int32), np.empty((0, 0, GROUP), np.float32), 0.0, 0)
