"""The front of the `far` profile: the pyramids of pictures that the kernels have steadied."""

from collections.abc import Iterator, Mapping

import numpy as np

from farwatch.edge.detector.far.pyramids import Pyramids
from farwatch.edge.detector.onnx.bank import hard_noise
from farwatch.edge.detector.onnx.graph import Graph
from farwatch.edge.detector.onnx.pyramid import Planes, apply
from farwatch.edge.detector.picture import Picture
from farwatch.kernels.planes import Plane
from farwatch.kernels.pyramid import reduce5


class FarBank:
    def __init__(self, front: Pyramids) -> None:
        self._front = front

    def build(self, graph: Graph) -> None:
        for name, shape in self._front.picture_shapes.items():
            planes = Planes(graph.pixels(name, (1, 1, *shape)), np.uint8)
            for level in self._front.levels_q8[name]:
                if level:
                    planes = apply(reduce5, planes, np.uint16)
                graph.output(f"{name}_level_{level}", planes.tensor if level else planes.tensor * 256)

    def feeds(self, pictures: Mapping[str, Picture]) -> dict[str, Plane]:
        return {name: picture.whole()[None, None] for name, picture in pictures.items()}

    def planes(self) -> dict[str, list[Plane]]:
        pyramids = self._front.levels_q8
        return {f"{name}_level_{level}": [plane] for name in pyramids for level, plane in pyramids[name].items()}

    def samples(self) -> Iterator[tuple[Mapping[str, Picture]]]:
        shapes = self._front.picture_shapes
        yield ({name: Picture(hard_noise(0, shape, 0, 255, np.uint8)) for name, shape in shapes.items()},)
