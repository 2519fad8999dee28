"""The pipeline on 16-megapixel frames: whether it stays quiet, and what all but the detector costs."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar
from unittest import mock

import cv2
import numpy as np

from farwatch.edge.config.detector import DEFAULT_CHIP
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.synthetic.crossing import Crossing
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.terminal import with_progress

Result = TypeVar("Result")

SIZE = 4864, 3248
WALKER_PX = 10

_WALK_FRAMES, _LEARNING_FRAMES, _TIMED_FRAMES = 60, 62, 24


class Vigil(NamedTuple):
    false_events: int
    walker_events: int
    delay_frames: int | None


def keep_vigil(frames: int, size: tuple[int, int] = SIZE, seed: int = 0) -> Vigil:
    """Watch a desert with noise, shimmer, swaying scrub and cloud shadows. A walker crosses it near the end."""
    walk = range(frames - _WALK_FRAMES, frames + 1)
    scene = Desert(*size, seed=seed, walker_px=WALKER_PX, walker_frames=walk)
    pipeline, false_events, found = Pipeline(WatchSettings(), fps=scene.fps), 0, []
    for frame in with_progress(scene.frames(frames), "Watching", frames):
        for message in (message for message in pipeline.process(frame).events if message.type == "start"):
            if scene.is_on_walker(Box(*message.box), message.frame):
                found.append(message.frame)
            else:
                false_events += 1
    return Vigil(false_events, len(found), found[0] - walk.start + 1 if found else None)


class Cost(NamedTuple):
    case: str
    chips_firing: float
    """Their share, in the frame where it is highest."""
    events: int
    mean_ms: float
    worst_ms: float
    mog2_ms: float


def measure_cost(size: tuple[int, int] = SIZE) -> Iterator[Cost]:
    """CPU time in the frame loop, which cuts out pictures and leaves their encoding to another thread."""
    cv2.setNumThreads(1)
    scene = Desert(*size, walker_frames=range(0))
    mog2 = cv2.createBackgroundSubtractorMOG2()
    mog2_ms = statistics.median([_timed(mog2.apply, frame.pixels)[1] for frame in scene.frames(12)][2:])
    del mog2
    cases: dict[str, Callable[[Iterable[Frame]], Iterable[Frame]]] = {
        "quiet": lambda frames: frames,
        "as many targets as may be open": partial(_crowded, most=WatchSettings().events.max_open),
        "a target in every chip": _crowded,
        "all flashing": _flashing,
    }
    for case, change in cases.items():
        pipeline = Pipeline(WatchSettings(), fps=scene.fps)
        for frame in scene.frames(_LEARNING_FRAMES):
            pipeline.process(frame)
        later = map(scene.frame, range(_LEARNING_FRAMES + 1, _LEARNING_FRAMES + _TIMED_FRAMES + 1))
        shares, starts, times = zip(*(_beside_detector(pipeline, frame) for frame in change(later)), strict=True)
        yield Cost(case, max(shares), sum(starts), statistics.mean(times), max(times), mog2_ms)


def _beside_detector(pipeline: Pipeline, frame: Frame) -> tuple[float, int, float]:
    """Score the frame off the clock, and then time the pipeline with that answer."""
    scores = pipeline.detector.update(frame, time=pipeline.now + 1 / pipeline.fps)
    with mock.patch.object(pipeline.detector, "update", return_value=scores):
        shots, milliseconds = _timed(lambda one: pipeline.photograph(pipeline.process(one), one), frame)
    starts = sum(shot.kind == "snapshot" for shot in shots)
    return float(np.mean(scores > pipeline.settings.threshold)), starts, milliseconds


def _timed(function: Callable[..., Result], argument: object) -> tuple[Result, float]:
    began = time.process_time()
    return function(argument), 1000 * (time.process_time() - began)


def _crowded(frames: Iterable[Frame], most: int | None = None) -> Iterator[Frame]:
    targets: list[Crossing] = []
    for frame in frames:
        targets = targets or [
            Crossing(16, 100, complex(x, y), complex(x + 150, y), frame.time, frame.time + 10)
            for x in range(20, frame.width - 170, DEFAULT_CHIP[0])
            for y in range(100, frame.height - 20, DEFAULT_CHIP[1])
        ]
        for target in targets[:most]:
            target.paint(frame.pixels, frame.time)
        yield frame


def _flashing(frames: Iterable[Frame]) -> Iterator[Frame]:
    random = np.random.default_rng(0)
    for frame in frames:
        blocks = 255 * random.integers(0, 2, (frame.height // 16, frame.width // 16), np.uint8)
        pixels = cv2.resize(blocks, (frame.width, frame.height), interpolation=cv2.INTER_NEAREST)
        yield dataclasses.replace(frame, pixels=np.asarray(pixels, np.uint8))
