"""Pictures for people. Pixels leave a frame only through `Photographer._region`, which blanks the privacy zones."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import cv2
import numpy as np

from farwatch.edge.config.zones import Zone
from farwatch.edge.events.zones import blank_private
from farwatch.edge.frame import Box, Frame, Pixels

AMBER = (0, 190, 255)

_VIEW_PX, _LEAST_CANVAS_PX = 960, 540
_CROP_PX, _LEAST_CROP_PX = 320, 56
_MARGIN_PX = 10


def to_jpeg(picture: Pixels, quality: int = 80) -> bytes:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def resized(picture: Pixels, scale: float) -> Pixels:
    return _resized_to(picture, (max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))))


def _resized_to(picture: Pixels, size: tuple[int, int]) -> Pixels:
    grows = size[0] > picture.shape[1]
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC if grows else cv2.INTER_AREA))


class Photographer:
    """Takes any number of pictures of one frame, and reads the whole view only once."""

    def __init__(self, frame: Frame, zones: Mapping[str, Zone]) -> None:
        self._frame, self._zones, self._size = frame, zones, (frame.width, frame.height)
        self.scale = _VIEW_PX / max(frame.width, frame.height)
        """Pixels of `view` per pixel of the frame."""

    @cached_property
    def view(self) -> Pixels:
        """The whole frame, small. Do not draw on it."""
        return _resized_to(self._region(Box(0, 0, *self._size), _VIEW_PX), view_size(self._size))

    def crop(self, box: Box, side_px: int = _CROP_PX) -> Pixels:
        """The target and its surroundings. Unless it is larger than the picture, no pixel of it is lost."""
        around = _surroundings(box, self._size)
        return _resized_to(self._region(around, 2 * side_px), _fitted((around.width, around.height), side_px))

    def exact(self, box: Box) -> Pixels:
        """A part of the frame, pixel for pixel."""
        return self._region(box, box.size)

    def snapshot(self, box: Box, path: Sequence[complex], view: Pixels | None = None) -> Pixels:
        """The target, enlarged, in the corner of the whole view that is furthest from it."""
        view = self.view if view is None else view
        rows, columns = (max(0, _LEAST_CANVAS_PX - side) for side in view.shape[:2])
        canvas = np.asarray(cv2.copyMakeBorder(view, 0, rows, 0, columns, cv2.BORDER_CONSTANT), np.uint8)
        route = np.array([(point.real, point.imag) for point in path]).reshape(-1, 2) * self.scale
        cv2.polylines(canvas, [route.astype(np.int32)], False, AMBER, 1, cv2.LINE_AA)

        inset, around = self.crop(box), _surroundings(box, self._size)
        x, y, width, height = (round(value * self.scale) for value in around)
        outline(canvas, Box(x - 3, y - 3, width + 6, height + 6))
        place = inset_place(box, self._size)
        canvas[place.y : place.y + place.height, place.x : place.x + place.width] = inset
        outline(canvas, place)
        return canvas

    def _region(self, box: Box, most_px: int) -> Pixels:
        step = -(-box.size // most_px)
        picture = self._frame.bgr(slice(box.y, box.y + box.height, step), slice(box.x, box.x + box.width, step))
        blank_private(picture, self._zones, self._size, (box.x, box.y), step)
        return picture


def view_size(frame_size: tuple[int, int]) -> tuple[int, int]:
    """The size of the whole view, which lies at the top left of a snapshot."""
    return _fitted(frame_size, _VIEW_PX)


def inset_place(box: Box, frame_size: tuple[int, int]) -> Box:
    """Where the snapshot of a target has its inset. The console cuts it out again by this."""
    around, view = _surroundings(box, frame_size), view_size(frame_size)
    size = _fitted((around.width, around.height), _CROP_PX)
    corner = []
    for axis in (0, 1):
        canvas_px, centre = max(view[axis], _LEAST_CANVAS_PX), around[axis] + around[axis + 2] / 2
        in_first_half = centre * view[axis] / frame_size[axis] < canvas_px / 2
        corner.append(canvas_px - size[axis] - _MARGIN_PX if in_first_half else _MARGIN_PX)
    return Box(corner[0], corner[1], *size)


def _fitted(size: tuple[int, int], longer_px: int) -> tuple[int, int]:
    return max(1, round(size[0] * longer_px / max(size))), max(1, round(size[1] * longer_px / max(size)))


def _surroundings(box: Box, frame_size: tuple[int, int]) -> Box:
    side = max(_LEAST_CROP_PX, box.size * 3 // 2)
    width, height = min(side, frame_size[0]), min(side, frame_size[1])
    x = min(max(0, box.x + (box.width - width) // 2), frame_size[0] - width)
    y = min(max(0, box.y + (box.height - height) // 2), frame_size[1] - height)
    return Box(x, y, width, height)


def outline(picture: Pixels, box: Box) -> None:
    """Amber on black shows on any background."""
    cv2.rectangle(picture, box, (0, 0, 0), 4)
    cv2.rectangle(picture, box, AMBER, 2)
