"""Pictures for people. Pixels leave a frame only through `Photographer._region`, which blanks the privacy zones."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import cv2
import numpy as np

from farwatch.edge.events.settings import Zone
from farwatch.edge.events.sightings import Box
from farwatch.edge.events.zones import blank_private
from farwatch.edge.frame import Frame, Pixels

AMBER = (0, 190, 255)

_VIEW_PX, _LEAST_CANVAS_PX = 960, 540
_CROP_PX, _LEAST_CROP_PX = 320, 56
_MARGIN_PX = 10


def to_jpeg(picture: Pixels, quality: int = 80) -> bytes:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def resized(picture: Pixels, scale: float) -> Pixels:
    size = max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA))


class Photographer:
    """Takes any number of pictures of one frame, and reads the whole view only once."""

    def __init__(self, frame: Frame, zones: Mapping[str, Zone]) -> None:
        self._frame, self._zones = frame, zones
        self.scale = _VIEW_PX / max(frame.width, frame.height)
        """Pixels of `view` per pixel of the frame."""

    @cached_property
    def view(self) -> Pixels:
        """The whole frame, small. Do not draw on it."""
        picture, step = self._region(Box(0, 0, self._frame.width, self._frame.height), _VIEW_PX)
        return resized(picture, self.scale * step)

    def crop(self, box: Box, side_px: int = _CROP_PX) -> Pixels:
        """The target and its surroundings. Unless it is larger than the picture, no pixel of it is lost."""
        picture, _ = self._region(self._surroundings(box), 2 * side_px)
        return resized(picture, side_px / max(picture.shape[:2]))

    def snapshot(self, box: Box, path: Sequence[complex], view: Pixels | None = None) -> Pixels:
        """The target, enlarged, in the corner of the whole view that is furthest from it."""
        view = self.view if view is None else view
        rows, columns = (max(0, _LEAST_CANVAS_PX - side) for side in view.shape[:2])
        canvas = np.asarray(cv2.copyMakeBorder(view, 0, rows, 0, columns, cv2.BORDER_CONSTANT), np.uint8)
        route = np.array([(point.real, point.imag) for point in path]).reshape(-1, 2) * self.scale
        cv2.polylines(canvas, [route.astype(np.int32)], False, AMBER, 1, cv2.LINE_AA)

        inset, around = self.crop(box), self._surroundings(box)
        x, y, width, height = (round(value * self.scale) for value in around)
        outline(canvas, Box(x - 3, y - 3, width + 6, height + 6))
        room_x, room_y = canvas.shape[1] - inset.shape[1] - _MARGIN_PX, canvas.shape[0] - inset.shape[0] - _MARGIN_PX
        left = room_x if x + width / 2 < canvas.shape[1] / 2 else _MARGIN_PX
        top = room_y if y + height / 2 < canvas.shape[0] / 2 else _MARGIN_PX
        canvas[top : top + inset.shape[0], left : left + inset.shape[1]] = inset
        outline(canvas, Box(left, top, inset.shape[1], inset.shape[0]))
        return canvas

    def _surroundings(self, box: Box) -> Box:
        side = max(_LEAST_CROP_PX, box.size * 3 // 2)
        width, height = min(side, self._frame.width), min(side, self._frame.height)
        x = min(max(0, box.x + (box.width - width) // 2), self._frame.width - width)
        y = min(max(0, box.y + (box.height - height) // 2), self._frame.height - height)
        return Box(x, y, width, height)

    def _region(self, box: Box, most_px: int) -> tuple[Pixels, int]:
        step = -(-box.size // most_px)
        picture = self._frame.bgr(slice(box.y, box.y + box.height, step), slice(box.x, box.x + box.width, step))
        blank_private(picture, self._zones, (self._frame.width, self._frame.height), (box.x, box.y), step)
        return picture, step


def outline(picture: Pixels, box: Box) -> None:
    """Amber on black shows on any background."""
    cv2.rectangle(picture, box, (0, 0, 0), 4)
    cv2.rectangle(picture, box, AMBER, 2)
