"""Open whatever a `[source]` table names."""

import math
from collections.abc import Callable, Iterator

from farwatch.edge.config.source import UNSET_URL, SourceSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame, check_frame_size
from farwatch.edge.sources.base import Source
from farwatch.edge.sources.decoding import rotated
from farwatch.edge.sources.footage import open_footage
from farwatch.edge.sources.jetson import JetsonCamera
from farwatch.edge.sources.network import NetworkCamera
from farwatch.edge.sources.picamera import PiCamera
from farwatch.edge.sources.v4l2 import V4l2Camera

_CAMERAS: dict[str, Callable[[SourceSettings], Source]] = {
    "picamera2": PiCamera,
    "jetson": JetsonCamera,
    "v4l2": V4l2Camera,
    "network": NetworkCamera,
}


def open_source(settings: SourceSettings) -> Source:
    """Open a camera or footage once, with its rotation and rate limit. A camera's frames end only in an error."""
    if settings.url == UNSET_URL:
        raise InputError("source.url is missing: set it in the fleet file, and apply that")
    if settings.kind != "footage":
        return _Adjusted(_CAMERAS[settings.kind](settings), settings)
    return _Adjusted(open_footage(settings.url, fallback_fps=settings.fps), settings)


class _Adjusted(Source):
    """Does in software what the source could not do itself."""

    def __init__(self, source: Source, settings: SourceSettings) -> None:
        self._source = source
        self._period = 1 / settings.fps if settings.fps else 0.0
        self.fps = min(source.fps, settings.fps or math.inf)
        self.frame_count = source.frame_count and math.ceil(source.frame_count * self.fps / source.fps)
        self.rotation = settings.rotation

    def __iter__(self) -> Iterator[Frame]:
        due = -math.inf
        jitter = min(0.5 / self._source.fps, self._period / 2)
        for frame in self._source:
            self.lost_frames = self._source.lost_frames
            if frame.time >= due - jitter:
                on_time = frame.time < due + self._period
                due = (due if on_time else frame.time) + self._period
                check_frame_size(frame.width, frame.height)
                yield rotated(frame, self.rotation - self._source.rotation)

    def close(self) -> None:
        self._source.close()

    def in_force(self) -> dict[str, object]:
        return {"fps": round(self.fps, 2), "rotation": self.rotation} | self._source.in_force()
