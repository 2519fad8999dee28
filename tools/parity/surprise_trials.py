"""Trials of the kernels behind `surprise` and `flicker`."""

from itertools import accumulate

import numpy as np

from farwatch.edge.detector.surprise.opponents import decoding
from farwatch.edge.frame import Frame
from farwatch.kernels import colour, features, poisson, polynomials, pyramid
from farwatch.kernels.divergence import KL_BITS, divergence_row
from farwatch.kernels.planes import I32, U8, level_shape
from farwatch.kernels.ring import Ring
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.parity.image_trials import hard_pixels
from farwatch.tools.parity.trial import Random, Shape, Trial, hard_values
from farwatch.tools.parity.twin import as_picture
from farwatch.tools.reference import features as plain
from farwatch.tools.reference import filters, surprise
from farwatch.tools.reference.filters import Image

_MAP_ONE = 2**features.MAP_BITS


def _levels_q15(random: Random, shape: Shape, lowest: int = 0, highest: int = 255) -> I32:
    return with_margins(hard_values(random, shape, lowest << 15, highest << 15, np.int32))


def _maps_q11(random: Random, shape: Shape) -> I32:
    return with_margins(hard_values(random, shape, 0, 4096 * _MAP_ONE - 1, np.int32))


def _at_rest_q15(*shape: int) -> I32:
    return with_margins(np.full(shape, 5 << 15, np.int32))


def _samples(maps_q11: I32) -> Image:
    return np.asarray(np.minimum(maps_q11 / _MAP_ONE + surprise.OFFSET, 1024))


def _yuv(random: Random, shape: Shape) -> tuple[tuple[U8, U8, U8, int, I32], Image]:
    """What the kernels take, and the picture in BGR."""
    luma, u, v = (with_margins(hard_pixels(random, level_shape(shape, level))) for level in (0, 1, 1))
    frame = Frame(luma, 0, (u, v), random.random() < 0.5, "bt601" if random.random() < 0.5 else "bt709")
    return (luma, u, v, *decoding(frame)), np.asarray(as_picture(frame).bgr)


def bgr_from_yuv(random: Random, shape: Shape) -> Trial:
    (source, expected), bgr = _yuv(random, shape), new_plane((shape[0], 3, shape[1]), np.int16)
    return Trial(lambda: colour.bgr_from_yuv(*source, bgr), lambda: bgr.swapaxes(1, 2), lambda: expected)


def opponents_from_yuv(random: Random, shape: Shape) -> Trial:
    (source, bgr), both_q7 = _yuv(random, shape), new_plane((2, *shape), np.int16)
    return Trial(
        lambda: colour.opponents_from_yuv(*source, colour.OPPONENT_GAIN_Q22, both_q7),
        lambda: both_q7 / 2**7,
        lambda: plain.opponents(bgr),
    )


def opponents_from_bgr(random: Random, shape: Shape) -> Trial:
    bgr, both_q7 = hard_pixels(random, (*shape, 3)), new_plane((2, *shape), np.int16)
    return Trial(
        lambda: colour.opponents_from_bgr(bgr, colour.OPPONENT_GAIN_Q22, both_q7),
        lambda: both_q7 / 2**7,
        lambda: plain.opponents(bgr.astype(float)),
    )


def square_root(random: Random, shape: Shape) -> Trial:
    values_q15 = with_margins(hard_values(random, shape, 0, 2**31 - 1, np.int32).ravel())
    roots_q15 = with_margins(values_q15)
    return Trial(
        lambda: polynomials.square_root_row(values_q15, roots_q15),
        lambda: roots_q15 / 2**15,
        lambda: np.sqrt(values_q15 / 2**15),
    )


def orientation(random: Random, shape: Shape) -> Trial:
    level, degrees = _levels_q15(random, shape), 45 * int(random.integers(4))
    blurred, energy, band = with_margins(level), with_margins(level), new_plane((shape[0] + 8, shape[1]), np.int32)
    pyramid.blur9(level, blurred, 0, len(level))
    taps, fade = features.gabor_taps_q13(degrees), features.fade_of(shape, 5, after_gabor=True)

    def run() -> None:
        features.band_pass(level, blurred, band, 0, len(level))
        features.gabor_energy(band, taps, fade, energy)

    return Trial(run, lambda: 20 / 2**15 * energy, lambda: plain.orientation(level / 2**15, degrees))


def reichardt(random: Random, shape: Shape) -> Trial:
    now, before, both = _levels_q15(random, shape), _levels_q15(random, shape), new_plane((2, *shape), np.int32)
    dx, dy = (1, 0) if random.random() < 0.5 else (0, 1)
    return Trial(
        lambda: features.reichardt(now, before, dx, dy, *both),
        lambda: both / 2**15,
        lambda: [plain.motion(now / 2**15, before / 2**15, way * dx, way * dy) for way in (1, -1)],
    )


def _contrast(random: Random, shape: Shape) -> tuple[tuple[I32, I32, int, int, bool, features.Fade], Image]:
    """What the kernels take, and the whole map."""
    apart, rectify, depth = int(random.integers(3, 5)), random.random() < 0.5, int(random.integers(4))
    centre, surround = (_levels_q15(random, size, lowest=-255) for size in (shape, level_shape(shape, apart)))
    gain = 20 if rectify else 1
    contrast = gain * plain.contrast(centre / 2**15, surround / 2**15, apart, rectify)
    source = centre, surround, apart, gain, rectify, features.fade_of(shape, depth)
    return source, plain.fade(np.minimum(contrast, 4096), depth)


def centre_surround(random: Random, shape: Shape) -> Trial:
    (source, whole), map_q11 = _contrast(random, shape), new_plane(shape, np.int32)
    return Trial(lambda: features.centre_surround(*source, 0, map_q11), lambda: map_q11 / _MAP_ONE, lambda: whole)


def reduced_centre_surround(random: Random, shape: Shape) -> Trial:
    (source, whole), odd = _contrast(random, shape), int(random.integers(2))
    map_q11 = new_plane(level_shape(shape, 1), np.int32)
    return Trial(
        lambda: features.reduced_centre_surround(*source, odd, map_q11),
        lambda: map_q11 / _MAP_ONE,
        lambda: filters.reduce(whole, filters.L9, odd),
    )


def divergence(random: Random, shape: Shape) -> Trial:
    means, far_off = (with_margins(_levels_q15(random, shape, 5, 1024).ravel()) for _ in range(2))
    nearby = np.clip(means + random.normal(0, 2**16, means.size), 5 << 15, 1024 << 15)
    samples = with_margins(np.where(random.random(means.size) < 0.5, nearby, far_off).astype(np.int32))
    kl = with_margins(means)
    return Trial(
        lambda: divergence_row(means, samples, kl),
        lambda: kl / 2**KL_BITS / np.log(2),
        lambda: surprise.surprise(means / 2**15, samples / 2**15),
    )


def ring(random: Random, shape: Shape) -> Trial:
    map_q11, kernel = _maps_q11(random, shape), Ring(shape)
    priors_q15 = _at_rest_q15(1, poisson.STAGES, *kernel.blocks)

    def expected() -> list[Image]:
        inputs = accumulate(range(4), lambda sample, _: 5 + 0.3 * (sample - 5), initial=_samples(map_q11))
        return [surprise.ring_of_blocks(sample) for sample in inputs]

    return Trial(lambda: _update_priors(kernel, map_q11, priors_q15), lambda: priors_q15[0] / 2**15, expected)


def _update_priors(kernel: Ring, map_q11: I32, priors_q15: I32) -> None:
    rings_q15 = _at_rest_q15(1, *kernel.blocks)
    kernel.fill(map_q11, rings_q15[0])
    poisson.pass_down(rings_q15, priors_q15)


def chain(random: Random, shape: Shape) -> Trial:
    """One map's second frame, so that the means have left their start."""
    frames, kernel = [_maps_q11(random, shape)[None] for _ in range(2)], Ring(shape)
    means_q15, cells_q20 = _at_rest_q15(1, shape[0], poisson.STAGES, shape[1]), new_plane(shape, np.int32)
    priors_q15 = _at_rest_q15(1, poisson.STAGES, *kernel.blocks)

    def run(maps_q11: I32 = frames[1]) -> None:
        poisson.chain(maps_q11[None], poisson.Q11_TO_Q15, means_q15, priors_q15, cells_q20, 0, shape[0])

    def expected() -> Image:
        reference = surprise.Chain(shape)
        return [reference.update(_samples(maps_q11[0])) for maps_q11 in frames][-1]

    _update_priors(kernel, frames[0][0], priors_q15)
    run(frames[0])
    _update_priors(kernel, frames[1][0], priors_q15)
    return Trial(run, lambda: cells_q20 / 2**poisson.SCORE_BITS, expected)
