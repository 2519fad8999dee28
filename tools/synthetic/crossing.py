"""A plain target of known size and contrast, to composite into any footage."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Box, Pixels

_ZOOM = 8
_MARGIN_PX = 8


@dataclass(eq=False)
class Crossing:
    """An upright oval, two thirds as wide as it is tall, that moves in a straight line. Places are x + yj."""

    size_px: int
    contrast: float
    """Grey levels from the mean of what lies behind it: darker if it starts on light ground, and else lighter."""
    start: complex
    stop: complex
    start_s: float
    stop_s: float
    _sign: int = field(default=0, init=False)

    def box(self, time: float) -> Box | None:
        if not self.start_s <= time <= self.stop_s:
            return None
        corner = self._corner(time)
        return Box(round(corner.real), round(corner.imag), *self._opacity.shape[::-1])

    def is_in(self, box: Box, time: float) -> bool:
        """Whether an event's box is on this target. One that merely engulfs it is not."""
        own = self.box(time)
        return own is not None and own.gap_to(box) <= _MARGIN_PX and box.size <= 4 * (self.size_px + 2 * _MARGIN_PX)

    def paint(self, picture: Pixels, time: float, levels: int = 255) -> None:
        """Blend it, in place, into a grey or BGR picture that has so many `levels` from black to white."""
        if self.box(time) is None:
            return
        corner = self._corner(time)
        left, top = max(0, int(corner.real)), max(0, int(corner.imag))
        region = picture[top : top + self._opacity.shape[0] + 1, left : left + self._opacity.shape[1] + 1]
        shift = np.array([[1, 0, corner.real - left], [0, 1, corner.imag - top]])
        opacity = cv2.warpAffine(self._opacity, shift, (region.shape[1], region.shape[0]))
        self._sign = self._sign or (-1 if region.mean() > 110 else 1)
        shade = region.mean(axis=(0, 1)) + self._sign * self.contrast * levels / 255
        region[:] = np.rint(region + (shade - region) * (opacity[..., None] if region.ndim == 3 else opacity)).clip(
            0, 255
        )

    def _corner(self, time: float) -> complex:
        centre = self.start + (self.stop - self.start) * (time - self.start_s) / (self.stop_s - self.start_s)
        return centre - complex(*self._opacity.shape[::-1]) / 2

    @cached_property
    def _opacity(self) -> NDArray[np.float32]:
        width = max(1, round(self.size_px * 2 / 3))
        down, across = np.ogrid[-1 : 1 : _ZOOM * self.size_px * 1j, -1 : 1 : _ZOOM * width * 1j]
        inside = (down**2 + across**2 <= 1).reshape(self.size_px, _ZOOM, width, _ZOOM)
        return np.asarray(inside.mean(axis=(1, 3)), np.float32)
