"""The second half of a round, which needs no pixels. The daemon and training both run it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import Profile
from farwatch.edge.events.conditions import Conditions
from farwatch.edge.events.detections import Looks, detections_of
from farwatch.edge.events.tracks import Track, Tracker
from farwatch.kernels.history import Places
from farwatch.kernels.network import Floats

Wish = Callable[[Places], NDArray[np.bool_]]
"""Says which places of the frame are wanted."""


class Follower:
    def __init__(self, profile: Profile) -> None:
        self.tracker, self._conditions = Tracker(profile), Conditions()

    def follow(
        self, looks: Looks, plain_score: float, judge: Callable[[Floats], Floats], are_wanted: Wish | None = None
    ) -> list[Track]:
        """Return the tracks that were seen, the likeliest first. `judge` gives each row of features a confidence."""
        seen = self.take(looks, plain_score, are_wanted)
        if likely := [track for track in seen if track.is_worth_judging]:
            for track, confidence in zip(likely, judge(self.describe(likely)).tolist(), strict=True):
                track.confidence = confidence
        return sorted(seen, key=lambda track: -track.confidence)

    def take(self, looks: Looks, plain_score: float, are_wanted: Wish | None = None) -> list[Track]:
        """Return the tracks that were seen, unjudged."""
        detections = detections_of(looks, plain_score)
        if are_wanted:
            detections = detections[are_wanted(detections["place"] + looks.shift)]
        seen = self.tracker.update(detections, looks.now)
        self._conditions.update(looks, [track.detection for track in seen])
        return seen

    def describe(self, tracks: Sequence[Track]) -> Floats:
        """What the judge is told of each of these, which were seen in the latest round."""
        return self.tracker.describe(tracks, self._conditions.view)
