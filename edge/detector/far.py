"""The `far` profile. docs/far.md gives its formulas and the reason for each term."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.pyramids import Pyramids
from farwatch.edge.detector.settings import DetectorSettings
from farwatch.edge.detector.steadier import ShakeMeter, Shift, SteadyPlane, overlap
from farwatch.edge.detector.workers import Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import bands, blocks, evidence, grids, pixels
from farwatch.kernels.planes import U8, U16, Plane, level_shape

LEARNING_FRAMES = 30
CELL_LEVEL, BLOCK_LEVEL, TOP_LEVEL = 2, 4, 5
FLOORS = {0: 2.25, 1: 0.375, 2: 0.5625, 3: 0.28125, 4: 0.140625}
"""By level, the variance in grey levels² that is put down to the codec."""
COLOUR_LEVELS = (2, 3)

_FASTEST_BLOCKS_PER_S = 10

Pyramid = dict[int, U16]


class _Pace(NamedTuple):
    """What follows from the time between frames. Only square roots are used, since every CPU rounds those alike."""

    bands: bands.Rates
    trail_q15: int
    jump_blocks: int

    @classmethod
    def of(cls, interval: float, frames: int) -> "_Pace":
        slowness = math.sqrt(min(max(30 * interval, 1 / 4), 150))
        mean_rate, variance_rate = (min(max(rate * slowness, 1 / frames), 0.5) for rate in (0.03, 0.01))
        least_gate = bands.CLOSED_GATE_Q12 if frames > LEARNING_FRAMES else bands.OPEN_GATE_Q12
        jump_blocks = min(math.ceil(_FASTEST_BLOCKS_PER_S * interval - 0.25), 5)
        return cls(
            bands.Rates(round(mean_rate * 2**16), round(variance_rate * 2**17), least_gate),
            round(0.2 * math.sqrt(slowness) * 2**15),
            max(jump_blocks, 1),
        )


class FarModel:
    def __init__(self, shape: tuple[int, int], has_colour: bool, settings: DetectorSettings, workers: Workers) -> None:
        self._shape, self._workers, self._frames = shape, workers, 0
        finest = 0 if settings.fine else 1
        self.shake = ShakeMeter(shape)
        self._steady = {"luma": SteadyPlane(shape)}
        self.pyramids = {"luma": self._new_pyramid(finest, TOP_LEVEL)}
        if settings.colour and has_colour:
            self._chroma = np.empty((2, *level_shape(shape, 1)), np.uint8)
            self._steady |= {name: SteadyPlane(level_shape(shape, 1)) for name in "uv"}
            self.pyramids |= {name: self._new_pyramid(COLOUR_LEVELS[0], COLOUR_LEVELS[-1] + 1) for name in "uv"}
        self.front = Pyramids(shape, self.pyramids, workers)
        self.run_front = self.front.update

        self._scores = self._new_pyramid(finest + 1, BLOCK_LEVEL)  # in the steady picture; the largest of each cell
        self.light_q12, self.doubt_q11, self._peak, self._stir, self._reachable = (
            self._new_plane(BLOCK_LEVEL) for _ in range(5)
        )
        self.trail_q11, self._last_trail, self._spare = (self._new_plane(CELL_LEVEL) for _ in range(3))
        self.habit_q19 = self._new_plane(BLOCK_LEVEL, np.int32)
        self._brightness_q15 = {level: self._new_plane(level, np.int32) for level in (CELL_LEVEL, BLOCK_LEVEL)}
        self.bands = {
            (name, level): self._new_band(pyramid, level)
            for name, pyramid in self.pyramids.items()
            for level in list(pyramid)[:-1]
        }
        self._shares = [
            [
                (band, bands.new_rows(band), *workers.bands(len(band.evidence_q11))[worker])
                for band in self.bands.values()
            ]
            for worker in range(workers.count)
        ]
        self.cells: Plane = self._scores[CELL_LEVEL]

    @property
    def learning(self) -> bool:
        return self._frames <= LEARNING_FRAMES

    def update(self, luma: U8, frame: Frame, interval: float) -> None:
        self._frames += 1
        self._build_pyramids(luma, frame, self.shake.update(luma))
        if self._frames == 1:
            self._start_means()
            return
        pace = _Pace.of(interval, self._frames)
        self._judge_bands(pace.bands)
        self._follow(self._merge_bands(pace.bands), pace)
        self.cells = self._shifted_back(self._scores[CELL_LEVEL])

    def scores(self, cells: Plane) -> NDArray[np.float64]:
        return np.multiply(evidence.SURPRISE_Q20[cells], 2.0**-evidence.SCORE_BITS, dtype=np.float64)

    def highest_cell(self, score: float) -> int:
        score_q20 = np.int32(math.floor(min(max(score * 2**evidence.SCORE_BITS, -1), np.iinfo(np.int32).max)))
        return int(evidence.SURPRISE_Q20.searchsorted(score_q20, "right")) - 1

    def _new_plane(self, level: int, dtype: type[np.integer[Any]] = np.uint16) -> NDArray[Any]:
        return np.zeros(level_shape(self._shape, level), dtype)

    def _new_pyramid(self, first: int, last: int) -> Pyramid:
        return {level: self._new_plane(level) for level in range(first, last + 1)}

    def _new_band(self, pyramid: Pyramid, level: int) -> bands.Band:
        pooled = int(level < CELL_LEVEL)
        grid = level + pooled
        rows, columns = level_shape(self._shape, grid)
        return bands.Band(
            level_q8=pyramid[level],
            coarser_q8=pyramid[level + 1],
            mean_q15=np.zeros((rows, 4**pooled, columns), np.int32),
            variance_q18=self._new_plane(grid, np.int32),
            evidence_q11=self._new_plane(grid),
            last_score_q11=self._scores[grid],
            light_q12=self.light_q12,
            block_bits=BLOCK_LEVEL - grid,
            pooled=pooled,
            floor_q16=round(FLOORS[level] * 2**16),
        )

    def _over_rows(self, kernel: Any, *planes: Any) -> None:
        self._workers.over_rows(planes[-1].shape, kernel, *planes)

    def _over_blocks(self, job: Callable[[int, int], None]) -> None:
        """Share out rows of blocks. Several kernels in one job spare the threads a wait after each."""
        self._workers.over_rows((len(self._peak), 16 * self._peak.shape[1]), job)

    def _build_pyramids(self, luma: U8, frame: Frame, shift: Shift) -> None:
        pictures = {"luma": self._steady["luma"](luma, shift)}
        if "u" in self.pyramids:
            for name, chroma in zip("uv", self._chroma_of(frame), strict=True):
                pictures[name] = self._steady[name](chroma, (int(shift[0] / 2), int(shift[1] / 2)))
        self.run_front(pictures)

    def _chroma_of(self, frame: Frame) -> tuple[U8, U8]:
        u, v = self._chroma
        if frame.pixels.ndim == 3:
            self._over_rows(pixels.chroma_from_bgr, frame.pixels, u, v)
        elif frame.chroma is None:
            self._chroma.fill(128)
        return frame.chroma or (u, v)

    def _start_means(self) -> None:
        for level, mean_q15 in self._brightness_q15.items():
            np.left_shift(self.pyramids["luma"][level], 7, out=mean_q15, dtype=np.int32)
        for band in self.bands.values():
            bands.start_mean(band, bands.new_rows(band))

    def _judge_bands(self, rates: bands.Rates) -> None:
        brightness = self.pyramids["luma"][BLOCK_LEVEL], self._brightness_q15[BLOCK_LEVEL]
        blocks.light_change(*brightness, rates.mean_q16, self.light_q12)
        for shares in self._shares:
            for share in shares:
                bands.measure_borders(*share)

        def judge(worker: int) -> None:
            for band, rows, start, stop in self._shares[worker]:
                bands.judge(band, rates, rows, start, stop)

        self._workers.each(judge)

    def _merge_bands(self, rates: bands.Rates) -> U16:
        """Return each cell's highest evidence. The bands' own planes are overwritten on the way."""
        found = {key: band.evidence_q11 for key, band in self.bands.items()}
        finest, merged, coarse = found["luma", 1], found["luma", CELL_LEVEL], found["luma", 3]
        if ("luma", 0) in found:
            self._over_rows(grids.fold_maxima, found["luma", 0], self._spare)
            np.maximum(finest, self._spare, out=finest)
        for name in self.pyramids.keys() - {"luma"}:
            self._over_rows(grids.raise_to_coarser, found[name, 3], found[name, CELL_LEVEL])
            np.maximum(finest, found[name, CELL_LEVEL], out=finest)
        grids.raise_to_coarser(found["luma", 4], coarse, 0, len(coarse))
        cells = self.bands["luma", CELL_LEVEL]
        own = cells.level_q8, self._brightness_q15[CELL_LEVEL], cells.variance_q18, rates.mean_q16

        def merge(start: int, stop: int) -> None:
            evidence.add_coarse(coarse, *own, merged, 4 * start, min(4 * stop, len(merged)))
            evidence.gather(finest, merged, self._peak, self._stir, start, stop)

        self._over_blocks(merge)
        return merged

    def _follow(self, merged: U16, pace: _Pace) -> None:
        scores = self._scores
        cells, between, peaks = scores[CELL_LEVEL], scores[CELL_LEVEL + 1], scores[BLOCK_LEVEL]
        blocks.restlessness(self._peak, self._stir, peaks, self.habit_q19, pace.bands.variance_q17, self.doubt_q11)
        grids.window_maxima(peaks, pace.jump_blocks, self._reachable)
        self.trail_q11, self._last_trail = self._last_trail, self.trail_q11
        paths = self._reachable, self._last_trail, pace.trail_q15, self.trail_q11

        def follow(start: int, stop: int) -> None:
            evidence.follow(merged, self.doubt_q11, *paths, cells, 4 * start, min(4 * stop, len(cells)))
            grids.fold_maxima(cells, between, 2 * start, min(2 * stop, len(between)))
            grids.fold_maxima(between, peaks, start, stop)

        self._over_blocks(follow)
        if 1 in scores:
            scores[1][:] = scores[CELL_LEVEL].repeat(2, 0).repeat(2, 1)[: len(scores[1]), : scores[1].shape[1]]

    def _shifted_back(self, cells: U16) -> U16:
        """Scores belong where the target is in this frame, to the nearest cell."""
        down, right = (round(step / 2**CELL_LEVEL) for step in self.shake.shift)
        if (down, right) == (0, 0):
            return cells
        steady, shifted = overlap(cells.shape, (down, right))
        self._spare.fill(0)
        self._spare[shifted] = cells[steady]
        return self._spare
