"""A folder of images."""

import contextlib
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import imagesize
import numpy as np

from farwatch.edge.errors import InputError
from farwatch.edge.frame import MAX_PIXELS, Frame, check_frame_size
from farwatch.edge.sources.base import Source
from farwatch.edge.sources.decoding import FrameMaker
from farwatch.edge.sources.depth import Values
from farwatch.edge.sources.video import VideoFile

log = logging.getLogger(__name__)

DEFAULT_FPS = 10.0
_TIFF_SUFFIXES = {".tif", ".tiff"}
_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".webp", *_TIFF_SUFFIXES}
_UNKNOWN_SIZE = (-1, -1)


class ImageFolder(Source):
    """The images of one folder in natural order. One that cannot be read is skipped, and keeps its slot in time."""

    def __init__(self, path: Path, fps: float | None = None, pixel_aspect: float | None = None) -> None:
        images = sorted(filter(_is_image, path.iterdir()), key=_natural_order)
        if not images:
            raise InputError(f"{path}: the folder holds no images ({', '.join(sorted(_SUFFIXES))})")
        self._images = _without_previews(_without_thumbnails(images))
        self._left_out = sorted(set(images) - set(self._images), key=_natural_order)
        self._pixel_aspect = pixel_aspect or 1.0
        self.fps = fps or DEFAULT_FPS
        self.frame_count = len(self._images)
        self._check_one_is_readable()

    def __iter__(self) -> Iterator[Frame]:
        if self._left_out:
            log.warning("left out %d thumbnails or previews, such as %s", len(self._left_out), self._left_out[0])
        maker = FrameMaker(self._pixel_aspect)
        for index, image in enumerate(self._images):
            try:
                frame = _read(image, index / self.fps, maker)
            except InputError as error:
                log.warning("skipped %s", error)
                self.lost_frames += 1
            else:
                yield frame

    def close(self) -> None:
        """No file stays open between frames."""

    def _check_one_is_readable(self) -> None:
        first_error = None
        for image in self._images:
            try:
                _read(image, 0, FrameMaker())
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


def _without_thumbnails(images: list[Path]) -> list[Path]:
    """Keep the size that holds the most pixels, and any other to which the camera itself changed.

    Those pictures are named like the rest and follow one another. Thumbnails are named apart, or lie in between.
    """
    sizes = {image: tuple(sorted(imagesize.get(image, exif_rotation=False))) for image in images}
    known = [size for size in sizes.values() if size != _UNKNOWN_SIZE]
    counts = Counter(known)
    main = max(counts, key=lambda size: counts[size] * min(size[0] * size[1], MAX_PIXELS), default=_UNKNOWN_SIZE)
    patterns = {_name_pattern(image) for image in images if sizes[image] == main}
    runs = Counter(size for size, _ in itertools.groupby(known))
    lasting = {size for size in counts if runs[size] == 1 or counts[size] > runs[size]}
    return [
        image
        for image, size in sizes.items()
        if size in (main, _UNKNOWN_SIZE) or (size in lasting and _name_pattern(image) in patterns)
    ]


def _without_previews(images: list[Path]) -> list[Path]:
    """Of pictures with one name, such as a thermal camera's TIFF and its JPEG, keep the largest file."""
    namesakes = (list(group) for _, group in itertools.groupby(images, lambda image: image.stem))
    return [max(group, key=lambda image: image.stat().st_size) for group in namesakes]


def _name_pattern(path: Path) -> str:
    return re.sub(r"\d+", "0", path.stem.casefold())


def _read(path: Path, time: float, maker: FrameMaker) -> Frame:
    if path.suffix.lower() not in _TIFF_SUFFIXES:
        with VideoFile(path, DEFAULT_FPS) as image:
            return maker.frame_of(image.first_picture, time)
    try:
        return maker.frame_of_array(_read_tiff(path), time)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_tiff(path: Path) -> Values:
    """By OpenCV, since FFmpeg refuses grey floats and takes signed values, such as degrees Celsius, for unsigned."""
    values = None
    if (size := imagesize.get(path, exif_rotation=False)) != _UNKNOWN_SIZE:
        check_frame_size(*size)
        with _opencv_silenced():
            values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if values is None:
        raise InputError("not a TIFF picture that can be read")
    return values


@contextlib.contextmanager
def _opencv_silenced() -> Iterator[None]:
    """It would print a line for each of a camera maker's own tags, in every picture."""
    logger: Any = getattr(cv2.utils, "logging", cv2)  # where it lies in OpenCV 5, and in 4.10
    level = logger.setLogLevel(0)
    try:
        yield
    finally:
        logger.setLogLevel(level)
