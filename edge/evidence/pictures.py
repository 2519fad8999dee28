"""Still pictures for people."""

import math
from datetime import datetime, timezone
from functools import cached_property

import cv2
import numpy as np

from farwatch.edge.frame import Box, Pixels
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.protocol.events import EventMessage

AMBER = (0, 190, 255)
TEST_CARD_SIZE = 640, 360

_VIEW_PX, _LEAST_CANVAS_PX = 960, 540
_CROP_PX, _LEAST_CROP_PX = 320, 56
_CLOSE_UP_OF_BOX = 1.8  # open models tell best what a thing is with about this much around it
_LEAST_CLOSE_UP_PX = 40
_MARGIN_PX, _LINE_PX = 10, 22
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_TIME = "%Y-%m-%d %H:%M:%S %Z"
_FONT = cv2.FONT_HERSHEY_SIMPLEX, 0.55


def to_jpeg(picture: Pixels, quality: int = 80) -> bytes:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def resized(picture: Pixels, size: tuple[int, int]) -> Pixels:
    grows = size[0] > picture.shape[1]
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC if grows else cv2.INTER_AREA))


class Photographer:
    """Takes any number of pictures of one frame, and reads the whole view only once."""

    def __init__(self, frame: MaskedFrame) -> None:
        self._frame = frame
        self.scale = _VIEW_PX / max(frame.size)
        """Pixels of `view` per pixel of the frame."""

    @cached_property
    def view(self) -> Pixels:
        """The whole frame, small. Do not draw on it."""
        return resized(self._region(self._frame.whole, _VIEW_PX), view_size(self._frame.size))

    def crop(self, box: Box, side_px: int = _CROP_PX) -> Pixels:
        """The target and its surroundings. Unless it is larger than the picture, no pixel of it is lost."""
        around = surroundings(box, self._frame.size)
        return resized(self._region(around, 2 * side_px), fitted((around.width, around.height), side_px))

    def close_up(self, window: Box) -> Pixels:
        """The frame's own pixels, for a model to label. They are never enlarged, and shrunk only if they are many."""
        pixels = self._region(window, 2 * _CROP_PX)
        if window.size <= _CROP_PX:
            return pixels
        return resized(pixels, fitted((window.width, window.height), _CROP_PX))

    def _region(self, box: Box, most_px: int) -> Pixels:
        return self._frame.bgr(box, -(-box.size // most_px))


def snapshot(view: Pixels, crop: Pixels, message: EventMessage) -> Pixels:
    """The whole view, with the target enlarged in the corner that is furthest from it."""
    assert message.frame_size
    box, scale = Box(*message.box), _VIEW_PX / max(message.frame_size)
    rows, columns = (max(0, _LEAST_CANVAS_PX - side) for side in view.shape[:2])
    canvas = np.asarray(cv2.copyMakeBorder(view, 0, rows, 0, columns, cv2.BORDER_CONSTANT), np.uint8)
    route = np.reshape(message.path, (-1, 2)) * scale
    cv2.polylines(canvas, [route.astype(np.int32)], False, AMBER, 1, cv2.LINE_AA)

    around, place = surroundings(box, message.frame_size), inset_place(box, message.frame_size)
    x, y, width, height = (round(value * scale) for value in around)
    outline(canvas, Box(x - 3, y - 3, width + 6, height + 6))
    inset = canvas[place.y : place.y + place.height, place.x : place.x + place.width]
    inset[:] = crop
    _draw_scale(inset, around.width, message)
    outline(canvas, place)
    _draw_caption(canvas, place, message)
    return canvas


def _draw_scale(inset: Pixels, shown_px: int, message: EventMessage) -> None:
    """A bar of a round length: in metres where the target's range is known, and otherwise in the frame's pixels."""
    height_m = message.position and message.position.height_m
    shown, unit = (shown_px * height_m / message.box[3], "m") if height_m else (shown_px, "px")
    decade = 10 ** math.floor(math.log10(shown / 3))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= shown / 3)
    left, bottom = _MARGIN_PX, len(inset) - _MARGIN_PX
    right = left + round(length / shown * inset.shape[1])
    for colour, thickness in ((_BLACK, 6), (_WHITE, 2)):
        cv2.line(inset, (left, bottom), (right, bottom), colour, thickness)
    _write(inset, f"{length:g} {unit}", right + _MARGIN_PX, bottom + 4)


def _draw_caption(canvas: Pixels, inset: Box, message: EventMessage) -> None:
    time = message.time.astimezone(timezone.utc)
    _write_beside(canvas, inset, 0, message.device)
    _write_beside(canvas, inset, 1, f"{time:{_TIME}}" + ("" if message.time_trusted else " (clock not set)"))


def redraw_time(canvas: Pixels, inset: Box, time: datetime) -> None:
    """The hub gives a snapshot its reader's time zone. The spaces cover the rest of the camera's text."""
    _write_beside(canvas, inset, 1, f"{time:{_TIME}}  ")


def _write_beside(canvas: Pixels, inset: Box, row: int, text: str) -> None:
    """On the inset's side that faces the middle: the target is in the opposite corner."""
    top = inset.y + inset.height + _LINE_PX if inset.y == _MARGIN_PX else inset.y - _LINE_PX - _MARGIN_PX
    width = cv2.getTextSize(text, *_FONT, 1)[0][0]
    left = inset.x if inset.x == _MARGIN_PX else inset.x + inset.width - width
    _write(canvas, text, left, top + row * _LINE_PX)


def _write(picture: Pixels, text: str, left: int, baseline: int) -> None:
    (width, height), depth = cv2.getTextSize(text, *_FONT, 1)
    cv2.rectangle(picture, (left - 3, baseline - height - 3), (left + width + 3, baseline + depth), _BLACK, cv2.FILLED)
    cv2.putText(picture, text, (left, baseline), *_FONT, _WHITE, 1, cv2.LINE_AA)


def view_size(frame_size: tuple[int, int]) -> tuple[int, int]:
    """The size of the whole view, which lies at the top left of a snapshot."""
    return fitted(frame_size, _VIEW_PX)


def inset_place(box: Box, frame_size: tuple[int, int]) -> Box:
    """Where the snapshot of a target has its inset. The console cuts it out again by this."""
    around, view = surroundings(box, frame_size), view_size(frame_size)
    size = fitted((around.width, around.height), _CROP_PX)
    corner = []
    for axis in (0, 1):
        canvas_px, centre = max(view[axis], _LEAST_CANVAS_PX), around[axis] + around[axis + 2] / 2
        in_first_half = centre * view[axis] / frame_size[axis] < canvas_px / 2
        corner.append(canvas_px - size[axis] - _MARGIN_PX if in_first_half else _MARGIN_PX)
    return Box(corner[0], corner[1], *size)


def fitted(size: tuple[int, int], longer_px: int) -> tuple[int, int]:
    return max(1, round(size[0] * longer_px / max(size))), max(1, round(size[1] * longer_px / max(size)))


def surroundings(box: Box, frame_size: tuple[int, int]) -> Box:
    return square_around(box, max(_LEAST_CROP_PX, box.size * 3 // 2), frame_size)


def close_up_window(box: Box, frame_size: tuple[int, int]) -> Box:
    return square_around(box, max(_LEAST_CLOSE_UP_PX, round(_CLOSE_UP_OF_BOX * box.size)), frame_size)


def square_around(box: Box, side: int, frame_size: tuple[int, int]) -> Box:
    """It is moved, and if need be cut, to fit the frame."""
    width, height = min(side, frame_size[0]), min(side, frame_size[1])
    x = min(max(0, box.x + (box.width - width) // 2), frame_size[0] - width)
    y = min(max(0, box.y + (box.height - height) // 2), frame_size[1] - height)
    return Box(x, y, width, height)


def outline(picture: Pixels, box: Box) -> None:
    """Amber on black shows on any background."""
    cv2.rectangle(picture, box, _BLACK, 4)
    cv2.rectangle(picture, box, AMBER, 2)


def blank_inset(picture: Pixels) -> bool:
    """Paint out a snapshot's inset, which is known by its outline. Return whether there was one."""
    found = False
    for corner in (picture, picture[::-1], picture[:, ::-1], picture[::-1, ::-1]):
        edges = np.vstack(
            [corner[_MARGIN_PX, _MARGIN_PX:_LEAST_CROP_PX], corner[_MARGIN_PX:_LEAST_CROP_PX, _MARGIN_PX]]
        )
        if np.abs(np.median(edges, axis=0) - AMBER).max() < 100:
            corner[: _CROP_PX + 2 * _MARGIN_PX, : _CROP_PX + 2 * _MARGIN_PX], found = 0, True
    return found


def make_test_card() -> bytes:
    card = np.full(TEST_CARD_SIZE[::-1], 40, np.uint8)
    cv2.putText(card, "farwatch test", (100, 200), cv2.FONT_HERSHEY_SIMPLEX, 2, (255,), 3, cv2.LINE_AA)
    return cv2.imencode(".jpg", card)[1].tobytes()
