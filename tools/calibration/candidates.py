"""How many confirmed events each of some candidate thresholds gives, from one pass of the detector."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.events.finder import EventFinder, Findings
from farwatch.edge.events.strictness import threshold_of
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.system.clock import WallTime

FACTORS = tuple(2 ** (half_octaves / 2) for half_octaves in range(-3, 9))
"""The strictness of each candidate, with the profile's default as 1."""

ANY_HOUR = WallTime(datetime.fromtimestamp(0, timezone.utc), trusted=False)
"""Schedules give way to a clock that is not trusted, so all of the footage counts."""


@dataclass
class Candidate:
    factor: float
    events: int = 0
    """That were confirmed, with those that a flood held back."""
    flooded: bool = False
    first: tuple[float, Box] | None = None
    """When and where its first event was confirmed."""

    def count(self, found: Findings, time: float) -> None:
        confirmed = [
            change.event
            for change in found.changes
            if change.confirms or (change.type == "start" and change.event.is_confirmed)
        ]
        self.events += len(confirmed) + sum(news.held_back for news in found.news if news.type == "flood_over")
        self.flooded |= bool(found.news)
        if confirmed and not self.first:
            self.first = time, confirmed[0].box


@dataclass(frozen=True)
class Counts:
    candidates: list[Candidate]
    """Lowest first."""
    seconds: float
    """Of footage in which an event could have started."""


def threshold_at(factor: float, settings: WatchSettings) -> float:
    profile = PROFILES[settings.detector.profile]
    excess = threshold_of(factor, profile) - profile.resting
    return round(profile.resting + excess, 2 - math.floor(math.log10(excess)))


def count_events(frames: Iterable[Frame], fps: float, settings: WatchSettings) -> Counts:
    pipeline = Pipeline(settings, fps=fps, clock=lambda _: ANY_HOUR)
    candidates, seconds, time = [Candidate(factor) for factor in FACTORS], 0.0, 0.0
    finders: list[tuple[Candidate, EventFinder]] = []

    def close_finders() -> None:
        for candidate, finder in finders:
            candidate.count(finder.end_all("interrupted"), time)
        finders.clear()

    for frame in frames:
        step, elapsed, time = pipeline.process(frame), frame.time - time, frame.time
        if pipeline.detector.learning or step.sight.state == "blind":
            close_finders()
            continue
        if not finders:
            finders += [
                (r, EventFinder(pipeline.detector, settings, threshold_at(r.factor, settings))) for r in candidates
            ]
        seconds += min(elapsed, max(5 / fps, 1))  # an outage is no footage
        for candidate, finder in finders:
            candidate.count(finder.update(step.round, ANY_HOUR) if step.round else Findings(), time)
    close_finders()
    return Counts(candidates, seconds)
