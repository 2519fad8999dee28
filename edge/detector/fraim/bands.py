"""From luma to filter responses: the LGN and V1 layers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from farwatch.edge.detector.workers import Workers
from farwatch.kernels.log_gabor import ORIENTATIONS, QUADRANT_TAPS_Q15, log_gabor_bank
from farwatch.kernels.planes import I32, U8, level_shape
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
        finer = luma
        for level, ring in self._rings.items():
            newest = ring[self._frames % len(ring)]
            if level:
                self._workers.over_rows(newest.shape, reduce5, finer, newest)
            else:
                np.copyto(newest, luma)
            if not self._frames:
                ring[1:] = newest  # as if the first frame had always been there
            finer = newest
        for (level, speed), plane in self.planes_q8.items():
            ring = self._rings[level]
            self._workers.over_rows(plane.shape, temporal_band, ring, self._frames % len(ring), speed, plane)
        self._frames += 1


class OrientedFilters:
    """The stateless front. `responses_q12` has [orientation][even, odd] planes for each band, at half its size."""

    def __init__(self, shape: tuple[int, int], bands: Sequence[Band], workers: Workers) -> None:
        self.shape, self._workers = shape, workers
        self.responses_q12 = {
            band: np.empty((ORIENTATIONS, 2, *level_shape(shape, band.level + 1)), np.int32) for band in bands
        }

    def update(self, planes_q8: Mapping[Band, I32]) -> None:
        for band, responses in self.responses_q12.items():
            work = responses.shape[2], responses.size // responses.shape[2]
            self._workers.over_rows(work, log_gabor_bank, planes_q8[band], QUADRANT_TAPS_Q15, responses)
