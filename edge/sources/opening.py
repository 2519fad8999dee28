"""Open footage by its path, or whatever a `[source]` table names."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from farwatch.edge.config.login import scheme_of
from farwatch.edge.config.source import UNSET_URL, SourceSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame, check_frame_size
from farwatch.edge.sources.base import Source
from farwatch.edge.sources.decoding import rotated
from farwatch.edge.sources.folder import ImageFolder
from farwatch.edge.sources.jetson import JetsonCamera
from farwatch.edge.sources.network import NetworkCamera
from farwatch.edge.sources.picamera import PiCamera
from farwatch.edge.sources.v4l2 import V4l2Camera
from farwatch.edge.sources.video import VideoFile

_CAMERAS: dict[str, Callable[[SourceSettings], Source]] = {
    "picamera2": PiCamera,
    "jetson": JetsonCamera,
    "v4l2": V4l2Camera,
    "network": NetworkCamera,
}


def open_footage(
    path: Path | str,
    fps: float | None = None,
    *,
    fallback_fps: float | None = None,
    pixel_aspect: float | None = None,
    reader: type[VideoFile] = VideoFile,
) -> Source:
    """Open a video file or a folder of images, or raise `InputError` with the cause.

    `fps` is the rate at which a folder's images were taken. For a video it replaces the file's own timestamps.
    `fallback_fps` is used only for footage that states no rate, such as a folder or raw MJPEG.
    `pixel_aspect` is a pixel's width over its height, in place of what the footage states.
    A file that was cut short yields its readable frames, and then logs a warning.
    """
    path = Path(path)
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"the frame rate must be above 0, not {fps}")
    if scheme_of(str(path)) and not path.exists():  # not repeated, since it may hold a password
        raise InputError("this takes a video file or a folder, not a URL; `farwatch record` saves a camera's footage")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: {'permission denied' if os.path.lexists(path) else 'no such file or folder'}")
    if path.is_dir():
        return ImageFolder(path, fps or fallback_fps, pixel_aspect)
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    return reader(path, fps, fallback_fps, pixel_aspect)


def open_source(settings: SourceSettings) -> Source:
    """Open a camera or footage once, with its rotation and rate limit. A camera's frames end only in an error."""
    if settings.url == UNSET_URL:
        raise InputError("the camera is waiting to be told its source: `farwatch fleet apply` sends that")
    if settings.kind != "footage":
        return _Adjusted(_CAMERAS[settings.kind](settings), settings)
    footage = open_footage(settings.url, fallback_fps=settings.fps, pixel_aspect=settings.pixel_aspect)
    return _Adjusted(footage, settings)


class _Adjusted(Source):
    """Does in software what the source could not do itself."""

    def __init__(self, source: Source, settings: SourceSettings) -> None:
        self._source, self._most_fps = source, settings.fps
        self.fps = min(source.fps, settings.fps or math.inf)
        self.frame_count = source.frame_count and math.ceil(source.frame_count * self.fps / source.fps)
        self.rotation = settings.rotation

    def __iter__(self) -> Iterator[Frame]:
        for frame in self._source.thinned(self._most_fps):
            self.lost_frames = self._source.lost_frames
            check_frame_size(frame.width, frame.height)
            yield rotated(frame, self.rotation - self._source.rotation)

    @property
    def awaits_keyframe(self) -> bool:
        return self._source.awaits_keyframe

    def close(self) -> None:
        self._source.close()

    def in_force(self) -> dict[str, object]:
        return {"fps": round(self.fps, 2), "rotation": self.rotation} | self._source.in_force()
