"""From a detector's cells to the starts, updates and ends of events."""

import statistics
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.events.backdrop import Comparison
from farwatch.edge.events.clutter import Clutter
from farwatch.edge.events.confirm import Objection, Run, judge
from farwatch.edge.events.event import Event
from farwatch.edge.events.faintness import faint_strength, followed_strength
from farwatch.edge.events.flood import FloodGate, FloodNews
from farwatch.edge.events.place import Locator
from farwatch.edge.events.sightings import CellMap, PeakFinder
from farwatch.edge.events.tracks import Track, Tracker
from farwatch.edge.events.zones import IGNORED, OPEN_GROUND, ZoneMap
from farwatch.edge.protocol.events import EndReason
from farwatch.edge.system.clock import WallTime

_CLEAR_STRENGTH = 10.0


class Moment(NamedTuple):
    """What there is to know of one frame, apart from its cells."""

    scores: NDArray[np.float64]
    """Of its chips."""
    now: float
    """It must rise."""
    wall: WallTime
    pixels: Comparison
    armed: bool = True


class Change(NamedTuple):
    type: Literal["start", "update", "end"]
    event: Event
    reason: EndReason | None = None


class Rejection(NamedTuple):
    """A track that is no event in this frame. It may yet become one."""

    track: Track
    objection: Objection


@dataclass(slots=True)
class Findings:
    changes: list[Change] = field(default_factory=list)
    news: list[FloodNews] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


class EventFinder:
    """Only reads the cells, so finders with different thresholds can share a detector."""

    def __init__(self, cells: CellMap, settings: WatchSettings, threshold: float, *, explain: bool = False) -> None:
        """With `explain`, ignored zones are followed too, only to say what was rejected there."""
        self._cells, self._explain = cells, explain
        self._tracker, self._ignored_tracker = Tracker(), Tracker()
        self.flood, self._clutter = FloodGate(), Clutter()
        self.events: list[Event] = []
        self.configure(settings, threshold)

    def configure(self, settings: WatchSettings, threshold: float) -> None:
        """Open events carry on."""
        cells = self._cells
        self._rules, self._threshold, self._profile = settings.events, threshold, PROFILES[settings.detector.profile]
        self._followed = followed_strength(self._profile, threshold, self._rules.follow_share)
        self.zones = ZoneMap(settings.zones, cells.width, cells.height, cells.cell_px)
        self.locator = Locator(settings.site, cells.width, cells.height)
        self._spotter = PeakFinder(cells, threshold, self.zones.layers, dict(enumerate(self.zones.sensitivities)))
        self._ignored_spotter = PeakFinder(cells, threshold, self.zones.layers, {IGNORED: 1}) if self._explain else None

    def update(self, moment: Moment) -> Findings:
        """Take the detector's latest cells."""
        scores, now, wall = moment.scores, moment.now, moment.wall
        top_score = float(scores.max())
        # The faint halos of flakes would join them to each other, and to a target.
        survey = self._spotter.survey(top_score, 1.0 if self._clutter.is_snowing(now) else self._followed)
        found = Findings()
        self.flood.observe(survey, self._rules, now)
        seen = self._tracker.update(moment.pixels.unwrapped(survey.sightings), now)
        self._clutter.observe(self._tracker.tracks)
        for track in seen:
            if not track.claimed and (objection := self._consider(track, moment, found)):
                found.rejections.append(Rejection(track, objection))
        for event in tuple(self.events):
            self._carry_on(event, scores, now, found)
        self.flood.observe_masses(self._masses(seen, moment), self._cells.width * self._cells.height, now)
        found.news = self.flood.news(now)
        if self._ignored_spotter:
            sightings = self._ignored_spotter.survey(top_score, self._followed).sightings
            for track in self._ignored_tracker.update(sightings, now):
                if isinstance(
                    judge(track, self._rules, OPEN_GROUND, wall, self._faint(OPEN_GROUND), self.locator), Run
                ):
                    found.rejections.append(Rejection(track, "zone"))
        return found

    def end_all(self, reason: EndReason) -> Findings:
        found = Findings([Change("end", event, reason) for event in self.events], self.flood.close())
        self.events, self._tracker, self._ignored_tracker = [], Tracker(), Tracker()
        return found

    def _faint(self, zone: Zone) -> float:
        return faint_strength(self._profile, self._threshold, zone.sensitivity)

    def _consider(self, track: Track, moment: Moment, found: Findings) -> Objection | None:
        now, has_room = moment.now, self.flood.has_room(track, self._rules, len(self.events))
        if track.held and not has_room:  # judged and counted already
            self.flood.hold(track, now)
            return "flood"
        zone = self.zones.rules_at(track.sighting.position)
        run = judge(track, self._rules, zone, moment.wall, self._faint(zone), self.locator)
        if not isinstance(run, Run):
            return run
        if nuisance := self._nuisance(track, run, moment):
            return nuisance
        if resumed := [event for event in self.events if event.could_continue_as(track, run)]:
            nearest = min(resumed, key=lambda event: abs(event.track.sighting.position - track.sighting.position))
            nearest.take_over(track, run)
        elif whole := next((event for event in self.events if event.includes(track, run)), None):
            track.reported, track.beside = True, whole.id
        elif not moment.armed:
            return "disarmed"
        elif not has_room:
            self.flood.hold(track, now)
            return "flood"
        else:
            self.flood.admit(now)
            self.events.append(Event(track, run, now, bar=1.0 if track.sighting.strength > 1 else self._faint(zone)))
            found.changes.append(Change("start", self.events[-1]))
        return None

    def _nuisance(self, track: Track, run: Run, moment: Moment) -> Objection | None:
        """It moves like a target. Could it be something else?"""
        track.sharpness.append(moment.pixels.sharpness(track.sighting.peak))
        # What was a broad patch a moment ago may have passed over a twig, so one sharp look is not enough.
        doubtful = len(track.sharpness) == 1 and track.history["size"].max() > 3 * track.sighting.box.size
        if (0 if doubtful else statistics.median_low(track.sharpness)) < self._rules.min_sharpness:
            return "light"
        if self._clutter.is_snow(track, run.velocity, self._tracker.tracks):
            self.flood.hold(track, moment.now)
            return "flood"
        if run.is_unbroken:
            return None
        strength = statistics.median(run.strengths.tolist())
        if strength < _CLEAR_STRENGTH and moment.pixels.was_restless(track.sighting.position):
            return "clutter"
        return "clutter" if self._clutter.surrounds(track, strength) else None

    def _masses(self, tracks: list[Track], moment: Moment) -> list[Track]:
        """The large, strong patches that are neither part of an event nor light."""
        least_px = min(self._cells.width, self._cells.height) / 4
        large = (t for t in tracks if not t.reported and t.sighting.strength > 1 and t.sighting.box.size >= least_px)
        return [track for track in large if moment.pixels.sharpness(track.sighting.peak) >= self._rules.min_sharpness]

    def _carry_on(self, event: Event, scores: NDArray[np.float64], now: float, found: Findings) -> None:
        in_sight = not event.track.missed_frames
        if in_sight:
            event.follow(self._rules, scores)
            event.zones.update(dict.fromkeys(self.zones.names_at(event.track.sighting.position)))
        if reason := event.end_reason(self._rules, (self._cells.width, self._cells.height), now):
            self.events.remove(event)
            event.release()
            found.changes.append(Change("end", event, reason))
        elif (
            in_sight
            and event.track.sighting.strength > event.bar
            and now - event.announced_at >= self._rules.update_s - 1e-6
        ):
            event.announced_at, event.updates = now, event.updates + 1
            found.changes.append(Change("update", event))
