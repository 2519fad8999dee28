"""The front of the `fraim` profiles: the oriented filters, on bands that the kernels have filtered in time."""

from collections.abc import Iterator, Mapping

import numpy as np

from farwatch.edge.detector.fraim.bands import Band, OrientedFilters
from farwatch.edge.detector.onnx.arithmetic import convolve, shift_rounded
from farwatch.edge.detector.onnx.bank import hard_noise
from farwatch.edge.detector.onnx.graph import CHANNELS, COLUMNS, ROWS, Graph, Tensor
from farwatch.kernels.log_gabor import LARGEST_ENERGY_Q15, REACH, RESPONSE_BITS, TURNS, whole_taps_q15
from farwatch.kernels.planes import I16, Plane, level_shape
from farwatch.kernels.temporal import BAND_BITS
from farwatch.kernels.vectors import with_margins

_INPUT_BITS, _OUTPUT_BITS = 8, 12  # of the bands and the responses that other programs see


class FraimBank:
    def __init__(self, front: OrientedFilters) -> None:
        self._front = front
        self._shapes = {band: level_shape(front.shape, band.level) for band in front.energies_q15}

    def build(self, graph: Graph) -> None:
        taps = whole_taps_q15().reshape(-1, 1, 2 * REACH + 1, 2 * REACH + 1)
        for band, shape in self._shapes.items():
            plane = graph.input(_name("band", band), np.int32, (1, 1, *shape))
            plane = shift_rounded(plane, _INPUT_BITS - BAND_BITS)
            for axis, size in zip((ROWS, COLUMNS), shape, strict=True):
                plane = plane.take(axis, np.pad(np.arange(size), (REACH - 1, REACH + 1), "reflect"))
            responses = convolve(plane, 8 + BAND_BITS, taps, (2, 2))
            graph.output(_name("responses", band), shift_rounded(responses, RESPONSE_BITS - _OUTPUT_BITS))
            even, odd = (responses.take(CHANNELS, np.arange(part, len(taps), 2)) for part in range(2))
            graph.output(_name("energies", band), _magnitude(even, odd))

    def feeds(self, planes_q5: Mapping[Band, I16]) -> dict[str, Plane]:
        return {
            _name("band", band): plane[None, None].astype(np.int32) << _INPUT_BITS - BAND_BITS
            for band, plane in planes_q5.items()
        }

    def planes(self) -> dict[str, list[Plane]]:
        return {_name("energies", band): [*energies] for band, energies in self._front.energies_q15.items()}

    def samples(self) -> Iterator[tuple[Mapping[Band, I16]]]:
        most_q5 = 196 << BAND_BITS
        noise = {band: hard_noise(0, shape, -most_q5, most_q5, np.int16) for band, shape in self._shapes.items()}
        yield ({band: with_margins(plane) for band, plane in noise.items()},)


def _magnitude(even: Tensor, odd: Tensor) -> Tensor:
    """`log_gabor.magnitude`."""
    even, odd = abs(even), abs(odd)
    along, aside = even.at_least(odd), even.at_most(odd)
    for turn in range(1, TURNS):
        along, aside = along + aside.over(1 << turn), abs(aside - along.over(1 << turn))
    along += aside.over(1 << TURNS)
    length_q15 = shift_rounded(along - along.over(8) - along.over(64), RESPONSE_BITS - 15, signed=False)
    return length_q15.at_most(LARGEST_ENERGY_Q15)


def _name(kind: str, band: Band) -> str:
    return f"{kind}_{band.speed}_{band.level}"
