"""FRAIM's temporal bands: causal filters over a ring of the latest frames."""

import numpy as np

from farwatch.kernels.fixed import shift_rounded
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32
from farwatch.kernels.planes import FRACTION_BITS, I32, Plane

BAND_BITS = 8
_RUN = 8192

# fmt: off
TAPS_Q8 = {
    "static": (256,),
    "low": (17, 36, 36, 13, -14, -34, -41, -38, -28, -17, -6, 2, 8, 11, 13, 13,
            11, 10, 8, 6, 4, 2, 1, 0, -1, -1, -1, -2, -2, -2, -2, -2),
    "medium": (70, 33, -63, -76, -38, 2, 22, 25, 19, 12, 5, 1, -2, -3, -4, -3),
    "high": (104, -124, -60, 51, 32, 9, -6, -6),
}
"""Minimum-phase log-Gabor filters at 1/16, 1/8 and 1/4 cycle a frame, newest frame first.

The taps of a moving band come in fours. They add up to zero, and the positive ones to at most 196, so the band
stays within ±196.
"""
# fmt: on


@kernel
def _filter_ring(ring: Plane, newest: int, taps_q8: I32, shift: int, band_q8: I32, start: int, stop: int) -> None:
    """Takes long runs of four frames at a time, which a prefetcher follows far better than one row of each in turn."""
    frames, band, width = ring.reshape(len(ring), -1), band_q8.reshape(-1), band_q8.shape[1]
    for first in range(start * width, stop * width, _RUN):
        last = min(first + _RUN, stop * width)
        totals = band[first:last]
        totals[:] = 0
        for age in range(0, taps_q8.size, 4):
            slot = newest - age  # a negative index wraps round the ring
            a, b, c, d = taps_q8[age], taps_q8[age + 1], taps_q8[age + 2], taps_q8[age + 3]
            one, two = frames[slot, first:last], frames[slot - 1, first:last]
            three, four = frames[slot - 2, first:last], frames[slot - 3, first:last]
            for x in range(totals.size):  # at most 196 × 2**16
                totals[x] = totals[x] + a * i32(one[x]) + b * i32(two[x]) + c * i32(three[x]) + d * i32(four[x])
        for x in range(totals.size):
            totals[x] = shift_rounded(i32(totals[x]), shift)


def temporal_band(ring: Plane, newest: int, speed: str, band_q8: I32, start: int, stop: int) -> None:
    """Filter a ring of uint8 or uint16 planes, which is at least as long as the taps of `speed`."""
    bits = FRACTION_BITS[ring.dtype]
    if speed == "static":
        np.left_shift(ring[newest, start:stop], BAND_BITS - bits, out=band_q8[start:stop], dtype=np.int32)
    else:
        _filter_ring(ring, newest, np.array(TAPS_Q8[speed], np.int32), bits + 8 - BAND_BITS, band_q8, start, stop)
