"""What else has looked like a target lately, and how near. One drop on the glass could be a person. Fifty cannot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.detections import LEAST_LOGIT, Detection

_RADII_PX = np.array([32, 96, 288], np.float32)  # beyond the last, a tree in one corner deafens nothing
_KINDS = 4  # faint, doubtful, sure, and the first of a track
_REMEMBERED, _KEPT_A_ROUND = 2048, 0.96
CROWD_FEATURES = _KINDS * len(_RADII_PX) + 1


class Crowd:
    def __init__(self) -> None:
        self._places, self._kinds = np.zeros(_REMEMBERED, np.complex64), np.zeros((_REMEMBERED, _KINDS), np.float32)
        self._rounds, self._tracks = np.zeros((2, _REMEMBERED), np.int64)
        self._round = self._count = 0

    def add(self, round_: Sequence[tuple[int, Detection, bool]]) -> None:
        """Each detection comes with its track's number, and whether it begins that track."""
        self._round += 1
        for track, detection, is_first in round_:
            if (logit := detection.logit) > LEAST_LOGIT:
                slot, self._count = self._count % _REMEMBERED, self._count + 1
                self._places[slot], self._rounds[slot], self._tracks[slot] = detection.place, self._round, track
                self._kinds[slot] = logit <= -1, -1 < logit <= 2, logit > 2, is_first and logit > -1

    def around(self, detections: Sequence[Detection], tracks: Sequence[int]) -> NDArray[np.float32]:
        """How often other tracks have had each kind of detection within each radius, and how well that is known."""
        known = slice(min(self._count, _REMEMBERED))
        weights = _KEPT_A_ROUND ** (self._round - self._rounds[known]).astype(np.float32)
        rounds = self._round if self._count <= _REMEMBERED else self._round - self._rounds.min() + 1
        memory = 1 - _KEPT_A_ROUND ** int(rounds)
        distances = np.abs(np.array([s.place for s in detections], np.complex64)[:, None] - self._places[known])
        distances[np.array(tracks)[:, None] == self._tracks[known]] = np.inf
        is_near = (distances[:, None] <= _RADII_PX[:, None]).astype(np.float32)
        counts = is_near @ (self._kinds[known] * weights[:, None]) / memory
        return np.column_stack([np.log1p(counts).reshape(len(tracks), -1) / 2, [min(memory, 0.85)] * len(tracks)])
