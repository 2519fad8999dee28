"""A folder of images."""

import dataclasses
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.edge.sources.base import Source
from farwatch.edge.sources.video import VideoFile

log = logging.getLogger(__name__)

DEFAULT_FPS = 10.0
_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}


class ImageFolder(Source):
    """The images of one folder in natural order. One that cannot be read is skipped, and keeps its slot in time."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self._images = sorted(filter(_is_image, path.iterdir()), key=_natural_order)
        if not self._images:
            raise InputError(f"{path}: the folder holds no images ({', '.join(sorted(_SUFFIXES))})")
        self.fps = fps or DEFAULT_FPS
        self.frame_count = len(self._images)
        self._check_one_is_readable()

    def __iter__(self) -> Iterator[Frame]:
        for index, image in enumerate(self._images):
            try:
                frame = _read(image)
            except InputError as error:
                log.warning("skipped %s", error)
                self.lost_frames += 1
            else:
                yield dataclasses.replace(frame, time=index / self.fps)

    def close(self) -> None:
        """No file stays open between frames."""

    def _check_one_is_readable(self) -> None:
        first_error = None
        for image in self._images:
            try:
                _read(image)
            except InputError as error:
                first_error = first_error or error
            else:
                return
        raise InputError(f"no image in the folder can be used; the first is {first_error}")


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _read(path: Path) -> Frame:
    with VideoFile(path) as image:
        return next(iter(image))
