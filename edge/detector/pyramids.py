"""The stateless front of the `far` profile: Gaussian pyramids of luma and, if asked, of chroma."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from farwatch.edge.detector.workers import Workers
from farwatch.kernels.planes import U8, U16, Plane, level_shape
from farwatch.kernels.pyramid import reduce5


class Pyramids:
    """Fills the planes that it is given, by name and level. Each starts at its picture's level or the next."""

    def __init__(self, shape: tuple[int, int], levels_q8: Mapping[str, Mapping[int, U16]], workers: Workers) -> None:
        self.levels_q8, self._workers = levels_q8, workers
        self.picture_shapes = {name: level_shape(shape, int(name != "luma")) for name in levels_q8}

    def update(self, pictures: Mapping[str, U8]) -> None:
        for name, picture in pictures.items():
            levels = self.levels_q8[name]
            if 0 in levels:
                np.left_shift(picture, 8, out=levels[0], dtype=np.uint16)
            planes: list[Plane] = [picture, *(plane for level, plane in levels.items() if level)]
            self._workers.over_rows((len(planes[-1]), picture.size // len(planes[-1])), _reduce_all, planes)


def _reduce_all(planes: Sequence[Plane], start: int, stop: int) -> None:
    """Fill rows of the last plane, and all the finer rows that they rest on.

    Neighbouring threads both write the rows at their seam, with the same values. That costs less than a wait per level.
    """
    spans = [(start, stop)]
    for finer in planes[-2:0:-1]:
        spans.insert(0, (max(2 * spans[0][0] - 2, 0), min(2 * spans[0][1] + 1, len(finer))))
    for (finer, plane), span in zip(pairwise(planes), spans, strict=True):
        reduce5(finer, plane, *span)
