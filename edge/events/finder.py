"""From judged paths to the starts, updates and ends of events."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol
from weakref import WeakKeyDictionary, WeakSet

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.events.event import Event
from farwatch.edge.events.flood import FloodGate, FloodNews
from farwatch.edge.events.paths import Path
from farwatch.edge.events.place import Locator
from farwatch.edge.events.second_look import Interest, Round
from farwatch.edge.events.strictness import least_score, strictness_met, strictness_of, threshold_of
from farwatch.edge.events.zones import ZoneMap
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import EndReason
from farwatch.edge.system.clock import WallTime

Objection = Literal["clutter", "score", "travel", "size", "schedule", "zone", "disarmed", "flood"]
"""Why a path is no event, in the order of asking."""
OBJECTIONS: dict[Objection, str] = {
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


class Rejection(NamedTuple):
    """A path that is no event in this round. It may yet become one."""

    path: Path
    objection: Objection
    box: Box


@dataclass(slots=True)
class Findings:
    changes: list[Change] = field(default_factory=list)
    news: list[FloodNews] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


class EventFinder:
    """Only reads the paths, so finders with different thresholds can share a second look."""

    def __init__(self, grid: Grid, settings: WatchSettings, threshold: float) -> None:
        self.grid, self.flood = grid, FloodGate(grid.width, grid.height)
        self.events: list[Event] = []
        self.candidates: list[Box] = []
        """The likeliest paths that are not events yet, as of the last round."""
        self._held: WeakSet[Path] = WeakSet()
        self._whole_sizes: WeakKeyDictionary[Path, int] = WeakKeyDictionary()
        self._settled: dict[Box, float] = {}
        """Where events ended as `still`, and when something last stirred there."""
        self._wall: WallTime | None = None
        self.configure(settings, threshold)

    def configure(self, settings: WatchSettings, threshold: float) -> None:
        """Open events carry on."""
        grid, self._rules, self.profile = self.grid, settings.events, PROFILES[settings.detector.profile]
        self._strictness = strictness_of(threshold, self.profile)
        self.zones = ZoneMap(settings.zones, grid.width, grid.height, grid.cell_px, self._wall)
        least_strictness = min(self._strictness / self.zones.sensitivities[-1], 1)
        self.interest = Interest(self.zones, threshold_of(least_strictness, self.profile))
        self.locator = Locator(settings.site, grid.width, grid.height)

    def update(self, round_: Round, wall: WallTime, *, armed: bool = True) -> Findings:
        self._wall = wall
        self.zones.set_time(wall)
        found, now, peaks = Findings(), round_.now, round_.peaks
        gains = self.zones.sensitivity_at(peaks.places + round_.shift) / self._strictness
        self.flood.observe(peaks.places, gains * strictness_of(peaks.scores, self.profile), self._rules, now)
        for event in self.events:
            self._follow(event, round_)
        followed = {event.path for event in self.events}
        for path in round_.paths:
            if path in followed:
                continue
            if objection := self._consider(path, round_, armed, found):
                found.rejections.append(Rejection(path, objection, round_.scene.box(path)))
        hopeful = [path for path in round_.paths if path.lately > 0 and not path.is_reported]
        self.candidates = [round_.scene.box(path) for path in hopeful[:_MOST_CANDIDATES]]
        for event in tuple(self.events):
            self._announce(event, now, found)
        for path in round_.ignored:
            if self._has_lasted(path, round_) and strictness_met(path, self.profile) >= self._strictness:
                found.rejections.append(Rejection(path, "zone", round_.scene.box(path)))
        found.news = self.flood.news(now)
        return found

    def end_all(self, reason: EndReason) -> Findings:
        found = Findings([Change("end", event, reason) for event in self.events], self.flood.close())
        self.events, self.candidates, self._settled = [], [], {}
        return found

    def _consider(self, path: Path, round_: Round, armed: bool, found: Findings) -> Objection | None:
        if not self._has_lasted(path, round_):
            return None
        place = path.sighting.place + round_.shift
        zone = self.zones.rules_at(place)
        met, asked = self._met(path, zone), self._strictness / zone.sensitivity
        if met < asked:
            if met >= 1:
                return "score"
            return "clutter" if met > _WORTH_A_WORD or strictness_of(path.sighting.score, self.profile) > 1 else None
        box = round_.scene.box(path)
        if objection := self._broken_rule(path, box, zone) or self.zones.objection_at(place):
            return objection
        wholes = [event for event in self.events if event.includes(path, box)]
        heirs = [event for event in self.events if event.could_continue_as(path, box)]
        heirs += [event for event in wholes if box.size > 2 * event.box.size]  # it has been following a part
        if heirs:
            event = min(heirs, key=lambda event: abs(event.sighting.place - path.sighting.place))
            event.path = path
            self._follow(event, round_)
        elif not wholes:
            if objection := self._start(path, round_, zone) if armed else "disarmed":
                return objection
            found.changes.append(Change("start", self.events[-1]))
        path.is_reported = True
        return None

    def _has_lasted(self, path: Path, round_: Round) -> bool:
        frames, seconds = (path.sightings - 1) * round_.frames + 1, path.seen_at - path.first_seen_at
        return frames >= self._rules.min_frames and seconds >= self._rules.min_duration_s - 1e-6

    def _least_travel_px(self, zone: Zone) -> float | None:
        return self._rules.min_travel_px if zone.min_travel_px is None else zone.min_travel_px

    def _met(self, path: Path, zone: Zone) -> float:
        """Whoever asks for no travel at all wants any change over the threshold, whatever the network makes of it."""
        plainly = strictness_of(path.sighting.score, self.profile) if self._least_travel_px(zone) == 0 else 0
        return max(strictness_met(path, self.profile), plainly)

    def _broken_rule(self, path: Path, box: Box, zone: Zone) -> Objection | None:
        if path.travel_px < (self._least_travel_px(zone) or 0) or self._has_settled(box, path.seen_at):
            return "travel"
        size = self._whole_size(path, box)
        is_sized = zone.min_size_px <= size <= (zone.max_size_px or size)
        return None if is_sized and self.locator.allows(zone, box, size) else "size"

    def _whole_size(self, path: Path, box: Box) -> int:
        """A target that leaves the frame does not shrink, though its box does."""
        is_cut = 0 in (box.x, box.y) or box.x + box.width == self.grid.width or box.y + box.height == self.grid.height
        self._whole_sizes[path] = max(box.size, self._whole_sizes.get(path, 0)) if is_cut else box.size
        return self._whole_sizes[path]

    def _has_settled(self, box: Box, now: float) -> bool:
        """What has had its event and stays where it is starts no other."""
        recent = [(spot, time) for spot, time in self._settled.items() if now - time < self._rules.still_s]
        self._settled = dict(recent[-_MOST_SETTLED:])
        spots = [spot for spot in self._settled if abs(spot.centre - box.centre) <= 4 + spot.size / 2]
        self._settled |= dict.fromkeys(spots, now)
        return bool(spots)

    def _start(self, path: Path, round_: Round, zone: Zone) -> Objection | None:
        asked = self._strictness / zone.sensitivity
        strength = strictness_of(path.sighting.score, self.profile) / asked
        if not self.flood.has_room(strength, self._rules, len(self.events)):
            self.flood.hold(round_.now, is_new=path not in self._held)
            self._held.add(path)
            return "flood"
        self.flood.admit(round_.now)
        self.events.append(Event(path, round_, asked))
        self._follow(self.events[-1], round_)
        return None

    def _follow(self, event: Event, round_: Round) -> None:
        path = event.path
        if path not in round_.paths:
            event.miss(round_)
            return
        place = path.sighting.place + round_.shift
        met = self._met(path, self.zones.rules_at(place))
        if (path.is_likely and path.sighting.logit > 0) or met >= min(self._strictness, 1):
            event.follow(round_)
            event.strictness = max(event.strictness, met)
            event.zones.update(dict.fromkeys(self.zones.names_at(place)))
        else:
            event.miss(round_)

    def _announce(self, event: Event, now: float, found: Findings) -> None:
        is_due = now - event.announced_at >= self._rules.update_s - 1e-6
        if reason := event.end_reason(self._rules, (self.grid.width, self.grid.height), now):
            self.events.remove(event)
            if reason == "still":
                self._settled[event.box] = now
            found.changes.append(Change("end", event, reason))
        elif event.seen_at == now and is_due and event.sighting.score >= least_score(event.asked, self.profile):
            event.announced_at = now
            found.changes.append(Change("update", event))
