"""What joins a model's front to its graph."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.onnx.graph import Graph
from farwatch.kernels.planes import Plane


class Bank(Protocol):
    """Built as `Bank(front)`. The graph's outputs are copied into the front's own arrays."""

    def build(self, graph: Graph) -> None: ...

    def feeds(self, *arguments: Any) -> dict[str, Plane]:
        """The graph's inputs, from the arguments of `front.update`, which are given in the order of the frames."""

    def planes(self) -> dict[str, list[Plane]]:
        """Where the front keeps the channels of each output and stage."""

    def samples(self) -> Iterator[tuple[Any, ...]]:
        """Arguments of `front.update` that test a provider."""


def hard_noise(seed: int, shape: tuple[int, ...], lowest: int, highest: int, dtype: Any) -> NDArray[Any]:
    """Noise that fills every bit, with a patch at each end of the range, where sums are largest."""
    noise = np.random.default_rng(seed).integers(lowest, highest, shape, dtype, endpoint=True)
    rows, columns = shape[0] // 2, shape[1] // 3
    noise[:rows, :columns], noise[:rows, columns : 2 * columns] = (lowest, highest)[:: 1 if seed % 2 else -1]
    return np.asarray(noise)
