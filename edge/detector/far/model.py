"""The `far` profile. docs/how-it-works/far.md gives its formulas and the reason for each term."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.far.pyramids import Pyramids
from farwatch.edge.detector.far.stabiliser import Stabiliser, overlap
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.workers import Job, Stage, Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import bands, blocks, evidence, grids, pixels
from farwatch.kernels.fixed import HALF_Q8
from farwatch.kernels.planes import U16, Plane, level_shape
from farwatch.kernels.vectors import new_plane

CELL_LEVEL, BLOCK_LEVEL, TOP_LEVEL = 2, 4, 5
FLOORS = {0: 2.25, 1: 0.375, 2: 0.5625, 3: 0.28125, 4: 0.140625}
"""By level, the variance in grey levels² that is put down to the codec."""
COLOUR_LEVELS = (2, 3)

_FASTEST_BLOCKS_PER_S = 10
_UNGATED_FRAMES = 30
_LEARNING_FRAMES, _LEARNING_S = 7, 1.5  # both must pass, unless the ungated frames do first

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
        least_gate = bands.CLOSED_GATE_Q12 if frames > _UNGATED_FRAMES else bands.OPEN_GATE_Q12
        jump_blocks = min(math.ceil(_FASTEST_BLOCKS_PER_S * interval - 0.25), 5)
        return cls(
            bands.Rates(min(round(mean_rate * 2**16), 2**15 - 1), round(variance_rate * 2**17), least_gate),
            round(0.2 * math.sqrt(slowness) * 2**15),
            max(jump_blocks, 1),
        )


class FarModel:
    def __init__(self, shape: tuple[int, int], has_colour: bool, settings: DetectorSettings, workers: Workers) -> None:
        self._shape, self._workers, self._frames, self._seconds = shape, workers, 0, 0.0
        finest = 0 if settings.fine else 1
        self.pyramids = {"luma": self._new_pyramid(finest, TOP_LEVEL)}
        if settings.colour and has_colour:
            self._chroma = np.empty((2, *level_shape(shape, 1)), np.uint8)
            self.pyramids |= {name: self._new_pyramid(COLOUR_LEVELS[0], COLOUR_LEVELS[-1] + 1) for name in "uv"}
        self.front = Pyramids(shape, self.pyramids, workers)
        self.run_front = self.front.update
        self._stabiliser = Stabiliser(self.front.picture_shapes, workers)
        self.shake = self._stabiliser.meter

        self._scores = self._new_pyramid(finest + 1, BLOCK_LEVEL)  # in the steady picture; the largest of each cell
        self._own_light, self.light_q12, self._reachable = (self._new_plane(BLOCK_LEVEL) for _ in range(3))
        self._peak, self._stir, self._usual, self._nearby, self.doubt_q11 = (
            self._new_plane(BLOCK_LEVEL) for _ in range(5)
        )
        self.trail_q11, self._last_trail, self._spare = (self._new_plane(CELL_LEVEL) for _ in range(3))
        self.habit_q19 = self._new_plane(BLOCK_LEVEL, np.int32)
        self._cell_brightness_q8 = self._new_plane(CELL_LEVEL)
        self._cell_rest_q8 = self._new_plane(CELL_LEVEL, np.uint8)
        self._block_brightness_q15 = self._new_plane(BLOCK_LEVEL, np.int32)
        self.bands = {
            (name, level): self._new_band(pyramid, level)
            for name, pyramid in self.pyramids.items()
            for level in list(pyramid)[:-1]
        }
        self.cells: Plane = self._scores[CELL_LEVEL]
        self.plan_jobs()

    def plan_jobs(self) -> None:
        self.front.plan_jobs()
        self._rows = {
            start: [
                (band, bands.new_rows(band), *_rows_of(band.evidence_q11, band.block_bits, start, stop))
                for band in self.bands.values()
            ]
            for start, stop in self._workers.strips(len(self._peak), self.cells.size)
        }
        self._stir_sums = dict.fromkeys(self._rows, 0)
        # Bound methods would make a cycle, and a dropped model would keep its memory until the next collection.
        self._judging = self._plan(FarModel._survey, FarModel._measure_borders, FarModel._judge, FarModel._merge_bands)
        self._following = self._plan(FarModel._follow)

    @property
    def learning(self) -> bool:
        return self._frames <= _UNGATED_FRAMES and (self._frames <= _LEARNING_FRAMES or self._seconds < _LEARNING_S)

    def update(self, luma: Picture, frame: Frame, interval: float) -> None:
        self._frames += 1
        self._stabiliser.feed(self.run_front, {"luma": luma} | self._chroma_of(frame))
        if self._frames == 1:
            self._start_means()
            return
        self._seconds += interval
        pace = _Pace.of(interval, self._frames)
        self._workers.run(self._judging, self, pace)
        self.trail_q11, self._last_trail = self._last_trail, self.trail_q11
        self._workers.run(self._following, self, pace)
        self.cells = self._shifted_back(self._scores[CELL_LEVEL])

    def scores(self, cells: Plane) -> NDArray[np.float64]:
        return evidence.SURPRISE_Q20.take(cells) * np.float64(2.0**-evidence.SCORE_BITS)

    def highest_cell(self, score: float) -> int:
        score_q20 = np.int32(math.floor(min(max(score * 2**evidence.SCORE_BITS, -1), 2**31 - 1)))
        return int(evidence.SURPRISE_Q20.searchsorted(score_q20, "right")) - 1

    def _new_plane(self, level: int, dtype: type[np.integer[Any]] = np.uint16) -> NDArray[Any]:
        return new_plane(level_shape(self._shape, level), dtype)

    def _new_pyramid(self, first: int, last: int) -> Pyramid:
        return {level: self._new_plane(level) for level in range(first, last + 1)}

    def _new_band(self, pyramid: Pyramid, level: int) -> bands.Band:
        pooled = int(level < CELL_LEVEL)
        grid = level + pooled
        rows, columns = level_shape(self._shape, grid)
        return bands.Band(
            level_q8=pyramid[level],
            coarser_q8=pyramid[level + 1],
            mean_q8=new_plane((4**pooled, rows, columns), np.int16),
            rest_q8=new_plane((4**pooled, rows, columns), np.uint8),
            variance_q18=self._new_plane(grid, np.int32),
            evidence_q11=self._new_plane(grid),
            last_score_q11=self._scores[grid],
            light_q12=self.light_q12,
            block_bits=BLOCK_LEVEL - grid,
            pooled=pooled,
            floor_q16=round(FLOORS[level] * 2**16),
        )

    def _plan(self, *steps: Callable[..., None]) -> list[Job]:
        return self._workers.plan([Stage(len(self._peak), step) for step in steps], self.cells.size)

    def _chroma_of(self, frame: Frame) -> dict[str, Picture]:
        if "u" not in self.pyramids:
            return {}
        u, v = self._chroma
        if frame.pixels.ndim == 3:
            self._workers.over_rows(u.shape, pixels.chroma_from_bgr, frame.pixels, u, v)
        elif frame.chroma is None:
            self._chroma.fill(128)
        return {
            name: Picture(plane, False, spare, self._workers)
            for name, plane, spare in zip("uv", frame.chroma or (u, v), (u, v), strict=True)
        }

    def _start_means(self) -> None:
        luma = self.pyramids["luma"]
        np.copyto(self._cell_brightness_q8, luma[CELL_LEVEL])
        self._cell_rest_q8.fill(HALF_Q8)
        np.left_shift(luma[BLOCK_LEVEL], 7, out=self._block_brightness_q15, dtype=np.int32)
        for band in self.bands.values():
            bands.start_mean(band, bands.new_rows(band))

    def _survey(self, pace: _Pace, start: int, stop: int) -> None:
        """This stage and the next four take rows of blocks."""
        brightness = self.pyramids["luma"][BLOCK_LEVEL], self._block_brightness_q15
        blocks.light_change(*brightness, pace.bands.mean_q16, self._own_light, start, stop)
        grids.window_maxima(self._scores[BLOCK_LEVEL], pace.jump_blocks, self._reachable, start, stop)

    def _measure_borders(self, pace: _Pace, start: int, stop: int) -> None:
        grids.window_maxima(self._own_light, 1, self.light_q12, max(start - 1, 0), min(stop + 1, len(self._peak)))
        for share in self._rows[start] if len(self._rows) > 1 else ():
            bands.measure_borders(*share)

    def _judge(self, pace: _Pace, start: int, stop: int) -> None:
        for band, rows, top, bottom in self._rows[start]:
            bands.judge(band, pace.bands, rows, top, bottom)

    def _merge_bands(self, pace: _Pace, start: int, stop: int) -> None:
        """Leave each cell's highest evidence in the band of the cells. The others' planes are overwritten too."""
        band, rates = self.bands["luma", CELL_LEVEL], pace.bands
        finest, merged, coarse = self._found("luma", 1), band.evidence_q11, self._found("luma", 3)
        top, bottom = _rows_of(merged, 2, start, stop)
        if ("luma", 0) in self.bands:
            grids.fold_maxima(self._found("luma", 0), self._spare, top, bottom)
            np.maximum(finest[top:bottom], self._spare[top:bottom], out=finest[top:bottom])
        for name in "uv" if "u" in self.pyramids else "":
            grids.raise_to_coarser(self._found(name, 3), self._found(name, CELL_LEVEL), top, bottom)
            np.maximum(finest[top:bottom], self._found(name, CELL_LEVEL)[top:bottom], out=finest[top:bottom])
        # The next strip raises its first row too, to the same values.
        grids.raise_to_coarser(self._found("luma", 4), coarse, 2 * start, min(2 * stop + 1, len(coarse)))
        own = band.level_q8, self._cell_brightness_q8, self._cell_rest_q8, band.variance_q18, rates.mean_q16
        evidence.add_coarse(coarse, *own, merged, top, bottom)
        self._stir_sums[start] = evidence.gather(finest, merged, self._peak, self._stir, start, stop)
        last_peak = self._scores[BLOCK_LEVEL]
        blocks.habituate(self._peak, last_peak, rates.variance_q17, self.habit_q19, self._usual, start, stop)

    def _follow(self, pace: _Pace, start: int, stop: int) -> None:
        scores, blocks_in_all = self._scores, self._stir.size
        cells, between, peaks = scores[CELL_LEVEL], scores[CELL_LEVEL + 1], scores[BLOCK_LEVEL]
        everywhere_q11 = (sum(self._stir_sums.values()) + blocks_in_all // 2) // blocks_in_all
        blocks.doubt(self._usual, self._stir, everywhere_q11, self._nearby, self.doubt_q11, start, stop)
        paths = self._reachable, self._last_trail, pace.trail_q15, self.trail_q11
        top, bottom = _rows_of(cells, 2, start, stop)
        evidence.follow(self._found("luma", CELL_LEVEL), self.doubt_q11, *paths, cells, top, bottom)
        grids.fold_maxima(cells, between, *_rows_of(between, 1, start, stop))
        grids.fold_maxima(between, peaks, start, stop)
        if 1 in scores:
            finer = scores[1][2 * top : 2 * bottom]
            finer[:] = cells[top:bottom].repeat(2, 0).repeat(2, 1)[: len(finer), : finer.shape[1]]

    def _found(self, name: str, level: int) -> U16:
        return self.bands[name, level].evidence_q11

    def _shifted_back(self, cells: U16) -> U16:
        """Scores belong where the target is in this frame, to the nearest cell."""
        if self.shake.shift == (0, 0):
            return cells
        down, right = (round(step / 2**CELL_LEVEL) for step in self.shake.shift)
        steady, shifted = overlap(cells.shape, (down, right))
        self._spare.fill(0)
        self._spare[shifted] = cells[steady]
        return self._spare


def _rows_of(plane: Plane, block_bits: int, start: int, stop: int) -> tuple[int, int]:
    """The rows of a plane that lie in some rows of blocks."""
    return start << block_bits, min(stop << block_bits, len(plane))
