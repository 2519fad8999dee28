"""What an entry in the table of kernels is made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from farwatch.tools.parity.tolerance import EXACT, Tolerance, Worst

Shape = tuple[int, int]
Random = np.random.Generator


class Trial(NamedTuple):
    """One kernel with its inputs."""

    run: Callable[[], object]
    """Calls the kernel and nothing else, so that it can be timed."""
    result: Callable[[], ArrayLike]
    """What one `run` left, in real units."""
    expected: Callable[[], ArrayLike]


class Case(NamedTuple):
    build: Callable[[Random, Shape], Trial]
    tolerance: Tolerance = EXACT

    def check(self, worst: Worst, seed: int, shape: Shape) -> None:
        trial = self.build(np.random.default_rng(seed), shape)
        expected = trial.expected()  # first, because some kernels work in place
        trial.run()
        worst.compare(trial.result(), expected)


def hard_values(random: Random, shape: tuple[int, ...], lowest: int, highest: int, dtype: DTypeLike) -> NDArray[Any]:
    """Patches of what provokes overflow and cancellation: both ends, both ends mixed, small values, and near-flat."""
    span = highest - lowest
    kinds = [
        np.full(shape, lowest),
        np.full(shape, highest),
        random.choice([lowest, highest], shape),
        np.where(np.indices(shape)[random.integers(len(shape))] % 2, lowest, highest),
        random.integers(lowest, highest, shape, endpoint=True),
        lowest + np.floor((span + 1.0) ** random.random(shape)) - 1,
        np.clip(random.integers(lowest, highest) + random.normal(0, span / 300, shape).round(), lowest, highest),
    ]
    patch = np.indices(shape[:2]) // 12
    choice = random.integers(len(kinds), size=patch.max(axis=(1, 2)) + 1)[tuple(patch)]
    return np.ascontiguousarray(np.choose(choice.reshape(shape[:2] + (1,) * (len(shape) - 2)), kinds), dtype)
