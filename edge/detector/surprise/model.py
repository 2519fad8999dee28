"""The `surprise` and `flicker` profiles: Voorhies, Elazary and Itti's chains of Poisson surprise over feature maps."""

import math

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.surprise.feature_maps import AllMaps, FlickerMaps
from farwatch.edge.detector.workers import Job, Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import poisson
from farwatch.kernels.planes import Plane
from farwatch.kernels.vectors import new_plane

LEARNING_FRAMES = 30  # beliefs start from an empty scene, and the fifth stage needs this long to forget it


class _ChainModel:
    shake = None

    def __init__(self, front: FlickerMaps, workers: Workers) -> None:
        self.front, self._workers = front, workers
        self.run_front = front.update
        count, rows, columns = front.maps.shape
        self.means_q15 = new_plane((count, rows, poisson.STAGES, columns), np.int32)
        self._priors_q15 = new_plane((count, poisson.STAGES, *front.ring.blocks), np.int32)
        self.means_q15[:] = self._priors_q15[:] = poisson.LEAST_SAMPLE_Q15
        self._frames = 0
        self.cells: Plane = new_plane((rows, columns), np.int32)
        self.plan_jobs()

    def plan_jobs(self) -> None:
        self._jobs = [Job(poisson.chain, strip) for strip in self._workers.strips(len(self.cells), self.means_q15.size)]

    @property
    def learning(self) -> bool:
        return self._frames <= LEARNING_FRAMES

    def update(self, luma: Picture, frame: Frame, interval: float) -> None:
        """The decay is per frame, whatever `interval` is: the resting score and the table both depend on it."""
        self.run_front(luma, frame)
        poisson.pass_down(self.front.rings_q15, self._priors_q15)
        self._workers.run(self._jobs, *self.front.result, self.means_q15, self._priors_q15, self.cells)
        self._frames += 1

    def scores(self, cells: Plane) -> NDArray[np.float64]:
        return np.multiply(cells, 2.0**-poisson.SCORE_BITS, dtype=np.float64)

    def highest_cell(self, score: float) -> int:
        return math.floor(min(score * 2**poisson.SCORE_BITS, np.iinfo(np.int32).max))


class FlickerModel(_ChainModel):
    def __init__(self, shape: tuple[int, int], has_colour: bool, settings: DetectorSettings, workers: Workers) -> None:
        super().__init__(FlickerMaps(shape, workers), workers)


class SurpriseModel(_ChainModel):
    def __init__(self, shape: tuple[int, int], has_colour: bool, settings: DetectorSettings, workers: Workers) -> None:
        super().__init__(AllMaps(shape, has_colour, workers), workers)
