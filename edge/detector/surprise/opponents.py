"""The two colour opponents of Itti's model, reduced to level 1 while their rows are still in the cache."""

import numpy as np

from farwatch.edge.detector.workers import Scratch
from farwatch.edge.frame import Frame
from farwatch.kernels import pixels
from farwatch.kernels.planes import level_shape
from farwatch.kernels.pyramid import BAND_ROWS, reduce5


class Opponents:
    """`level_1` holds red against green, and then blue against yellow, in Q7."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.level_1 = np.empty((2, *level_shape(shape, 1)), np.int16)
        band_shape = 2 * BAND_ROWS + 3, shape[1]
        self._bgr = Scratch(lambda: np.empty((*band_shape, 3), np.uint8))
        self._bands = Scratch(lambda: np.empty((2, *band_shape), np.int16))

    def fill(self, frame: Frame, start: int, stop: int) -> None:
        if not frame.has_colour:
            self.level_1[:, start:stop] = 0
            return
        decoding = 16 * frame.limited_range, np.rint(frame.yuv_to_bgr() * 2**20).astype(np.int32)
        for top in range(start, stop, BAND_ROWS):
            bottom = min(top + BAND_ROWS, stop)
            first, last = max(2 * top - 2, 0), min(2 * bottom + 1, frame.height)
            bgr, bands = frame.pixels[first:last], self._bands.own[:, : last - first]
            if frame.chroma is not None:
                planes = bgr, *(plane[first // 2 : (last + 1) // 2] for plane in frame.chroma)
                luma, u, v = (plane.copy() for plane in planes)  # without their padding
                bgr = self._bgr.own[: last - first]
                pixels.bgr_from_yuv(luma, u, v, *decoding, bgr)
            pixels.opponents_from_bgr(bgr, pixels.OPPONENT_GAIN_Q22, *bands)
            for band, level_1 in zip(bands, self.level_1, strict=True):
                reduce5(band, level_1[top:bottom], 0, bottom - top, top=2 * top - first)
