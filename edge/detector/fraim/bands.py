"""From luma to oriented energy: the LGN and V1 layers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from farwatch.edge.detector.workers import Stage, Workers
from farwatch.kernels.log_gabor import ORIENTATIONS, QUADRANT_TAPS_Q15, oriented_energy
from farwatch.kernels.planes import I16, U8, Plane, level_shape
from farwatch.kernels.pyramid import reduce5
from farwatch.kernels.temporal import TAPS_Q8, temporal_band
from farwatch.kernels.vectors import new_plane


class FilterBand(NamedTuple):
    level: int
    """Of the frame's pyramid."""
    speed: str


class TemporalBands:
    """Keeps as many past frames of each pyramid level as its slowest band needs."""

    def __init__(self, shape: tuple[int, int], bands: Sequence[FilterBand], workers: Workers) -> None:
        self._workers, self._frames = workers, 0
        self.planes_q5 = {band: new_plane(level_shape(shape, band.level), np.int16) for band in bands}
        self._begun = {band: new_plane(plane.shape, np.int32) for band, plane in self.planes_q5.items()}
        self._rings = {}
        for level in range(min(1, min(bands).level), max(bands).level + 1):
            length = max((len(TAPS_Q8[band.speed]) for band in bands if band.level == level), default=1)
            rows, columns = level_shape(shape, level)
            self._rings[level] = new_plane((rows, length, columns), np.uint16 if level else np.uint8)

    def update(self, luma: U8) -> None:
        finer, stages = luma, []
        for level, ring in self._rings.items():
            newest = ring[:, self._frames % ring.shape[1]]
            stages.append(Stage(len(newest), partial(reduce5 if level else _copy, finer, newest)))
            if not self._frames:
                past = ring[:, 1:].swapaxes(0, 1)
                stages.append(Stage(len(newest), partial(_copy, newest, past)))  # as if it had always been there
            finer = newest
        for band, plane in self.planes_q5.items():
            arguments = self._rings[band.level], self._frames, band.speed, self._begun[band], plane
            stages.append(Stage(len(plane), partial(temporal_band, *arguments)))
        self._workers.in_stages(stages, luma.size)
        self._frames += 1


def _copy(source: Plane, targets: Plane, start: int, stop: int) -> None:
    targets[..., start:stop, :] = source[start:stop]


class OrientedFilters:
    """`energies_q15` has a plane for each orientation of each band, at half its size."""

    def __init__(self, shape: tuple[int, int], bands: Sequence[FilterBand], workers: Workers) -> None:
        self._workers = workers
        self.energies_q15 = {
            band: new_plane((ORIENTATIONS, *level_shape(shape, band.level + 1)), np.int32) for band in bands
        }

    def update(self, planes_q5: Mapping[FilterBand, I16]) -> None:
        stages = [
            Stage(energies.shape[1], partial(oriented_energy, planes_q5[band], QUADRANT_TAPS_Q15, energies))
            for band, energies in self.energies_q15.items()
        ]
        self._workers.in_stages(stages, sum(energies.size for energies in self.energies_q15.values()))
