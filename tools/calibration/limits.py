"""The smallest and faintest targets that a threshold still finds, by compositing them into the footage."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.events.zones import IGNORED, ZoneMap
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.calibration.ladder import ANY_HOUR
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


class Limit(NamedTuple):
    size_px: int
    contrast: int | None
    """The faintest that is found, as are all stronger ones. None if even the strongest is missed."""


class Trials:
    """The tries that could still change a limit, in the order in which they are made."""

    def __init__(self, random: np.random.Generator) -> None:
        kinds = [*itertools.product(SIZES_PX, CONTRASTS)] * TRIES
        self.waiting = [kinds[index] for index in random.permutation(len(kinds))]
        self._found = Counter[Kind]()

    def record(self, were_found: Sequence[bool]) -> None:
        """Take the outcomes of the first tries that are waiting."""
        self._found.update(itertools.compress(self.waiting, were_found))
        rest = self.waiting[len(were_found) :]
        at_best = self._found + Counter(rest)
        faintest = {size: _faintest(size, at_best) or math.inf for size in SIZES_PX}
        self.waiting = [kind for kind in rest if self._found[kind] < LEAST_FOUND and kind[1] >= faintest[kind[0]]]

    def limits(self) -> list[Limit]:
        return [Limit(size, _faintest(size, self._found)) for size in SIZES_PX]


def _faintest(size: int, found: Counter[Kind]) -> int | None:
    seen = itertools.takewhile(lambda contrast: found[size, contrast] >= LEAST_FOUND, reversed(CONTRASTS))
    return min(seen, default=None)


def find_limits(play: Callable[[], Iterable[Frame]], fps: float, settings: WatchSettings) -> list[Limit] | None:
    """Play the footage as often as it takes. Return None if it is too short for even one target to cross."""
    random = np.random.default_rng(0)
    trials = Trials(random)
    while count := len(trials.waiting):
        _play_once(play(), fps, _without_filters(settings), trials, random)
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
    frames: Iterable[Frame], fps: float, settings: WatchSettings, trials: Trials, random: np.random.Generator
) -> None:
    """Send targets across in waves. Those of a wave that the end of the footage cuts off keep waiting."""
    pipeline = Pipeline(settings, fps=fps, clock=lambda _: ANY_HOUR)
    wave: list[Crossing] = []
    seen: set[Crossing] = set()
    rest_s = 0.0
    for frame in frames:
        step = pipeline.process(_painted(frame, wave))
        boxes = [Box(*message.box) for message in step.events if message.type != "end"]
        seen.update(target for target in wave for box in boxes if target.is_in(box, frame.time))
        if pipeline.detector.learning:
            wave = []
        elif not wave:
            wave, rest_s = _wave(trials.waiting, frame, frame.time + rest_s, fps, settings, random), max(0.5, 3 / fps)
        elif frame.time >= wave[0].stop_s:
            trials.record([target in seen for target in wave])
            if not trials.waiting:
                break
            wave = []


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
