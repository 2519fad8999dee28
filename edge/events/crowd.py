"""What else has looked like a target lately, and how near. One drop on the glass could be a person. Fifty cannot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.sightings import LEAST_LOGIT, Sighting

_RADII_PX = np.array([32, 96, 288], np.float32)  # beyond the last, a tree in one corner deafens nothing
_KINDS = 4  # faint, doubtful, sure, and the first of a path
_REMEMBERED, _KEPT_A_ROUND = 2048, 0.96
CROWD_FEATURES = _KINDS * len(_RADII_PX) + 1


class Crowd:
    def __init__(self) -> None:
        self._places, self._kinds = np.zeros(_REMEMBERED, np.complex64), np.zeros((_REMEMBERED, _KINDS), np.float32)
        self._rounds, self._paths = np.zeros((2, _REMEMBERED), np.int64)
        self._round = self._count = 0

    def add(self, round_: Sequence[tuple[int, Sighting, bool]]) -> None:
        """Each sighting comes with its path's number, and whether it begins that path."""
        self._round += 1
        for path, sighting, is_first in round_:
            if (logit := sighting.logit) > LEAST_LOGIT:
                slot, self._count = self._count % _REMEMBERED, self._count + 1
                self._places[slot], self._rounds[slot], self._paths[slot] = sighting.place, self._round, path
                self._kinds[slot] = logit <= -1, -1 < logit <= 2, logit > 2, is_first and logit > -1

    def around(self, sightings: Sequence[Sighting], paths: Sequence[int]) -> NDArray[np.float32]:
        """How often other paths have had each kind of sighting within each radius, and how well that is known."""
        known = slice(min(self._count, _REMEMBERED))
        weights = _KEPT_A_ROUND ** (self._round - self._rounds[known]).astype(np.float32)
        rounds = self._round if self._count <= _REMEMBERED else self._round - self._rounds.min() + 1
        memory = 1 - _KEPT_A_ROUND ** int(rounds)
        distances = np.abs(np.array([s.place for s in sightings], np.complex64)[:, None] - self._places[known])
        distances[np.array(paths)[:, None] == self._paths[known]] = np.inf
        is_near = (distances[:, None] <= _RADII_PX[:, None]).astype(np.float32)
        counts = is_near @ (self._kinds[known] * weights[:, None]) / memory
        return np.column_stack([np.log1p(counts).reshape(len(paths), -1) / 2, [min(memory, 0.85)] * len(paths)])
