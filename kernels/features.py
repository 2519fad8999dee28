"""The features of Itti's saliency model: orientation, motion and centre-surround contrast."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.fixed import ONE_Q15, clamp, shift_rounded, square_root
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import i32, i64, past
from farwatch.kernels.planes import I32
from farwatch.kernels.pyramid import NINE_TAPS

GABOR_RADIANS_PER_PIXEL = 2.6
MAP_BITS = 11
"""Centre-surround maps are Q11 and below 4096. That fills the same 23 bits as a Q15 plane, so the filters take them."""

_REACH = len(NINE_TAPS) // 2
_WIDEST_BORDER = 5
LEAST_MOTION_Q15 = 3 << 15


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


@kernel
def band_pass(level_q15: I32, blurred_q15: I32, band_q9: I32, start: int, stop: int) -> None:
    """A level less its blur, written inside a margin of four zeros that stands for the dropped taps."""
    for y in range(start, stop):
        level, blurred, band = level_q15[y], blurred_q15[y], band_q9[y + _REACH, _REACH:]
        for x in range(level.size):
            band[x] = shift_rounded(i32(level[x]) - blurred[x], 6)


@kernel
def gabor_energy(band_q9: I32, taps_q13: I32, energy_q15: I32, start: int, stop: int) -> None:
    """The magnitude of a Gabor filter's response to the output of `band_pass`.

    The taps of a pass add up to at most 2**13 in magnitude and the band is below 2**17, so sums stay below 2**30.
    """
    real_q9, imaginary_q9 = np.empty(band_q9.shape[1], np.int32), np.empty(band_q9.shape[1], np.int32)
    taps = taps_q13.copy()  # a local array cannot alias the output, so its loads leave the loops
    for y in range(start, stop):
        window = band_q9[y : y + 2 * _REACH + 1]
        for x in range(real_q9.size):
            real, imaginary = taps[0, 0, 0] * i32(window[_REACH, x]), i32(0)
            for k in range(1, _REACH + 1):
                below, above = i32(window[_REACH + k, x]), i32(window[_REACH - k, x])
                real += taps[0, 0, k] * (below + above)
                imaginary += taps[0, 1, k] * (below - above)
            real_q9[x], imaginary_q9[x] = shift_rounded(real, 13), shift_rounded(imaginary, 13)
        energy = energy_q15[y]
        for x in range(energy.size):
            real, imaginary = taps[1, 0, 0] * i32(real_q9[x + _REACH]), taps[1, 0, 0] * i32(imaginary_q9[x + _REACH])
            for k in range(1, _REACH + 1):
                even, odd, right, left = taps[1, 0, k], taps[1, 1, k], past(x, _REACH + k), past(x, _REACH - k)
                real_right, real_left = i32(real_q9[right]), i32(real_q9[left])
                imaginary_right, imaginary_left = i32(imaginary_q9[right]), i32(imaginary_q9[left])
                real += even * (real_right + real_left) - odd * (imaginary_right - imaginary_left)
                imaginary += even * (imaginary_right + imaginary_left) + odd * (real_right - real_left)
            real_q8, imaginary_q8 = shift_rounded(real, 14), shift_rounded(imaginary, 14)
            energy[x] = real_q8 * real_q8 + imaginary_q8 * imaginary_q8  # 255² in Q16 fits uint32
        for x in range(energy.size):
            energy[x] = square_root(i32(energy[x]), 14)


@kernel
def reichardt(now_q15: I32, before_q15: I32, dx: int, dy: int, motion_q15: I32, start: int, stop: int) -> None:
    """The square root of the evidence that the picture moved by (dx, dy), each -1, 0 or 1."""
    height, width = now_q15.shape
    first, last = max(dx, 0), width + min(dx, 0)
    for y in range(start, stop):
        if not 0 <= y - dy < height:
            motion_q15[y] = 0
            continue
        motion_q15[y, 0] = motion_q15[y, width - 1] = 0
        motion, now, before = motion_q15[y, first:last], now_q15[y, first:last], before_q15[y, first:last]
        now_behind, before_behind = now_q15[y - dy, first - dx :], before_q15[y - dy, first - dx :]
        for x in range(motion.size):
            # The products are Q30 in int64. Their difference is at most 255², which fits int32 in Q15.
            evidence_q15 = i32((i64(now[x]) * before_behind[x] - i64(before[x]) * now_behind[x]) >> 15)
            motion[x] = square_root(evidence_q15 if evidence_q15 >= LEAST_MOTION_Q15 else i32(0), 15)


@kernel
def centre_surround(
    centre_q15: I32, surround_q15: I32, levels_apart: int, gain: int, rectify: bool, map_q11: I32
) -> None:
    """`gain` (at most 20) times the contrast with the surround, whose pixels are repeated (at most 16 times).

    Contrast is the absolute difference, or with `rectify` only the centre's excess.
    """
    enlarged_q15 = np.empty(centre_q15.shape[1] + 16, np.int32)
    deficit_weight = 0 if rectify else -1
    for y in range(centre_q15.shape[0]):
        if y & ((1 << levels_apart) - 1) == 0:
            surround = surround_q15[y >> levels_apart]
            for x in range(surround.size):  # 16 wide whatever the scale: the next pixel overwrites the excess
                for k in range(16):
                    enlarged_q15[past(x << levels_apart, k)] = surround[x]
        centre, target = centre_q15[y], map_q11[y]
        for x in range(target.size):
            excess_q15 = i32(centre[x]) - enlarged_q15[x]  # below 2**24, and 2**29 with the gain
            contrast_q15 = max(excess_q15, excess_q15 * deficit_weight)
            target[x] = clamp(shift_rounded(contrast_q15 * gain, 15 - MAP_BITS), 0, (4096 << MAP_BITS) - 1)


@inline
def _weigh(value: int, weight_q15: int) -> int:
    return shift_rounded(i64(value) * weight_q15, 15)


@kernel
def _weigh_border(plane: I32, row_weights_q15: I32, column_weights_q15: I32) -> None:
    width = plane.shape[1]
    for y in range(plane.shape[0]):
        row = plane[y]
        if row_weights_q15[y] != ONE_Q15:
            for x in range(width):
                row[x] = _weigh(row[x], row_weights_q15[y])
        for x in range(min(_WIDEST_BORDER, width)):
            row[x] = _weigh(row[x], column_weights_q15[x])
        for x in range(max(_WIDEST_BORDER, width - _WIDEST_BORDER), width):
            row[x] = _weigh(row[x], column_weights_q15[x])


@lru_cache(maxsize=256)
def border_weights_q15(size: int, depth: int, after_gabor: bool) -> NDArray[np.int32]:
    from_border = np.minimum(np.arange(size), np.arange(size)[::-1])
    weights = np.minimum((from_border + 1) / (depth + 1), 1)
    if after_gabor:
        weights *= sum(NINE_TAPS) / np.convolve(np.ones(size), NINE_TAPS)[_REACH:-_REACH]
    return np.asarray(np.rint(weights * ONE_Q15), np.int32)


def fade(plane: I32, depth: int, *, after_gabor: bool = False) -> None:
    """Ramp the outer `depth` (at most 5) rows and columns down, in place.

    `after_gabor` also scales the border up for the taps that `gabor_energy` lost there. The result is a weighted
    mean of the band, so it stays in range.
    """
    height, width = plane.shape
    depth = min(depth, height // 2, width // 2)
    _weigh_border(plane, border_weights_q15(height, depth, after_gabor), border_weights_q15(width, depth, after_gabor))
