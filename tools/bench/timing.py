"""Timing several ways of watching the same frames, in turn."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from farwatch.edge import Detector
from farwatch.edge.config.profiles import FRAIM_PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.bench.report import FULL_SIZE
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.terminal import with_progress

Size = tuple[int, int]
"""Width and height."""

FPS = 3.0
_DISTINCT_FRAMES = 10
_ROW_ALIGNMENT = 64


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    size: Size
    profiles: Sequence[str]
    rounds: int
    provider: str = "cpu"

    def size_for(self, profile: str) -> Size:
        """At the full size, FRAIM would shrink the frame."""
        return (1920, 1080) if profile in FRAIM_PROFILES and self.size == FULL_SIZE else self.size


class Entrant(NamedTuple):
    frames: Sequence[Frame]
    step: Callable[[Frame], object]
    warm_up: int = 3
    """Frames that it takes before it costs what it will go on costing."""


def scene_frames(size: Size) -> list[Frame]:
    """A seeded desert with texture, noise, shimmer and a walker, as a camera's YUV planes."""
    scene = Desert(*size, fps=FPS, walker_frames=range(1, _DISTINCT_FRAMES + 1))
    return [*map(as_delivered, scene.frames(_DISTINCT_FRAMES))]


def as_delivered(frame: Frame) -> Frame:
    """Full-range YUV as cameras and decoders give it: in limited range, with padded rows."""
    assert frame.chroma
    u, v = (_padded(plane, 224 / 255, 128 * 31 / 255) for plane in frame.chroma)
    return replace(frame, pixels=_padded(frame.pixels, 219 / 255, 16), chroma=(u, v), limited_range=True)


def _padded(plane: Pixels, gain: float, offset: float) -> Pixels:
    rows, columns = plane.shape
    padded = np.zeros((rows, (columns // _ROW_ALIGNMENT + 1) * _ROW_ALIGNMENT), np.uint8)[:, :columns]
    cv2.convertScaleAbs(plane, padded, gain, offset)
    return padded


def detector(frames: Sequence[Frame], profile: str, **options: Any) -> Entrant:
    return Entrant(frames, Detector(frames[0].width, frames[0].height, FPS, profile, **options).update)


def pipeline(frames: Sequence[Frame]) -> Entrant:
    return Entrant(frames, Pipeline(WatchSettings(), fps=FPS).process, warm_up=40)


def mog2(frames: Sequence[Frame]) -> Entrant:
    subtractor, mask = cv2.createBackgroundSubtractorMOG2(), _new_plane(frames)
    return Entrant(frames, lambda frame: subtractor.apply(_plane(frame), mask), warm_up=_DISTINCT_FRAMES)


def running_average(frames: Sequence[Frame]) -> Entrant:
    mean = _plane(frames[0]).astype(np.float32)
    blurred, difference = _new_plane(frames), _new_plane(frames)

    def step(frame: Frame) -> None:
        cv2.GaussianBlur(_plane(frame), (5, 5), 0, blurred)
        cv2.absdiff(blurred, cv2.convertScaleAbs(mean, difference), difference)
        cv2.accumulateWeighted(blurred, mean, 0.03)

    return Entrant(frames, step)


def _plane(frame: Frame) -> Pixels:
    """Peers take luma in whatever range it comes."""
    return frame.pixels if frame.pixels.ndim == 2 else frame.grey()


def _new_plane(frames: Sequence[Frame]) -> Pixels:
    return np.empty((frames[0].height, frames[0].width), np.uint8)


def frame_copy(frames: Sequence[Frame]) -> Entrant:
    copy = np.empty_like(frames[0].pixels)
    return Entrant(frames, lambda frame: np.copyto(copy, frame.pixels))


def race(entrants: Mapping[str, Entrant], rounds: int, label: str) -> dict[str, float]:
    """Each one's median seconds per frame. They take turns, so that a busy spell or a hot CPU slows them alike."""
    cv2.setNumThreads(1)
    seconds: dict[str, list[float]] = {name: [] for name in entrants}
    longest = max(entrant.warm_up for entrant in entrants.values())
    for index in with_progress(range(-longest, rounds), label):
        for name, (frames, step, warm_up) in entrants.items():
            if index >= -warm_up:
                there_and_back = abs(index % (2 * len(frames) - 2) - len(frames) + 1)
                frame = replace(frames[there_and_back], time=(index + longest) / FPS)
                started = time.perf_counter()
                step(frame)
                seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[-rounds:]) for name, times in seconds.items()}
