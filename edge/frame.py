"""One picture from a source, in the form that the source delivers it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.errors import InputError

Pixels = NDArray[np.uint8]

MIN_SIDE = 60  # a Lepton 2 has 80×60 pixels
MAX_SIDE = 32768
MAX_PIXELS = 1 << 26  # admits the "64 megapixel" sensors, which have up to 9248×6944

_TO_FULL_RANGE = np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8)


def check_frame_size(width: int, height: int) -> None:
    """Refuse a size that farwatch does not handle. Call this before allocating anything for the frame."""
    if min(width, height) < MIN_SIDE:
        raise InputError(f"a {width}x{height} frame is too small: the least is {MIN_SIDE}x{MIN_SIDE}")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"a {width}x{height} frame is too large: the limit is 64 megapixels ({MAX_PIXELS:,} pixels), "
            f"and {MAX_SIDE} pixels a side"
        )


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """Grey, BGR or planar YUV 4:2:0. Arrays may be views with padded rows, and nothing downstream writes to them."""

    pixels: Pixels
    """Height × width luma, or height × width × 3 BGR."""
    time: float
    """Seconds on the stream's own monotonic clock."""
    chroma: tuple[Pixels, Pixels] | None = None
    """The U and V planes that go with luma, at half its size, rounded up."""
    limited_range: bool = False
    """Whether luma spans 16 to 235 and chroma 16 to 240, as in most video."""
    matrix: Literal["bt601", "bt709"] = "bt601"

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])

    @property
    def has_colour(self) -> bool:
        return self.pixels.ndim == 3 or self.chroma is not None

    def grey(self) -> Pixels:
        """Return full-range luma, which may be the frame's own array."""
        if self.pixels.ndim == 3:
            return np.asarray(cv2.cvtColor(self.pixels, cv2.COLOR_BGR2GRAY), np.uint8)
        return np.asarray(cv2.LUT(self.pixels, _TO_FULL_RANGE), np.uint8) if self.limited_range else self.pixels

    def bgr(self, rows: slice = slice(None), columns: slice = slice(None)) -> Pixels:
        """Return a new full-range BGR picture of a region. Slices with a step give a cheap thumbnail."""
        region = self.pixels[rows, columns]
        if region.ndim == 3:
            return region.copy()
        if self.chroma is None:
            return np.asarray(cv2.cvtColor(replace(self, pixels=region).grey(), cv2.COLOR_GRAY2BGR), np.uint8)
        halved = np.arange(self.height)[rows] // 2, np.arange(self.width)[columns] // 2
        yuv = cv2.merge([region, *(plane[halved[0]].take(halved[1], axis=1) for plane in self.chroma)])
        matrix = self.yuv_to_bgr()
        offset = -matrix @ [16 * self.limited_range, 128, 128]
        return np.asarray(cv2.transform(yuv, np.column_stack([matrix, offset])), np.uint8)

    def yuv_to_bgr(self) -> NDArray[np.float64]:
        """The matrix from (luma above black, U - 128, V - 128) to full-range BGR, by ITU-R BT.601 or BT.709."""
        red, blue = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}[self.matrix]
        green = 1 - red - blue
        u_to_blue, v_to_red = 2 * (1 - blue), 2 * (1 - red)
        matrix = np.array(
            [[1, u_to_blue, 0], [1, -u_to_blue * blue / green, -v_to_red * red / green], [1, 0, v_to_red]]
        )
        return matrix * [255 / 219, 255 / 224, 255 / 224] if self.limited_range else matrix


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, centre: complex, extent: complex) -> "Box":
        """From x + yj and width + height j."""
        corner = centre - extent / 2
        return cls(round(corner.real), round(corner.imag), max(round(extent.real), 1), max(round(extent.imag), 1))

    @property
    def size(self) -> int:
        return max(self.width, self.height)

    @property
    def centre(self) -> complex:
        return complex(self.x + self.width / 2, self.y + self.height / 2)

    def union(self, other: "Box") -> "Box":
        x, y = min(self.x, other.x), min(self.y, other.y)
        right, bottom = (
            max(self.x + self.width, other.x + other.width),
            max(self.y + self.height, other.y + other.height),
        )
        return Box(x, y, right - x, bottom - y)

    def within(self, width: int, height: int) -> "Box":
        """The part that lies in a frame, or else the nearest pixel."""
        x, y = min(max(self.x, 0), width - 1), min(max(self.y, 0), height - 1)
        right, bottom = min(self.x + self.width, width), min(self.y + self.height, height)
        return Box(x, y, max(right - x, 1), max(bottom - y, 1))

    def gap_to(self, other: "Box") -> int:
        """The clear distance between two boxes, along x or y. It is negative if they overlap."""
        across = max(self.x - other.x - other.width, other.x - self.x - self.width)
        return max(across, self.y - other.y - other.height, other.y - self.y - self.height)
