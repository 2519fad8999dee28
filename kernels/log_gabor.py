"""FRAIM's spatial filters: a difference of Gaussians times a log-Gabor filter, even and odd, at six orientations.

Only the energy of a pair is used, and it varies far more slowly than the carrier, so the filters are evaluated at
every other row and column. A 9×9 filter is split into parts that are even or odd along each axis. A part needs one
quadrant of taps, and mirror-image orientations share their parts, so twelve filters take 288 products and not 972.
"""

import numpy as np

from farwatch.kernels.fixed import shift_rounded
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import i32, past
from farwatch.kernels.planes import I32
from farwatch.kernels.temporal import BAND_BITS

ORIENTATIONS = 6
REACH = 4
TAP_BITS = 15
RESPONSE_BITS = 12

_SIDE = REACH + 1
_ANGLES = 4  # 0° to 90°; 120° and 150° mirror 60° and 30°
RESPONSE_SHIFT = BAND_BITS + TAP_BITS - RESPONSE_BITS


def _quadrant_taps_q15() -> I32:
    """As [odd down][odd across][angle][rows from the centre][columns from the centre]."""
    down, across = np.meshgrid(*[np.fft.fftfreq(65)] * 2, indexing="ij")  # odd, so that it is its own mirror image
    frequency = np.maximum(np.hypot(down, across), 1e-9)
    centre, surround = (np.exp(-2 * (np.pi * sigma * frequency) ** 2) for sigma in (0.7, 1.12))
    radial = (centre - surround) / 0.33357 * np.exp(-(np.log(4 * frequency) ** 2) / (2 * np.log(0.65) ** 2))
    turns = np.exp(-1j * np.radians(30 * np.arange(_ANGLES)))[:, None, None]
    off_axis = np.degrees(np.angle((across + 1j * down) * turns))
    near = np.arange(-REACH, REACH + 1)
    pairs = np.fft.ifft2(2 * radial * np.exp(-(off_axis**2) / (2 * 25**2)))[:, near[:, None], near] * 2**TAP_BITS
    pairs -= pairs.mean(axis=(1, 2), keepdims=True)
    right, left = pairs[:, REACH:, REACH:], pairs[:, REACH:, REACH::-1]
    even, odd = (right + left) / 2, (right - left) / 2
    exact = np.array([[even.real, odd.imag], [even.imag, odd.real]])
    taps = np.rint(exact)
    # Carry each rounding on to the next tap, ending at the centre, so that a flat patch gives exactly zero.
    uses = np.outer(*[np.minimum(np.arange(_SIDE) + 1, 2)] * 2)
    carried = np.zeros(_ANGLES)
    for dy, dx in sorted(np.ndindex(uses.shape), key=lambda tap: -uses[tap]):
        wanted = exact[0, 0, :, dy, dx] + carried / uses[dy, dx]
        taps[0, 0, :, dy, dx] = np.rint(wanted)
        carried = (wanted - np.rint(wanted)) * uses[dy, dx]
    return np.ascontiguousarray(taps, np.int32)


QUADRANT_TAPS_Q15 = _quadrant_taps_q15()


def whole_taps_q15() -> I32:
    """The same filters unfolded, as [orientation][even, odd][row][column]."""
    near = np.arange(-REACH, REACH + 1)
    signs = np.array([np.ones_like(near), np.sign(near)])
    parts = np.einsum("ijayx,iy,jx->ijayx", QUADRANT_TAPS_Q15[..., abs(near)[:, None], abs(near)], signs, signs)
    pairs = np.stack([parts[0, 0] + parts[1, 1], parts[1, 0] + parts[0, 1]], axis=1)
    return np.concatenate([pairs, pairs[2:0:-1, ..., ::-1]], dtype=np.int32)


@inline
def _mirrored(index: int, size: int) -> int:
    period = max(2 * size - 2, 1)
    return min(index % period, period - index % period)


@inline
def _fold_down(band_q8: I32, y: int, dy: int, odd: int, line: I32, phases: I32) -> None:
    """Add or subtract the rows `dy` either side of `y`, mirror the ends, and sort the columns into even and odd."""
    height, width = band_q8.shape
    below, above = band_q8[_mirrored(y + dy, height)], band_q8[_mirrored(y - dy, height)]
    inside, sign = line[REACH - 1 :], (1 - 2 * odd) * (dy > 0)
    for x in range(width):
        inside[x] = i32(below[x]) + sign * i32(above[x])
    for x in range(1, REACH + 2):
        line[max(REACH - 1 - x, 0)] = inside[_mirrored(min(x, REACH - 1), width)]
        inside[width - 1 + x] = inside[_mirrored(width - 1 + x, width)]
    for x in range(phases.shape[1]):
        phases[0, x], phases[1, x] = line[past(2 * x, 0)], line[past(2 * x, 1)]


@inline
def _add_across(phases: I32, even_taps: I32, odd_taps: I32, even_part: I32, odd_part: I32) -> None:
    """One row of a filter's taps, on the sums and on the differences of the columns either side."""
    for x in range(even_part.size):
        even, odd = even_part[x] + even_taps[0] * i32(phases[0, past(x, REACH // 2)]), i32(odd_part[x])
        for dx in range(1, _SIDE):
            right, left = i32(phases[dx % 2, past(x, (REACH + dx) // 2)]), phases[dx % 2, past(x, (REACH - dx) // 2)]
            even += even_taps[dx] * (right + left)
            odd += odd_taps[dx] * (right - left)
        even_part[x], odd_part[x] = even, odd


@kernel
def log_gabor_bank(band_q8: I32, quadrant_taps_q15: I32, responses_q12: I32, start: int, stop: int) -> None:
    """Fill [orientation][even, odd][row][column], centred on the band's odd rows and columns. Borders are mirrored.

    A filter's taps add up to zero, and to under 1.27 in magnitude. A band is from 0 to 255 or within ±196, so a
    response is within ±249, which fits int32 in Q23.
    """
    columns = responses_q12.shape[3]
    line, phases = np.empty(2 * (columns + REACH), np.int32), np.empty((2, columns + REACH), np.int32)
    parts = np.empty((2, 2, _ANGLES, columns), np.int32)
    every_taps = quadrant_taps_q15.copy()  # a local array cannot alias the output, so its loads leave the loops
    for y in range(start, stop):
        parts[:] = 0
        for odd_down in range(2):
            for dy in range(odd_down, _SIDE):
                _fold_down(band_q8, 2 * y + 1, dy, odd_down, line, phases)
                for angle in range(odd_down, _ANGLES):  # 0° has no part that is odd down
                    taps, sums = every_taps[odd_down], parts[odd_down]
                    _add_across(phases, taps[0, angle, dy], taps[1, angle, dy], sums[0, angle], sums[1, angle])
        for orientation in range(ORIENTATIONS):
            angle, mirror = (orientation, 1) if orientation < _ANGLES else (ORIENTATIONS - orientation, -1)
            for odd in range(2):
                kept, mirrored = parts[odd, 0, angle], parts[1 - odd, 1, angle]
                response = responses_q12[orientation, odd, y]
                for x in range(columns):
                    response[x] = shift_rounded(i32(kept[x]) + mirror * i32(mirrored[x]), RESPONSE_SHIFT)
