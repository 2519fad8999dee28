"""A frame as grey and as BGR, each converted at most once however many methods ask."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from farwatch.edge.frame import Frame, Pixels

_TO_FULL_RANGE = np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Picture:
    """The arrays are full-range and shared, so do not write to them."""

    frame: Frame

    @cached_property
    def grey(self) -> Pixels:
        pixels = self.frame.pixels
        if pixels.ndim == 3:
            return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), np.uint8)
        return np.ascontiguousarray(cv2.LUT(pixels, _TO_FULL_RANGE) if self.frame.limited_range else pixels, np.uint8)

    @cached_property
    def bgr(self) -> Pixels:
        """Within one grey level of `Frame.bgr`, and many times as fast."""
        frame = self.frame
        if frame.pixels.ndim == 3:
            return np.ascontiguousarray(frame.pixels)
        if frame.chroma is None:
            return np.asarray(cv2.cvtColor(self.grey, cv2.COLOR_GRAY2BGR), np.uint8)
        doubled = (cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) for plane in frame.chroma)
        yuv = cv2.merge([frame.pixels, *(plane[: frame.height, : frame.width] for plane in doubled)])
        matrix = frame.yuv_to_bgr()
        offset = -matrix @ [16 * frame.limited_range, 128, 128]
        return np.asarray(cv2.transform(yuv, np.column_stack([matrix, offset])), np.uint8)
