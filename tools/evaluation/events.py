"""Accuracy as a user meets it: the pipeline's events against the labelled targets."""

import itertools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.protocol.events import EventMessage
from farwatch.tools.evaluation.chips import MARGIN_PX
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.summary import Table
from farwatch.tools.evaluation.truth import TruthBox
from farwatch.tools.terminal import with_progress

SetEvents = Mapping[str, Mapping[str, "EventFigures"]]
"""By profile, then by clip."""


@dataclass(frozen=True)
class EventFigures:
    targets: int
    delays_s: tuple[float, ...]
    """One for each target that was found."""
    confirmed: int
    """Of the targets that were found."""
    true_events: int
    false_events: int
    confirmed_false_events: int
    seconds: float
    megapixel_hours: float

    @classmethod
    def total(cls, each: Sequence["EventFigures"]) -> "EventFigures":
        return cls(
            targets=sum(figures.targets for figures in each),
            delays_s=tuple(delay for figures in each for delay in figures.delays_s),
            confirmed=sum(figures.confirmed for figures in each),
            confirmed_false_events=sum(figures.confirmed_false_events for figures in each),
            true_events=sum(figures.true_events for figures in each),
            false_events=sum(figures.false_events for figures in each),
            seconds=sum(figures.seconds for figures in each),
            megapixel_hours=sum(figures.megapixel_hours for figures in each),
        )

    def as_dict(self) -> dict[str, float | None]:
        found = len(self.delays_s)
        return {
            "targets": self.targets,
            "found": found,
            "confirmed": self.confirmed,
            "median_delay_s": statistics.median(self.delays_s) if found else None,
            "events_per_target": self.true_events / found if found else None,
            "false_events": self.false_events,
            "confirmed_false_events": self.confirmed_false_events,
            "seconds": self.seconds,
            "megapixel_hours": self.megapixel_hours,
        }


def evaluate_events(clips: Sequence[Clip], methods: Iterable[str]) -> SetEvents:
    """Methods that are not profiles have no threshold of their own, and so no events."""
    return {
        profile: {clip.name: watch_clip(clip, profile) for clip in with_progress(clips, f"{profile} events")}
        for profile in methods
        if profile in PROFILES
    }


def watch_clip(clip: Clip, profile: str) -> EventFigures:
    settings = WatchSettings.model_validate({"detector": {"profile": profile, "chip": clip.grid.chip}})
    pipeline = Pipeline(settings, fps=clip.fps)
    messages, times = [], {}
    for number, frame in clip.frames():
        messages += pipeline.process(frame).events
        times[number] = frame.time
    return score_events(clip, messages, times)


def score_events(clip: Clip, messages: Iterable[EventMessage], times: Mapping[int, float]) -> EventFigures:
    """Only what a subscriber is told counts: the boxes in `start` and `update` messages, in the scored frames."""
    scored = range(clip.first_scored_frame, max(times) + 1)
    boxes = _with_identities(clip, scored)
    appearances = {box.id: number for number in reversed(scored) for box in boxes[number] if box.scored}

    started: dict[str, int] = {}
    delays: dict[int, float] = {}
    excused, confirmed, hits = set[str](), set[str](), set[tuple[str, int]]()
    for message in messages:
        if message.level == "confirmed":
            confirmed.add(message.event)
        started.setdefault(message.event, message.frame)
        if message.type == "start" and not (message.frame in scored and _is_in_scored_area(message, clip)):
            excused.add(message.event)
        for box in boxes.get(message.frame, ()) if message.type != "end" else ():
            if _gap(TruthBox(*message.box), box) <= MARGIN_PX:
                excused.add(message.event)
                if box.scored:
                    hits.add((message.event, box.id))
                    already_known = started[message.event] <= appearances[box.id] == scored.start
                    delays.setdefault(box.id, 0 if already_known else times[message.frame] - times[appearances[box.id]])

    seconds = times[scored[-1]] - times[scored[0]] + 1 / clip.fps
    return EventFigures(
        targets=len(appearances),
        delays_s=tuple(delays.values()),
        confirmed=len({target for event, target in hits if event in confirmed}),
        true_events=len({event for event, _ in hits}),
        confirmed_false_events=len(confirmed - excused),
        false_events=len(started.keys() - excused),
        seconds=seconds,
        megapixel_hours=clip.grid.width * clip.grid.height / 1e6 * seconds / 3600,
    )


def event_table(title: str, results: SetEvents, *, per_clip: bool) -> Table:
    rows = []
    for profile, clips in results.items():
        rows += [_row(f"{profile}, {name}", figures) for name, figures in clips.items() if per_clip]
        rows.append(_row(profile, EventFigures.total([*clips.values()])))
    of_targets = "Targets found", "Confirmed", "Median delay", "Events per target"
    header = "Profile", *of_targets, "False events", "Of those, confirmed", "Footage"
    return Table(f"{title}, events at default settings", header, rows)


def event_json(results: SetEvents) -> dict[str, object]:
    return {
        profile: {
            **EventFigures.total([*clips.values()]).as_dict(),
            "clips": {name: figures.as_dict() for name, figures in clips.items()},
        }
        for profile, clips in results.items()
    }


def _row(name: str, figures: EventFigures) -> list[str]:
    values = figures.as_dict()
    return [
        name,
        f"{values['found']} of {figures.targets}",
        str(figures.confirmed),
        f"{values['median_delay_s']:.2f} s" if values["found"] else "-",
        f"{values['events_per_target']:.2f}" if values["found"] else "-",
        str(figures.false_events),
        str(figures.confirmed_false_events),
        f"{figures.seconds:.0f} s, {figures.megapixel_hours:.2g} megapixel-hours",
    ]


def _with_identities(clip: Clip, scored: range) -> dict[int, list[TruthBox]]:
    """A box with no id continues the nearest that it touches from the last second, or else is a new target."""
    boxes: dict[int, list[TruthBox]] = {}
    recent: dict[int, tuple[int, TruthBox]] = {}
    new_ids = itertools.count(-2, -1)
    for number in scored:
        recent = {key: seen for key, seen in recent.items() if number - seen[0] <= max(clip.fps, 1)}
        boxes[number] = []
        for box in clip.boxes.get(number, ()):
            if box.id == -1:
                gap, nearest = min(((_gap(box, last), key) for key, (_, last) in recent.items()), default=(math.inf, 0))
                box = box._replace(id=nearest if gap <= MARGIN_PX else next(new_ids))
                recent[box.id] = number, box
            boxes[number].append(box)
    return boxes


def _gap(a: TruthBox, b: TruthBox) -> float:
    return max(a.x - b.x - b.width, b.x - a.x - a.width, a.y - b.y - b.height, b.y - a.y - a.height)


def _is_in_scored_area(message: EventMessage, clip: Clip) -> bool:
    return clip.inside is None or all(clip.inside[chip.row, chip.col] for chip in message.chips)
