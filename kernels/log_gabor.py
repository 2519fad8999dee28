"""FRAIM's spatial filters: a difference of Gaussians times a log-Gabor filter, even and odd, at six orientations.

Only the energy of a pair is used, and it varies far more slowly than the carrier, so the filters are evaluated at
every other row and column. A 9×9 filter is split into parts that are even or odd along each axis. A part needs one
quadrant of taps, and mirror-image orientations share their parts, so twelve filters take 288 products and not 972.
"""

import numpy as np

from farwatch.kernels.fixed import shift_rounded
from farwatch.kernels.instructions import weigh_two
from farwatch.kernels.jit import inline, kernel, kernel_without_allocation
from farwatch.kernels.lanes import i16, i32
from farwatch.kernels.planes import I16, I32
from farwatch.kernels.temporal import BAND_BITS
from farwatch.kernels.vectors import LANES, across, new_rows, prefetch, run_at

ORIENTATIONS = 6
REACH = 4
TAP_BITS = 15
RESPONSE_BITS = BAND_BITS + TAP_BITS
TURNS = 5
"""Of a response, in `magnitude`."""
LARGEST_ENERGY_Q15 = 255 << 15

_SIDE = REACH + 1
_Totals = tuple[int, int, int, int]
_ANGLES = 4  # 0° to 90°; 120° and 150° mirror 60° and 30°


def _quadrant_taps_q15() -> I16:
    """As [odd down][odd across][angle][rows from the centre][columns from the centre, and a zero]."""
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
    return np.ascontiguousarray(np.pad(taps, [(0, 0)] * 4 + [(0, 1)]), np.int16)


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
    if 0 <= index < size:  # spares the division
        return index
    period = max(2 * size - 2, 1)
    return min(index % period, period - index % period)


@kernel_without_allocation
def _fold_down(band_q5: I16, y: int, mirrors: I32, folds: I16) -> None:
    """The sums and the differences of the rows either side of `y`, as [odd down][rows away][place % 2][place // 2].

    Places count columns from the furthest that a filter reaches, three before the first.
    """
    height, width = band_q5.shape
    for dy in range(_SIDE):
        below, above = band_q5[_mirrored(y + dy, height)], band_q5[_mirrored(y - dy, height)]
        sums, differences, share = folds[0, dy], folds[1, dy], int(dy > 0)  # the middle row counts once
        for x in across((width + 1) // 2):
            low, high = below[2 * x], share * above[2 * x]
            sums[1][x + 1], differences[1][x + 1] = low + high, low - high
            low, high = below[2 * x + 1], share * above[2 * x + 1]
            sums[0][x + 2], differences[0][x + 2] = low + high, low - high
        for k in range(len(mirrors)):
            place, low, high = mirrors[k, 0], below[mirrors[k, 1]], share * above[mirrors[k, 1]]
            sums[place % 2, place // 2], differences[place % 2, place // 2] = low + high, low - high


@inline
def _fold_across(fold: I16, x: int, dx: int, sign: int) -> int:
    """The middle column counts once. The one beyond the reach only fills a pair, and its tap is zero."""
    right, left = fold[dx % 2][x + (REACH + dx) // 2], fold[dx % 2][x + (REACH - dx) // 2]
    return i16(right + (sign if 0 < dx <= REACH else 0) * left)


@inline
def _add_two_columns(totals: _Totals, fold: I16, taps_q15: I16, x: int, dx: int, sign: int) -> _Totals:
    near, far, two = _fold_across(fold, x, dx, sign), _fold_across(fold, x, dx + 1, sign), run_at(dx, 2)
    return (
        totals[0] + weigh_two(near, far, taps_q15[0][two]),
        totals[1] + weigh_two(near, far, taps_q15[1][two]),
        totals[2] + weigh_two(near, far, taps_q15[2][two]),
        totals[3] + weigh_two(near, far, taps_q15[3][two]),
    )


@inline
def _part(folds: I16, taps_q15: I16, odd_down: int, odd_across: int, x: int) -> _Totals:
    """One part of every angle's filter, at a run of columns. The totals stay in registers."""
    totals, sign = (i32(0), i32(0), i32(0), i32(0)), 1 - 2 * odd_across
    for dy in range(odd_down, _SIDE):
        fold, taps = folds[odd_down, dy], taps_q15[odd_down, odd_across, :, dy]
        totals = _add_two_columns(totals, fold, taps, x, odd_across, sign)
        totals = _add_two_columns(totals, fold, taps, x, odd_across + 2, sign)
        if not odd_across:
            totals = _add_two_columns(totals, fold, taps, x, 4, sign)
    return totals


@inline
def magnitude(even_q20: int, odd_q20: int) -> int:
    """The length of a pair of responses within ±249, in Q15, to within 0.06% and up to 255.

    The pair is turned towards its nearer axis by ever smaller angles (Volder's CORDIC). That takes no square, and so
    keeps a faint response's bits. The turns stretch it by 1.164, which 55/64 undoes.
    """
    along, aside = max(abs(even_q20), abs(odd_q20)), min(abs(even_q20), abs(odd_q20))
    for turn in range(1, TURNS + 1):
        along, aside = along + (aside >> turn), abs(aside - (along >> turn))
    return min(shift_rounded(along - (along >> 3) - (along >> 6), RESPONSE_BITS - 15), LARGEST_ENERGY_Q15)


@kernel_without_allocation
def magnitude_row(even_q20: I32, odd_q20: I32, energy_q15: I32) -> None:
    for x in across(energy_q15.size):
        energy_q15[x] = magnitude(even_q20[x], odd_q20[x])


@kernel_without_allocation
def _filter_row(folds: I16, taps_q15: I16, energies_q15: I32, y: int) -> None:
    """A mirror image flips the sign of the parts that are odd across. At 0° and 90°, half of the parts are zero."""
    for x in across(energies_q15.shape[2]):
        for orientation in range(ORIENTATIONS):  # a store waits for memory too
            prefetch(y + 1, x, (energies_q15[orientation],))
        even, even_flips = _part(folds, taps_q15, 0, 0, x), _part(folds, taps_q15, 1, 1, x)
        odd, odd_flips = _part(folds, taps_q15, 1, 0, x), _part(folds, taps_q15, 0, 1, x)
        energies_q15[0, y][x] = magnitude(even[0], odd_flips[0])
        energies_q15[1, y][x] = magnitude(even[1] + even_flips[1], odd[1] + odd_flips[1])
        energies_q15[2, y][x] = magnitude(even[2] + even_flips[2], odd[2] + odd_flips[2])
        energies_q15[3, y][x] = magnitude(even[3], odd[3])
        energies_q15[4, y][x] = magnitude(even[2] - even_flips[2], odd[2] - odd_flips[2])
        energies_q15[5, y][x] = magnitude(even[1] - even_flips[1], odd[1] - odd_flips[1])


@kernel
def oriented_energy(band_q5: I16, quadrant_taps_q15: I16, energies_q15: I32, start: int, stop: int) -> None:
    """Fill [orientation][row][column], centred on the band's odd rows and columns. Borders are mirrored.

    A band is from 0 to 255 or within ±196, so four of its values add up within int16. A filter's taps add up to zero,
    and to under 1.27 in magnitude, so a response is within ±249.
    """
    width, columns = band_q5.shape[1], energies_q15.shape[2]
    folds = new_rows(4 * _SIDE, columns + REACH + LANES, np.int16).reshape(2, _SIDE, 2, -1)
    mirrors = np.empty((2 * REACH, 2), np.int32)  # each place beyond an end, and the column that stands for it
    for k in range(2 * REACH):
        mirrors[k, 0] = place = k if k < REACH - 1 else width + k
        mirrors[k, 1] = _mirrored(place - (REACH - 1), width)
    for y in range(start, stop):
        _fold_down(band_q5, 2 * y + 1, mirrors, folds)
        _filter_row(folds, quadrant_taps_q15, energies_q15, y)
