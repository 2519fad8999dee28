"""Recorded or live frames that can be asked for more than once."""

import contextlib
import itertools
import math
from collections.abc import Generator, Iterator
from pathlib import Path

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.frame import Frame
from farwatch.edge.sources import open_footage, open_source
from farwatch.edge.sources.capture import Capture, Captured

LIVE_SECONDS = 600.0


class Playback:
    """A recording plays again from its start. A camera is opened anew, and shows what it sees by then."""

    def __init__(self, origin: Path | SourceSettings, fps: float | None, seconds: float | None) -> None:
        if seconds is not None and not 1 <= seconds < math.inf:
            raise InputError(f"--seconds must be at least 1, not {seconds:g}")
        self._origin, self._forced_fps = origin, fps
        self.is_live = isinstance(origin, SourceSettings) and origin.kind != "footage"
        self._seconds = seconds or (LIVE_SECONDS if self.is_live else math.inf)
        self.frame_count: int | None = None
        with contextlib.closing(self._frames()) as frames:
            next(frames)  # so that a bad source is refused at once, and `fps` is known
        if self.is_live or (seconds and seconds * self.fps < (self.frame_count or 0)):
            self.frame_count = round(self._seconds * self.fps)

    def play(self) -> Iterator[Frame]:
        with contextlib.closing(self._frames()) as frames:
            yield from itertools.takewhile(lambda frame: frame.time < self._seconds, frames)

    def _frames(self) -> Generator[Frame, None, None]:
        origin = self._origin
        if self.is_live and isinstance(origin, SourceSettings):
            # As in the daemon, frames that come too fast are dropped, and do not pile up.
            capture = Capture(origin)
            try:
                while True:
                    frame, _, self.fps = _next(capture)
                    yield frame
            finally:
                capture.stop(origin.timeout_s)
        with open_footage(origin, self._forced_fps) if isinstance(origin, Path) else open_source(origin) as source:
            self.fps, self.frame_count = source.fps, self.frame_count or source.frame_count
            yield from source


def _next(capture: Capture) -> Captured:
    while (captured := capture.take(0.1)) is None:
        if capture.fault:
            raise FarwatchError(f"{capture.fault} (if the service holds the camera, stop it first)")
    return captured
