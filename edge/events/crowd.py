"""What else has looked like a target lately, and how near. One drop on the glass could be a person. Fifty cannot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.detections import Detection
from farwatch.kernels.tracking import CROWD_KINDS, CROWD_RADII_PX, LEAST_LOGIT, PAST_DETECTION, count_crowds

CROWD_FEATURES = CROWD_KINDS * len(CROWD_RADII_PX) + 1

_REMEMBERED, _KEPT_A_ROUND = 2048, 0.96
_WEIGHTS = np.append(_KEPT_A_ROUND ** np.arange(300), 0)  # by age in rounds


class Crowd:
    def __init__(self) -> None:
        self._past = np.zeros(_REMEMBERED, PAST_DETECTION)
        self._round = self._count = 0

    def add(self, round_: Sequence[tuple[int, Detection, bool]]) -> None:
        """Each detection comes with its track's number, and whether it begins that track."""
        self._round += 1
        for track, detection, is_first in round_:
            if detection.logit > LEAST_LOGIT:
                self._past[self._count % _REMEMBERED] = self._record(track, detection, is_first)
                self._count += 1

    def around(self, detections: Sequence[Detection], tracks: Sequence[int]) -> NDArray[np.float64]:
        """How often other tracks had each kind of detection at this zoom within each radius, and how well known."""
        own = np.array([*map(self._record, tracks, detections)], PAST_DETECTION)
        counts = np.zeros((own.size, len(CROWD_RADII_PX), CROWD_KINDS))
        count_crowds(self._past[: self._count], _WEIGHTS, own, counts)
        forgotten = int(self._past[self._count % _REMEMBERED]["round"]) - 1 if self._count > _REMEMBERED else 0
        memory = 1 - _KEPT_A_ROUND ** (self._round - forgotten)
        features = np.full((own.size, CROWD_FEATURES), min(memory, 0.85))
        features[:, :-1] = np.log1p(counts.reshape(own.size, -1) / memory) / 2
        return features

    def _record(self, track: int, detection: Detection, is_first: bool = False) -> tuple[complex | int, ...]:
        return detection.place, detection.logit, detection.zoom, track, self._round, is_first
