"""Sightings joined from frame to frame. A track is short-sighted: an event bridges the longer gaps."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from farwatch.edge.events.sightings import MAX_SIGHTINGS, Sighting

_MAX_TRACKS = 2 * MAX_SIGHTINGS
_MAX_HISTORY = 512
_MAX_PATH = 32
_SHARPNESS_FRAMES = 15
_PATIENCE_FRAMES, _PATIENCE_S = 2, 1.0
_SLACK_PX = 12  # how far a small target may stray from where it was expected
_FIRST_STEP_PX = 48  # and how much further while its velocity is unknown

HISTORY = np.dtype(
    [("time", float), ("position", complex), ("strength", float), ("size", float), ("box", int, 4), ("misses", int)]
)


class Path:
    """A route of any length in a bounded number of evenly spaced points."""

    def __init__(self, start: complex) -> None:
        self._points, self._latest, self._spacing = [start], start, 2.0

    def extend(self, point: complex) -> None:
        self._latest = point
        if abs(point - self._points[-1]) >= self._spacing:
            self._points.append(point)
            if len(self._points) >= _MAX_PATH:
                self._points, self._spacing = self._points[::2], 2 * self._spacing

    @property
    def points(self) -> list[complex]:
        return self._points + ([self._latest] if self._latest != self._points[-1] else [])


class Track:
    def __init__(self, sighting: Sighting, now: float) -> None:
        self.velocity = 0j
        """Pixels a second."""
        self.claimed = False
        """Whether an event follows it now."""
        self.reported = False
        """Whether it has ever been part of an event."""
        self.beside: str | None = None
        """The id of the event that it was last seen to move with."""
        self.held = False
        """Whether a flood has held it back."""
        self.strayed = False
        """Whether it has been counted as clutter."""
        self.sharpness: deque[float] = deque(maxlen=_SHARPNESS_FRAMES)
        """Of its outline, lately. It is measured only while the track moves like a target."""
        self.sighting, self.seen_at, self.missed_frames = sighting, now, 0
        self._misses = 0
        self.restart()

    def restart(self) -> None:
        """Forget the course so far, which then cannot start another event."""
        self.history = self._row()
        """Newest first."""
        self.first_seen_at, self._origin = self.seen_at, self.sighting.position
        self.path, self.travel_px = Path(self._origin), 0.0

    def extend(self, sighting: Sighting, now: float) -> None:
        measured = (sighting.position - self.sighting.position) / (now - self.seen_at)
        self.velocity += (measured - self.velocity) * max(1 / len(self.history), 0.3)
        self._misses += self.missed_frames - 1
        self.sighting, self.seen_at, self.missed_frames = sighting, now, 0
        history = np.empty(min(len(self.history) + 1, _MAX_HISTORY), HISTORY)
        history[:1], history[1:] = self._row(), self.history[: len(history) - 1]
        self.history = history
        self.path.extend(sighting.position)
        self.travel_px = max(self.travel_px, abs(sighting.position - self._origin))

    def is_lost(self, now: float, most_patience_s: float = math.inf) -> bool:
        overdue = now - self.seen_at > min(_PATIENCE_S, most_patience_s)
        return self.missed_frames > _PATIENCE_FRAMES and (overdue or len(self.history) < 3)

    def expectation(self, now: float) -> tuple[complex, float]:
        """Where the target should be, and how far from there it may be."""
        stride, size = self.velocity * (now - self.seen_at), self.sighting.box.size
        slack = _SLACK_PX + size / 2 + (abs(stride) / 2 if len(self.history) > 1 else _FIRST_STEP_PX + size)
        return self.sighting.position + stride, slack

    def _row(self) -> np.ndarray:
        sighting = self.sighting
        return np.array(
            [(self.seen_at, sighting.position, sighting.strength, sighting.box.size, sighting.box, self._misses)],
            HISTORY,
        )


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []

    def update(self, sightings: Sequence[Sighting], now: float) -> list[Track]:
        """Return the tracks seen in this frame, strongest first. `now` must rise."""
        for track in self.tracks:
            track.missed_frames += 1
        unmatched = dict(enumerate(sightings))
        for track, index in self._pairs(sightings, now):
            if track.missed_frames and index in unmatched:
                track.extend(unmatched.pop(index), now)
        self.tracks = [track for track in self.tracks if not track.is_lost(now)]
        self.tracks += [Track(sighting, now) for sighting in unmatched.values()]
        self.tracks.sort(key=lambda track: (not track.claimed, track.missed_frames))
        for track in self.tracks[_MAX_TRACKS:]:
            track.missed_frames += _PATIENCE_FRAMES  # so that whoever holds it sees it lost, and lets go
        del self.tracks[_MAX_TRACKS:]
        return sorted((track for track in self.tracks if not track.missed_frames), key=lambda t: -t.sighting.strength)

    def _pairs(self, sightings: Sequence[Sighting], now: float) -> list[tuple[Track, int]]:
        """Every track with each sighting in its reach, the likeliest pair first."""
        if not (self.tracks and sightings):
            return []
        expected, slack = map(np.array, zip(*(track.expectation(now) for track in self.tracks), strict=True))
        reach = slack[:, None] + np.array([sighting.box.size / 2 for sighting in sightings])
        strays = np.abs(expected[:, None] - np.array([sighting.position for sighting in sightings])) / reach
        pairs = np.argwhere(strays <= 1).tolist()

        def cost(pair: list[int]) -> float:
            # An old track chooses before a new one, and a bright target does not swap with a faint speck.
            track, sighting = self.tracks[pair[0]], sightings[pair[1]]
            unlikeness = abs(math.log(sighting.strength / track.sighting.strength))
            return float(strays[pair[0], pair[1]]) + unlikeness / 4 + 1 / len(track.history)

        return [(self.tracks[track], sighting) for track, sighting in sorted(pairs, key=cost)]
