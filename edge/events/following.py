"""The second half of a round, which needs no pixels. The daemon and training both run it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import Profile
from farwatch.edge.events.conditions import Conditions
from farwatch.edge.events.detections import Looks, detections_of
from farwatch.edge.events.tracks import Track, Tracker
from farwatch.kernels.history import Places
from farwatch.kernels.network import Floats


class Follower:
    def __init__(self, profile: Profile) -> None:
        self.tracker, self._conditions = Tracker(profile), Conditions()

    def follow(
        self,
        looks: Looks,
        plain_score: float,
        judge: Callable[[Floats], Floats],
        are_wanted: Callable[[Places], NDArray[np.bool_]] | None = None,
    ) -> list[Track]:
        """Return the tracks that were seen, the likeliest first. `judge` gives each row of features a confidence."""
        detections = detections_of(looks, plain_score)
        if are_wanted:
            detections = detections[are_wanted(detections["place"] + looks.shift)]
        seen = self.tracker.update(detections, looks.now)
        self._conditions.update(looks, [track.detection for track in seen])
        if likely := [track for track in seen if track.detections > 1 and track.is_likely]:
            confidences = judge(self.tracker.describe(likely, self._conditions.view))
            for track, confidence in zip(likely, confidences.tolist(), strict=True):
                track.confidence = confidence
        return sorted(seen, key=lambda track: -track.confidence)
