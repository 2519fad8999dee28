"""Open recorded footage by its path."""

import math
import os
from pathlib import Path

from farwatch.edge.config.urls import scheme_of
from farwatch.edge.errors import InputError
from farwatch.edge.sources.base import Source
from farwatch.edge.sources.folder import ImageFolder
from farwatch.edge.sources.video import VideoFile


def open_footage(
    path: Path | str, fps: float | None = None, *, fallback_fps: float | None = None, ahead: bool = False
) -> Source:
    """Open a video file or a folder of images, or raise `InputError` with the cause.

    `fps` is the rate at which a folder's images were taken. For a video it replaces the file's own timestamps.
    `fallback_fps` is used only for footage that states no rate, such as a folder or raw MJPEG.
    With `ahead`, other threads decode a video's next frames while the caller works, which takes more memory.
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
        return ImageFolder(path, fps or fallback_fps)
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    return VideoFile(path, fps, fallback_fps, ahead=ahead)
