"""FRAIM after its filters: energy, feedback, self-information and habituation."""

import numpy as np

from farwatch.kernels.fixed import ONE_Q15, log2_q15, shift_rounded
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32, i64, past, u32
from farwatch.kernels.planes import I32, U16
from farwatch.kernels.pyramid import FIVE_TAPS, Filter

LEAST_GAIN_Q15 = 3277  # 0.1, so that a target does not vanish when it stops
LEAST_MOTION_Q15 = 1 << 15  # noise is not stretched to a full gain when nothing moves
LEAST_RANGE_Q15 = 4 << 15  # nor is it stretched over the whole histogram

_BINS = 256
_STEP_BITS = 4  # an energy is placed to 1/16 of a bin, and shared between the two bins beside it
_STEPS = 1 << _STEP_BITS
_LAST_STEP = (_BINS - 1) * _STEPS

_DIRECTIONS = np.radians(45 / 8 * np.arange(0.5, 8))
_STRETCH = 2 / (1 + np.cos(_DIRECTIONS[0]))  # makes the error as large on a direction as between two
_COSINES_Q11, _SINES_Q11 = (tuple(round(2**11 * _STRETCH * v) for v in f(_DIRECTIONS)) for f in (np.cos, np.sin))

blur5 = Filter(FIVE_TAPS, step=1)
_pairs = Filter((1, 1), step=2)


def halve(fine: I32, coarse: I32) -> None:
    """The mean of each 2×2 block."""
    _pairs(fine, coarse, 0, len(coarse), top=1, left=1)


@kernel
def add_doubled(coarse: I32, fine: I32, start: int, stop: int) -> None:
    """Enlarge values from 0 to 2**26 bilinearly, with their edges repeated, and add them to `fine`."""
    height, width = coarse.shape
    blend, doubled = np.empty(width + 2, np.int32), np.empty(2 * width, np.int32)
    for y in range(start, stop):
        near, far = coarse[y >> 1], coarse[min(max((y >> 1) + 2 * (y & 1) - 1, 0), height - 1)]
        for x in range(width):
            blend[past(x, 1)] = 3 * i32(near[x]) + far[x]
        blend[0], blend[-1] = blend[1], blend[-2]
        for x in range(width):
            centre = 3 * i32(blend[past(x, 1)])
            doubled[past(2 * x, 0)], doubled[past(2 * x, 1)] = centre + blend[x], centre + blend[past(x, 2)]
        row = fine[y]
        for x in range(row.size):
            row[x] = i32(row[x]) + shift_rounded(i32(doubled[x]), 4)


@kernel
def energy(pair_q12: I32, energy_q15: I32) -> None:
    """The magnitude of an even and an odd response, to within 0.09% and up to 255.

    It is the longest projection on eight directions, which needs no square, and so keeps a faint response's bits.
    """
    even, odd, target = pair_q12[0].reshape(-1), pair_q12[1].reshape(-1), energy_q15.reshape(-1)
    for x in range(target.size):
        first, second = u32(abs(i32(even[x]))), u32(abs(i32(odd[x])))  # below 2**20, so projections fit 32 bits
        larger, smaller, longest_q23 = max(first, second), min(first, second), u32(0)
        for k in range(len(_COSINES_Q11)):
            longest_q23 = max(longest_q23, _COSINES_Q11[k] * larger + _SINES_Q11[k] * smaller)
        target[x] = min(shift_rounded(longest_q23, 8), 255 << 15)


@kernel
def gain_from_motion(motion_q15: I32, most_q15: int, gain_q15: I32) -> None:
    """From 0.1 where there is no dorsal energy to 1 where it is `most_q15`."""
    source, target = motion_q15.reshape(-1), gain_q15.reshape(-1)
    slope_q24 = ((ONE_Q15 - LEAST_GAIN_Q15) << 24) // max(most_q15, LEAST_MOTION_Q15)
    for x in range(target.size):
        target[x] = LEAST_GAIN_Q15 + shift_rounded(i64(source[x]) * slope_q24, 24)


@kernel
def modulate(energy_q15: I32, gain_q15: I32) -> None:
    """Multiply the energy by a gain of at most 1, in place."""
    target, gains = energy_q15.reshape(-1), gain_q15.reshape(-1)
    for x in range(target.size):
        target[x] = shift_rounded(i64(target[x]) * gains[x], 15)


@kernel
def add_information(energy_q15: I32, maps: int, steps: U16, bits_q15: I32) -> None:
    """Add 1/`maps` of -log2 p of each energy, with p from the map's own histogram. `steps` is scratch of that size.

    Counting and looking up cannot be vectorised, so each has a loop to itself.
    """
    source, places, target = energy_q15.reshape(-1), steps.reshape(-1), bits_q15.reshape(-1)
    most_q15 = i32(LEAST_RANGE_Q15)
    for x in range(source.size):
        most_q15 = max(most_q15, source[x])
    top, shift = int(most_q15), 0
    while top >> shift >= 1 << 15:
        shift += 1
    scale_q20 = (_LAST_STEP << 20 + shift) // top  # times a shifted energy it is at most 4,080 × 2**20
    for x in range(source.size):
        places[x] = shift_rounded((u32(source[x]) >> shift) * scale_q20, 20)

    table = np.zeros(_BINS * _STEPS, np.int32)
    for x in range(places.size):
        table[places[x]] += 1
    counts_q4 = np.full(_BINS + 1, _STEPS, np.int64)  # one to start with, so that p is never zero
    for step in range(table.size):
        counts_q4[step >> _STEP_BITS] += table[step] * (_STEPS - step % _STEPS)
        counts_q4[(step >> _STEP_BITS) + 1] += table[step] * (step % _STEPS)
    all_q15 = log2_q15((source.size + _BINS) * _STEPS)  # a map has at most 2**24 values
    for index in range(_BINS):
        here, beyond = all_q15 - log2_q15(counts_q4[index]), all_q15 - log2_q15(counts_q4[index + 1])
        here_q19, rise_q15 = (int(here) * _STEPS + _STEPS * maps // 2) // maps, int(beyond - here) // maps
        for step in range(_STEPS):
            table[index * _STEPS + step] = (here_q19 + rise_q15 * step) >> _STEP_BITS

    for x in range(target.size):
        target[x] += table[places[x]]


@kernel
def habituate(saliency_q15: I32, rate_q15: int, usual_q15: I32, cells_q15: I32, start: int, stop: int) -> None:
    """Keep what exceeds the usual saliency, and move that towards the new. Both are below 32 bits, or 2**20."""
    for y in range(start, stop):
        saliency, usual, cells = saliency_q15[y], usual_q15[y], cells_q15[y]
        for x in range(cells.size):
            excess_q15 = i32(saliency[x]) - usual[x]
            cells[x] = max(excess_q15, 0)
            usual[x] = usual[x] + shift_rounded(shift_rounded(excess_q15, 5) * rate_q15, 10)
