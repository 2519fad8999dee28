"""The event benchmark: false events on empty clips, intruders that are pasted into them, and real movers."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import cv2
import numpy as np

from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.tools.evaluation.chips import MARGIN_PX, ChipGrid
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.event_results import EventCounts, Key, Results
from farwatch.tools.evaluation.watchers import DEFAULT, EventReport, Watcher, Watchers
from farwatch.tools.synthetic.intruders import COURSES, Intruder, placed
from farwatch.tools.synthetic.sprites import Sprite
from farwatch.tools.terminal import with_progress

_LEAD_FRAMES = 31  # these come at the clip's own rate, so that a short clip is not all spent on learning
_WINDOW, _TRIAL_S = (640, 400), 10.0
_SIZES_PX, _CONTRASTS, _ENTRIES_S, _STAY_S = (8, 32), (20, 60), (2.3, 4.8), 5.0
_ON_PX = 2


def run_benchmark(
    clips: Sequence[Clip], sprites: Sequence[Sprite], watchers: Watchers, rates: Sequence[float], *, windows: int
) -> Results:
    """Each clip is watched whole. Then each of an empty clip's `windows` gets one intruder on each course."""
    results = Results(intruders=sum(clip.is_empty for clip in clips) * windows)
    for clip in with_progress(clips, "Event benchmark"):
        if not clip.is_empty:
            _count_movers(clip, watchers, rates, results)
            continue
        _count_false_events(clip, watchers, rates, results)
        seeds = [[zlib.crc32(clip.name.encode()), window] for window in range(windows)]
        for seed, pictures in zip(seeds, _windows(clip, seeds), strict=True):
            for fps in rates:
                intruders = _intruders(pictures[0].shape, sprites, np.random.default_rng(seed))
                _count_found(pictures, intruders, clip.fps, fps, watchers, results)
    return results


class _Viewing:
    """Every method at some rates, on one piece of footage."""

    def __init__(self, watchers: Watchers, grid: ChipGrid, clip_fps: float, rates: Sequence[float], results: Results):
        self._clip_fps, self.watchers = clip_fps, dict[tuple[str, float], Watcher]()
        for fps, (method, make) in itertools.product(rates, watchers.items()):
            self.watchers[method, fps] = make(grid, min(fps, clip_fps))
            for setting in self.watchers[method, fps].settings:
                results.counts.setdefault(Key(method, setting, fps), EventCounts())
        self.confirmed: set[tuple[Key, str]] = set()
        """The events that have been."""

    def is_shown(self, index: int, fps: float) -> bool:
        return index < _LEAD_FRAMES or index % max(round(self._clip_fps / fps), 1) == 0

    def reports(self, index: int, frame: Frame) -> Iterator[tuple[Key, EventReport]]:
        for (method, fps), watcher in self.watchers.items():
            for report in watcher(frame) if self.is_shown(index, fps) else ():
                key = Key(method, report.setting, fps)
                if report.is_confirmed:
                    self.confirmed.add((key, report.event))
                yield key, report


def _count_false_events(clip: Clip, watchers: Watchers, rates: Sequence[float], results: Results) -> None:
    viewing = _Viewing(watchers, clip.grid, clip.fps, rates, results)
    for index, (_, frame) in enumerate(clip.frames()):
        results.seconds += 1 / clip.fps
        results.megapixel_hours += clip.grid.width * clip.grid.height / 1e6 / clip.fps / 3600
        for key, report in viewing.reports(index, frame):
            if report.is_start:
                results.counts[key].false_events[clip.name] += 1
    for key, _ in viewing.confirmed:
        results.counts[key].confirmed_false_events += 1
    for (method, fps), watcher in viewing.watchers.items():
        results.counts[Key(method, DEFAULT, fps)].false_confidences += watcher.confidences.values()


def _count_movers(clip: Clip, watchers: Watchers, rates: Sequence[float], results: Results) -> None:
    """Movers that go together may share an event."""
    viewing, events = (
        _Viewing(watchers, clip.grid, clip.fps, rates, results),
        defaultdict[tuple[Key, int], set[str]](set),
    )
    results.movers += len({box.id for boxes in clip.boxes.values() for box in boxes})
    for index, (number, frame) in enumerate(clip.frames()):
        for (key, report), label in itertools.product(viewing.reports(index, frame), clip.boxes.get(number, ())):
            if _is_on(report.box, Box(*(round(side) for side in label[:4])), MARGIN_PX):
                events[key, label.id].add(report.event)
    for (key, _), own in events.items():
        results.counts[key].movers_found += 1
        results.counts[key].movers_confirmed += any((key, event) in viewing.confirmed for event in own)
    for key, _ in {(key, event) for (key, _), own in events.items() for event in own}:
        results.counts[key].events_on_movers += 1


def _count_found(
    pictures: Sequence[Pixels],
    intruders: Mapping[str, Intruder],
    clip_fps: float,
    fps: float,
    watchers: Watchers,
    results: Results,
) -> None:
    height, width = pictures[0].shape
    viewing = _Viewing(watchers, ChipGrid(width, height, (width, height)), clip_fps, [fps], results)
    is_confirmed = defaultdict[tuple[Key, str], bool](bool)
    for index, picture in enumerate(itertools.islice(_to_and_fro(pictures), round(_TRIAL_S * clip_fps))):
        if not viewing.is_shown(index, fps):
            continue
        frame = Frame(picture.copy(), index / clip_fps)
        for intruder in intruders.values():
            intruder.paint(frame.pixels, frame.time)
        for (key, report), (course, intruder) in itertools.product(viewing.reports(index, frame), intruders.items()):
            if _is_on(report.box, intruder.box(frame.time), _ON_PX):
                is_confirmed[key, course] |= report.is_confirmed
    for (key, course), was_confirmed in is_confirmed.items():
        results.counts[key].found[course] += 1
        results.counts[key].confirmed += was_confirmed


def _is_on(box: Box, target: Box | None, slack_px: int) -> bool:
    """A box that merely engulfs a target has not found it."""
    return target is not None and target.gap_to(box) <= slack_px and box.size <= 3 * target.size + 16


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
