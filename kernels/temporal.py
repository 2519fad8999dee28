"""FRAIM's temporal bands: causal filters over a ring of the latest frames."""

import numpy as np

from farwatch.kernels.fixed import centred, shift_rounded
from farwatch.kernels.instructions import weigh_two
from farwatch.kernels.jit import kernel, kernel_without_allocation
from farwatch.kernels.lanes import i32, u16
from farwatch.kernels.planes import FRACTION_BITS, I16, I32, Plane
from farwatch.kernels.vectors import across, new_row, prefetch, run_at

BAND_BITS = 5
"""The most with which the oriented filters can add four values in a 16-bit lane."""

# fmt: off
TAPS_Q8 = {
    "static": (256,),
    "low": (17, 36, 36, 13, -14, -34, -41, -38, -28, -17, -6, 2, 8, 11, 13, 13,
            11, 10, 8, 6, 4, 2, 1, 0, -1, -1, -1, -2, -2, -2, -2, -2),
    "medium": (70, 33, -63, -76, -38, 2, 22, 25, 19, 12, 5, 1, -2, -3, -4, -3),
    "high": (104, -124, -60, 51, 32, 9, -6, -6),
}
"""Minimum-phase log-Gabor filters at 1/16, 1/8 and 1/4 cycle a frame, newest frame first.

The taps of a moving band come in pairs. They add up to zero, and the positive ones to at most 196, so the band
stays within ±196.
"""
# fmt: on


@kernel
def _filter_ring(
    ring: Plane, frame: int, taps_q8: I16, shift: int, begun: I32, band_q5: I16, start: int, stop: int
) -> None:
    """Memory sets the pace, so each row reads its past only at every other frame, and begins the next frame's sum too.

    The last tap is a zero. Grey levels are centred to fit int16, which changes no sum, since the taps add up to zero.
    """
    width, newest = band_q5.shape[1], frame % ring.shape[1]
    totals = new_row(width, np.int32)
    for y in range(start, stop):
        band, next_totals = band_q5[y], begun[y]
        if frame > 0 and (y + frame) % 2:
            for x in across(width):
                band[x] = shift_rounded(next_totals[x] + taps_q8[0] * i32(centred(ring[y, newest][x])), shift)
            continue
        for x in across(width):
            next_totals[x] = 0
        for age in range(0, taps_q8.size - 1, 2):
            newer, older = ring[:, newest - age], ring[:, newest - age - 1]  # a negative index wraps round the ring
            taps, next_taps = taps_q8[run_at(age, 2)], taps_q8[run_at(age + 1, 2)]
            for x in across(width):
                prefetch(y + 2, x, (newer, older))
                first, second = centred(newer[y][x]), centred(older[y][x])
                totals[x] += weigh_two(first, second, taps)
                next_totals[x] += weigh_two(first, second, next_taps)
        for x in across(width):
            band[x], totals[x] = shift_rounded(totals[x], shift), 0


@kernel_without_allocation
def _rescale(plane: Plane, bits: int, band_q5: I16, start: int, stop: int) -> None:
    for y in range(start, stop):
        for x in across(band_q5.shape[1]):
            band_q5[y][x] = shift_rounded(u16(plane[y][x]) << (8 - bits), 8 - BAND_BITS)  # at most 255 × 2**8


def temporal_band(ring: Plane, frame: int, speed: str, begun: I32, band_q5: I16, start: int, stop: int) -> None:
    """Filter a ring of uint8 or uint16, as rows × slots × columns. It has at least a slot for each tap.

    Frames count from 0, and take the slots in turn. `begun` has the band's size, and carries sums to the next frame.
    """
    bits = FRACTION_BITS[ring.dtype]
    if speed == "static":
        _rescale(ring[:, frame % ring.shape[1]], bits, band_q5, start, stop)
    else:
        taps_q8 = np.array([*TAPS_Q8[speed], 0], np.int16)
        _filter_ring(ring, frame, taps_q8, bits + 8 - BAND_BITS, begun, band_q5, start, stop)
