"""Whole ways from frames to alerts, for the event benchmark: farwatch, and motion detectors with a plain tracker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.events.finder import EventFinder
from farwatch.edge.events.strictness import confidence_asked, threshold_of
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.calibration.candidates import ANY_HOUR
from farwatch.tools.evaluation.chips import ChipGrid
from farwatch.tools.evaluation.motion import RunningAverage, ShrunkAverage
from farwatch.tools.evaluation.pictures import SharedPicture
from farwatch.tools.options import load_settings

DEFAULT = "default"

_STRICTNESSES = {"0.12×": 1 / 8, "0.25×": 1 / 4, "0.5×": 1 / 2, DEFAULT: 1, "2×": 2, "4×": 4}
_LENIENT = "0.25×"  # its events show the tail of confidence, of which the default has too few
LEAST_CONFIDENCE = confidence_asked(_STRICTNESSES[_LENIENT])
# For how many seconds a blob must be followed, and how many pixels it must travel.
_DEMANDS = {"0.4 s": (0.4, 0), DEFAULT: (1, 6), "2 s": (2, 10), "3 s": (3, 20), "4 s": (4, 40), "4.5 s": (4.5, 80)}
_LEARNING_FRAMES, _MOST_BLOBS, _REACH_PX, _PATIENCE_S, _UPDATE_S = 31, 256, 12, 0.5, 2.0
_FASTEST_PX_PER_S = 90
_TRACK = np.dtype(
    [("place", complex), ("origin", complex), ("born", float), ("seen", float), ("told", float, len(_DEMANDS))]
)


class EventReport(NamedTuple):
    """The start or an update of an event."""

    setting: str
    event: str
    is_start: bool
    box: Box
    is_confirmed: bool = True


class Watcher(Protocol):
    """It tries several settings at once, from lenient to strict."""

    settings: list[str]
    confidences: dict[str, float]
    """The highest of each event that reached `LEAST_CONFIDENCE`, if the method has any."""

    def __call__(self, frame: Frame) -> Iterator[EventReport]: ...


Watchers = Mapping[str, Callable[[ChipGrid, float], Watcher]]
"""By name. Each is made for a frame size and a frame rate."""


class Farwatch:
    def __init__(self, settings: WatchSettings, _grid: ChipGrid, fps: float) -> None:
        self.settings, self._pipeline = [*_STRICTNESSES], Pipeline(settings, fps=fps)
        self.confidences: dict[str, float] = {}
        self._finders: dict[str, EventFinder] = {}

    def __call__(self, frame: Frame) -> Iterator[EventReport]:
        """The default's reports are the pipeline's own. The others come from finders that share its looks."""
        step, settings = self._pipeline.process(frame), self._pipeline.settings
        for message in (message for message in step.events if message.type != "end"):
            is_confirmed = message.level == "confirmed"
            yield EventReport(DEFAULT, message.event, message.type == "start", Box(*message.box), is_confirmed)
        if not step.round:
            return
        for name in (name for name in _STRICTNESSES if name != DEFAULT):
            if name not in self._finders:
                threshold = threshold_of(_STRICTNESSES[name], PROFILES[settings.detector.profile])
                self._finders[name] = EventFinder(self._pipeline.detector, settings, threshold)
            for change in self._finders[name].update(step.round, ANY_HOUR).changes:
                if change.type != "end":
                    event = change.event
                    yield EventReport(name, event.id, change.type == "start", event.box, event.is_confirmed)
        for event in self._finders[_LENIENT].events:
            self.confidences[event.id] = max(event.track.confidence, self.confidences.get(event.id, LEAST_CONFIDENCE))


class TrackedMotion:
    """Each blob of a mask continues the nearest track. A track that has lasted and travelled is an event."""

    def __init__(self, foreground: Callable[[Frame], Pixels], least_area: int) -> None:
        self.settings, self._foreground, self._least_area = [*_DEMANDS], foreground, least_area
        self._tracks, self._frames, self._time = np.empty(0, _TRACK), 0, 0.0
        self.confidences: dict[str, float] = {}

    def __call__(self, frame: Frame) -> Iterator[EventReport]:
        mask, now = self._foreground(frame), frame.time
        reach_px, self._time = _REACH_PX + _FASTEST_PX_PER_S * min(now - self._time, 1), now
        self._frames += 1
        if self._frames <= _LEARNING_FRAMES:
            return
        stats = np.asarray(cv2.connectedComponentsWithStats(cv2.dilate(mask, np.ones((3, 3))))[2])[1:]
        stats = stats[np.argsort(-stats[:, 4], kind="stable")[:_MOST_BLOBS]]
        boxes = stats[stats[:, 4] >= self._least_area, :4] * frame.height / len(mask)
        seen = self._follow((boxes[:, :2] + boxes[:, 2:] / 2) @ [1, 1j], now, reach_px)
        for column, (name, (seconds, travel_px)) in enumerate(_DEMANDS.items()):
            told = seen["told"][:, column]
            is_event = (now - seen["born"] >= seconds - 1e-6) & (np.abs(seen["place"] - seen["origin"]) >= travel_px)
            for index in np.flatnonzero(is_event & (now - told >= _UPDATE_S)):
                event, box = f"{seen['origin'][index]} {seen['born'][index]}", np.rint(boxes[index]).astype(int)
                yield EventReport(name, event, bool(np.isinf(told[index])), Box(*box.tolist()))
                told[index] = now

    def _follow(self, places: np.ndarray, now: float, reach_px: float) -> np.ndarray:
        """Return a view of the track of each place."""
        seen = np.zeros(len(places), _TRACK)
        seen["origin"], seen["born"], seen["told"] = places, now, -np.inf
        distances = np.abs(places[:, None] - self._tracks["place"])
        is_free, is_new = np.ones(len(self._tracks), bool), np.ones(len(places), bool)
        pairs = np.argwhere(distances <= reach_px)
        for blob, track in pairs[np.argsort(distances[distances <= reach_px], kind="stable")].tolist():
            if is_new[blob] and is_free[track]:
                seen[blob], is_new[blob], is_free[track] = self._tracks[track], False, False
        seen["place"], seen["seen"] = places, now
        self._tracks = np.concatenate([seen, self._tracks[is_free & (now - self._tracks["seen"] < _PATIENCE_S)]])
        return self._tracks[: len(places)]


def mog2(_grid: ChipGrid, _fps: float) -> Watcher:
    """OpenCV's defaults, with single pixels cleared away."""
    model = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    return TrackedMotion(lambda frame: np.asarray(cv2.medianBlur(model.apply(frame.grey()), 3), np.uint8), 20)


def frigate(grid: ChipGrid, _fps: float) -> Watcher:
    """Frigate's defaults: 100 rows with stretched contrast, a rate of 0.01, 30 grey levels and an area of 10."""
    return _averaged(ShrunkAverage(grid, blur=1, rate=0.01, pick=True, stretch=True), 30, 10)


def average(grid: ChipGrid, _fps: float) -> Watcher:
    """The same at full size, where a small target has a chance."""
    return _averaged(RunningAverage(grid, blur=1.5, rate=0.01), 18, 20)


def _averaged(model: RunningAverage, levels: float, least_area: int) -> Watcher:
    return TrackedMotion(lambda frame: (model.distance(SharedPicture(frame)) > levels).view(np.uint8), least_area)


BASELINES: Watchers = {"mog2": mog2, "frigate": frigate, "average": average}


def choose_watchers(names: Sequence[str] | None, config: Path | None) -> Watchers:
    """Profiles and baselines. The default is the config's profile, and every baseline."""
    names = names or [load_settings(config).detector.profile, *BASELINES]
    if unknown := [name for name in names if name not in BASELINES and name not in PROFILES]:
        raise InputError(f"the event benchmark has no {unknown[0]!r}; choose from {', '.join([*PROFILES, *BASELINES])}")
    return {name: BASELINES.get(name) or partial(Farwatch, load_settings(config, profile=name)) for name in names}
