"""The one way out of a frame. Every pixel that is sent, stored or shown has passed `MaskedFrame._release`."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Box, Frame, Pixels

_FRACTION_BITS = 4  # OpenCV draws polygons from fixed-point corners
_SHARED_COLOUR_PX = 2  # pixels on a zone's edge share their colour with those inside it
_CHIP_MASK_PX = 2048
_BLACK_YUV = (16, 128, 128)


class WithheldError(FarwatchError):
    """It is not known where a privacy zone lies, so no pixel may leave. The message says how to clear that."""


class Outline(NamedTuple):
    """A privacy zone in one frame's pixels."""

    corners: NDArray[np.float64]
    margin_px: float = 0


class MaskedFrame:
    """Any thread may use it. Each method raises `WithheldError` if `find_outlines` does."""

    def __init__(
        self, frame: Frame, find_outlines: Callable[[], Sequence[Outline]] = tuple, zones: frozenset[str] = frozenset()
    ) -> None:
        """`find_outlines` is called only if pixels are asked for."""
        self._frame, self._find_outlines = frame, find_outlines
        self.size, self.time = (frame.width, frame.height), frame.time
        self.zones = zones
        """The keys of the privacy zones that it masks. Pictures carry them, to be checked where they leave."""

    @property
    def whole(self) -> Box:
        return Box(0, 0, *self.size)

    def bgr(self, box: Box, step: int = 1) -> Pixels:
        """Every `step`th pixel of a part of the frame."""
        rows, columns = slice(box.y, box.y + box.height, step), slice(box.x, box.x + box.width, step)
        return self._release(self._frame.bgr(rows, columns), box, step)

    def planes(self) -> list[Pixels]:
        """Y, U and V in 4:2:0, in the frame's own range."""
        frame = self._frame
        if frame.pixels.ndim == 3:
            luma, v, u = np.moveaxis(cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2YCrCb), 2, 0)
            planes = [luma, u[::2, ::2], v[::2, ::2]]
        else:
            planes = [frame.pixels, *(frame.chroma or [np.full_like(frame.pixels[::2, ::2], 128)] * 2)]
        return [
            self._release(np.array(plane, order="C"), self.whole, step, black)
            for plane, step, black in zip(planes, (1, 2, 2), _BLACK_YUV, strict=True)
        ]

    def public(self, box: Box, step: int = 1) -> Pixels:
        """255 wherever `bgr` would show the scene, and 0 elsewhere."""
        return self._release(np.full((-(-box.height // step), -(-box.width // step)), 255, np.uint8), box, step)

    def public_chips(self, chip: tuple[int, int]) -> NDArray[np.bool_]:
        """For each row and column of chips, whether it is clear. A score would tell that someone moves in a zone."""
        (width, height), (chip_width, chip_height) = self.size, chip
        if not self._outlines:
            return np.ones((-(-height // chip_height), -(-width // chip_width)), bool)
        step = -(-max(self.size) // _CHIP_MASK_PX)
        public = np.minimum.reduceat(self.public(self.whole, step), np.arange(0, height, chip_height) // step, axis=0)
        return np.minimum.reduceat(public, np.arange(0, width, chip_width) // step, axis=1) > 0

    @cached_property
    def _outlines(self) -> Sequence[Outline]:
        return self._find_outlines()

    def _release(self, picture: Pixels, box: Box, step: int, black: int = 0) -> Pixels:
        for corners, margin_px in self._outlines:
            fixed = [np.rint((corners - box[:2]) / step * (1 << _FRACTION_BITS)).astype(np.int32)]
            thickness = 2 * (_SHARED_COLOUR_PX + math.ceil(margin_px / step))
            cv2.fillPoly(picture, fixed, (black,) * 3, shift=_FRACTION_BITS)
            cv2.polylines(picture, fixed, True, (black,) * 3, thickness, shift=_FRACTION_BITS)
        return picture
