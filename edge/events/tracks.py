"""Detections joined from round to round. Nothing here knows of pixels, thresholds or zones."""

import math
from collections.abc import Sequence

import numpy as np

from farwatch.edge.config.profiles import Profile
from farwatch.edge.events.detections import Detection
from farwatch.kernels import track_features, tracking
from farwatch.kernels.detections import LIKELY_LOGIT, Numbers, Records, size_of
from farwatch.kernels.history import Places
from farwatch.kernels.network import Floats

_MOST_POINTS, _REMEMBERED_DETECTIONS = 32, 2048
_SLOW_ROUND_S = 0.9


class Trail:
    """A way of any length in a bounded number of evenly spaced points."""

    def __init__(self, start: complex) -> None:
        self._points, self._latest, self._spacing = [start], start, 2.0

    def extend(self, point: complex) -> None:
        self._latest = point
        if abs(point - self._points[-1]) >= self._spacing:
            self._points.append(point)
            if len(self._points) >= _MOST_POINTS:
                self._points, self._spacing = self._points[::2], 2 * self._spacing

    @property
    def points(self) -> list[complex]:
        return self._points + ([self._latest] if self._latest != self._points[-1] else [])


class Track:
    """What the events need of a track, as of its latest detection."""

    detections: int
    velocity: complex
    """Pixels a second."""
    extent: complex
    """Smoothed, so that a glimpse of a part does not shrink it."""
    travel_px: float
    """The furthest that it has been from its origin."""
    lately: float
    """The mean of its last few logits."""

    def __init__(self, states: Records, slot: int, number: int, detection: Detection, now: float) -> None:
        self._states, self.slot, self.number = states, slot, number
        self.detection, self.origin, self.trail = detection, detection.place, Trail(detection.place)
        self.first_seen_at = self.seen_at = now
        self.confidence = -math.inf
        """The judge's log-odds that this is a target. 0 is enough at the default threshold."""

    @property
    def is_lost(self) -> bool:
        return bool(self._states[self.slot]["number"] != self.number)

    @property
    def is_likely(self) -> bool:
        return self.lately > LIKELY_LOGIT

    @property
    def is_worth_judging(self) -> bool:
        return self.detections > 1 and self.is_likely

    @property
    def size(self) -> float:
        return size_of(self.extent)


class Tracker:
    def __init__(self, profile: Profile) -> None:
        self._surprise_scale = float(profile.resting), float(profile.least), float(profile.threshold)
        self._states, self._used = np.zeros(tracking.MOST_TRACKS, tracking.TRACK), 0
        self._tracks: dict[int, Track] = {}
        """By slot."""
        self._past, self._past_count = np.zeros(_REMEMBERED_DETECTIONS, track_features.PAST_DETECTION), 0
        self._round, self._round_at, self._next_number = 0, -math.inf, 1

    def awaited(self, now: float) -> tuple[Places, Numbers]:
        """The places and sizes of the tracks that are worth a look with or without a peak, the likeliest first."""
        return tracking.awaited(self._states[: self._used], float(now))

    def update(self, detections: Records, now: float) -> list[Track]:
        """Take one round, and return the track of each detection. `now` must rise."""
        states, sightings, now = self._states, np.empty(detections.size, tracking.SIGHTING), float(now)
        costs = np.empty((self._used, detections.size))
        tracking.pairing_costs(states[: self._used], detections, now, now - self._round_at >= _SLOW_ROUND_S, costs)
        (possible,) = (costs.ravel() < np.inf).nonzero()
        pairs = possible[costs.take(possible).argsort(kind="stable")]
        first_number, self._next_number = self._next_number, self._next_number + detections.size
        room = states[: self._used + detections.size]
        self._used = tracking.advance(room, detections, pairs, self._surprise_scale, now, first_number, sightings)
        self._round, self._round_at = self._round + 1, now
        self._past_count = track_features.remember(states, sightings, self._round, self._past, self._past_count)

        seen: list[Track] = []
        for fields, (slot, count, *course) in zip(detections.tolist(), sightings.tolist(), strict=True):
            detection = Detection(*fields)
            if count == 1:
                self._tracks[slot] = Track(states, slot, first_number + len(seen), detection, now)
            track = self._tracks[slot]
            track.detection, track.detections, track.seen_at, track.confidence = detection, count, now, -math.inf
            track.velocity, track.extent, track.travel_px, track.lately = course
            track.trail.extend(detection.place)
            seen.append(track)
        return seen

    def describe(self, tracks: Sequence[Track], view: Numbers) -> Floats:
        slots = np.array([track.slot for track in tracks], np.intp)
        features = np.empty((slots.size, track_features.FEATURES), np.float32)
        track_features.describe(self._states, slots, view, features)
        track_features.count_crowds(self._states, slots, self._round, self._past, self._past_count, features)
        return features
