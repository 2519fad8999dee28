"""Where the time goes on real footage, from the decoder to the pictures."""

import contextlib
import itertools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar
from unittest import mock

import cv2
import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.detector.detector import Detector
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import InputError
from farwatch.edge.events.finder import EventFinder
from farwatch.edge.events.following import Follower
from farwatch.edge.events.second_look import SecondLook
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline, Step
from farwatch.edge.sources import open_footage
from farwatch.edge.view.monitor import ViewMonitor
from farwatch.tools import options
from farwatch.tools.bench import timing
from farwatch.tools.bench.report import Row, print_rows
from farwatch.tools.options import AsJson
from farwatch.tools.terminal import path_text, with_progress

Result = TypeVar("Result")

_METHODS: dict[str, list[tuple[type, str]]] = {
    "detector": [(Detector, "update")],
    "sight": [(ViewMonitor, "look")],
    "second look": [(SecondLook, "update")],
    "tracks": [(Follower, "follow"), (EventFinder, "update")],
}
_TO_EVENTS = *_METHODS, "other"
_PEERS = "MOG2", "running average"
_SPEEDS = {peer: f"times as fast as {peer}" for peer in _PEERS}
_TURN_FRAMES = 8  # in shorter turns, each would always find the cache full of another's state


def main(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Video files or folders of images.")],
    config: Annotated[Path | None, typer.Option("--config", "-c", help="Take the settings from this file.")] = None,
    profile: options.Profile = None,
    fps: options.Fps = None,
    rate: Annotated[float, typer.Option(help="Take at most this many frames of each second.")] = math.inf,
    seconds: Annotated[float, typer.Option(help="Take only so much of each input.")] = math.inf,
    least_megapixels: Annotated[float, typer.Option(help="Pass over inputs with smaller frames.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Split the time a frame of footage takes by stage."""
    for option, value in {"--rate": rate, "--seconds": seconds}.items():
        if not value > 0:
            raise InputError(f"{option} must be above 0, not {value:g}")
    settings, rows = options.load_settings(config, profile=profile, threads=1), list[Row]()
    cv2.setNumThreads(1)
    precompile(settings.detector)  # as the daemon does, or the first input would pay for loading kernels
    for path in inputs:
        with open_footage(path, fps) as source:
            frames = iter(source)
            first = next(frames)
            if first.width * first.height >= least_megapixels * 1e6:
                taken = _thinned(itertools.chain([first], frames), rate, seconds, source.fps)
                name, size = path_text(str(Path(*path.parts[-2:]))), f"{first.width}x{first.height}"
                figures = _measure(with_progress(taken, name), settings, min(rate, source.fps))
                if figures is None:
                    raise InputError(f"{path}: too short to time: all of it went on learning the scene")
                rows.append({"input": name, "size": size} | figures)
    if not rows:
        raise InputError(f"no input has {least_megapixels:g} megapixels or more")
    title = "CPU milliseconds a frame. Frame to events leaves out decoding and pictures"
    print_rows(title, rows + _summary(rows) * (len(rows) > 1), as_json=as_json)


def _summary(rows: list[Row]) -> list[Row]:
    kinds: dict[str, Callable[[list[float]], float]] = {"median": statistics.median, "worst": min}
    return [
        dict.fromkeys(rows[0]) | {"input": name} | {key: of([row[key] for row in rows]) for key in _SPEEDS.values()}
        for name, of in kinds.items()
    ]


def _thinned(frames: Iterable[Frame], rate: float, seconds: float, fps: float) -> Iterator[Frame]:
    """What a slower camera would have given."""
    start, due = None, 0.0
    for frame in frames:
        start = frame.time if start is None else start
        elapsed = frame.time - start
        if elapsed >= seconds:
            return
        if rate >= fps or elapsed + 0.5 / fps >= due:
            due = max(due + 1 / rate, elapsed)
            yield frame


class _Stopwatch:
    """CPU seconds by stage. A stage does not count the time of those that it calls."""

    def __init__(self) -> None:
        self.seconds = defaultdict[str, float](float)
        self._counted = 0.0

    def timed(self, stage: str, function: Callable[..., Result]) -> Callable[..., Result]:
        def call(*arguments: Any, **keywords: Any) -> Result:
            began = time.process_time() - self._counted
            result = function(*arguments, **keywords)
            own = time.process_time() - self._counted - began
            self.seconds[stage] += own
            self._counted += own
            return result

        return call

    @contextlib.contextmanager
    def on_the_stages(self) -> Iterator[None]:
        with contextlib.ExitStack() as patches:
            for stage, methods in _METHODS.items():
                for owner, name in methods:
                    patches.enter_context(mock.patch.object(owner, name, self.timed(stage, getattr(owner, name))))
            yield


def _measure(frames: Iterable[Frame], settings: WatchSettings, fps: float) -> Row | None:
    """The turns in which the scene is first learned are left out, since they have no second look."""
    pipeline, watch, frames = Pipeline(settings, fps=fps), _Stopwatch(), iter(frames)

    def photograph(step: Step, frame: Frame) -> None:
        for shot in pipeline.photograph(step, frame):
            shot.picture()

    def take_turn() -> list[Frame]:
        turn = list[Frame]()
        while len(turn) < _TURN_FRAMES and (frame := watch.timed("decoding", next)(frames, None)):
            watch.timed("pictures", photograph)(watch.timed("other", pipeline.process)(frame), frame)
            turn.append(frame)
        return turn

    count, is_learning, peers = 0, True, dict[tuple[str, int, int], timing.Entrant]()
    with watch.on_the_stages():
        while turn := take_turn():
            for name, frame in itertools.product(_PEERS, turn):
                if (key := (name, frame.width, frame.height)) not in peers:
                    peers[key] = (timing.mog2 if name == "MOG2" else timing.running_average)([frame])
                watch.timed(name, peers[key].step)(frame)
            count += len(turn)
            if is_learning:
                count, is_learning = 0, pipeline.detector.learning
                watch.seconds.clear()
    if not count:
        return None
    ms = {stage: 1000 * watch.seconds[stage] / count for stage in ("decoding", *_TO_EVENTS, "pictures", *_PEERS)}
    whole = sum(ms[stage] for stage in _TO_EVENTS)
    return {"frames": count, **ms, "frame to events": whole} | {key: ms[peer] / whole for peer, key in _SPEEDS.items()}
