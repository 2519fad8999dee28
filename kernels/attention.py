"""FRAIM after its filters: feedback, self-information and habituation."""

import numpy as np

from farwatch.kernels.fixed import ONE_Q15, log2_q15, shift_rounded
from farwatch.kernels.jit import inline, kernel, kernel_without_allocation
from farwatch.kernels.lanes import i32, i64, u32
from farwatch.kernels.planes import I32, U16, Plane
from farwatch.kernels.pyramid import FIVE_TAPS, Filter
from farwatch.kernels.vectors import across, new_row, prefetch, repeat_ends, side_by_side

LEAST_GAIN_Q15 = 3277  # 0.1, so that a target does not vanish when it stops
LEAST_MOTION_Q15 = 1 << 15  # noise is not stretched to a full gain when nothing moves
LEAST_RANGE_Q15 = 4 << 15  # nor is it stretched over the whole histogram

_BINS = 256
_STEP_BITS = 4  # an energy is placed to 1/16 of a bin, and shared between the two bins beside it
_STEPS = 1 << _STEP_BITS
LAST_STEP = (_BINS - 1) * _STEPS

blur5 = Filter(FIVE_TAPS, step=1)
_pairs = Filter((1, 1), step=2)


def halve(fine: I32, coarse: I32) -> None:
    """The mean of each 2×2 block."""
    _pairs(fine, coarse, 0, len(coarse), top=1, left=1)


@kernel
def enlarge(coarse: Plane, fine: Plane, start: int, stop: int, add: bool) -> None:
    """Double values from 0 to 2**26 bilinearly, with their edges repeated. They replace `fine`, or `add` to it."""
    height, width = coarse.shape
    blend = new_row(width, np.int32)
    for y in range(start, stop):
        near, far, row = coarse[y >> 1], coarse[min(max((y >> 1) + 2 * (y & 1) - 1, 0), height - 1)], fine[y]
        for x in across(width):
            blend[x] = 3 * i32(near[x]) + i32(far[x])
        repeat_ends(blend)
        for x in across(row.size):
            doubled = shift_rounded(blend[(x - 1) >> 1] + 2 * blend[x >> 1] + blend[(x + 1) >> 1], 4)
            row[x] = i32(row[x]) + doubled if add else doubled


@kernel_without_allocation
def gain_from_motion(motion_q15: I32, most_q15: int, gain_q15: U16) -> None:
    """From 0.1 where there is no dorsal energy to 1 where it is `most_q15`."""
    slope_q24 = ((ONE_Q15 - LEAST_GAIN_Q15) << 24) // max(most_q15, LEAST_MOTION_Q15)
    for y in range(len(gain_q15)):
        for x in across(gain_q15.shape[1]):
            gain_q15[y][x] = LEAST_GAIN_Q15 + shift_rounded(i64(motion_q15[y][x]) * slope_q24, 24)


@inline
def _modulated(energy_q15: I32, gain_q15: U16 | None, y: int, x: int) -> int:
    """Times a gain of at most 1. Two 32-bit products cost less than one of 64."""
    prefetch(y + 2, x, (energy_q15,))
    energy: int = energy_q15[y][x]
    if gain_q15 is not None:
        prefetch(y + 2, x, (gain_q15,))
        gain = i32(gain_q15[y][x])
        energy = (energy >> 15) * gain + shift_rounded((energy & 0x7FFF) * gain, 15)
    return energy


@kernel_without_allocation
def modulate(energy_q15: I32, gain_q15: U16, product_q15: I32) -> None:
    """The values that `add_information` rates, so that they can be checked alone."""
    for y in range(len(product_q15)):
        for x in across(product_q15.shape[1]):
            product_q15[y][x] = _modulated(energy_q15, gain_q15, y, x)


@kernel
def add_information(energy_q15: I32, gain_q15: U16 | None, maps: int, steps: U16, bits_q15: I32) -> None:
    """Add 1/`maps` of -log2 p of each energy times its gain, with p from the map's own histogram.

    `steps` is scratch of the map's size. To multiply twice costs less than to store the products.
    """
    height, width = energy_q15.shape
    most_q15 = new_row(width, np.int32)
    for y in range(height):
        for x in across(width):
            most_q15[x] = max(most_q15[x], _modulated(energy_q15, gain_q15, y, x))
    top, shift = max(most_q15.max(), LEAST_RANGE_Q15), 0
    while top >> shift >= 1 << 15:
        shift += 1
    scale_q20 = (LAST_STEP << 20 + shift) // top  # times a shifted energy it is at most 4,080 × 2**20

    for y in range(height):
        places = side_by_side(steps[y])
        for x in across(width):
            prefetch(y + 2, x, (steps,))
            places[x] = shift_rounded((u32(_modulated(energy_q15, gain_q15, y, x)) >> shift) * scale_q20, 20)
    add_information_of_steps(steps, maps, bits_q15)


@kernel
def add_information_of_steps(steps: U16, maps: int, bits_q15: I32) -> None:
    """The same for energies that are already scaled from 0 to `LAST_STEP`. Their rows need no margins.

    Counting and looking up cannot be vectorised, so each has a loop to itself. The mask keeps a faulty accelerator's
    steps inside the table.
    """
    height, width = steps.shape
    table, mask = np.zeros(_BINS * _STEPS, np.int32), np.uint16(_BINS * _STEPS - 1)
    for y in range(height):
        places = side_by_side(steps[y])
        for column in range(width):
            table[places[column] & mask] += 1
    counts_q4 = np.full(_BINS + 1, _STEPS, np.int64)  # one to start with, so that p is never zero
    for step in range(table.size):
        counts_q4[step >> _STEP_BITS] += table[step] * (_STEPS - step % _STEPS)
        counts_q4[(step >> _STEP_BITS) + 1] += table[step] * (step % _STEPS)
    all_q15 = log2_q15((steps.size + _BINS) * _STEPS)  # a map has at most 2**24 values
    for index in range(_BINS):
        here, beyond = all_q15 - log2_q15(counts_q4[index]), all_q15 - log2_q15(counts_q4[index + 1])
        here_q19, rise_q15 = (int(here) * _STEPS + _STEPS * maps // 2) // maps, int(beyond - here) // maps
        for step in range(_STEPS):
            table[index * _STEPS + step] = (here_q19 + rise_q15 * step) >> _STEP_BITS

    for y in range(height):
        places, bits = side_by_side(steps[y]), side_by_side(bits_q15[y])
        for column in range(width):
            bits[column] += table[places[column] & mask]


@kernel_without_allocation
def habituate(saliency_q15: I32, rate_q15: int, usual_q15: I32, cells_q15: I32, start: int, stop: int) -> None:
    """Keep what exceeds the usual saliency, and move that towards the new. Both are below 32 bits, or 2**20."""
    for y in range(start, stop):
        saliency, usual, cells = saliency_q15[y], usual_q15[y], cells_q15[y]
        for x in across(cells.size):
            excess_q15 = saliency[x] - usual[x]
            cells[x] = max(excess_q15, 0)
            usual[x] += shift_rounded(shift_rounded(excess_q15, 5) * rate_q15, 10)
