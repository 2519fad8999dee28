"""The front of the `fraim` profiles: the oriented filters, on bands that the kernels have filtered in time."""

from collections.abc import Iterator, Mapping

import numpy as np

from farwatch.edge.detector.fraim.bands import Band, OrientedFilters
from farwatch.edge.detector.onnx.arithmetic import convolve, shift_rounded
from farwatch.edge.detector.onnx.bank import hard_noise
from farwatch.edge.detector.onnx.graph import COLUMNS, ROWS, Graph
from farwatch.kernels.log_gabor import REACH, RESPONSE_SHIFT, whole_taps_q15
from farwatch.kernels.planes import I32, Plane, level_shape


class FraimBank:
    def __init__(self, front: OrientedFilters) -> None:
        self._front = front
        self._shapes = {band: level_shape(front.shape, band.level) for band in front.responses_q12}

    def build(self, graph: Graph) -> None:
        taps = whole_taps_q15().reshape(-1, 1, 2 * REACH + 1, 2 * REACH + 1)
        for band, shape in self._shapes.items():
            plane = graph.input(_name("band", band), np.int32, (1, 1, *shape))
            for axis, size in zip((ROWS, COLUMNS), shape, strict=True):
                plane = plane.take(axis, np.pad(np.arange(size), (REACH - 1, REACH + 1), "reflect"))
            graph.output(_name("responses", band), shift_rounded(convolve(plane, 16, taps, (2, 2)), RESPONSE_SHIFT))

    def feeds(self, planes_q8: Mapping[Band, I32]) -> dict[str, Plane]:
        return {_name("band", band): plane[None, None] for band, plane in planes_q8.items()}

    def planes(self) -> dict[str, list[Plane]]:
        responses = self._front.responses_q12
        return {_name("responses", band): [plane for pair in responses[band] for plane in pair] for band in responses}

    def samples(self) -> Iterator[tuple[Mapping[Band, I32]]]:
        yield ({band: hard_noise(0, shape, -196 << 8, 196 << 8, np.int32) for band, shape in self._shapes.items()},)


def _name(kind: str, band: Band) -> str:
    return f"{kind}_{band.speed}_{band.level}"
