"""A frame as the models see it: 8-bit values, held as floats."""

from typing import NamedTuple

import numpy as np

from farwatch.tools.reference.filters import Image, repeat


class FloatPicture(NamedTuple):
    luma: Image
    """Full range."""
    bgr: Image | None = None
    chroma: Image | None = None
    """U and V at half size, as the frame carried them."""


def _to_8_bits(values: Image) -> Image:
    return np.clip(np.floor(values + 0.5), 0, 255)


def from_bgr(bgr: Image) -> FloatPicture:
    return FloatPicture(_to_8_bits(bgr @ [114, 587, 299] / 1000), bgr)


def from_yuv(
    y: Image, chroma: Image | None = None, *, limited_range: bool = False, matrix: str = "bt601"
) -> FloatPicture:
    """Decode grey or 4:2:0 planes by ITU-R BT.601 or BT.709."""
    above_black, luma_gain, chroma_gain = (y - 16, 255 / 219, 255 / 224) if limited_range else (y, 1, 1)
    luma = _to_8_bits(above_black * luma_gain)
    if chroma is None:
        return FloatPicture(luma)
    red, blue = (0.2126, 0.0722) if matrix == "bt709" else (0.299, 0.114)
    to_yuv = np.array([[blue, 1 - red - blue, red], [1, 0, 0], [0, 0, 1]])
    to_yuv[1:] = (to_yuv[1:] - to_yuv[0]) / [[2 * (1 - blue)], [2 * (1 - red)]]
    # Decoding is defined with 20 fraction bits. In the dark, a value that rounds the other way is another hue.
    to_bgr = np.rint(np.linalg.inv(to_yuv) * [luma_gain, chroma_gain, chroma_gain] * 2**20) / 2**20
    yuv = np.dstack([above_black, *(repeat(plane - 128, 2, y.shape) for plane in chroma)])
    return FloatPicture(luma, _to_8_bits(yuv @ to_bgr.T), chroma)


def chroma_of(picture: FloatPicture) -> Image:
    """U and V at half size: the frame's own, or else full-range BT.601 from the mean of each 2×2 pixels."""
    if picture.chroma is not None:
        return picture.chroma
    bgr = np.zeros((*picture.luma.shape, 3)) if picture.bgr is None else picture.bgr
    bgr = np.pad(bgr, [(0, size % 2) for size in bgr.shape[:2]] + [(0, 0)], "edge")
    sums = bgr[::2, ::2] + bgr[::2, 1::2] + bgr[1::2, ::2] + bgr[1::2, 1::2]
    return _to_8_bits(128 + np.array([sums @ [886, -587, -299] / (4 * 1772), sums @ [-114, -587, 701] / (4 * 1402)]))
