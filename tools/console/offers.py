"""Searches the rules that exist for the narrowest that would have removed false alerts, and no real one.

Each area (a spot where false alerts gather, a zone, or the whole view) is tried with each rule. A rule's breadth is
its area's share of the view, times a rough share of all targets that it would drop there.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import cv2
import numpy as np

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import MAX_ZONES, Zone
from farwatch.edge.events.zones import OPEN_GROUND
from farwatch.tools.console.replay import RuleReplay, sizes_px, time_of
from farwatch.tools.console.spots import LEAST_ALERTS, find_spots, points_in
from farwatch.tools.hub.alert import INTRUDERS
from farwatch.tools.hub.filters import Mark
from farwatch.tools.hub.records import EventRecord
from farwatch.tools.identify.labels import UNKNOWN, Label

_MOST_OFFERS, _MOST_VALUES = 3, 6
_USUAL_SIZE_PX = 32  # about half of all targets are smaller
_LEAST_SENSITIVITY = 0.1
_QUIET_HOURS = 1, 2, 4, 6
_LABEL_BREADTH = 0.2
_BROADEST_UNTRIED = 0.25  # a broader rule must also have kept a real alert
_WHOLE_VIEW = OPEN_GROUND.polygon


@dataclass(frozen=True, eq=False)
class PastAlert:
    number: int
    mark: Mark | None
    label: Label
    record: EventRecord

    @property
    def must_stay(self) -> bool:
        return self.mark == "real" or (self.mark is None and self.label in INTRUDERS)


class _Area(NamedTuple):
    name: str | None
    """None unless it is a zone already."""
    zone: Zone
    alerts: list[PastAlert]
    """Those that could have started nowhere else."""
    is_spot: bool = False


class _Candidate(NamedTuple):
    breadth: float
    removed: frozenset[PastAlert]
    rule: dict[str, Any]
    area: _Area | None = None


def find_offers(alerts: Sequence[PastAlert], settings: WatchSettings, time_zone: ZoneInfo) -> list[dict[str, Any]]:
    """Those that remove the most come first. A rule is left out if narrower ones remove all that it does."""
    if len(_false(alerts)) < LEAST_ALERTS:
        return []
    replay = RuleReplay(settings)
    starts = {alert: replay.starting_zones(alert.record) for alert in alerts}
    starts = {alert: zones for alert, zones in starts.items() if zones}
    candidates = [*_label_rules([*starts])]
    for area in _areas(starts, settings, replay):
        candidates += _zone_rules(area, replay, time_zone)

    chosen, cured = [], set[PastAlert]()
    for candidate in sorted(candidates, key=lambda candidate: candidate.breadth):
        if _is_worth_offering(candidate, cured):
            checked = _checked(candidate, [*starts], settings)
            if _is_worth_offering(checked, cured):
                chosen.append(_as_offer(checked))
                cured.update(checked.removed)
    return sorted(chosen, key=lambda offer: -offer["false"])[:_MOST_OFFERS]


def _is_worth_offering(candidate: _Candidate, cured: set[PastAlert]) -> bool:
    false = _false([*candidate.removed])
    is_harmless = not any(alert.must_stay for alert in candidate.removed)
    return is_harmless and len(false) >= LEAST_ALERTS and not cured.issuperset(false)


def _checked(candidate: _Candidate, alerts: Sequence[PastAlert], settings: WatchSettings) -> _Candidate:
    """A spot can overlap zones, and also take what only passed through it. That shows once it is laid among them."""
    if not (candidate.area and candidate.area.is_spot):
        return candidate
    spot = candidate.area.zone.model_copy(update=candidate.rule)
    replay = RuleReplay(settings.model_copy(update={"zones": settings.zones | {"": spot}}))
    touched = (alert for alert in alerts if any(points_in(spot.polygon, alert.record)))
    return candidate._replace(removed=frozenset(alert for alert in touched if not replay.starting_zones(alert.record)))


def _false(alerts: Sequence[PastAlert]) -> list[PastAlert]:
    return [alert for alert in alerts if alert.mark == "false"]


def _areas(starts: dict[PastAlert, list[Zone]], settings: WatchSettings, replay: RuleReplay) -> Iterator[_Area]:
    def only_in(zone: Zone) -> list[PastAlert]:
        return [alert for alert, zones in starts.items() if len(zones) == 1 and zones[0] is zone]

    for name, zone in settings.zones.items():
        yield _Area(name, zone, only_in(zone))
    if len(settings.zones) >= MAX_ZONES:
        return
    yield _Area(None, OPEN_GROUND, only_in(OPEN_GROUND))
    for spot in find_spots([alert.record for alert in _false([*starts])]):
        beneath = replay.zone_at(*np.mean(spot, axis=0))  # the smallest zone's rules apply alone, so it inherits them
        inside = [alert for alert in starts if all(points_in(spot, alert.record))]
        zone = OPEN_GROUND if beneath.ignore or beneath.privacy else beneath
        yield _Area(None, zone.model_copy(update={"polygon": spot}), inside, is_spot=True)


def _label_rules(alerts: Sequence[PastAlert]) -> Iterator[_Candidate]:
    for label in sorted({alert.label for alert in _false(alerts)} - {UNKNOWN, *INTRUDERS}):
        removed = frozenset(alert for alert in alerts if alert.label == label)
        yield _Candidate(_LABEL_BREADTH, removed, {"ignore_labels": [label]})


def _zone_rules(area: _Area, replay: RuleReplay, time_zone: ZoneInfo) -> Iterator[_Candidate]:
    false = [alert.record for alert in _false(area.alerts)]
    if len(false) < LEAST_ALERTS:
        return
    share_of_view = cv2.contourArea(np.array(area.zone.polygon, np.float32))
    must_stay = [alert for alert in area.alerts if alert.must_stay]
    rules = [*_size_rules(false, area.zone), *_sensitivity_rules(false, area.zone, replay)]
    if area.zone.schedule is None and area.zone.polygon != _WHOLE_VIEW:
        rules += _schedule_rules(false, time_zone)
    if area.is_spot:
        rules.append((1.0, {"ignore": True, "schedule": None, "time_zone": None}))
    for share_of_targets, rule in rules:
        zone, breadth = area.zone.model_copy(update=rule), share_of_view * share_of_targets
        if (must_stay or breadth <= _BROADEST_UNTRIED) and all(replay.starts_in(zone, one.record) for one in must_stay):
            removed = frozenset(alert for alert in area.alerts if not replay.starts_in(zone, alert.record))
            yield _Candidate(breadth, removed, rule, area)


def _size_rules(false: Sequence[EventRecord], zone: Zone) -> Iterator[tuple[float, dict[str, Any]]]:
    for size_px in _some([sizes_px(alert)[1] + 1 for alert in false]):
        if zone.min_size_px < size_px <= (zone.max_size_px or size_px):
            yield size_px / (size_px + _USUAL_SIZE_PX), {"min_size_px": size_px}
    for size_px in _some([sizes_px(alert)[0] - 1 for alert in false]):
        if max(zone.min_size_px, _USUAL_SIZE_PX) <= size_px < (zone.max_size_px or math.inf):
            yield _USUAL_SIZE_PX / (size_px + _USUAL_SIZE_PX), {"max_size_px": size_px}


def _sensitivity_rules(
    false: Sequence[EventRecord], zone: Zone, replay: RuleReplay
) -> Iterator[tuple[float, dict[str, Any]]]:
    for sensitivity in _some([math.floor(19 * replay.lost_at_sensitivity(alert)) / 20 for alert in false]):
        if _LEAST_SENSITIVITY <= sensitivity < zone.sensitivity:
            yield 1 - 0.8 * sensitivity / zone.sensitivity, {"sensitivity": sensitivity}


def _schedule_rules(false: Sequence[EventRecord], time_zone: ZoneInfo) -> Iterator[tuple[float, dict[str, Any]]]:
    """Only hours in which they came on more than one day: a single burst says nothing about the time of day."""
    times = [time.astimezone(time_zone) for time in map(time_of, false) if time]
    by_hour = Counter(time.hour for time in times)
    for length in _QUIET_HOURS if times else ():
        first = max(by_hour, key=lambda start: sum(by_hour[(start + step) % 24] for step in range(length)))
        within = [time.timestamp() for time in times if (time.hour - first) % 24 < length]
        if max(within) - min(within) > length * 3600:
            watched = f"{(first + length) % 24:02}:00-{first or 24:02}:00"
            yield 0.3 + length / 24, {"schedule": (watched,), "time_zone": time_zone.key}


def _some(values: Sequence[float]) -> list[float]:
    """Evenly through their order, with both ends."""
    distinct = sorted(set(values))
    picks = np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_VALUES)).round()
    return [distinct[int(pick)] for pick in picks]


def _as_offer(candidate: _Candidate) -> dict[str, Any]:
    marks = Counter(alert.mark for alert in candidate.removed)
    offer = {
        "rule": {key: value for key, value in candidate.rule.items() if value is not None},
        "false": marks["false"],
        "real": marks["real"],
        "unmarked": marks[None],
        "numbers": sorted(alert.number for alert in candidate.removed),
    }
    if area := candidate.area:
        zone = area.zone.model_copy(update=candidate.rule).model_dump(mode="json")
        offer |= {"name": area.name, "zone": zone, "is_spot": area.is_spot}
    return offer
