"""Trials of the kernels behind `surprise` and `flicker`."""

from itertools import accumulate

import numpy as np

from farwatch.kernels import features, poisson, pyramid
from farwatch.kernels.planes import I32, level_shape
from farwatch.kernels.ring import Ring
from farwatch.tools.parity.trial import Random, Shape, Trial, hard_values
from farwatch.tools.reference import features as plain
from farwatch.tools.reference import surprise
from farwatch.tools.reference.filters import Image

_MAP_ONE = 2**features.MAP_BITS


def _levels_q15(random: Random, shape: Shape, lowest: int = 0, highest: int = 255) -> I32:
    return hard_values(random, shape, lowest << 15, highest << 15, np.int32)


def _maps_q11(random: Random, shape: Shape) -> I32:
    return hard_values(random, shape, 0, 4096 * _MAP_ONE - 1, np.int32)


def _samples(maps_q11: I32) -> Image:
    return np.asarray(np.minimum(maps_q11 / _MAP_ONE + surprise.OFFSET, 1024))


def orientation(random: Random, shape: Shape) -> Trial:
    level, degrees = _levels_q15(random, shape), 45 * int(random.integers(4))
    blurred, energy, band = np.empty_like(level), np.empty_like(level), np.zeros(np.add(shape, 8), np.int32)
    pyramid.blur9(level, blurred, 0, len(level))
    taps = features.gabor_taps_q13(degrees)

    def run() -> None:
        features.band_pass(level, blurred, band, 0, len(level))
        features.gabor_energy(band, taps, energy, 0, len(level))
        features.fade(energy, 5, after_gabor=True)

    return Trial(run, lambda: 20 / 2**15 * energy, lambda: plain.orientation(level / 2**15, degrees))


def reichardt(random: Random, shape: Shape) -> Trial:
    now, before, motion = (_levels_q15(random, shape) for _ in range(3))
    dx, dy = list(plain.DIRECTIONS.values())[random.integers(4)]
    return Trial(
        lambda: features.reichardt(now, before, dx, dy, motion, 0, len(now)),
        lambda: motion / 2**15,
        lambda: plain.motion(now / 2**15, before / 2**15, dx, dy),
    )


def centre_surround(random: Random, shape: Shape) -> Trial:
    apart, rectify, depth = int(random.integers(3, 5)), random.random() < 0.5, int(random.integers(4))
    centre, surround = (_levels_q15(random, size, lowest=-255) for size in (shape, level_shape(shape, apart)))
    gain, map_q11 = 20 if rectify else 1, np.empty_like(centre)

    def run() -> None:
        features.centre_surround(centre, surround, apart, gain, rectify, map_q11)
        features.fade(map_q11, depth)

    def expected() -> Image:
        contrast = gain * plain.contrast(centre / 2**15, surround / 2**15, apart, rectify)
        return plain.fade(np.minimum(contrast, 4096), depth)

    return Trial(run, lambda: map_q11 / _MAP_ONE, expected)


def divergence(random: Random, shape: Shape) -> Trial:
    means, far_off = (_levels_q15(random, shape, 5, 1024).ravel() for _ in range(2))
    nearby = np.clip(means + random.normal(0, 2**16, means.size), 5 << 15, 1024 << 15)
    samples = np.where(random.random(means.size) < 0.5, nearby, far_off).astype(np.int32)
    entries, kl_q21 = np.empty(means.size, np.uint32), np.empty_like(means)
    return Trial(
        lambda: poisson.divergence(means, samples, poisson.KL_TABLE, entries, kl_q21),
        lambda: kl_q21 / 2**21 / np.log(2),
        lambda: surprise.surprise(means / 2**15, samples / 2**15),
    )


def ring(random: Random, shape: Shape) -> Trial:
    map_q11, kernel = _maps_q11(random, shape), Ring(shape)
    priors_q15 = np.full((poisson.STAGES, *kernel.blocks), 5 << 15, np.int32)

    def expected() -> list[Image]:
        inputs = accumulate(range(4), lambda sample, _: 5 + 0.3 * (sample - 5), initial=_samples(map_q11))
        return [surprise.ring_of_blocks(sample) for sample in inputs]

    return Trial(lambda: kernel.update(map_q11, priors_q15), lambda: priors_q15 / 2**15, expected)


def chain(random: Random, shape: Shape) -> Trial:
    """One map's second frame, so that the means have left their start."""
    frames, kernel, cells_q20 = [_maps_q11(random, shape)[None] for _ in range(2)], Ring(shape), np.empty(shape, "i4")
    means_q15, priors_q15 = (np.full((1, poisson.STAGES, *size), 5 << 15, np.int32) for size in (shape, kernel.blocks))

    def run(maps_q11: I32 = frames[1]) -> None:
        poisson.chain(maps_q11, means_q15, priors_q15, poisson.KL_TABLE, cells_q20, 0, shape[0])

    def expected() -> Image:
        reference = surprise.Chain(shape)
        return [reference.update(_samples(maps_q11[0])) for maps_q11 in frames][-1]

    kernel.update(frames[0][0], priors_q15[0])
    run(frames[0])
    kernel.update(frames[1][0], priors_q15[0])
    return Trial(run, lambda: cells_q20 / 2**poisson.SCORE_BITS, expected)
