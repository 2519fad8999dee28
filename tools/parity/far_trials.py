"""Trials of the kernels behind `far`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from farwatch.kernels import bands, blocks, evidence, grids, shake
from farwatch.kernels.planes import I32, U8, U16, level_shape
from farwatch.kernels.rows import PaddedRows
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.parity.image_trials import full_range, hard_pixels, padded_pixels
from farwatch.tools.parity.trial import Random, Shape, Trial, hard_values
from farwatch.tools.reference import far
from farwatch.tools.reference import shake as plain_shake
from farwatch.tools.reference.filters import Image, repeat


def _hard_plane(random: Random, shape: Shape, lowest: int, highest: int, dtype: DTypeLike) -> NDArray[Any]:
    return with_margins(hard_values(random, shape, lowest, highest, dtype))


def _grey_q8(random: Random, shape: Shape) -> U16:
    return _hard_plane(random, shape, 0, 255 << 8, np.uint16)


def _octaves_q11(random: Random, shape: Shape, most: int = 19) -> U16:
    return _hard_plane(random, shape, 0, most << 11, np.uint16)


def _variances_q18(random: Random, shape: Shape) -> I32:
    return _hard_plane(random, shape, 0, 1024 << 18, np.int32)


def _rate_q17(random: Random) -> int:
    return int(random.choice([1, 655, 3932, 1 << 16]))


def _rate_q16(random: Random) -> int:
    return min(_rate_q17(random) // 2, 2**15 - 1)


def _rests_q8(random: Random, shape: tuple[int, ...]) -> U8:
    return with_margins(random.choice(np.array([0, 128, 255], np.uint8), shape))


def as_phases(plane: NDArray[Any], pooled: int) -> NDArray[Any]:
    """Sort a level's values as a band's mean holds them. An odd side's last value fills its square."""
    side = 1 << pooled
    padded = np.pad(plane, [(0, -size % side) for size in plane.shape], "edge")
    return np.stack([padded[row::side, column::side] for row in range(side) for column in range(side)])


def raise_to_coarser(random: Random, shape: Shape) -> Trial:
    coarse, fine = _grey_q8(random, level_shape(shape, 1)), _grey_q8(random, shape)
    return Trial(
        lambda: grids.raise_to_coarser(coarse, fine, 0, len(fine)),
        lambda: fine,
        lambda: np.maximum(fine, far.expand(coarse.astype(float), shape)),
    )


def fold_maxima(random: Random, shape: Shape) -> Trial:
    fine, coarse = _grey_q8(random, shape), new_plane(level_shape(shape, 1), np.uint16)
    return Trial(
        lambda: grids.fold_maxima(fine, coarse, 0, len(coarse)),
        lambda: coarse,
        lambda: far.fold(np.maximum, fine.astype(float), 2),
    )


def window_maxima(random: Random, shape: Shape) -> Trial:
    source, target, reach = _grey_q8(random, shape), new_plane(shape, np.uint16), int(random.integers(1, 6))
    return Trial(
        lambda: grids.window_maxima(source, reach, target, 0, shape[0]),
        lambda: target,
        lambda: far.window(np.maximum, source.astype(float), reach),
    )


def window_means(random: Random, shape: Shape) -> Trial:
    source, target, reach = _octaves_q11(random, shape, 7), new_plane(shape, np.uint16), int(random.integers(1, 4))
    return Trial(
        lambda: grids.window_means(source, reach, target, 0, shape[0]),
        lambda: target / 2**11,
        lambda: far.window_mean(source / 2**11, reach),
    )


def judge(pooled: int, random: Random, shape: Shape) -> Trial:
    """The result joins the mean, the deviation and the root of z, which all have errors of the same kind."""
    grid, mean_q8 = level_shape(shape, pooled), hard_values(random, shape, -(2**15), 2**15 - 1, np.int16)
    band = bands.Band(
        level_q8=_grey_q8(random, shape),
        coarser_q8=_grey_q8(random, level_shape(shape, 1)),
        mean_q8=with_margins(as_phases(mean_q8, pooled)),
        rest_q8=_rests_q8(random, (4**pooled, *grid)),
        variance_q18=_variances_q18(random, grid),
        evidence_q11=new_plane(grid, np.uint16),
        last_score_q11=_octaves_q11(random, grid),
        light_q12=_hard_plane(random, level_shape(grid, 2), 0, 4 << 12, np.uint16),
        block_bits=2,
        pooled=pooled,
        floor_q16=9216,
    )
    rates = bands.Rates(_rate_q16(random), _rate_q17(random), bands.CLOSED_GATE_Q12)
    rows = bands.new_rows(band)

    def run() -> None:
        bands.measure_borders(band, rows, 0, grid[0])
        bands.judge(band, rates, rows, 0, grid[0])

    def joined(mean: Image, variance: Image, found: Image) -> Image:
        return np.concatenate([mean.ravel(), np.sqrt(variance.ravel() + 1), 2 ** (found.ravel() / 2)])

    def expected() -> Image:
        plain = far.FloatBand(mean_q8 / 2**8, band.floor_q16 / 2**16, 2**pooled)
        plain.variance = band.variance_q18 / 2**18
        value = far.limited(band.level_q8 / 2**8 - far.expand(band.coarser_q8 / 2**8, shape))
        plain_rates = far.FloatRates(rates.mean_q16 / 2**16, rates.variance_q17 / 2**17, 1 / 8)
        found = plain.update(value, band.last_score_q11 / 2**11, repeat(band.light_q12 / 2**12, 4, grid), plain_rates)
        return joined(as_phases(plain.mean, pooled), plain.variance, found)

    return Trial(
        run, lambda: joined(band.mean_q8 / 2**8, band.variance_q18 / 2**18, band.evidence_q11 / 2**11), expected
    )


def light_change(random: Random, shape: Shape) -> Trial:
    now_q8, mean_q15 = _grey_q8(random, shape), _hard_plane(random, shape, 0, 255 << 15, np.int32)
    (own_q12, change_q12), rate_q16 = new_plane((2, *shape), np.uint16), _rate_q16(random)

    def expected() -> list[Image]:
        now, mean = now_q8 / 2**8, mean_q15 / 2**15
        return [far.light_change(now, mean), mean + rate_q16 / 2**16 * (now - mean)]

    def run() -> None:
        blocks.light_change(now_q8, mean_q15, rate_q16, own_q12, 0, shape[0])
        grids.window_maxima(own_q12, 1, change_q12, 0, shape[0])

    return Trial(run, lambda: [change_q12 / 2**12, mean_q15 / 2**15], expected)


def restlessness(random: Random, shape: Shape) -> Trial:
    peak, stir, last_peak, doubt = (_octaves_q11(random, shape, most) for most in (19, 3, 7, 1))
    habit_q19, rate_q17 = _hard_plane(random, shape, 0, 4 << 19, np.int32), _rate_q17(random)
    (usual, spare), everywhere_q11 = new_plane((2, *shape), np.uint16), round(stir.mean())

    def expected() -> list[Image]:
        habit, lesson = habit_q19 / 2**19, far.lesson(peak / 2**11, last_peak / 2**11)
        return [far.doubt(habit, stir / 2**11), habit + rate_q17 / 2**17 * (lesson - habit)]

    def run() -> None:
        blocks.habituate(peak, last_peak, rate_q17, habit_q19, usual, 0, shape[0])
        blocks.doubt(usual, stir, everywhere_q11, spare, doubt, 0, shape[0])

    return Trial(run, lambda: [doubt / 2**11, habit_q19 / 2**19], expected)


def add_coarse(random: Random, shape: Shape) -> Trial:
    coarse, found = _octaves_q11(random, level_shape(shape, 1)), _octaves_q11(random, shape, 4)
    now_q8, mean_q8 = _grey_q8(random, shape), _grey_q8(random, shape)
    variance_q18, rate_q16, rest = _variances_q18(random, shape), _rate_q16(random), _rests_q8(random, shape)

    def expected() -> list[Image]:
        change = far.limited(now_q8 / 2**8 - mean_q8 / 2**8)
        raised = np.maximum(found / 2**11, far.on_target(coarse / 2**11, change, variance_q18 / 2**18))
        return [raised, mean_q8 / 2**8 + rate_q16 / 2**16 * change]

    return Trial(
        lambda: evidence.add_coarse(coarse, now_q8, mean_q8, rest, variance_q18, rate_q16, found, 0, len(found)),
        lambda: [found / 2**11, mean_q8 / 2**8],
        expected,
    )


def gather(random: Random, shape: Shape) -> Trial:
    more, found = _octaves_q11(random, shape), _octaves_q11(random, shape)
    both = new_plane((2, *level_shape(shape, 2)), np.uint16)
    return Trial(
        lambda: evidence.gather(more, found, both[0], both[1], 0, both.shape[1]),
        lambda: both / 2**11,
        lambda: far.peak_and_stir(np.maximum(more, found) / 2**11),
    )


def follow(random: Random, shape: Shape) -> Trial:
    found, last_trail, both = (
        _octaves_q11(random, shape),
        _octaves_q11(random, shape),
        new_plane((2, *shape), np.uint16),
    )
    doubt, reachable = (_octaves_q11(random, level_shape(shape, 2), most) for most in (9, 19))
    weight_q15 = int(random.integers(2**15, endpoint=True))
    return Trial(
        lambda: evidence.follow(found, doubt, reachable, last_trail, weight_q15, both[0], both[1], 0, shape[0]),
        lambda: both / 2**11,
        lambda: far.follow(found / 2**11, doubt / 2**11, reachable / 2**11, last_trail / 2**11, weight_q15 / 2**15),
    )


def surprise_table(random: Random, shape: Shape) -> Trial:
    cells, bits_q20 = _octaves_q11(random, shape), new_plane(shape, np.int32)
    return Trial(
        lambda: evidence.SURPRISE_Q20.take(cells, out=bits_q20),
        lambda: bits_q20 / 2**evidence.SCORE_BITS,
        lambda: far.surprise(cells / 2**11),
    )


def shake_shift(random: Random, shape: Shape) -> Trial:
    """The rows of a few tiles, most of which have moved alike. The result joins the shift and the usual outlines."""
    shape = max(shape[0], 6), max(shape[1], 6)
    side, count, last, frames = min(*shape, 128), 8, int(random.integers(-20, 21)), int(random.integers(2, 30))
    luma, limited = padded_pixels(random, (shape[0] + 2 * shake.MARGIN, shape[1] + 2 * shake.MARGIN)), frames % 2 == 0
    corners = shake.MARGIN + random.integers(np.subtract(shape, side - 1), size=(count, 2), dtype=np.int32)
    plain = np.array([plain_shake.outline(full_range(luma, limited), top, left, side) for top, left in corners])
    offsets = (random.integers(2 * shake.REACH + 1) + random.choice([0, 0, 0, 1, 1, 5], count)) % (2 * shake.REACH + 1)
    usual = np.array([slopes[offset:][:side] for slopes, offset in zip(plain, offsets, strict=True)])
    usual_q4, slopes = (16 * usual).astype(np.int32), np.empty((2, count, side + 2 * shake.REACH), np.int32)
    shift, sums = np.empty(1), np.empty((2, side + 2 * shake.MARGIN), np.uint16)

    def run() -> None:
        shake.outlines(PaddedRows.of(luma), limited, corners, sums, slopes)
        shift[0] = found = shake.match(slopes[0], usual_q4, last)
        shake.learn(slopes[0], usual_q4, found, frames)

    def expected() -> Image:
        learned, found = usual.copy(), plain_shake.match(plain, usual, last)
        found = shake.NO_MATCH if found is None else found
        plain_shake.learn(plain, learned, found, frames)
        return np.append(found, learned)

    return Trial(run, lambda: np.append(shift, usual_q4 / 16), expected)


def profiles(random: Random, shape: Shape) -> Trial:
    luma = hard_pixels(random, (max(shape[0], 16), max(shape[1], 16)))
    down = np.empty((shake.STRIPS, len(luma) // shake.BIN_PX), np.int32)
    across = np.empty((shake.STRIPS, luma.shape[1] - luma.shape[1] % shake.BIN_PX), np.int32)
    return Trial(
        lambda: shake.profiles(luma, down, across),
        lambda: np.append(down, across),
        lambda: np.append(*plain_shake.profiles(luma.astype(float))),
    )
