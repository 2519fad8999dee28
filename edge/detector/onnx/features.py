"""`kernels.features` and the colour opponents as graph nodes. The kernels say why each value fits int32."""

from collections.abc import Sequence

import numpy as np

from farwatch.edge.detector.onnx.arithmetic import convolve, shift_down, shift_rounded, square_root, wide_product
from farwatch.edge.detector.onnx.graph import CHANNELS, COLUMNS, ROWS, Tensor, along, join
from farwatch.edge.detector.onnx.pyramid import Planes, apply
from farwatch.edge.detector.surprise.feature_maps import GABOR_FADE_DEPTH
from farwatch.kernels.colour import OPPONENT_GAIN_Q22
from farwatch.kernels.features import LEAST_MOTION_Q15, MAP_BITS, fade_of, gabor_taps_q13
from farwatch.kernels.fixed import ONE_Q15
from farwatch.kernels.pyramid import blur9


def opponents(bgr: Tensor) -> Tensor:
    """Red-green and blue-yellow in Q7, from 1 × rows × columns × 3."""
    planar = bgr.graph.node("Transpose", (1, 3, *bgr.shape[1:3]), bgr, perm=[0, 3, 1, 2])
    b, g, r = (planar.span(CHANNELS, colour, colour + 1) for colour in range(3))
    total = b + g + r
    blue, green, red = ((colour * 3 - total).at_least(0) for colour in (b, g, r))
    yellow = ((r + g - (b + abs(r - g)) * 2) * 2).at_least(0)
    return shift_rounded(join(CHANNELS, [red - green, blue - yellow]) * total.look_up(OPPONENT_GAIN_Q22), 15)


def orientation(level_q15: Tensor, degrees: Sequence[float]) -> Tensor:
    band_q9 = shift_rounded(level_q15 - apply(blur9, Planes(level_q15, np.int32), np.int32).tensor, 6)
    halves = np.array([gabor_taps_q13(angle) for angle in degrees])
    taps = np.concatenate([halves[..., :0:-1] * [[1], [-1]], halves], axis=-1)  # the odd taps change sign
    reach, (even, odd) = halves.shape[-1] - 1, taps[:, 1].swapaxes(0, 1)
    down = taps[:, 0].reshape(-1, 1, 2 * reach + 1, 1)
    across = np.array([[even, -odd], [odd, even]]).transpose(2, 0, 1, 3).reshape(-1, 2, 1, 2 * reach + 1)
    pairs_q9 = shift_rounded(convolve(band_q9, 17, down, pads=(reach, 0, reach, 0)), 13)
    pairs_q8 = shift_rounded(convolve(pairs_q9, 17, across, pads=(0, reach, 0, reach)), 14)
    real, imaginary = (pairs_q8.take(CHANNELS, np.arange(part, len(down), 2)) for part in range(2))
    return fade(square_root((real * real + imaginary * imaginary).over(2)), GABOR_FADE_DEPTH, after_gabor=True)


def motion(now_q15: Tensor, before_q15: Tensor, directions: Sequence[tuple[int, int]]) -> Tensor:
    def behind(plane: Tensor) -> Tensor:
        taps = np.zeros((len(directions), 1, 3, 3), np.int32)
        for channel, (dx, dy) in enumerate(directions):
            taps[channel, 0, 1 - dy, 1 - dx] = 1
        return convolve(plane, 23, taps, pads=(1, 1, 1, 1))

    high, low = wide_product(now_q15, behind(before_q15))
    high_against, low_against = wide_product(before_q15, behind(now_q15))
    evidence_q15 = high - high_against + shift_down(low - low_against, 15)
    return square_root((evidence_q15 < LEAST_MOTION_Q15).choose(0, evidence_q15))


def centre_surround(centre_q15: Tensor, surround_q15: Tensor, levels_apart: int, gain: int, rectify: bool) -> Tensor:
    for axis in (ROWS, COLUMNS):
        surround_q15 = surround_q15.take(axis, np.arange(centre_q15.shape[axis]) >> levels_apart)
    excess_q15 = centre_q15 - surround_q15
    contrast_q15 = excess_q15.at_least(0) if rectify else abs(excess_q15)
    return shift_rounded(contrast_q15 * gain, 15 - MAP_BITS, signed=False).at_most((4096 << MAP_BITS) - 1)


def fade(planes: Tensor, depth: int, *, after_gabor: bool = False) -> Tensor:
    for axis, weights_q15 in zip(
        (ROWS, COLUMNS), fade_of(planes.shape[ROWS:], depth, after_gabor=after_gabor), strict=True
    ):
        if (weights_q15 != ONE_Q15).any():
            high, low = wide_product(planes, planes.graph.constant(along(axis, weights_q15)))
            planes = high + shift_rounded(low, 15, signed=False)
    return planes
