"""Which footage each pass of training cuts its clips from."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.tools.train.footage import StoredFootage
from farwatch.tools.train.gathering import GENERATED

_EMPTY_SHARE, _LABELLED_SHARE, _GENERATED_SHARE = 0.62, 0.12, 0.26
_MOST_TARGET_PX = 30_000  # a clip with more than this, summed over its frames, is drawn no more often
_UNFAMILIAR_PASSES = 2  # the model that gathers a pass has not yet learned from the pass before


class Curriculum:
    """Empty footage joins in stages. So the model meets weather that it has never seen, as it will in use.

    The mistakes that it makes there teach the judge when to doubt it. Footage that joins late is drawn more often.
    """

    def __init__(self, footages: Sequence[StoredFootage], sources: Sequence[str], passes: int, joins: Sequence[int]):
        """Footage of one source is alike, and joins together. `joins` are the passes at which the stages begin."""
        self._passes, self._is_empty = passes, np.array([not footage.targets for footage in footages], bool)
        empty_sources = [source for source, is_empty in zip(sources, self._is_empty, strict=True) if is_empty]
        sizes, stages = [0] * len(joins), dict[str, int]()
        for source in sorted(set(empty_sources), key=lambda source: (-empty_sources.count(source), source)):
            stages[source] = sizes.index(min(sizes))
            sizes[stages[source]] += empty_sources.count(source)
        self._joins = np.array([joins[stages.get(source, 0)] for source in sources], int) * self._is_empty
        self._weights = np.array([_weight(footage) for footage in footages], float)

    def unfamiliar(self, number: int) -> NDArray[np.bool_]:
        """For each footage, whether this pass has it while the model that gathers has never seen it."""
        passes_since = number - self._joins
        return np.asarray((self._joins > 0) & (passes_since >= 0) & (passes_since < _UNFAMILIAR_PASSES))

    def weathers(self, number: int) -> list[int]:
        """The empty footage that may be laid over other footage."""
        return np.flatnonzero(self._is_empty & (self._joins <= number)).tolist()

    def draw(self, number: int, count: int, random: np.random.Generator) -> list[int]:
        unfamiliar = self.unfamiliar(number)
        empty = unfamiliar if unfamiliar.any() else self._is_empty & (self._joins <= number)
        kinds = (empty / (self._passes - self._joins), _EMPTY_SHARE), (~self._is_empty, _LABELLED_SHARE)
        chances = np.zeros(len(self._weights))
        for weights, share in ((self._weights * kind, share) for kind, share in kinds):
            chances += share * weights / weights.sum() if weights.any() else 0
        chances = np.append(chances, _GENERATED_SHARE)
        indices = [*range(len(self._weights)), GENERATED]
        return [int(index) for index in random.choice(indices, count, p=chances / chances.sum())]


def _weight(footage: StoredFootage) -> float:
    if not footage.targets:
        return float(math.prod(footage.open().pictures.shape) ** 0.25)
    target_px = sum((target.outline or target.label).size for _, target in footage.open().appearances)
    return min(target_px, _MOST_TARGET_PX)
