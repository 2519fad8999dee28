"""A small network in 8-bit integers, for as many cases at once as a register has lanes.

Every value of every layer is a row of `values`, with a column for each case. Before a layer reads them, four rows are
rounded to 7 bits each and packed into one row of `words`. Each case gets the step that fits its own values, so any
model runs uncalibrated. Seven bits read the same signed and unsigned, and two products of them cannot overflow 16.

A table says which words a neuron sums, so one kernel serves convolutions of any stride and dense layers, and joining or
flattening costs nothing. The floats only scale whole sums, each operation rounded by itself, so every CPU agrees.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.instructions import plus_dots
from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.lanes import f32, i32
from farwatch.kernels.planes import I32
from farwatch.kernels.vectors import LANES, new_row, run_at

Floats = NDArray[np.float32]

CASES = LANES // 2
GROUP = CASES // 2
"""How many neurons are summed side by side. Their totals at two places fill half of the registers."""
WORD, MOST = 4, 127
"""How many values a word holds, and the largest value and weight."""
INPUT_STEP, INPUT_ZERO = 3 / 63, 64
"""Of inputs that come as words, and lie within ±3."""
PADDING = 0
"""The word whose values all stand for 0. The first of its rows of `values` holds the step."""

_CASE_BITS, _TOTALS = CASES.bit_length() - 1, GROUP * CASES
_LEAST_RANGE = 1e-20


class Neurons(NamedTuple):
    """Each array starts with the groups, and ends with the `GROUP` neurons of each."""

    weights: I32
    """With a word of four int8 for each term."""
    sums: I32
    """Of each neuron's weights."""
    steps: Floats
    """What a weight of 1 stands for."""
    biases: Floats


def new_rows(words: int) -> tuple[Floats, I32]:
    values = new_row(WORD * words * CASES, np.float32).reshape(-1, CASES)
    return values, new_row(words * CASES, np.int32).reshape(-1, CASES)


@kernel_without_allocation
def load(cases: I32, words: I32) -> None:
    """Copy the words of up to `CASES` cases, each into its column, after the padding."""
    for word in range(cases.shape[1]):
        for column in range(len(cases)):
            words[word + 1, column] = cases[column, word]


@inline
def _pack(values: Floats, words: I32, wanted: I32) -> None:
    each = run_at(0, CASES)
    lowest = highest = f32(i32(words[PADDING][each]) & 0)
    for word in wanted:
        row = WORD * np.uintp(word)
        a, b, c, d = values[row][each], values[row + 1][each], values[row + 2][each], values[row + 3][each]
        lowest, highest = min(lowest, min(min(a, b), min(c, d))), max(highest, max(max(a, b), max(c, d)))
    step = max(highest - lowest, _LEAST_RANGE) / MOST
    per_step = 1 / step
    zero = i32(0.5 - lowest * per_step)
    offset = f32(zero) + 0.5
    for word in wanted:
        packed = zero & 0
        for byte in range(WORD):
            packed |= min(i32(values[WORD * np.uintp(word) + byte][each] * per_step + offset), MOST) << 8 * byte
        words[word][each] = packed
    words[PADDING][each], values[PADDING][each] = zero * 0x01010101, step


@kernel_without_allocation
def layer(values: Floats, words: I32, unpacked: I32, sources: I32, neurons: Any, floor: float, first: int) -> None:
    """Pack the `unpacked` words, or without any take the inputs. `sources` is places × terms.

    The results fill rows from `first` on, place by place, and none is below `floor`. Two places share each weight.
    `neurons` is a plain tuple of the fields of `Neurons`.
    """
    if unpacked.size:
        _pack(values, words, unpacked)
    else:
        words[PADDING][run_at(0, CASES)], values[PADDING][run_at(0, CASES)] = INPUT_ZERO * 0x01010101, INPUT_STEP
    all_weights, sums, steps, biases = neurons
    each, groups = run_at(0, _TOTALS), len(all_weights)
    case, neuron = each % CASES, each >> _CASE_BITS
    for group in range(groups):
        weights, start = all_weights[group], -(words[PADDING][case] & 0xFF) * sums[group][neuron]
        for place in range(0, len(sources), 2):
            other = min(place + 1, len(sources) - 1)
            terms, other_terms = sources[place], sources[other]
            totals = other_totals = start  # each is at most 127² × the values summed, of which there are under 2**17
            for term in range(terms.size):
                own = weights[term][neuron]
                totals = plus_dots(totals, words[np.uint32(terms[term])][case], own)
                other_totals = plus_dots(other_totals, words[np.uint32(other_terms[term])][case], own)
            step, bias = values[PADDING][case] * steps[group][neuron], biases[group][neuron]
            values[first + GROUP * (place * groups + group)][each] = max(f32(totals) * step + bias, floor)
            values[first + GROUP * (other * groups + group)][each] = max(f32(other_totals) * step + bias, floor)


def compile_all() -> None:
    values, words = new_rows(1)
    integers, floats = np.empty((0, GROUP), np.int32), np.empty((0, GROUP), np.float32)
    nobody = Neurons(np.empty((0, 0, GROUP), np.int32), integers, floats, floats)
    load(integers[:, :0].copy(), words)
    layer(values, words, np.empty(0, np.int32), integers, tuple(nobody), 0.0, 0)
