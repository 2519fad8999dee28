"""The stateless front of the `far` profile: Gaussian pyramids of luma and, if asked, of chroma."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from farwatch.edge.detector.workers import Job, Stage, Workers
from farwatch.kernels.planes import U8, U16, level_shape
from farwatch.kernels.pyramid import reduce5


class Pyramids:
    """Fills the planes that it is given, by name and level. Each starts at its picture's level or the next."""

    def __init__(self, shape: tuple[int, int], levels_q8: Mapping[str, Mapping[int, U16]], workers: Workers) -> None:
        self.levels_q8, self._workers = levels_q8, workers
        self.picture_shapes = {name: level_shape(shape, int(name != "luma")) for name in levels_q8}
        self._pictures: Mapping[str, U8] = {}
        self._plans = [self._plan(name) for name in levels_q8]

    def update(self, pictures: Mapping[str, U8]) -> None:
        self._pictures = pictures
        for plan in self._plans:
            self._workers.run(plan)
        self._pictures = {}

    def _plan(self, name: str) -> list[Job]:
        levels = self.levels_q8[name]
        first, *rest = (plane for level, plane in levels.items() if level)
        stages = [Stage(len(levels[0]), partial(self._widen, name))] if 0 in levels else []
        stages.append(Stage(len(first), lambda start, stop: reduce5(self._pictures[name], first, start, stop)))
        stages += [Stage(len(plane), partial(reduce5, finer, plane)) for finer, plane in pairwise([first, *rest])]
        return self._workers.plan(stages, 4 * first.size)

    def _widen(self, name: str, start: int, stop: int) -> None:
        np.left_shift(self._pictures[name][start:stop], 8, out=self.levels_q8[name][0][start:stop], dtype=np.uint16)
