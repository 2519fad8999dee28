"""The smallest and faintest targets that a threshold still finds, by compositing them into the footage."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, get_args

import numpy as np

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.events.finder import EventFinder
from farwatch.edge.events.zones import IGNORED, ZoneMap
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.protocol.events import Level
from farwatch.tools.calibration.candidates import ANY_HOUR
from farwatch.tools.synthetic.crossing import Crossing

SIZES_PX = (3, 5, 8, 12, 20, 32)
CONTRASTS = (6, 12, 25, 50, 100)
TRIES, LEAST_FOUND = 4, 3

_WAY_PX = 40
_ROOM_PX = 130  # between targets, so that each is an event of its own
_MOST_AT_ONCE = 12
_PLACES_TRIED = 400

Kind = tuple[int, int]
"""A size and a contrast."""


class Column(NamedTuple):
    """One way of counting a target as found."""

    threshold: float
    level: Level


class Limit(NamedTuple):
    size_px: int
    contrast: int | None
    """The faintest that is found, as are all stronger ones. None if even the strongest is missed."""


Limits = dict[Column, list[Limit]]


class Trials:
    """The tries that could still change a limit in some column, in the order in which they are made."""

    def __init__(self, columns: Iterable[Column], random: np.random.Generator) -> None:
        kinds = [*itertools.product(SIZES_PX, CONTRASTS)] * TRIES
        self.waiting = [kinds[index] for index in random.permutation(len(kinds))]
        self._found = {column: Counter[Kind]() for column in columns}

    def record(self, outcomes: Sequence[Collection[Column]]) -> None:
        """Take the columns in which each of the first tries that are waiting was found."""
        for kind, columns in zip(self.waiting, outcomes, strict=False):
            for column in columns:
                self._found[column][kind] += 1
        rest, open_kinds = self.waiting[len(outcomes) :], set[Kind]()
        for found in self._found.values():
            at_best = found + Counter(rest)
            faintest = {size: _faintest(size, at_best) or math.inf for size in SIZES_PX}
            open_kinds |= {kind for kind in rest if found[kind] < LEAST_FOUND and kind[1] >= faintest[kind[0]]}
        self.waiting = [kind for kind in rest if kind in open_kinds]

    def limits(self) -> Limits:
        return {
            column: [Limit(size, _faintest(size, found)) for size in SIZES_PX] for column, found in self._found.items()
        }


def _faintest(size: int, found: Counter[Kind]) -> int | None:
    seen = itertools.takewhile(lambda contrast: found[size, contrast] >= LEAST_FOUND, reversed(CONTRASTS))
    return min(seen, default=None)


def find_limits(
    play: Callable[[], Iterable[Frame]], fps: float, settings: WatchSettings, thresholds: Collection[float]
) -> Limits | None:
    """Play the footage as often as it takes. Return None if it is too short for even one target to cross."""
    random = np.random.default_rng(0)
    trials = Trials(itertools.starmap(Column, itertools.product(thresholds, get_args(Level))), random)
    while count := len(trials.waiting):
        _play_once(play(), fps, _without_filters(settings), thresholds, trials, random)
        if len(trials.waiting) == count:
            return None
    return trials.limits()


def _without_filters(settings: WatchSettings) -> WatchSettings:
    """A zone's sizes and travel are choices, and no limits of sight. Nor are the trials themselves a flood."""
    kept = {"polygon", "ignore", "privacy", "sensitivity"}
    zones = {name: Zone(**zone.model_dump(include=kept)) for name, zone in settings.zones.items()}
    changes = {"max_open": 64, "max_per_minute": 6000, "update_s": 0.5, "lost_s": 1}
    events = settings.events.model_copy(update=changes | {"min_travel_px": settings.events.min_travel_px and None})
    return settings.model_copy(update={"zones": zones, "events": events})


def _play_once(
    frames: Iterable[Frame],
    fps: float,
    settings: WatchSettings,
    thresholds: Collection[float],
    trials: Trials,
    random: np.random.Generator,
) -> None:
    """Send targets across in waves. Those of a wave that the end of the footage cuts off keep waiting."""
    pipeline = Pipeline(settings, fps=fps, clock=lambda _: ANY_HOUR)
    finders: dict[float, EventFinder] = {}
    wave: dict[Crossing, set[Column]] = {}
    rest_s = 0.0
    for frame in frames:
        step = pipeline.process(_painted(frame, [*wave]))
        if pipeline.detector.learning:
            wave, finders = {}, {}
            continue
        finders = finders or {each: EventFinder(pipeline.detector, settings, each) for each in thresholds}
        for threshold, finder in finders.items():
            changes = finder.update(step.round, ANY_HOUR).changes if step.round else []
            for event, target in itertools.product((change.event for change in changes if change.type != "end"), wave):
                if target.is_in(event.box, frame.time):
                    wave[target].add(Column(threshold, "possible"))
                    wave[target].add(Column(threshold, "confirmed" if event.is_confirmed else "possible"))
        if not wave:
            wave = {
                target: set() for target in _wave(trials.waiting, frame, frame.time + rest_s, fps, settings, random)
            }
            rest_s = max(0.5, 3 / fps)
        elif frame.time >= next(iter(wave)).stop_s:
            trials.record([*wave.values()])
            if not trials.waiting:
                break
            wave = {}


def _wave(
    kinds: Iterable[Kind],
    frame: Frame,
    start_s: float,
    fps: float,
    settings: WatchSettings,
    random: np.random.Generator,
) -> list[Crossing]:
    cell_px = max(4, max(frame.width, frame.height) // 256)
    watched = ZoneMap(settings.zones, frame.width, frame.height, cell_px).layers < IGNORED
    cells, margin = np.argwhere(watched), max(SIZES_PX) / 2
    if not cells.size:
        return []
    starts = (random.choice(cells, _PLACES_TRIED) + 0.5) @ [1j, 1] * cell_px
    headings = np.exp(1j * random.uniform(-0.5, 0.5, _PLACES_TRIED)) * random.choice([-1, 1], _PLACES_TRIED)
    routes = np.linspace(starts, starts + _WAY_PX * headings, 5, axis=1)
    x, y = routes.real, routes.imag
    inside = (margin < x) & (x < frame.width - margin) & (margin < y) & (y < frame.height - margin)
    routes = routes[inside.all(axis=1)]
    routes = routes[watched[routes.imag.astype(int) // cell_px, routes.real.astype(int) // cell_px].all(axis=1)]
    courses: list[tuple[complex, complex]] = []
    for start, *_, stop in routes.tolist():
        if all(abs((start + stop) - sum(course)) / 2 > _ROOM_PX for course in courses):
            courses.append((start, stop))
    stop_s = start_s + max(2.5, 10 / fps)
    return [
        Crossing(size, contrast, start, stop, start_s, stop_s)
        for (size, contrast), (start, stop) in zip(kinds, courses[:_MOST_AT_ONCE], strict=False)
    ]


def _painted(frame: Frame, targets: list[Crossing]) -> Frame:
    if not targets:
        return frame
    pixels = frame.pixels.copy()
    for target in targets:
        target.paint(pixels, frame.time, levels=219 if frame.limited_range else 255)
    return dataclasses.replace(frame, pixels=pixels)
