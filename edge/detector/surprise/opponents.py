"""The two colour opponents of Itti's model, reduced to level 1 while their rows are still in the cache."""

import numpy as np

from farwatch.edge.detector.workers import Scratch
from farwatch.edge.frame import Frame
from farwatch.kernels import colour
from farwatch.kernels.planes import I32, U8, level_shape
from farwatch.kernels.pyramid import BAND_ROWS, reduce5
from farwatch.kernels.vectors import new_plane


def decoding(frame: Frame) -> tuple[int, I32]:
    """The level of black, and the matrix in Q20."""
    return 16 * frame.limited_range, np.rint(frame.yuv_to_bgr() * 2**20).astype(np.int32)


class Opponents:
    """`level_1` holds red against green, and then blue against yellow, in Q7."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.level_1 = new_plane((2, *level_shape(shape, 1)), np.int16)
        band_shape = 2 * BAND_ROWS + 3, shape[1]
        self._yuv = Scratch(lambda: [new_plane(level_shape(band_shape, level), np.uint8) for level in (0, 1, 1)])
        self._bands = Scratch(lambda: new_plane((2, *band_shape), np.int16))

    def fill(self, frame: Frame, start: int, stop: int) -> None:
        if not frame.has_colour:
            self.level_1[:, start:stop] = 0
            return
        black, to_bgr_q20 = decoding(frame)
        for top in range(start, stop, BAND_ROWS):
            bottom = min(top + BAND_ROWS, stop)
            first, last = max(2 * top - 2, 0), min(2 * bottom + 1, frame.height)
            pixels, bands = frame.pixels[first:last], self._bands.own[:, : last - first]
            if frame.chroma is None:
                colour.opponents_from_bgr(pixels, colour.OPPONENT_GAIN_Q22, bands)
            else:
                planes = pixels, *(plane[first // 2 : (last + 1) // 2] for plane in frame.chroma)
                luma, u, v = map(_copied, planes, self._yuv.own)
                colour.opponents_from_yuv(luma, u, v, black, to_bgr_q20, colour.OPPONENT_GAIN_Q22, bands)
            for band, level_1 in zip(bands, self.level_1, strict=True):
                reduce5(band, level_1, top, bottom, top=-first)


def _copied(rows: U8, spare: U8) -> U8:
    """A frame's own rows lack the margins that the kernels read into."""
    spare[: len(rows)] = rows
    return spare[: len(rows)]
