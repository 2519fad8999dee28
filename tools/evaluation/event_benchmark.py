"""The event benchmark: false events on empty clips, and the share found of intruders that are pasted into them."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.tools.evaluation.chips import ChipGrid
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.summary import Table
from farwatch.tools.evaluation.watchers import DEFAULT, Watcher, Watchers
from farwatch.tools.synthetic.intruders import COURSES, Intruder, placed
from farwatch.tools.synthetic.sprites import Sprite
from farwatch.tools.terminal import with_progress

_LEAD_FRAMES = 31  # these come at the clip's own rate, so that a short clip is not all spent on learning
_WINDOW, _TRIAL_S = (640, 400), 10.0
_SIZES_PX, _CONTRASTS, _ENTRIES_S, _STAY_S = (8, 32), (20, 60), (2.3, 4.8), 5.0
_ON_PX = 2


class Key(NamedTuple):
    method: str
    setting: str
    fps: float


@dataclass
class Tally:
    false_events: Counter[str] = field(default_factory=Counter)
    """By clip."""
    found: Counter[str] = field(default_factory=Counter)
    """By course."""


@dataclass
class Results:
    tallies: dict[Key, Tally] = field(default_factory=dict)
    intruders: int = 0
    """On each course, at each rate."""
    seconds: float = 0.0
    megapixel_hours: float = 0.0

    def share_found(self, key: Key) -> float:
        return self.tallies[key].found.total() / (self.intruders * len(COURSES))

    def table(self) -> Table:
        rows = [
            [
                key.method,
                f"{key.fps:g}",
                str(tally.false_events.total()),
                f"{self.share_found(key):.2f}",
                *(f"{tally.found[course] / self.intruders:.2f}" for course in COURSES),
            ]
            for key, tally in sorted(self.tallies.items(), key=lambda item: item[0].fps)
            if key.setting == DEFAULT
        ]
        footage = f"{self.seconds:.0f} s ({self.megapixel_hours:.2g} megapixel-hours)"
        title = f"Events at default settings: {footage} of empty footage, and {self.intruders * len(COURSES)} intruders"
        return Table(title, ("Method", "Frames/s", "False events", "Found", *map(str.capitalize, COURSES)), rows)

    def as_json(self) -> dict[str, object]:
        rows = [
            key._asdict()
            | {"false_events": tally.false_events.total(), "false_events_by_clip": dict(tally.false_events)}
            | {"found": self.share_found(key)}
            | {"found_by_course": {course: tally.found[course] / self.intruders for course in COURSES}}
            for key, tally in self.tallies.items()
        ]
        footage = {"seconds": self.seconds, "megapixel_hours": self.megapixel_hours}
        return footage | {"intruders": self.intruders * len(COURSES), "rows": rows}


def run_benchmark(
    clips: Sequence[Clip], sprites: Sequence[Sprite], watchers: Watchers, rates: Sequence[float], *, windows: int
) -> Results:
    """Each clip is watched whole. Then each of its `windows` gets one intruder on each course."""
    results = Results(intruders=len(clips) * windows)
    for clip in with_progress(clips, "Event benchmark"):
        frames = _count_false_events(clip, watchers, rates, results)
        results.seconds += frames / clip.fps
        results.megapixel_hours += clip.grid.width * clip.grid.height / 1e6 * frames / clip.fps / 3600
        seeds = [[zlib.crc32(clip.name.encode()), window] for window in range(windows)]
        for seed, pictures in zip(seeds, _windows(clip, seeds), strict=True):
            for fps in rates:
                intruders = _intruders(pictures[0].shape, sprites, np.random.default_rng(seed))
                _count_found(pictures, intruders, clip.fps, fps, watchers, results)
    return results


def _is_shown(index: int, clip_fps: float, fps: float) -> bool:
    return index < _LEAD_FRAMES or index % max(round(clip_fps / fps), 1) == 0


def _started(watchers: Watchers, grid: ChipGrid, clip_fps: float, fps: float, results: Results) -> dict[str, Watcher]:
    started = {method: make(grid, min(fps, clip_fps)) for method, make in watchers.items()}
    for method, watcher in started.items():
        for setting in watcher.settings:
            results.tallies.setdefault(Key(method, setting, fps), Tally())
    return started


def _count_false_events(clip: Clip, watchers: Watchers, rates: Sequence[float], results: Results) -> int:
    started, number = {fps: _started(watchers, clip.grid, clip.fps, fps, results) for fps in rates}, 0
    for number, (_, frame) in enumerate(clip.frames(), 1):
        for fps in (fps for fps in rates if _is_shown(number - 1, clip.fps, fps)):
            for method, watcher in started[fps].items():
                for alert in (alert for alert in watcher(frame) if alert.is_start):
                    results.tallies[Key(method, alert.setting, fps)].false_events[clip.name] += 1
    return number


def _count_found(
    pictures: Sequence[Pixels],
    intruders: Mapping[str, Intruder],
    clip_fps: float,
    fps: float,
    watchers: Watchers,
    results: Results,
) -> None:
    height, width = pictures[0].shape
    started, found = _started(watchers, ChipGrid(width, height, (width, height)), clip_fps, fps, results), set()
    for index, picture in enumerate(itertools.islice(_to_and_fro(pictures), round(_TRIAL_S * clip_fps))):
        if not _is_shown(index, clip_fps, fps):
            continue
        frame = Frame(picture.copy(), index / clip_fps)
        for intruder in intruders.values():
            intruder.paint(frame.pixels, frame.time)
        for method, watcher in started.items():
            for alert, (course, intruder) in itertools.product(watcher(frame), intruders.items()):
                if _is_on(alert.box, intruder.box(frame.time)):
                    found.add((Key(method, alert.setting, fps), course))
    for key, course in found:
        results.tallies[key].found[course] += 1


def _is_on(box: Box, target: Box | None) -> bool:
    """A box that merely engulfs a target has not found it."""
    return target is not None and target.gap_to(box) <= _ON_PX and box.size <= 3 * target.size + 16


def _to_and_fro(pictures: Sequence[Pixels]) -> Iterator[Pixels]:
    return itertools.cycle([*pictures, *pictures[-2:0:-1]])


def _windows(clip: Clip, seeds: Iterable[list[int]]) -> list[list[Pixels]]:
    areas = []
    for seed in seeds:
        random, sides = np.random.default_rng([*seed, 1]), (clip.grid.height, clip.grid.width)
        starts = [random.integers(max(side - most, 0) + 1) for side, most in zip(sides, _WINDOW[::-1], strict=True)]
        areas.append(tuple(slice(start, start + most) for start, most in zip(starts, _WINDOW[::-1], strict=True)))
    greys = (frame.grey() for _, frame in itertools.islice(clip.frames(), round(_TRIAL_S * clip.fps)))
    return [[*window] for window in zip(*([grey[area].copy() for area in areas] for grey in greys), strict=True)]


def _intruders(shape: tuple[int, ...], sprites: Sequence[Sprite], random: np.random.Generator) -> dict[str, Intruder]:
    intruders = {}
    for name, make in COURSES.items():
        size_px, contrast, start_s = (random.uniform(*span) for span in (_SIZES_PX, _CONTRASTS, _ENTRIES_S))
        pose = _patterned(sprites[int(random.integers(len(sprites)))], contrast / 3)
        course = placed(make(random, _STAY_S), shape[1], shape[0], random)
        contrast *= random.choice([-1, 1])
        intruders[name] = Intruder([pose], size_px, contrast, course, start_s, start_s + _STAY_S)
    return intruders


def _patterned(sprite: Sprite, spread: float) -> Sprite:
    """In grey, about 0. Its own pattern is faded, or that alone would give it away."""
    grey, opacity = cv2.cvtColor(sprite[..., :3], cv2.COLOR_BGR2GRAY), sprite[..., 3]
    pattern = grey - np.average(grey, weights=opacity)
    pattern *= spread / max(np.sqrt(np.average(pattern**2, weights=opacity)), spread)
    return np.dstack([pattern, opacity]).astype(np.float32)
