"""A frame as the models see it: 8-bit values, held as floats."""

from typing import NamedTuple

import numpy as np

from farwatch.tools.reference.filters import Image, repeat


class Picture(NamedTuple):
    luma: Image
    """Full range."""
    bgr: Image | None = None
    chroma: Image | None = None
    """U and V at half size, as the frame carried them."""


def _to_8_bits(values: Image) -> Image:
    return np.clip(np.floor(values + 0.5), 0, 255)


def from_bgr(bgr: Image) -> Picture:
    return Picture(_to_8_bits(bgr @ [114, 587, 299] / 1000), bgr)


def from_yuv(y: Image, chroma: Image | None = None, *, limited_range: bool = False, matrix: str = "bt601") -> Picture:
    """Decode grey or 4:2:0 planes by ITU-R BT.601 or BT.709."""
    luma = (y - 16) * 255 / 219 if limited_range else y
    if chroma is None:
        return Picture(_to_8_bits(luma))
    u, v = (repeat(plane - 128, 2, y.shape) * (255 / 224 if limited_range else 1) for plane in chroma)
    red_share, blue_share = (0.2126, 0.0722) if matrix == "bt709" else (0.299, 0.114)
    red, blue = luma + 2 * (1 - red_share) * v, luma + 2 * (1 - blue_share) * u
    green = (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share)
    return Picture(_to_8_bits(luma), _to_8_bits(np.dstack([blue, green, red])), chroma)


def chroma_of(picture: Picture) -> Image:
    """U and V at half size: the frame's own, or else full-range BT.601 from the mean of each 2×2 pixels."""
    if picture.chroma is not None:
        return picture.chroma
    bgr = np.zeros((*picture.luma.shape, 3)) if picture.bgr is None else picture.bgr
    bgr = np.pad(bgr, [(0, size % 2) for size in bgr.shape[:2]] + [(0, 0)], "edge")
    sums = bgr[::2, ::2] + bgr[::2, 1::2] + bgr[1::2, ::2] + bgr[1::2, 1::2]
    return _to_8_bits(128 + np.array([sums @ [886, -587, -299] / (4 * 1772), sums @ [-114, -587, 701] / (4 * 1402)]))
