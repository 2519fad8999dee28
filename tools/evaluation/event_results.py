"""The counts of the event benchmark, as tables and as JSON."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from farwatch.edge.events.strictness import CONFIRMING_LOG_ODDS
from farwatch.tools.evaluation.summary import Table
from farwatch.tools.evaluation.watchers import DEFAULT, LEAST_CONFIDENCE
from farwatch.tools.synthetic.intruders import COURSES

_LEAST_TAIL = 5  # fewer false events give no slope worth following


class Key(NamedTuple):
    method: str
    setting: str
    fps: float


@dataclass
class EventCounts:
    false_events: Counter[str] = field(default_factory=Counter)
    """By clip."""
    confirmed_false_events: int = 0
    found: Counter[str] = field(default_factory=Counter)
    """Pasted intruders, by course."""
    confirmed: int = 0
    movers_found: int = 0
    movers_confirmed: int = 0
    events_on_movers: int = 0
    false_confidences: list[float] = field(default_factory=list)
    """The highest of each false track that came near an event, if the method has a confidence."""

    @property
    def events_per_mover(self) -> float | None:
        return self.events_on_movers / self.movers_found if self.movers_found else None

    def tail(self, confidence: float) -> float | None:
        """How many false tracks to expect at this confidence, if they go on thinning out at one rate."""
        if len(self.false_confidences) < _LEAST_TAIL:
            return None
        mean_excess = statistics.fmean(self.false_confidences) - LEAST_CONFIDENCE
        return len(self.false_confidences) * math.exp((LEAST_CONFIDENCE - confidence) / mean_excess)


@dataclass
class Results:
    counts: dict[Key, EventCounts] = field(default_factory=dict)
    intruders: int = 0
    """On each course, at each rate."""
    movers: int = 0
    seconds: float = 0.0
    megapixel_hours: float = 0.0
    """Both are of the empty footage."""

    def share_found(self, key: Key) -> float:
        return self.counts[key].found.total() / max(self.intruders * len(COURSES), 1)

    def confirmed_a_day(self, key: Key) -> float | None:
        """An estimate from the tail, for a day that is all like this footage."""
        expected = self.counts[key].tail(CONFIRMING_LOG_ODDS)
        return None if expected is None else expected * 86400 / self.seconds

    def tables(self) -> list[Table]:
        keys = sorted((key for key in self.counts if key.setting == DEFAULT), key=lambda key: key.fps)
        return [self._empty_table(keys)] * bool(self.intruders) + [self._mover_table(keys)] * bool(self.movers)

    def as_json(self) -> dict[str, object]:
        footage = {"seconds": self.seconds, "megapixel_hours": self.megapixel_hours}
        targets = {"intruders": self.intruders * len(COURSES), "movers": self.movers}
        return footage | targets | {"rows": [self._figures(key) for key in self.counts]}

    def _figures(self, key: Key) -> dict[str, object]:
        counts, intruders = self.counts[key], max(self.intruders, 1)
        return key._asdict() | {
            "false_events": counts.false_events.total(),
            "false_events_by_clip": dict(counts.false_events),
            "confirmed_false_events": counts.confirmed_false_events,
            "confirmed_false_events_a_day": self.confirmed_a_day(key),
            "false_confidences": sorted(round(each, 2) for each in counts.false_confidences),
            "found": self.share_found(key),
            "found_by_course": {course: counts.found[course] / intruders for course in COURSES},
            "confirmed": counts.confirmed / intruders / len(COURSES),
            "movers_found": counts.movers_found,
            "movers_confirmed": counts.movers_confirmed,
            "events_per_mover": counts.events_per_mover,
        }

    def _empty_table(self, keys: list[Key]) -> Table:
        rows, intruders = [], max(self.intruders, 1)
        for key in keys:
            counts, a_day = self.counts[key], self.confirmed_a_day(key)
            false_events = str(counts.false_events.total()), str(counts.confirmed_false_events)
            shares = [self.share_found(key), counts.confirmed / intruders / len(COURSES)]
            shares += [counts.found[course] / intruders for course in COURSES]
            estimate = "-" if a_day is None else f"{float(f'{a_day:.1g}'):g}"
            rows.append([key.method, f"{key.fps:g}", *false_events, estimate, *(f"{share:.2f}" for share in shares)])
        footage = f"{self.seconds:.0f} s ({self.megapixel_hours:.2g} megapixel-hours)"
        title = f"Events at default settings: {footage} of empty footage, and {self.intruders * len(COURSES)} intruders"
        false_columns = "False events", "Of those, confirmed", "Confirmed a day, estimated"
        header = "Method", "Frames/s", *false_columns, "Found", "Confirmed", *map(str.capitalize, COURSES)
        return Table(title, header, rows)

    def _mover_table(self, keys: list[Key]) -> Table:
        rows = []
        for key in keys:
            counts = self.counts[key]
            each = f"{counts.events_per_mover:.2f}" if counts.events_per_mover else "-"
            rows.append([key.method, f"{key.fps:g}", str(counts.movers_found), str(counts.movers_confirmed), each])
        header = "Method", "Frames/s", "With an event", "Confirmed", "Events for each"
        return Table(f"Events at default settings: {self.movers} real movers", header, rows)
