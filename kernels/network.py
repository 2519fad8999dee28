"""A small network in floats, for as many cases at once as a register has lanes.

Every value of every layer is a row of `values`, with a column for each case. A table says which rows a neuron sums, so
one kernel serves convolutions of any stride and dense layers, and joining or flattening costs nothing.
"""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.jit import kernel_without_allocation
from farwatch.kernels.planes import I32
from farwatch.kernels.vectors import LANES, at_least, new_row, plus_product, run_at

Floats = NDArray[np.float32]

CASES = LANES // 2
GROUP = CASES // 2
"""How many neurons are summed side by side. Their totals at two places fill half of the registers."""
ZERO, ONE = 0, 1
"""The rows that stand for padding, and for a bias."""

_CASE_BITS, _TOTALS = CASES.bit_length() - 1, GROUP * CASES


def new_values(rows: int) -> Floats:
    values: Floats = new_row(rows * CASES, np.float32).reshape(rows, CASES)
    values[ONE] = 1
    return values


@kernel_without_allocation
def layer(values: Floats, sources: I32, weights: Floats, floor: float, first: int) -> None:
    """`sources` is places × terms, and `weights` groups × terms × `GROUP`. No result is below `floor`.

    The results fill rows from `first` on, place by place. Two places share each load of a weight.
    """
    each = run_at(0, _TOTALS)
    for place in range(0, len(sources), 2):
        other = min(place + 1, len(sources) - 1)
        terms, other_terms = sources[place], sources[other]
        for group in range(len(weights)):
            totals = other_totals = values[ZERO][each % CASES]
            for term in range(terms.size):
                row, other_row = np.uint32(terms[term]), np.uint32(other_terms[term])
                if row | other_row != ZERO:
                    neurons = weights[group, term][each >> _CASE_BITS]
                    totals = plus_product(totals, values[row][each % CASES], neurons)
                    other_totals = plus_product(other_totals, values[other_row][each % CASES], neurons)
            values[first + GROUP * (place * len(weights) + group)][each] = at_least(totals, floor)
            values[first + GROUP * (other * len(weights) + group)][each] = at_least(other_totals, floor)


def compile_all() -> None:
    values = new_values(2)
    layer(values, np.empty((0, 0), np.int32), np.empty((0, 0, GROUP), np.float32), 0.0, 0)
