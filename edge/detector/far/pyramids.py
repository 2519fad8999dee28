"""The stateless front of the `far` profile: Gaussian pyramids of luma and, if asked, of chroma."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.workers import Stage, Workers
from farwatch.kernels.planes import U16, level_shape
from farwatch.kernels.pyramid import reduce5


class Pyramids:
    """Fills the planes that it is given, by name and level. Each starts at its picture's level or the next."""

    def __init__(self, shape: tuple[int, int], levels_q8: Mapping[str, Mapping[int, U16]], workers: Workers) -> None:
        self.levels_q8, self._workers = levels_q8, workers
        self.picture_shapes = {name: level_shape(shape, int(name != "luma")) for name in levels_q8}
        self.plan_jobs()

    def plan_jobs(self) -> None:
        self._plans = {
            name: self._workers.plan(_stages(levels), 16 * levels[2].size) for name, levels in self.levels_q8.items()
        }

    def update(self, pictures: Mapping[str, Picture]) -> None:
        for name, picture in pictures.items():
            if 0 in self.levels_q8[name]:
                picture.whole()  # once, and not by each strip
            self._workers.run(self._plans[name], picture)


def _stages(levels_q8: Mapping[int, U16]) -> list[Stage]:
    stages = [Stage(len(levels_q8[0]), partial(_widen, levels_q8[0]))] if 0 in levels_q8 else []
    reduced = [plane for level, plane in levels_q8.items() if level]
    pairs = zip([None, *reduced], reduced, strict=False)
    return stages + [Stage(len(plane), partial(_reduce, finer, plane)) for finer, plane in pairs]


def _widen(level_q8: U16, picture: Picture, start: int, stop: int) -> None:
    np.left_shift(picture.whole()[start:stop], 8, out=level_q8[start:stop], dtype=np.uint16)


def _reduce(finer_q8: U16 | None, level_q8: U16, picture: Picture, start: int, stop: int) -> None:
    if finer_q8 is None:
        picture.reduce(level_q8, start, stop)
    else:
        reduce5(finer_q8, level_q8, start, stop)
