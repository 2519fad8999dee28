"""The four `fraim` profiles: dorsal energy weighs the ventral maps, and what is rare in them is salient.

A band of pyramid level n has its maps on *grid* n + 1, where a value covers 2**(n + 1) pixels each way.
"""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.fraim.bands import FilterBand, OrientedFilters, TemporalBands
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.workers import Scratch, Stage, Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import attention
from farwatch.kernels.fixed import ONE_Q15
from farwatch.kernels.log_gabor import ORIENTATIONS
from farwatch.kernels.planes import I32, U16, Plane, level_shape
from farwatch.kernels.vectors import new_plane

LEARNING_FRAMES = 40  # the slowest band spans 32
HABIT_FRAMES = 64


class InformationMaps:
    """The front, from luma to the self-information of every map. It learns nothing.

    `bits_q15` holds the sum over the `rated` bands of each grid, from coarse to fine, in one plane for each sharer.
    """

    def __init__(self, shape: tuple[int, int], settings: DetectorSettings, workers: Workers) -> None:
        self.shape, self._workers = shape, workers
        spatial, self.recurrent = "spatial" in settings.profile, "feedforward" not in settings.profile
        first = settings.fraim.first_level(shape)
        ventral = _bands(first, ("static",) if spatial else ("static", "low"))
        self.dorsal = _bands(first + settings.fraim.dorsal_level, ("static",) if spatial else ("medium", "high"))
        bands = sorted({*ventral, *self.dorsal})
        self.rated = ventral if self.recurrent else bands
        self.grids = range(first + 1, bands[-1].level + 2)

        self.temporal, self.filters = TemporalBands(shape, bands, workers), OrientedFilters(shape, bands, workers)
        self._pooled = _planes(shape, self.grids[-1], len(self.dorsal))
        self._motion_q15 = _planes(shape, self.grids[-1], ORIENTATIONS)
        self.gains_q15 = new_plane(self._motion_q15.shape, np.uint16)
        self._gains_q15 = Scratch(partial(_gain_pyramid, shape, self.grids))

    def plan_jobs(self) -> None:
        self._sharers = min(self._workers.count, ORIENTATIONS)
        grids = sorted({band.level + 1 for band in self.rated}, reverse=True)
        self.bits_q15 = {grid: _planes(self.shape, grid, self._sharers) for grid in grids}
        self._steps = {grid: new_plane(bits.shape, np.uint16) for grid, bits in self.bits_q15.items()}

    def update(self, luma: Picture, frame: Frame) -> None:
        self.temporal.update(luma.whole())
        self.filters.update(self.temporal.planes_q5)
        if self.recurrent:
            self._update_gains()
        self._workers.for_each(self._rate_maps, zip(range(self._sharers)))

    def update_from_steps(self, steps: Mapping[FilterBand, U16]) -> None:
        """Do only the histograms, for a back end that has scaled each orientation's energies to their steps."""

        def rate(sharer: int) -> None:
            for orientation in self._begin_share(sharer):
                for band in self.rated:
                    bits_q15 = self.bits_q15[band.level + 1][sharer]
                    attention.add_information_of_steps(steps[band][orientation], self._map_count, bits_q15)

        self._workers.for_each(rate, zip(range(self._sharers)))

    @property
    def _map_count(self) -> int:
        return len(self.rated) * ORIENTATIONS

    def _update_gains(self) -> None:
        for orientation, motion_q15 in enumerate(self._motion_q15):  # planes too small to be worth a second thread
            self._pool_motion(orientation, motion_q15)
        most_q15 = int(self._motion_q15.max())
        for motion_q15, gain_q15 in zip(self._motion_q15, self.gains_q15, strict=True):
            attention.gain_from_motion(motion_q15, most_q15, gain_q15)

    def _pool_motion(self, orientation: int, motion_q15: I32) -> None:
        """The MT layer: the mean dorsal energy of an orientation, pooled over wide fields."""
        for band, pooled in zip(self.dorsal, self._pooled, strict=True):
            if band.level < self.dorsal[-1].level:
                attention.halve(self.filters.energies_q15[band][orientation], pooled)
            else:
                np.copyto(pooled, self.filters.energies_q15[band][orientation])
        mean_q15 = self._pooled.sum(axis=0, dtype=np.int32) // len(self.dorsal)
        attention.blur5(mean_q15, motion_q15, 0, len(motion_q15))

    def _begin_share(self, sharer: int) -> range:
        """Each sharer sums its own orientations. The sums are integers, so their order does not matter."""
        for bits_q15 in self.bits_q15.values():
            bits_q15[sharer] = 0
        return range(sharer, ORIENTATIONS, self._sharers)

    def _rate_maps(self, sharer: int) -> None:
        for orientation in self._begin_share(sharer):
            gains_q15 = self._enlarged_gains(orientation) if self.recurrent else {}
            for band in self.rated:
                grid, energy_q15 = band.level + 1, self.filters.energies_q15[band][orientation]
                totals = self._steps[grid][sharer], self.bits_q15[grid][sharer]
                attention.add_information(energy_q15, gains_q15.get(grid), self._map_count, *totals)

    def _enlarged_gains(self, orientation: int) -> dict[int, U16]:
        gains_q15 = self._gains_q15.own | {self.grids[-1]: self.gains_q15[orientation]}
        for grid in reversed(self.grids[:-1]):
            attention.enlarge(gains_q15[grid + 1], gains_q15[grid], 0, len(gains_q15[grid]), add=False)
        return gains_q15


class FraimModel:
    """`saliency_q15` is the paper's map, in bits. `cells` is how far it exceeds what is usual in each place."""

    shake = None

    def __init__(self, shape: tuple[int, int], has_colour: bool, settings: DetectorSettings, workers: Workers) -> None:
        self._workers, self._frames = workers, 0
        self.front = InformationMaps(shape, settings, workers)
        self.run_front = self.front.update
        self.saliency_q15, self._usual_q15, self._excess_q15 = (_planes(shape, self.front.grids[0]) for _ in range(3))
        self.cells: Plane = self._excess_q15
        self.plan_jobs()

    def plan_jobs(self) -> None:
        self.front.plan_jobs()

    @property
    def learning(self) -> bool:
        return self._frames <= LEARNING_FRAMES

    def update(self, luma: Picture, frame: Frame, interval: float) -> None:
        """The bands are tuned in cycles per frame, whatever `interval` is."""
        self.run_front(luma, frame)
        self._frames += 1
        stages = [Stage(bits.shape[1], partial(self._sum_bits, grid)) for grid, bits in self.front.bits_q15.items()]
        self._workers.in_stages([*stages, Stage(len(self.cells), self._habituate)], self.cells.size)

    def scores(self, cells: Plane) -> NDArray[np.float64]:
        return np.divide(cells, ONE_Q15, dtype=np.float64)

    def highest_cell(self, score: float) -> int:
        return math.floor(min(score * ONE_Q15, np.iinfo(np.int32).max))

    def _sum_bits(self, grid: int, start: int, stop: int) -> None:
        """Into the first sharer's plane."""
        sums_q15, *others_q15 = self.front.bits_q15[grid]
        for bits_q15 in others_q15:
            sums_q15[start:stop] += bits_q15[start:stop]
        if grid + 1 in self.front.bits_q15:
            attention.enlarge(self.front.bits_q15[grid + 1][0], sums_q15, start, stop, add=True)

    def _habituate(self, start: int, stop: int) -> None:
        attention.blur5(self.front.bits_q15[self.front.grids[0]][0], self.saliency_q15, start, stop)
        if self._frames == 1:
            self._usual_q15[start:stop] = self.saliency_q15[start:stop]
        rate_q15 = round(ONE_Q15 / min(self._frames, HABIT_FRAMES))
        attention.habituate(self.saliency_q15, rate_q15, self._usual_q15, self._excess_q15, start, stop)


def _bands(level: int, speeds: tuple[str, ...]) -> list[FilterBand]:
    return [FilterBand(level + coarser, speed) for coarser in (0, 1) for speed in speeds]


def _planes(shape: tuple[int, int], grid: int, *count: int) -> I32:
    return new_plane((*count, *level_shape(shape, grid)), np.int32)


def _gain_pyramid(shape: tuple[int, int], grids: range) -> dict[int, U16]:
    return {grid: new_plane(level_shape(shape, grid), np.uint16) for grid in grids}
