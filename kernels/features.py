"""The features of Itti's saliency model: orientation, motion and centre-surround contrast."""

import numpy as np

from farwatch.kernels.fixed import ONE_Q15, shift_rounded
from farwatch.kernels.jit import inline, kernel, kernel_without_allocation
from farwatch.kernels.lanes import i32, i64, u32
from farwatch.kernels.planes import I32
from farwatch.kernels.polynomials import square_root
from farwatch.kernels.pyramid import NINE_TAPS, compiled
from farwatch.kernels.vectors import across, new_row, new_rows, prefetch, run_at

GABOR_RADIANS_PER_PIXEL = 2.6
MAP_BITS = 11
"""Centre-surround maps are Q11 and below 4096. That fills the same 23 bits as a Q15 plane, so the filters take them."""

_REACH = len(NINE_TAPS) // 2
_WIDEST_BORDER = 5
_BAND_ROWS = 32
LEAST_MOTION_Q15 = 3 << 15

Fade = tuple[I32, I32]
"""A weight in Q15 for each row of a plane, and one for each column."""

_reduce9 = compiled(NINE_TAPS, 2, np.dtype(np.int32), np.dtype(np.int32))


def gabor_taps_q13(degrees: float) -> I32:
    """Half of each separable factor of a complex Gabor filter, as [vertical, horizontal][even, odd][centre outwards].

    Demodulating and then blurring has the same magnitude as one blur with modulated taps, which needs no plane of
    sines and cosines.
    """
    angle = np.radians(degrees)
    phases = GABOR_RADIANS_PER_PIXEL * np.outer([np.cos(angle), -np.sin(angle)], np.arange(_REACH + 1))
    exact = np.stack([np.cos(phases), np.sin(phases)], axis=1) * NINE_TAPS[_REACH:] * 2**5
    taps = np.rint(exact)
    # The centre tap absorbs the others' rounding, or a long edge would leak into the orientation across it.
    taps[:, 0, 0] += np.rint(2 * (exact - taps)[:, 0, 1:].sum(axis=1))
    return np.ascontiguousarray(taps, np.int32)


def fade_of(shape: tuple[int, ...], depth: int, *, after_gabor: bool = False) -> Fade:
    """Ramp the outer `depth` (at most 5) rows and columns down.

    `after_gabor` also scales the border up for the taps that `gabor_energy` loses there. The result is a weighted
    mean of the band, so it stays in range.
    """

    def weights_q15(size: int) -> I32:
        from_border = np.minimum(np.arange(size), np.arange(size)[::-1])
        weights = np.minimum((from_border + 1) / (min(depth, min(shape) // 2) + 1), 1)
        if after_gabor:
            weights *= sum(NINE_TAPS) / np.convolve(np.ones(size), NINE_TAPS)[_REACH:-_REACH]
        return np.asarray(np.rint(weights * ONE_Q15), np.int32)

    return weights_q15(shape[0]), weights_q15(shape[1])


@inline
def _weigh(value: int, weight_q15: int) -> int:
    return shift_rounded(i64(value) * weight_q15, 15)


@kernel_without_allocation
def _fade_row(row: I32, weight_q15: int, column_weights_q15: I32) -> None:
    if weight_q15 != ONE_Q15:
        for x in across(row.size):
            row[x] = _weigh(row[x], weight_q15)
    for column in range(min(_WIDEST_BORDER, row.size)):
        row[column] = _weigh(row[column], column_weights_q15[column])
    for column in range(max(_WIDEST_BORDER, row.size - _WIDEST_BORDER), row.size):
        row[column] = _weigh(row[column], column_weights_q15[column])


@kernel_without_allocation
def band_pass(level_q15: I32, blurred_q15: I32, band_q9: I32, start: int, stop: int) -> None:
    """A level less its blur. The band has four more rows at each end, whose zeros stand for the dropped taps."""
    for y in range(start, stop):
        for x in across(level_q15.shape[1]):
            band_q9[y + _REACH][x] = shift_rounded(level_q15[y][x] - blurred_q15[y][x], 6)


@kernel_without_allocation
def _gabor_down(window_q9: I32, taps_q13: I32, real_q9: I32, imaginary_q9: I32) -> None:
    for x in across(real_q9.size):
        real, imaginary = taps_q13[0, 0] * window_q9[_REACH][x], i32(0)
        for k in range(1, _REACH + 1):
            below, above = window_q9[_REACH + k][x], window_q9[_REACH - k][x]
            real += taps_q13[0, k] * (below + above)
            imaginary += taps_q13[1, k] * (below - above)
        real_q9[x], imaginary_q9[x] = shift_rounded(real, 13), shift_rounded(imaginary, 13)
    real_q9[run_at(real_q9.size)] = imaginary_q9[run_at(real_q9.size)] = 0


@kernel_without_allocation
def _gabor_across(real_q9: I32, imaginary_q9: I32, taps_q13: I32, energy_q15: I32) -> None:
    for x in across(energy_q15.size):
        real, imaginary = taps_q13[0, 0] * real_q9[x], taps_q13[0, 0] * imaginary_q9[x]
        for k in range(1, _REACH + 1):
            even, odd, right, left = taps_q13[0, k], taps_q13[1, k], x + k, x - k
            real += even * (real_q9[right] + real_q9[left]) - odd * (imaginary_q9[right] - imaginary_q9[left])
            imaginary += even * (imaginary_q9[right] + imaginary_q9[left]) + odd * (real_q9[right] - real_q9[left])
        real_q8, imaginary_q8 = shift_rounded(real, 14), shift_rounded(imaginary, 14)
        energy_q15[x] = (real_q8 * real_q8 + imaginary_q8 * imaginary_q8) >> 1
    for x in across(energy_q15.size):
        energy_q15[x] = square_root(energy_q15[x])


@kernel
def gabor_energy(band_q9: I32, taps_q13: I32, fade: Fade, energy_q15: I32) -> None:
    """The magnitude of a Gabor filter's response to the output of `band_pass`.

    The taps of a pass add up to at most 2**13 in magnitude and the band is below 2**17, so sums stay below 2**30.
    The taps of band and Gabor together add up to zero, so a magnitude is at most about 100, and its square fits.
    """
    real_q9, imaginary_q9 = new_row(band_q9.shape[1], np.int32), new_row(band_q9.shape[1], np.int32)
    for y in range(len(energy_q15)):
        _gabor_down(band_q9[y:], taps_q13[0], real_q9, imaginary_q9)
        _gabor_across(real_q9, imaginary_q9, taps_q13[1], energy_q15[y])
        _fade_row(energy_q15[y], fade[0][y], fade[1])


@inline
def _wide(first: int, second: int) -> int:
    return i64(u32(first)) * i64(u32(second))


@kernel_without_allocation
def reichardt(now_q15: I32, before_q15: I32, dx: int, dy: int, forth_q15: I32, back_q15: I32) -> None:
    """The square root of the evidence that the picture moved by (dx, dy), which is (1, 0) or (0, 1), and back.

    One is the other with its sign changed, a pixel further on. Where the neighbour is outside, zero is left.
    """
    height, width = now_q15.shape
    for y in range(height - dy):
        now, before, now_ahead, before_ahead = now_q15[y], before_q15[y], now_q15[y + dy], before_q15[y + dy]
        forth, back = forth_q15[y + dy], back_q15[y]
        for x in across(width - dx):
            evidence_q30 = _wide(now_ahead[x + dx], before[x]) - _wide(before_ahead[x + dx], now[x])  # within ±255²
            size_q15, is_back = i32(abs(evidence_q30) >> 15), i32(evidence_q30 >> 63)
            is_enough = (LEAST_MOTION_Q15 - 1 - size_q15) >> 31  # like `is_back`, a mask of all bits or none
            motion_q15 = square_root(size_q15) & is_enough
            forth[x + dx], back[x] = motion_q15 - (motion_q15 & is_back), motion_q15 & is_back
        if dx:
            back[width - 1] = 0


@kernel_without_allocation
def centre_surround(
    centre_q15: I32, surround_q15: I32, levels_apart: int, gain: int, rectify: bool, fade: Fade, top: int, map_q11: I32
) -> None:
    """Fill a map, or its rows from `top` on, with `gain` (at most 20) times the contrast with a surround.

    That is 3 or 4 levels up, and its pixels are repeated. Contrast is the absolute difference, or with `rectify`
    only the centre's excess.
    """
    deficit_gain = 0 if rectify else -gain
    for y in range(top, top + len(map_q11)):
        centre, surround, target = centre_q15[y], surround_q15[y >> levels_apart], map_q11[y - top]
        for x in across(target.size):
            prefetch(y + 2, x, (centre_q15,))
            excess_q15 = centre[x] - (surround[x >> 3] if levels_apart == 3 else surround[x >> 4])  # below 2**24
            contrast_q15 = max(excess_q15 * gain, excess_q15 * deficit_gain)
            target[x] = min(shift_rounded(contrast_q15, 15 - MAP_BITS), (4096 << MAP_BITS) - 1)
        _fade_row(target, fade[0][y], fade[1])


@kernel
def reduced_centre_surround(
    centre_q15: I32, surround_q15: I32, levels_apart: int, gain: int, rectify: bool, fade: Fade, odd: int, map_q11: I32
) -> None:
    """`reduce9` of that map, keeping the even or the `odd` samples. The map exists only as a band, in the cache."""
    height, width = centre_q15.shape
    band_q11 = new_rows(2 * (_BAND_ROWS + _REACH), width, np.int32)
    for top in range(0, len(map_q11), _BAND_ROWS):
        bottom = min(top + _BAND_ROWS, len(map_q11))
        first, last = max(2 * top - _REACH, 0), min(2 * bottom + _REACH, height)
        rows_q11 = band_q11[: last - first, :width]
        centre_surround(centre_q15, surround_q15, levels_apart, gain, rectify, fade, first, rows_q11)
        _reduce9(rows_q11, map_q11, odd - first, odd, top, bottom)
