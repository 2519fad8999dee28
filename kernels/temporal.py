"""FRAIM's temporal bands: causal filters over a ring of the latest frames."""

import numpy as np

from farwatch.kernels.fixed import shift_rounded
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32
from farwatch.kernels.planes import FRACTION_BITS, I32, Plane

BAND_BITS = 8

# fmt: off
TAPS_Q8 = {
    "static": (256,),
    "low": (17, 36, 36, 13, -14, -34, -41, -38, -28, -17, -6, 2, 8, 11, 13, 13,
            11, 10, 8, 6, 4, 2, 1, 0, -1, -1, -1, -2, -2, -2, -2, -2),
    "medium": (70, 33, -63, -76, -38, 2, 22, 25, 19, 12, 5, 1, -2, -3, -4, -3),
    "high": (104, -124, -60, 51, 32, 9, -6, -6),
}
"""Minimum-phase log-Gabor filters at 1/16, 1/8 and 1/4 cycle a frame, newest frame first.

The taps of a moving band add up to zero, and the positive ones to at most 196, so the band stays within ±196.
"""
# fmt: on


@kernel
def _filter_ring(ring: Plane, newest: int, taps_q8: I32, shift: int, band_q8: I32, start: int, stop: int) -> None:
    totals = np.empty(band_q8.shape[1], np.int32)
    for y in range(start, stop):
        totals[:] = 0
        for age in range(taps_q8.size):
            tap, row = taps_q8[age], ring[newest - age, y]  # a negative index wraps round the ring
            for x in range(totals.size):
                totals[x] = i32(totals[x]) + tap * i32(row[x])  # at most 256 × 2**16
        band = band_q8[y]
        for x in range(band.size):
            band[x] = shift_rounded(i32(totals[x]), shift)


def temporal_band(ring: Plane, newest: int, speed: str, band_q8: I32, start: int, stop: int) -> None:
    """Filter a ring of uint8 or uint16 planes, which is at least as long as the taps of `speed`."""
    taps_q8 = np.array(TAPS_Q8[speed], np.int32)
    _filter_ring(ring, newest, taps_q8, FRACTION_BITS[ring.dtype] + 8 - BAND_BITS, band_q8, start, stop)
