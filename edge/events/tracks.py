"""Detections joined from round to round. Nothing here knows of pixels, thresholds or zones."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.crowd import CROWD_FEATURES, Crowd
from farwatch.edge.events.detections import Detection
from farwatch.edge.events.life import Conditions, Life
from farwatch.kernels import tracking
from farwatch.kernels.tracking import LIKELY_LOGIT, capped

COURSE_FEATURES = 21 + CROWD_FEATURES
LIFE_FEATURES = Life.FEATURES + Conditions.FEATURES
FEATURES = COURSE_FEATURES + LIFE_FEATURES
"""How many numbers describe a track to the judge: its last few seconds, and then its whole life."""

_MOST_TRACKS, _MOST_POINTS = 512, 32
_PATIENCE_ROUNDS, _PATIENCE_S = 2, 2.3  # the longer one is for a likely target: a strobe is dark for up to 2 s
_FOLLOWED_LOGIT, _SLOW_ROUND_S = -1.0, 0.9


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
    def __init__(self, number: int, detection: Detection, surprise: float, now: float) -> None:
        self.number, self.detection, self.origin = number, detection, detection.place
        self.first_seen_at = self.seen_at = now
        self.trail, self.detections, self.missed_rounds = Trail(detection.place), 1, 0
        self.velocity = 0j
        """Pixels a second."""
        self.extent = detection.extent
        """Smoothed, so that a glimpse of a part does not shrink it."""
        self.travel_px = 0.0
        """The furthest that it has been from its origin."""
        self.confidence = -math.inf
        """The network's log-odds that this is a target. 0 is enough at the default threshold."""
        self.features: NDArray[np.float32] | None = None
        """What the judge was told in this round, if the track was worth judging."""
        self.life = Life(detection, capped(detection.logit), surprise)
        self.is_lost = False
        self.lately = self._usually = self._before = self._best = capped(detection.logit)
        self._sum = self.lately
        self._rounds, self._length_px, self._gap_s, self._gap_rounds = 1, 0.0, 0.0, 1
        self._stray_px = self._usual_stray_px = self._usual_misstep_px = self._unlikeness = 0.0

    @property
    def is_likely(self) -> bool:
        return self.lately > LIKELY_LOGIT

    @property
    def size(self) -> float:
        return max(self.extent.real, self.extent.imag)

    def expected(self, now: float) -> complex:
        if self.detections == 1:
            return self.detection.place + self.detection.step * max(self.missed_rounds, 1)
        return self.detection.place + self.velocity * (now - self.seen_at)

    def extend(self, detection: Detection, surprise: float, now: float) -> None:
        last, logit = self.detection, capped(detection.logit)
        stride, self._gap_s, self._gap_rounds = detection.place - last.place, now - self.seen_at, self.missed_rounds
        weight = max(1 / self.detections, 0.25)
        self._stray_px = abs(detection.place - self.expected(now))
        self._usual_stray_px += max(1 / max(self.detections - 1, 1), 0.25) * (self._stray_px - self._usual_stray_px)
        self._usual_misstep_px += weight * (abs(stride / self._gap_rounds - detection.step) - self._usual_misstep_px)
        unlikeness = tracking.unlikeness(last.size, last.shade, detection.size, detection.shade)
        self._unlikeness += weight * (unlikeness - self._unlikeness)
        self.velocity += max(weight, 0.4) * (stride / self._gap_s - self.velocity)
        self.extent += (0.4 if logit >= self._usually - 2 else 0.05) * (detection.extent - self.extent)

        self.detections, self._rounds = self.detections + 1, self._rounds + self._gap_rounds
        self._before, self._best = capped(last.logit), max(self._best, logit)
        self.lately += 0.4 * (logit - self.lately)
        self._usually += max(1 / self.detections, 0.12) * (logit - self._usually)
        self._sum = 0.9**self._gap_rounds * self._sum + logit
        self._length_px += abs(stride)
        self.travel_px = max(self.travel_px, abs(detection.place - self.origin))
        self.trail.extend(detection.place)
        self.life.extend(detection, logit, surprise, stride, self._gap_s)
        self.detection, self.seen_at, self.missed_rounds = detection, now, 0
        self.confidence, self.features = -math.inf, None

    def course_features(self) -> list[float]:
        """Each is of the order of 1. Counts and lengths are capped where the training clips end."""
        zoom, stride_px = self.detection.zoom, abs(self.velocity) * self._gap_s
        logits = capped(self.detection.logit), self._before, self.lately, self._usually, self._best, self._sum / 5
        lengths = min(self.travel_px, 200 * zoom), self.size, stride_px, self._stray_px, self._usual_stray_px
        return [
            *(logit / 4 for logit in logits),
            *(math.log1p(length / zoom) / 2 for length in (*lengths, self._usual_misstep_px)),
            math.log(min(self.detections, 30)) / 2,
            1 / self.detections,
            self.detections / self._rounds,
            math.log(self._gap_rounds),
            math.log(min(max(self._gap_s / self._gap_rounds, 0.15), 3)) / 2,
            self.travel_px / (self._length_px + 4 * zoom),
            self._usual_stray_px / (stride_px + 2 * zoom),
            self._unlikeness,
            math.asinh(self.detection.shade / 30),
        ]


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._numbers, self._crowd, self._round_at = itertools.count(), Crowd(), -math.inf
        self.conditions = Conditions()

    def update(self, detections: Sequence[Detection], now: float) -> list[Track]:
        """Take one round, and return the track of each detection. `now` must rise."""
        for track in self.tracks:
            track.missed_rounds += 1
        seen: dict[int, Track] = {}
        surprises = [self.conditions.surprise_of(detection.score) for detection in detections]
        for track, index in self._pairs(detections, now):
            if track.missed_rounds and index not in seen:
                track.extend(detections[index], surprises[index], now)
                seen[index] = track
        for index, detection in enumerate(detections):
            if index not in seen:
                seen[index] = Track(next(self._numbers), detection, surprises[index], now)
                self.tracks.append(seen[index])
        self.tracks.sort(key=lambda track: -track.lately)
        for rank, track in enumerate(self.tracks):
            is_awaited = track.is_likely and now - track.seen_at < _PATIENCE_S
            track.is_lost = rank >= _MOST_TRACKS or (track.missed_rounds > _PATIENCE_ROUNDS and not is_awaited)
        self.tracks, self._round_at = [track for track in self.tracks if not track.is_lost], now
        self._crowd.add([(track.number, track.detection, track.detections == 1) for track in seen.values()])
        return [seen[index] for index in range(len(detections))]

    def describe(self, seen: Sequence[Track]) -> list[Track]:
        """Give `features` to those of the tracks that are worth judging, and return them."""
        likely = [track for track in seen if track.detections > 1 and track.is_likely]
        if likely:
            courses = [track.course_features() for track in likely]
            crowds = self._crowd.around([track.detection for track in likely], [track.number for track in likely])
            lives = [track.life.features(track.extent, track.travel_px) for track in likely]
            conditions = [self.conditions.features(track.size, track.lately) for track in likely]
            rows = np.hstack([courses, crowds, lives, conditions], dtype=np.float32)
            for track, features in zip(likely, rows, strict=True):
                track.features = features
        return likely

    def awaited(self) -> list[Track]:
        """The tracks that are worth a look with or without a peak, the likeliest first."""
        recent = (track for track in self.tracks if track.missed_rounds <= _PATIENCE_ROUNDS)
        return [track for track in recent if track.lately > _FOLLOWED_LOGIT]

    def _pairs(self, detections: Sequence[Detection], now: float) -> list[tuple[Track, int]]:
        """Every track with each detection that could continue it, the likeliest pair first."""
        if not (self.tracks and detections):
            return []
        rows = [
            (
                last.place,
                track.expected(now),
                last.size,
                last.shade,
                track.lately,
                track.detections,
                track.missed_rounds,
            )
            for track in self.tracks
            for last in [track.detection]
        ]
        tracks, seen = np.array(rows, tracking.TRACK), np.array([*detections], tracking.DETECTION)
        costs = np.empty((tracks.size, seen.size))
        tracking.pairing_costs(tracks, seen, now - self._round_at >= _SLOW_ROUND_S, costs)
        possible = np.flatnonzero(costs < np.inf)
        pairs = (divmod(pair, seen.size) for pair in possible[costs.take(possible).argsort(kind="stable")].tolist())
        return [(self.tracks[row], column) for row, column in pairs]
