"""From judged tracks to the starts, updates and ends of events."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.events.event import Event
from farwatch.edge.events.flood import FloodGate, FloodNews, strength_of_blocks
from farwatch.edge.events.place import Locator
from farwatch.edge.events.second_look import Interest, Round
from farwatch.edge.events.strictness import (
    least_score,
    strictness_met,
    strictness_of,
    threshold_of,
)
from farwatch.edge.events.tracks import Track
from farwatch.edge.events.zones import ZoneMap
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import EndReason
from farwatch.edge.system.clock import WallTime

Objection = Literal["clutter", "score", "travel", "size", "schedule", "zone", "disarmed", "flood", "possible"]
"""Why a track is no event, or no confirmed one, in the order of asking."""
OBJECTIONS: dict[Objection, str] = {
    "possible": "It was an event, but was never confirmed, so by default nobody was told.",
    "flood": "Too much was happening at once, so it was held back.",
    "disarmed": "The camera was disarmed.",
    "zone": "It looked like a target, but in a zone that is ignored.",
    "schedule": "It looked like a target, but outside its zone's schedule.",
    "size": "It looked like a target, but was too small or too large for its zone.",
    "travel": "It looked like a target, but moved less than min_travel_px, or stayed where its last event ended.",
    "score": "It would be an event at the default threshold, but not at this one.",
    "clutter": "It was surprising, but the second look took it for weather, leaves, water or light.",
}
"""In words, from the nearest miss to the furthest."""

_WORTH_A_WORD = 0.25  # of the default strictness
_MOST_CANDIDATES, _MOST_SETTLED = 8, 64


class Grid(Protocol):
    """What the finder needs of a detector."""

    width: int
    height: int
    cell_px: int


class Change(NamedTuple):
    type: Literal["start", "update", "end"]
    event: Event
    reason: EndReason | None = None
    confirms: bool = False
    """Whether this is the update with which the event's level rises."""


@dataclass(slots=True, eq=False)
class Standing:
    """What one finder has made of a track, or of an event, so far."""

    is_reported: bool = False
    """Whether a track has been part of an event, or an event has been told as confirmed."""
    is_held: bool = False
    """Whether a flood has held it back."""
    whole_size_px: int = 0


class Rejection(NamedTuple):
    """A track that is no confirmed event in this round. It may yet become one."""

    track: Track
    objection: Objection
    box: Box
    standing: Standing


@dataclass(slots=True)
class Findings:
    changes: list[Change] = field(default_factory=list)
    news: list[FloodNews] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


class EventFinder:
    """Only reads the tracks, so finders with different thresholds can share a second look."""

    def __init__(self, grid: Grid, settings: WatchSettings, threshold: float) -> None:
        self.grid, self.flood = grid, FloodGate(grid.width, grid.height)
        self.events: list[Event] = []
        self.candidates: list[Box] = []
        """The likeliest tracks that are not events yet, as of the last round."""
        self._standings: WeakKeyDictionary[Track | Event, Standing] = WeakKeyDictionary()
        self._settled: dict[Box, float] = {}
        """Where events ended as `still`, and when something last stirred there."""
        self._wall: WallTime | None = None
        self.configure(settings, threshold)

    def configure(self, settings: WatchSettings, threshold: float) -> None:
        """Open events carry on."""
        grid, self._rules, self.profile = self.grid, settings.events, PROFILES[settings.detector.profile]
        self._strictness = strictness_of(threshold, self.profile)
        self.zones = ZoneMap(settings.zones, grid.width, grid.height, grid.cell_px, self._wall, settings.site)
        least_strictness = min(self._strictness / self.zones.sensitivities[-1], 1)
        self.interest = Interest(self.zones, threshold_of(least_strictness, self.profile))
        self.locator = Locator(settings.site, grid.width, grid.height)

    def update(self, round_: Round, wall: WallTime, *, armed: bool = True) -> Findings:
        self._wall = wall
        self.zones.set_time(wall)
        found, now = Findings(), round_.now
        self.flood.observe(self._crowd_strength(round_), now)
        for event in self.events:
            self._follow(event, round_)
        followed = {event.track for event in self.events}
        for track in round_.tracks:
            if track in followed:
                continue
            if objection := self._consider(track, round_, armed, found):
                found.rejections.append(self._rejection(track, objection, round_))
        hopeful = [track for track in round_.tracks if track.lately > 0 and not self._standing(track).is_reported]
        self.candidates = [self._box(track, round_) for track in hopeful[:_MOST_CANDIDATES]]
        for event in tuple(self.events):
            self._announce(event, now, found)
        for track in round_.ignored:
            if self._has_lasted(track, round_) and strictness_met(track, self.profile) >= self._strictness:
                found.rejections.append(self._rejection(track, "zone", round_))
        found.news = self.flood.news(now)
        return found

    def end_all(self, reason: EndReason) -> Findings:
        found = Findings([Change("end", event, reason) for event in self.events], self.flood.close())
        self.events, self.candidates, self._settled = [], [], {}
        return found

    def _crowd_strength(self, round_: Round) -> float:
        peaks, most = round_.peaks, self.flood.most_blocks(self._rules)
        if np.count_nonzero(peaks.scores > self.interest.plain_score) <= most:  # no zone has a lower threshold
            return 0
        gains = self.zones.sensitivity_at(peaks.places + round_.shift) / self._strictness
        return strength_of_blocks(peaks.places, gains * strictness_of(peaks.scores, self.profile), most)

    def _standing(self, of: Track | Event) -> Standing:
        return self._standings.setdefault(of, Standing())

    def _box(self, track: Track, round_: Round) -> Box:
        return Box.around(track.detection.place + round_.shift, track.extent).within(self.grid.width, self.grid.height)

    def _rejection(self, track: Track, objection: Objection, round_: Round) -> Rejection:
        return Rejection(track, objection, self._box(track, round_), self._standing(track))

    def _consider(self, track: Track, round_: Round, armed: bool, found: Findings) -> Objection | None:
        if not self._has_lasted(track, round_):
            return None
        place = track.detection.place + round_.shift
        zone = self.zones.rules_at(place)
        met, asked = self._met(track, zone), self._strictness / zone.sensitivity
        if met < asked:
            if met >= 1:
                return "score"
            return "clutter" if met > _WORTH_A_WORD or strictness_of(track.detection.score, self.profile) > 1 else None
        box = self._box(track, round_)
        if objection := self._broken_rule(track, box, zone) or self.zones.objection_at(place):
            return objection
        is_sure = self._is_sure(track, zone, round_)
        wholes = [event for event in self.events if event.includes(track, box)]
        heirs = [event for event in self.events if event.could_continue_as(track, box)]
        heirs += [event for event in wholes if event.should_yield_to(box, is_sure=is_sure)]
        if heirs:
            event = min(heirs, key=lambda event: abs(event.detection.place - track.detection.place))
            event.track = track
            self._follow(event, round_)
        elif wholes:
            min(wholes, key=lambda event: not event.is_confirmed).is_confirmed |= is_sure
        else:
            if objection := self._start(track, round_, zone) if armed else "disarmed":
                return objection
            found.changes.append(Change("start", self.events[-1]))
        self._standing(track).is_reported = True
        return None

    def _has_lasted(self, track: Track, round_: Round) -> bool:
        frames, seconds = (track.detections - 1) * round_.frames + 1, track.seen_at - track.first_seen_at
        return frames >= self._rules.min_frames and seconds >= self._rules.min_duration_s - 1e-6

    def _least_travel_px(self, zone: Zone) -> float | None:
        return self._rules.min_travel_px if zone.min_travel_px is None else zone.min_travel_px

    def _met(self, track: Track, zone: Zone, extra_log_odds: float = 0.0) -> float:
        """Whoever asks for no travel at all wants any change over the threshold, whatever the network makes of it."""
        plainly = strictness_of(track.detection.score, self.profile) if self._least_travel_px(zone) == 0 else 0
        return max(strictness_met(track, self.profile, extra_log_odds), plainly)

    def _is_sure(self, track: Track, zone: Zone, round_: Round) -> bool:
        return self._met(track, zone, round_.confirming_log_odds) >= self._strictness / zone.sensitivity

    def _broken_rule(self, track: Track, box: Box, zone: Zone) -> Objection | None:
        if track.travel_px < (self._least_travel_px(zone) or 0) or self._has_settled(box, track.seen_at):
            return "travel"
        size = self._whole_size(track, box)
        is_sized = zone.min_size_px <= size <= (zone.max_size_px or size)
        return None if is_sized and self.locator.allows(zone, box, size) else "size"

    def _whole_size(self, track: Track, box: Box) -> int:
        """A target that leaves the frame does not shrink, though its box does."""
        is_cut = 0 in (box.x, box.y) or box.x + box.width == self.grid.width or box.y + box.height == self.grid.height
        standing = self._standing(track)
        standing.whole_size_px = max(box.size, standing.whole_size_px) if is_cut else box.size
        return standing.whole_size_px

    def _has_settled(self, box: Box, now: float) -> bool:
        """What has had its event and stays where it is starts no other."""
        recent = [(spot, time) for spot, time in self._settled.items() if now - time < self._rules.still_s]
        self._settled = dict(recent[-_MOST_SETTLED:])
        spots = [spot for spot in self._settled if abs(spot.centre - box.centre) <= 4 + spot.size / 2]
        self._settled |= dict.fromkeys(spots, now)
        return bool(spots)

    def _start(self, track: Track, round_: Round, zone: Zone) -> Objection | None:
        standing, asked = self._standing(track), self._strictness / zone.sensitivity
        strength = strictness_of(track.detection.score, self.profile) / asked
        is_sure = self._is_sure(track, zone, round_)
        rivals = [event for event in self.events if event.is_confirmed or not is_sure]
        if not self.flood.has_room(strength, self._rules, len(rivals), is_sure=is_sure):
            self.flood.hold(round_.now, is_new=not standing.is_held)
            standing.is_held = True
            return "flood"
        self.flood.admit(round_.now, is_sure=is_sure)
        event = Event(track, self._box(track, round_), round_, asked, is_sequel=standing.is_reported)
        self.events.append(event)
        self._follow(event, round_)
        return None

    def _follow(self, event: Event, round_: Round) -> None:
        track = event.track
        if track not in round_.tracks:
            event.miss(round_)
            return
        place = track.detection.place + round_.shift
        zone = self.zones.rules_at(place)
        met, is_sure = self._met(track, zone), self._is_sure(track, zone, round_)
        if is_sure or (track.is_likely and track.detection.logit > 0) or met >= min(self._strictness, 1):
            event.follow(self._box(track, round_), round_)
            event.strictness = max(event.strictness, met)
            event.is_confirmed |= is_sure
            event.zones.update(dict.fromkeys(self.zones.names_at(place)))
        else:
            event.miss(round_)

    def _announce(self, event: Event, now: float, found: Findings) -> None:
        standing = self._standing(event)
        if event.seen_at == now and not event.is_confirmed:
            found.rejections.append(Rejection(event.track, "possible", event.box, standing))
        if event.is_confirmed and not standing.is_reported and event.started_at < now:
            event.announced_at = now
            found.changes.append(Change("update", event, confirms=True))
        standing.is_reported = event.is_confirmed
        is_due = now - event.announced_at >= self._rules.update_s - 1e-6
        if reason := event.end_reason(self._rules, (self.grid.width, self.grid.height), now):
            self.events.remove(event)
            if reason == "still":
                self._settled[event.box] = now
            found.changes.append(Change("end", event, reason))
        elif event.seen_at == now and is_due and event.detection.score >= least_score(event.asked, self.profile):
            event.announced_at = now
            found.changes.append(Change("update", event))
