"""From luma to filter responses: the LGN and V1 layers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from farwatch.edge.detector.workers import Stage, Workers
from farwatch.kernels.log_gabor import ORIENTATIONS, QUADRANT_TAPS_Q15, log_gabor_bank
from farwatch.kernels.planes import I32, U8, Plane, level_shape
from farwatch.kernels.pyramid import reduce5
from farwatch.kernels.temporal import TAPS_Q8, temporal_band


class Band(NamedTuple):
    level: int
    """Of the frame's pyramid."""
    speed: str


class TemporalBands:
    """Keeps as many past frames of each pyramid level as its slowest band needs."""

    def __init__(self, shape: tuple[int, int], bands: Sequence[Band], workers: Workers) -> None:
        self._workers, self._frames = workers, 0
        self.planes_q8 = {band: np.empty(level_shape(shape, band.level), np.int32) for band in bands}
        self._rings = {}
        for level in range(min(1, min(bands).level), max(bands).level + 1):
            length = max((len(TAPS_Q8[band.speed]) for band in bands if band.level == level), default=1)
            self._rings[level] = np.empty((length, *level_shape(shape, level)), np.uint16 if level else np.uint8)

    def update(self, luma: U8) -> None:
        finer, stages = luma, []
        for level, ring in self._rings.items():
            newest = ring[self._frames % len(ring)]
            stages.append(Stage(len(newest), partial(reduce5 if level else _copy, finer, newest)))
            if not self._frames:
                stages.append(Stage(len(newest), partial(_copy, newest, ring[1:])))  # as if it had always been there
            finer = newest
        for (level, speed), plane in self.planes_q8.items():
            ring = self._rings[level]
            stages.append(Stage(len(plane), partial(temporal_band, ring, self._frames % len(ring), speed, plane)))
        self._workers.in_stages(stages, luma.size)
        self._frames += 1


def _copy(source: Plane, targets: Plane, start: int, stop: int) -> None:
    targets[..., start:stop, :] = source[start:stop]


class OrientedFilters:
    """The stateless front. `responses_q12` has [orientation][even, odd] planes for each band, at half its size."""

    def __init__(self, shape: tuple[int, int], bands: Sequence[Band], workers: Workers) -> None:
        self.shape, self._workers = shape, workers
        self.responses_q12 = {
            band: np.empty((ORIENTATIONS, 2, *level_shape(shape, band.level + 1)), np.int32) for band in bands
        }

    def update(self, planes_q8: Mapping[Band, I32]) -> None:
        stages = [
            Stage(responses.shape[2], partial(log_gabor_bank, planes_q8[band], QUADRANT_TAPS_Q15, responses))
            for band, responses in self.responses_q12.items()
        ]
        self._workers.in_stages(stages, sum(responses.size for responses in self.responses_q12.values()))
