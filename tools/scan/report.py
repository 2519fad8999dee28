"""A scan as one HTML page that needs no other file. Its size and memory are bounded, however long the footage."""

import base64
import contextlib
import math
from importlib import resources

import jinja2
import numpy as np

from farwatch.edge.events.finder import OBJECTIONS
from farwatch.edge.evidence.collector import Shot
from farwatch.edge.evidence.pictures import Photographer, to_jpeg, view_size
from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.pipeline import Pipeline, Step
from farwatch.edge.privacy.mask import MaskedFrame, WithheldError
from farwatch.edge.protocol.events import EventMessage, EventPicture
from farwatch.tools.scan.heatmap import heat_over
from farwatch.tools.scan.labels import place_labels
from farwatch.tools.scan.log import ScanLog, clock_text, counted
from farwatch.tools.scan.near_misses import NearMisses

PICTURED_EVENTS = 200
_TIMELINE_POINTS = 1200
_TIMELINE_STRENGTHS = (0.03, 100.0)


class ScanReport:
    def __init__(self, title: str, pipeline: Pipeline, scan_log: ScanLog) -> None:
        self._title, self._pipeline, self._log = title, pipeline, scan_log
        self._settings = pipeline.settings
        self._pictures: dict[str, list[EventPicture]] = {}
        self._pictured_and_open: set[str] = set()
        self._misses = NearMisses()
        self._peaks: list[tuple[float, float]] = []
        """For each run of `_frames_per_peak` frames: its time and its highest strength."""
        self._frames_per_peak = 1
        self._size, self._tied = (0, 0), pipeline.privacy.tied

    @property
    def wants_pictures(self) -> bool:
        return bool(self._pictured_and_open) or len(self._log.events) <= PICTURED_EVENTS

    def add(self, step: Step, frame: Frame | None, shots: list[Shot]) -> None:
        self._add_pictures(step, shots)
        if frame:
            self._add_frame(step, frame)

    def _add_pictures(self, step: Step, shots: list[Shot]) -> None:
        for shot in shots:
            event = shot.message.event
            if shot.kind != "clip" and (event in self._pictures or len(self._log.events) <= PICTURED_EVENTS):
                pictures = self._pictures.setdefault(event, [])
                if shot.kind == "crop":
                    pictures.append(shot.picture())
                elif shot.message.type == "start":  # the page shows the first one large
                    pictures.insert(0, shot.picture())
                self._pictured_and_open.add(event)
        self._pictured_and_open -= {message.event for message in step.events if message.type == "end"}

    def _add_frame(self, step: Step, frame: Frame) -> None:
        detector, threshold, privacy = self._pipeline.detector, self._settings.threshold, self._pipeline.privacy
        masked, is_new_size = privacy.masked(frame), self._size != (frame.width, frame.height)
        if is_new_size or not privacy.tied.lies_as(self._tied):
            self._tied = tied = privacy.tied
            roughly = MaskedFrame(frame, lambda: tied.last_known_outlines(frame))
            self._public = roughly.public(roughly.whole, detector.cell_px) > 0
        if is_new_size:
            self._size, self._frames_over = masked.size, np.zeros(self._public.shape, np.uint32)
            self._view = np.full((*view_size(self._size)[::-1], 3), 90, np.uint8)
            with contextlib.suppress(WithheldError):
                self._view = Photographer(masked).view if self._settings.evidence.pictures else self._view
        top_score = detector.resting if detector.learning else self._top_score(step)
        if top_score > threshold:
            self._frames_over += detector.cells_above(threshold) & self._public
        self._note_peak(step.frame, frame.time, (top_score - detector.resting) / (threshold - detector.resting))
        self._misses.add(step, frame.time, masked if self._settings.evidence.pictures else None)
        self._misses.settle(self._pipeline.now)

    def render(self) -> str:
        self._misses.settle()
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        environment.filters |= {"jpeg": _data_url, "clock": clock_text, "counted": counted, "height": _timeline_height}
        environment.filters["figure"] = _figure
        template = resources.files("farwatch.tools.scan").joinpath("report.html").read_text("utf-8")
        paths = [self._path(event.latest) for event in self._log.events.values()]
        numbers = [(str(number), path[0]) for number, path in enumerate(paths[:PICTURED_EVENTS], 1)]
        zones = [(name, tuple(np.mean(zone.polygon, 0) * self._size)) for name, zone in self._settings.zones.items()]
        return environment.from_string(template).render(
            title=self._title,
            log=self._log,
            settings=self._settings,
            size=self._size,
            paths=paths,
            labels=place_labels(zones + numbers, self._size),
            peaks=self._peaks,
            view=to_jpeg(self._view),
            heat_map=to_jpeg(self._heat_map(self._view)),
            most_frames_over=int(self._frames_over.max()),
            pictures=self._pictures,
            pictured_events=PICTURED_EVENTS,
            misses=self._misses,
            objections=OBJECTIONS,
        )

    def _path(self, message: EventMessage) -> list[tuple[float, float]]:
        """In the last frame's pixels, since the size may have changed."""
        across, down = np.divide(self._size, message.frame_size or self._size).tolist()
        return [(x * across, y * down) for x, y in message.path]

    def _top_score(self, step: Step) -> float:
        """The timeline must not tell when someone moved in a privacy zone."""
        if self._public.all():
            return float(step.scores.max())
        detector = self._pipeline.detector
        return float(detector.cells.max(where=self._public, initial=detector.resting))

    def _note_peak(self, number: int, seconds: float, strength: float) -> None:
        if (number - 1) % self._frames_per_peak:
            self._peaks[-1] = self._peaks[-1][0], max(self._peaks[-1][1], strength)
            return
        if len(self._peaks) == _TIMELINE_POINTS:
            pairs = zip(self._peaks[::2], self._peaks[1::2], strict=True)
            self._peaks = [(first[0], max(first[1], second[1])) for first, second in pairs]
            self._frames_per_peak *= 2
        self._peaks.append((seconds, strength))

    def _heat_map(self, view: Pixels) -> Pixels:
        heat = np.log1p(self._frames_over) / math.log1p(max(self._frames_over.max(), 1))
        grey = np.repeat(view.mean(axis=2, keepdims=True) * 0.6, 3, axis=2).astype(np.uint8)
        return heat_over(grey, heat, self._pipeline.detector.cell_px * view.shape[1] / self._size[0])


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _timeline_height(strength: float) -> float:
    """From 100 at the bottom to 0 at the top, on a logarithmic scale."""
    least, most = _TIMELINE_STRENGTHS
    return round(100 * math.log(most / min(max(strength, least), most)) / math.log(most / least), 1)
