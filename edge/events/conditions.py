"""What the judge is told of the view as a whole.

Shake makes specks flicker, new light leaves glare and ghosts, and one flake among many is no bird.
"""

import math
from collections.abc import Sequence

import numpy as np

from farwatch.edge.events.detections import Detection, Looks
from farwatch.kernels.detections import LIKELY_LOGIT, Numbers, capped

_MEMORY_OF_SPECKS = 0.08  # the weight of the newest round
_MEMORY_OF_OTHERS = 0.02  # the least weight of the newest detection
_FADING = 0.8  # what is left of a shake or a change of light after a round
_SPECK_PX = 7


class Conditions:
    def __init__(self) -> None:
        self._shift: complex | None = None
        self._shake_px = self._share_relit = self._most_relit = 0.0
        self._specks = self._usual_specks = self._things = 0.0
        self._usual_log_size, self._usual_logit, self._seen = 0.0, 0.0, 0

    def update(self, looks: Looks, detections: Sequence[Detection]) -> None:
        shake_px = 0 if self._shift is None else min(abs(looks.shift - self._shift), 20)
        self._shift, self._shake_px = looks.shift, max(_FADING * self._shake_px, shake_px)
        self._share_relit, self._most_relit = looks.share_relit, max(_FADING * self._most_relit, looks.share_relit)
        self._things = self._specks = 0
        for detection in detections:
            if detection.logit > LIKELY_LOGIT:
                size = detection.size
                self._seen += 1
                self._things += 1
                self._specks += size < _SPECK_PX
                weight = max(1 / self._seen, _MEMORY_OF_OTHERS)
                self._usual_log_size += weight * (math.log1p(size) - self._usual_log_size)
                self._usual_logit += weight * (capped(detection.logit) - self._usual_logit)
        self._usual_specks += _MEMORY_OF_SPECKS * (self._specks - self._usual_specks)

    @property
    def view(self) -> Numbers:
        """As `track_features.describe` takes it."""
        counts = self._shake_px, self._specks, self._usual_specks, self._things
        squashed = [math.log1p(min(count, 30)) / 2 for count in counts]
        return np.array([*squashed, self._share_relit, self._most_relit, self._usual_log_size, self._usual_logit])
