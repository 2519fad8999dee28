"""One notice in place of a flood of events."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from farwatch.edge.config.events import EventSettings
from farwatch.edge.events.sightings import Survey
from farwatch.edge.events.tracks import Track

_CROWD_PER_OPEN_EVENT = 3  # one target can show as a few patches
_STANDS_OUT = 3.0  # times the crowd's strength
_ERUPTION_FRAMES, _ERUPTION_S = 5, 2.0  # anything briefer is not worth a notice, unless it held an event back
_CALM_S = 10.0
_MASS_SHARE = 0.25  # of the view


class FloodNews(NamedTuple):
    type: Literal["flood", "flood_over"]
    held_back: int


class FloodGate:
    """Events start again the moment there is room. Only the closing notice waits for calm."""

    def __init__(self) -> None:
        self.active = False
        self._starts: deque[float] = deque()
        self._least_strength = 0.0
        self._erupting_frames, self._erupting_since = 0, 0.0
        self._held_back, self._troubled_at = 0, -math.inf
        self._unmassed_at = math.inf

    def observe(self, survey: Survey, rules: EventSettings, now: float) -> None:
        while self._starts and self._starts[0] <= now - 60:
            self._starts.popleft()
        strengths = sorted((sighting.strength for sighting in survey.sightings), reverse=True)
        crowd = max([survey.level, *strengths[_CROWD_PER_OPEN_EVENT * rules.max_open :][:1]])
        if crowd <= 1:
            self._least_strength, self._erupting_frames, self._erupting_since = 0.0, 0, now
            return
        self._least_strength = _STANDS_OUT * crowd
        self._erupting_frames += 1
        if self._erupting_frames >= _ERUPTION_FRAMES and now - self._erupting_since >= _ERUPTION_S:
            self._troubled_at = now

    def observe_masses(self, masses: Sequence[Track], view_pixels: int, now: float) -> None:
        """A dense swarm merges into a few large patches that go nowhere. They give no event, but must not go unsaid."""
        if sum(track.sighting.box.width * track.sighting.box.height for track in masses) < _MASS_SHARE * view_pixels:
            self._unmassed_at = now
        elif now - self._unmassed_at >= _ERUPTION_S:
            for track in masses:
                self.hold(track, now)
        self._unmassed_at = min(self._unmassed_at, now)

    def has_room(self, track: Track, rules: EventSettings, open_events: int) -> bool:
        within_limits = open_events < rules.max_open and len(self._starts) < rules.max_per_minute
        return within_limits and track.sighting.strength >= self._least_strength

    def admit(self, now: float) -> None:
        self._starts.append(now)

    def hold(self, track: Track, now: float) -> None:
        self._held_back += not track.held
        track.held, self._troubled_at = True, now

    def news(self, now: float) -> list[FloodNews]:
        if self._troubled_at == now and not self.active:
            self.active = True
            return [FloodNews("flood", self._held_back)]
        return self.close() if self.active and now - self._troubled_at >= _CALM_S else []

    def close(self) -> list[FloodNews]:
        news = [FloodNews("flood_over", self._held_back)] if self.active else []
        self.active, self._held_back, self._erupting_frames = False, 0, 0
        return news
