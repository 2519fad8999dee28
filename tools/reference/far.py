"""The detector of docs/how-it-works/far.md. Evidence is log2 of a squared residual over its expectation."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from farwatch.tools.reference import shake
from farwatch.tools.reference.filters import L5, Image, reduce, repeat
from farwatch.tools.reference.picture import FloatPicture, chroma_of

FLOORS = {0: 2.25, 1: 0.375, 2: 0.5625, 3: 0.28125, 4: 0.140625}
SHAPE = 50


def surprise(level: ArrayLike) -> Image:
    """Bits gained by a Gamma belief about a precision from a residual with log2(1 + z) = `level`."""
    q = (2 ** np.asarray(level) - 1) / (2 * SHAPE)
    return np.asarray(SHAPE * (np.log(1 + q) + 1 / (1 + q) - 1) / np.log(2))


def expand(coarse: Image, shape: tuple[int, ...]) -> Image:
    """Linear interpolation onto the next finer level."""
    for axis, size in enumerate(shape):
        fine = np.arange(size)
        coarse = (coarse.take(fine // 2, axis) + coarse.take((fine + 1) // 2, axis, mode="clip")) / 2
    return coarse


def window(combine: np.ufunc, image: Image, reach: int) -> Image:
    """Combine the values within `reach` rows and columns. Beyond a border, its last value repeats."""
    image = np.pad(image, reach, "edge")
    for axis in (0, 1):
        image = combine.reduce(np.moveaxis(sliding_window_view(image, 2 * reach + 1, axis), -1, 0))
    return image


def window_mean(image: Image, reach: int) -> Image:
    return window(np.add, image, reach) / (2 * reach + 1) ** 2


def fold(combine: np.ufunc, image: Image, side: int) -> Image:
    """Combine each square of `side` values. Beyond a border, its last value repeats."""
    image = np.pad(image, [(0, -size % side) for size in image.shape], "edge")
    image = combine.reduce([image[row::side] for row in range(side)])
    return np.asarray(combine.reduce([image[:, column::side] for column in range(side)]))


def octaves(energy: Image, expected: Image) -> Image:
    return np.log2(np.maximum(energy / expected, 1))


def limited(difference: Image) -> Image:
    return np.clip(difference, -128, 128)


class FloatRates(NamedTuple):
    mean: float
    variance: float
    least_gate: float


class FloatBand:
    def __init__(self, value: Image, floor: float, pool: int) -> None:
        self.mean, self._floor, self._pool = value.copy(), floor, pool
        self.variance = np.zeros_like(fold(np.maximum, value, pool))

    def update(self, value: Image, last_score: Image, light: Image, rates: FloatRates) -> Image:
        change = limited(value - self.mean)
        miss, edge, edge_now = (fold(np.maximum, abs(each), self._pool) for each in (change, self.mean, value))
        residual = np.maximum(miss - np.minimum(light * edge, abs(edge_now - edge)), 0)
        spread = self.variance + edge**2 / 32 + np.maximum(edge**2 - edge_now**2, 0) / 4
        expected = self.variance + window(np.add, np.minimum(spread, 4096), 1) / 8 + self._floor

        gate = np.clip(1 - (last_score - 2.5) / 2, rates.least_gate, 1)
        self.mean += rates.mean * repeat(gate, self._pool, value.shape) * change
        taught = np.minimum(np.minimum(residual**2, 2 * expected), 1024)
        excess = np.maximum(self.variance - 2 * window(np.maximum, residual, 1) ** 2, 0)
        self.variance = np.maximum(self.variance + rates.variance * gate * (taught - self.variance - 4 * excess), 0)
        return octaves(residual**2, expected)


def light_change(brightness: Image, mean: Image) -> Image:
    return window(np.maximum, np.minimum(abs(brightness - mean) / (mean + 8), 4), 1)


def on_target(coarse_evidence: Image, change: Image, variance: Image) -> Image:
    return np.minimum(expand(coarse_evidence, change.shape), octaves(change**2, 2 * variance + 0.5))


def peak_and_stir(evidence: Image) -> tuple[Image, Image]:
    return fold(np.maximum, evidence, 4), fold(np.add, np.minimum(evidence, 3), 4) / 16


def doubt(habit: Image, stir: Image) -> Image:
    usual = np.maximum((habit + window_mean(habit, 1)) / 2 - 0.5, 0)
    return np.asarray(1.25 * usual + 1.5 * np.maximum(window_mean(stir, 3), stir.mean()))


def lesson(peak: Image, last_peak: Image) -> Image:
    return np.asarray(np.minimum(peak, 4) * np.clip(5.5 - window(np.maximum, last_peak, 1), 0, 1))


def follow(evidence: Image, doubts: Image, reachable: Image, trail: Image, weight: float) -> tuple[Image, Image]:
    """Return the new trail, and each cell's level."""
    now = np.maximum(evidence - repeat(doubts, 4, evidence.shape) * np.clip((8 - evidence) / 4, 0, 1), 0)
    best = np.maximum(window(np.maximum, trail, 2), repeat(reachable, 4, evidence.shape) - 2)
    trail = best + weight * (now - best)
    return trail, np.minimum(now + 1, trail)


class Far:
    """Its public attributes hold the stages of the latest frame."""

    cell_px = 4

    def __init__(self, *, colour: bool = False, fine: bool = False) -> None:
        self._colour, self._finest, self._frames = colour, 0 if fine else 1, 0
        self.shake, self._steady = shake.Meter(), {name: shake.Steady() for name in ("luma", "u", "v")}

    def update(self, picture: FloatPicture, interval: float) -> Image:
        self._frames += 1
        self._colour &= self._frames > 1 or picture.bgr is not None
        values = self._band_pass(picture)
        luma = self.pyramids["luma"]
        if self._frames == 1:
            self.bands = {
                key: FloatBand(value, FLOORS[key[1]], 2 if key[1] < 2 else 1) for key, value in values.items()
            }
            self._brightness = {level: luma[level].copy() for level in (2, 4)}
            self.levels, self.trail = np.zeros((2, *luma[2].shape))
            self.light, self.habit, self.doubt = np.zeros((3, *luma[4].shape))
            return surprise(self.levels)

        slowness = np.sqrt(np.clip(30 * interval, 1 / 4, 150))
        mean_rate, variance_rate = np.clip(slowness * np.array([0.03, 0.01]), 1 / self._frames, 0.5)
        rates = FloatRates(mean_rate, variance_rate, 1 / 8 if self._frames > 30 else 1)
        last = {grid: fold(np.maximum, self.levels, 2 ** (grid - 2)) for grid in (2, 3, 4)}
        last[1] = repeat(self.levels, 2, luma[1].shape)

        self.light, found = light_change(luma[4], self._brightness[4]), {}
        for (name, level), band in self.bands.items():
            grid = level + (level < 2)
            light = repeat(self.light, 2 ** (4 - grid), last[grid].shape)
            found[name, level] = band.update(values[name, level], last[grid], light, rates)
        change = limited(luma[2] - self._brightness[2])
        evidence = self._merge(found, change)
        self._brightness[2] += rates.mean * change
        self._brightness[4] += rates.mean * (luma[4] - self._brightness[4])

        peak, stir = peak_and_stir(evidence)
        self.doubt = doubt(self.habit, stir)
        self.habit += rates.variance * (lesson(peak, last[4]) - self.habit)
        reachable = window(np.maximum, last[4], int(np.clip(np.ceil(10 * interval - 0.25), 1, 5)))
        self.trail, self.levels = follow(evidence, self.doubt, reachable, self.trail, 0.2 * np.sqrt(slowness))
        return shake.move(surprise(self.levels), np.round(np.divide(self.shake.shift, 4)).astype(int), fill=0)

    def _band_pass(self, picture: FloatPicture) -> dict[tuple[str, int], Image]:
        shift = np.array(self.shake.update(picture.luma))
        self.pyramids = {"luma": {0: self._steady["luma"](picture.luma, shift)}}
        levels = {"luma": range(self._finest, 5)}
        for name, plane in zip("uv", chroma_of(picture), strict=True) if self._colour else ():
            self.pyramids[name], levels[name] = (
                {1: self._steady[name](plane, np.trunc(shift / 2).astype(int))},
                range(2, 4),
            )
        for name, pyramid in self.pyramids.items():
            for level in range(min(pyramid), levels[name].stop):
                pyramid[level + 1] = reduce(pyramid[level], L5)
        return {
            (name, level): limited(pyramid[level] - expand(pyramid[level + 1], pyramid[level].shape))
            for name, pyramid in self.pyramids.items()
            for level in levels[name]
        }

    def _merge(self, found: dict[tuple[str, int], Image], change: Image) -> Image:
        coarse = np.maximum(found["luma", 3], expand(found["luma", 4], found["luma", 3].shape))
        every = [found["luma", 1], found["luma", 2], on_target(coarse, change, self.bands["luma", 2].variance)]
        if ("luma", 0) in found:
            every.append(fold(np.maximum, found["luma", 0], 2))
        for name in "uv" if self._colour else "":
            every += [found[name, 2], expand(found[name, 3], change.shape)]
        return np.asarray(np.maximum.reduce(every))
