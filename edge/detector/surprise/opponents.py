"""The two colour opponents of Itti's model, reduced to level 1 while their rows are still in the cache."""

import numpy as np

from farwatch.edge.detector.workers import Scratch
from farwatch.edge.frame import Frame
from farwatch.kernels import pixels
from farwatch.kernels.planes import level_shape
from farwatch.kernels.pyramid import reduce5

_BAND_ROWS = 16  # of level 1


class Opponents:
    """`level_1` holds red against green, and then blue against yellow, in Q7."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.level_1 = np.empty((2, *level_shape(shape, 1)), np.int16)
        band_shape = 2 * _BAND_ROWS + 3, shape[1]
        self._bgr = Scratch(lambda: np.empty((*band_shape, 3), np.uint8))
        self._bands = Scratch(lambda: np.empty((2, *band_shape), np.int16))

    def fill(self, frame: Frame, start: int, stop: int) -> None:
        if not frame.has_colour:
            self.level_1[:, start:stop] = 0
            return
        decoding = 16 * frame.limited_range, np.rint(frame.yuv_to_bgr() * 2**20).astype(np.int32)
        for top in range(start, stop, _BAND_ROWS):
            bottom = min(top + _BAND_ROWS, stop)
            first, last = max(2 * top - 2, 0), min(2 * bottom + 1, frame.height)
            bgr, bands = frame.pixels[first:last], self._bands.own[:, : last - first]
            if frame.chroma is not None:
                bgr = self._bgr.own[: last - first]
                pixels.bgr_from_yuv(frame.pixels, *frame.chroma, first, *decoding, bgr)
            pixels.opponents_from_bgr(bgr, pixels.OPPONENT_GAIN_Q22, *bands)
            for band, level_1 in zip(bands, self.level_1, strict=True):
                reduce5(band, level_1[top:bottom], 0, bottom - top, top=2 * top - first)
