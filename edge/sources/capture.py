"""Capture on a thread of its own: the newest frame waits, and a camera that fails is opened again for ever."""

import dataclasses
import logging
import threading
import time
import traceback
from typing import NamedTuple

from farwatch.edge.config.login import public_url
from farwatch.edge.config.source import SourceSettings
from farwatch.edge.errors import OUT_OF_MEMORY, FarwatchError, is_out_of_memory
from farwatch.edge.frame import Frame
from farwatch.edge.sources.base import Source
from farwatch.edge.sources.opening import open_source
from farwatch.edge.system.threads import Backoff, Worker

log = logging.getLogger(__name__)

_LONGEST_PAUSE_S = 30.0
_STEADY_S = 10.0  # a stream that lasted this long earns a quick retry


class Captured(NamedTuple):
    frame: Frame
    arrived: float
    """By `time.monotonic`."""
    fps: float


class Capture:
    """Frame times start at 0, and go on rising through every reopening."""

    def __init__(self, settings: SourceSettings, *, stopped: bool = False) -> None:
        self.settings = settings
        self.is_live = settings.kind != "footage" or settings.realtime
        """Whether frames come at their own pace, and so may be dropped."""
        self.fault: str | None = None
        """Why the source last failed, until it gives a frame again."""
        self.failure: FarwatchError | None = None
        """Why footage that plays once could not be read to its end."""
        self.last_progress = self.last_arrival = time.monotonic()
        self._dropped = 0
        self._logged: set[str] = set()
        self._last_time: float | None = None
        self._source: Source | None = None
        self._size: tuple[int, int] | None = None
        self._waiting: Captured | None = None
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        if stopped:
            self._stopping.set()
        self._thread = Worker("capture", self._run)
        self._thread.start()

    @property
    def dropped(self) -> int:
        source = self._source
        return self._dropped + (source.lost_frames if source else 0)

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive() and self._waiting is None

    @property
    def awaits_keyframe(self) -> bool:
        source = self._source
        return source is not None and source.awaits_keyframe

    def in_force(self) -> dict[str, object]:
        source = self._source
        return {"url": public_url(self.settings.url)} | ({"size": self._size} | source.in_force() if source else {})

    def take(self, timeout: float) -> Captured | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, timeout)
            captured, self._waiting = self._waiting, None
            self._changed.notify_all()
        return captured

    def stop(self, timeout: float) -> bool:
        """Return whether the source was closed in time. If not, it closes when its read returns."""
        self._stopping.set()
        self.take(0)
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        is_footage = self.settings.kind == "footage"
        plays_once = is_footage and not self.settings.loop
        pauses = Backoff(0.25, _LONGEST_PAUSE_S)
        while not self._stopping.is_set():
            opened = self.last_progress = time.monotonic()
            try:
                with open_source(self.settings) as source:
                    self._read(source)
            except Exception as error:  # camera stacks raise all sorts, and none may end the watch
                self.fault = self._explain(error)
                if plays_once:
                    self.failure = error if isinstance(error, FarwatchError) else FarwatchError(self.fault)
                    return
                if self.last_arrival > opened + _STEADY_S:
                    pauses.reset()
                self.last_progress = time.monotonic()
                self._stopping.wait(pauses.next())
            if plays_once:
                return

    def _explain(self, error: Exception) -> str:
        """The fault in one line. What was not foreseen is logged too, once for each place that raises it."""
        if is_out_of_memory(error):
            return OUT_OF_MEMORY
        if isinstance(error, FarwatchError) or (isinstance(error, OSError) and self.settings.kind == "footage"):
            return str(error)
        # Only farwatch's own messages are known to hold no password. The frames show source code, and no values.
        name = type(error).__name__
        what = name if self.settings.kind == "network" else f"{name}: {error}"
        where = "".join(traceback.format_tb(error.__traceback__))
        if where not in self._logged:
            self._logged.add(where)
            log.error("capture failed unexpectedly\nTraceback (most recent call last):\n%s%s", where, what)
        return f"capture failed ({what}): see the log"

    def _read(self, source: Source) -> None:
        self._source = source
        try:
            offset = started = None
            for frame in source:
                if offset is None or started is None:
                    offset, started = self._resume_time(source.fps) - frame.time, time.monotonic() - frame.time
                    if self._last_time is not None:  # or a loop's first frame would push out its last
                        started = max(started, self.last_arrival + 1 / source.fps - frame.time)
                if self.settings.kind == "footage" and self.settings.realtime:
                    self._stopping.wait(started + frame.time - time.monotonic())
                self._offer(dataclasses.replace(frame, time=frame.time + offset), source.fps)
                if self._stopping.is_set():
                    return
        finally:
            self._source = None
            self._dropped += source.lost_frames

    def _resume_time(self, fps: float) -> float:
        if self._last_time is None:
            return 0.0
        return self._last_time + max(1 / fps, time.monotonic() - self.last_arrival if self.is_live else 0)

    def _offer(self, frame: Frame, fps: float) -> None:
        with self._changed:
            if not self.is_live:
                self._changed.wait_for(lambda: self._waiting is None or self._stopping.is_set())
            if self._stopping.is_set():
                return
            self._dropped += self._waiting is not None
            self.last_progress = self.last_arrival = time.monotonic()
            self._last_time, self._size, self.fault = frame.time, (frame.width, frame.height), None
            self._waiting = Captured(frame, self.last_arrival, fps)
            self._changed.notify_all()
