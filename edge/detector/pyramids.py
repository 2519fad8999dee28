"""The stateless front of the `far` profile: Gaussian pyramids of luma and, if asked, of chroma."""

from collections.abc import Mapping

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
            finer: Plane = picture
            for level, plane in self.levels_q8[name].items():
                if level == 0:
                    np.left_shift(picture, 8, out=plane, dtype=np.uint16)
                else:
                    self._workers.over_rows(plane.shape, reduce5, finer, plane)
                    finer = plane
