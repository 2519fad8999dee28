"""What all but the detector costs, on scenes from quiet to overloaded."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar
from unittest import mock

import cv2
import numpy as np
import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools import options
from farwatch.tools.bench.report import FULL_SIZE, FULL_SIZE_TEXT, Row, SizeText, against, print_rows
from farwatch.tools.options import AsJson
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.overloads import crowded, flashing

Result = TypeVar("Result")

_LEARNING_FRAMES, _TIMED_FRAMES = 62, 24


def main(size: SizeText = FULL_SIZE_TEXT, as_json: AsJson = False) -> None:
    """Time the event stage, which is all but the detector.

    Exit 1 if it takes more than its share of the time that OpenCV's MOG2 takes.
    """
    rows = list(_measure(options.parse_size(size)))
    print_rows("CPU time a frame. The share of chips firing is of the frame where it is highest", rows, as_json=as_json)
    raise typer.Exit(any(row["met"] is False for row in rows))


def _measure(size: tuple[int, int]) -> Iterator[Row]:
    """CPU time in the frame loop, which cuts out pictures and leaves their encoding to another thread."""
    cv2.setNumThreads(1)
    scene = Desert(*size, walker_frames=range(0))
    mog2 = cv2.createBackgroundSubtractorMOG2()
    mog2_ms = statistics.median([_timed(mog2.apply, frame.pixels)[1] for frame in scene.frames(12)][2:])
    del mog2
    cases: dict[str, Callable[[Iterable[Frame]], Iterable[Frame]]] = {
        "quiet": lambda frames: frames,
        "as many targets as may be open": partial(crowded, most=WatchSettings().events.max_open),
        "a target in every chip": crowded,
        "all flashing": flashing,
    }
    for case, change in cases.items():
        pipeline = Pipeline(WatchSettings(), fps=scene.fps)
        for frame in scene.frames(_LEARNING_FRAMES):
            pipeline.process(frame)
        later = map(scene.frame, range(_LEARNING_FRAMES + 1, _LEARNING_FRAMES + _TIMED_FRAMES + 1))
        shares, starts, times = zip(*(_beside_detector(pipeline, frame) for frame in change(later)), strict=True)
        mean_ms, most = statistics.mean(times), 0.05 if case == "quiet" else 0.25
        yield (
            {"scene": case, "chips firing": max(shares), "events": sum(starts)}
            | {"mean ms": mean_ms, "worst ms": max(times), "Mean, of MOG2": mean_ms / mog2_ms}
            | against(mean_ms / mog2_ms, most=most if size == FULL_SIZE else None)
        )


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
