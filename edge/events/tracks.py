"""Detections joined from round to round. Nothing here knows of pixels, thresholds or zones."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.crowd import CROWD_FEATURES, Crowd
from farwatch.edge.events.detections import Detection

FEATURES = 21 + CROWD_FEATURES
"""How many numbers describe a track to the network."""

_MOST_TRACKS, _MOST_POINTS = 512, 32
_PATIENCE_ROUNDS, _PATIENCE_S = 2, 2.3  # the longer one is for a likely target: a strobe is dark for up to 2 s
_LIKELY_LOGIT, _FOLLOWED_LOGIT = -1.5, -1.0
_SLACK_PX = 8.0
_JUMP_PX, _JUMP_SIZES, _SLOW_ROUND_S = 110.0, 3.0, 0.9
_SURE_LOGIT = 8.0


class Route:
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
    def __init__(self, number: int, detection: Detection, now: float) -> None:
        self.number, self.detection, self.origin = number, detection, detection.place
        self.first_seen_at = self.seen_at = now
        self.route, self.detections, self.missed_rounds = Route(detection.place), 1, 0
        self.velocity = 0j
        """Pixels a second."""
        self.extent = detection.extent
        """Smoothed, so that a glimpse of a part does not shrink it."""
        self.travel_px = 0.0
        """The furthest that it has been from its origin."""
        self.confidence = -math.inf
        """The network's log-odds that this is a target. 0 is enough at the default threshold."""
        self.is_lost = False
        self.lately = self._usually = self._before = self._best = _capped(detection.logit)
        self._sum = self.lately
        self._rounds, self._length_px, self._gap_s, self._gap_rounds = 1, 0.0, 0.0, 1
        self._stray_px = self._usual_stray_px = self._usual_misstep_px = self._unlikeness = 0.0

    @property
    def is_likely(self) -> bool:
        return self.lately > _LIKELY_LOGIT

    def expected(self, now: float) -> complex:
        if self.detections == 1:
            return self.detection.place + self.detection.step * max(self.missed_rounds, 1)
        return self.detection.place + self.velocity * (now - self.seen_at)

    def extend(self, detection: Detection, now: float) -> None:
        last, logit = self.detection, _capped(detection.logit)
        stride, self._gap_s, self._gap_rounds = detection.place - last.place, now - self.seen_at, self.missed_rounds
        weight = max(1 / self.detections, 0.25)
        self._stray_px = abs(detection.place - self.expected(now))
        self._usual_stray_px += max(1 / max(self.detections - 1, 1), 0.25) * (self._stray_px - self._usual_stray_px)
        self._usual_misstep_px += weight * (abs(stride / self._gap_rounds - detection.step) - self._usual_misstep_px)
        unlikeness = float(_unlikeness(last.size, last.shade, detection.size, detection.shade))
        self._unlikeness += weight * (unlikeness - self._unlikeness)
        self.velocity += max(weight, 0.4) * (stride / self._gap_s - self.velocity)
        self.extent += (0.4 if logit >= self._usually - 2 else 0.05) * (detection.extent - self.extent)

        self.detections, self._rounds = self.detections + 1, self._rounds + self._gap_rounds
        self._before, self._best = _capped(last.logit), max(self._best, logit)
        self.lately += 0.4 * (logit - self.lately)
        self._usually += max(1 / self.detections, 0.12) * (logit - self._usually)
        self._sum = 0.9**self._gap_rounds * self._sum + logit
        self._length_px += abs(stride)
        self.travel_px = max(self.travel_px, abs(detection.place - self.origin))
        self.route.extend(detection.place)
        self.detection, self.seen_at, self.missed_rounds, self.confidence = detection, now, 0, -math.inf

    def features(self) -> list[float]:
        """Each is of the order of 1. Counts and lengths are capped where the training takes end."""
        size, stride_px = max(self.extent.real, self.extent.imag), abs(self.velocity) * self._gap_s
        logits = _capped(self.detection.logit), self._before, self.lately, self._usually, self._best, self._sum / 5
        lengths = min(self.travel_px, 200), size, stride_px, self._stray_px, self._usual_stray_px
        return [
            *(logit / 4 for logit in logits),
            *(math.log1p(length) / 2 for length in (*lengths, self._usual_misstep_px)),
            math.log(min(self.detections, 30)) / 2,
            1 / self.detections,
            self.detections / self._rounds,
            math.log(self._gap_rounds),
            math.log(min(max(self._gap_s / self._gap_rounds, 0.15), 3)) / 2,
            self.travel_px / (self._length_px + 4),
            self._usual_stray_px / (stride_px + 2),
            self._unlikeness,
            math.asinh(self.detection.shade / 30),
        ]


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._numbers, self._crowd, self._round_at = itertools.count(), Crowd(), -math.inf

    def update(self, detections: Sequence[Detection], now: float) -> list[Track]:
        """Take one round, and return the track of each detection. `now` must rise."""
        for track in self.tracks:
            track.missed_rounds += 1
        seen: dict[int, Track] = {}
        for track, index in self._pairs(detections, now):
            if track.missed_rounds and index not in seen:
                track.extend(detections[index], now)
                seen[index] = track
        for index, detection in enumerate(detections):
            if index not in seen:
                seen[index] = Track(next(self._numbers), detection, now)
                self.tracks.append(seen[index])
        self.tracks.sort(key=lambda track: -track.lately)
        for rank, track in enumerate(self.tracks):
            is_awaited = track.is_likely and now - track.seen_at < _PATIENCE_S
            track.is_lost = rank >= _MOST_TRACKS or (track.missed_rounds > _PATIENCE_ROUNDS and not is_awaited)
        self.tracks, self._round_at = [track for track in self.tracks if not track.is_lost], now
        self._crowd.add([(track.number, track.detection, track.detections == 1) for track in seen.values()])
        return [seen[index] for index in range(len(detections))]

    def describe(self, seen: Sequence[Track]) -> tuple[list[Track], NDArray[np.float32]]:
        """Those of the tracks that are worth judging, and `FEATURES` numbers for each."""
        likely = [track for track in seen if track.detections > 1 and track.is_likely]
        if not likely:
            return [], np.empty((0, FEATURES), np.float32)
        crowds = self._crowd.around([track.detection for track in likely], [track.number for track in likely])
        return likely, np.hstack([[track.features() for track in likely], crowds], dtype=np.float32)

    def expected(self, now: float) -> list[complex]:
        """Where the likeliest targets should be."""
        worth_a_look = (p for p in self.tracks if p.lately > _FOLLOWED_LOGIT and p.missed_rounds <= _PATIENCE_ROUNDS)
        return [track.expected(now) for track in worth_a_look]

    def _pairs(self, detections: Sequence[Detection], now: float) -> list[tuple[Track, int]]:
        """Every track with each detection that could continue it, the likeliest pair first."""
        if not (self.tracks and detections):
            return []
        rows = [(p.detection.place, p.expected(now)) for p in self.tracks]
        last, expected = np.array(rows).T[..., None]
        facts = [(p.detection.size, p.detection.shade, p.lately, p.detections, p.missed_rounds) for p in self.tracks]
        last_size, last_shade, lately, count, rounds = np.array(facts).T[..., None]
        place, step = np.array([(detection.place, detection.step) for detection in detections]).T
        size, shade, logit = np.array([(s.size, s.shade, _capped(s.logit)) for s in detections]).T

        # It is where the track was heading, or the network says that it came from where the track was.
        stray = np.minimum(np.abs(place - expected), np.abs(place - step * rounds - last) + 1)
        cost = stray / (_SLACK_PX + 0.3 * np.minimum(size, last_size) + 0.3 * np.abs(expected - last))
        # With no course to go by, or a long time between frames, a thing that looks the same may have jumped.
        unlikeness = _unlikeness(last_size, last_shade, size, shade)
        may_jump = (count == 1) | (now - self._round_at >= _SLOW_ROUND_S)
        may_jump = may_jump & (np.minimum(lately, logit) > _LIKELY_LOGIT) & (unlikeness < 1)
        jump = np.abs(place - expected) / (_JUMP_PX + _JUMP_SIZES * size)
        is_possible = (cost <= 1) | (may_jump & (jump <= 1))
        cost = np.where(cost <= 1, cost, 2 + jump) + unlikeness / 2 + rounds / 8 + 0.5 / count - (lately + logit) / 10
        tracks, indices = np.nonzero(is_possible)
        order = np.argsort(cost[tracks, indices], kind="stable")
        return [
            (self.tracks[p], index) for p, index in zip(tracks[order].tolist(), indices[order].tolist(), strict=True)
        ]


def _capped(logit: float) -> float:
    return min(max(logit, -_SURE_LOGIT), _SURE_LOGIT)


def _unlikeness(size: Any, shade: Any, other_size: Any, other_shade: Any) -> Any:
    """Of numbers or arrays: 0 for the same looks, and about 1 for three times the size or the opposite shade."""
    by_size = 2 * abs(size - other_size) / (size + other_size + 4)
    return by_size + abs(shade - other_shade) / (abs(shade) + abs(other_shade) + 20)
