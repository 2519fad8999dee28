"""A few figures that sum up a frame. They come from a sample, so they cost the same at any frame size."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Frame, Pixels

Plane = NDArray[np.float32]

NIGHT_BRIGHTNESS = 25
LEAST_STRUCTURE = 1.0
"""Of a layout, in grey levels. A clear sky has less, and so nothing to lose."""
LAYOUT_PARTS = slice(None), slice(9, 39)
"""A layout's rows, and their middle: a burned-in clock outlasts whatever befalls the lens."""
GRID = 16, 12
"""Squares across and down, by which parts of the view are judged."""

_SAMPLE, _MARKS, _THUMBNAIL = (256, 192), (128, 96), (64, 48)
_TILES_ACROSS, _TILES_DOWN = 8, 6
_PATCH_PX = 48
_BURNT = 248
_MANY_PIXELS = 0.1  # of a tile


@dataclass(frozen=True, slots=True, eq=False)
class FrameSummary:
    """Amounts are in grey levels."""

    sample: Pixels
    """Single pixels, spread evenly."""
    brightness: float
    burnt_share: float
    layout: Plane
    """A thumbnail without its smooth shading, so that it shows where things are and not how they are lit."""
    patches: Plane
    """For each of 6×8 patches spread evenly, its texture at a scale of a few pixels."""
    details: Plane
    """The contrast of each patch."""
    marks: Plane
    """A finer layout, from -1 to 1. It has no level lines, which look the same after a pan."""
    light: Plane
    """The brightness of each square."""
    texture: Plane
    """The contrast of each square, at the scale of `marks`."""

    @classmethod
    def at(cls, frame: Frame) -> "FrameSummary":
        sample = _luma(frame, cv2.resize(frame.pixels, _SAMPLE, interpolation=cv2.INTER_NEAREST_EXACT))
        small = resized(sample.astype(np.float32), _MARKS)
        thumbnail, edges, patches = resized(small, _THUMBNAIL), band_pass(small, 0.7, 1.5), _patches(frame)
        marks = edges.clip(-1, 1)  # so that a caption or the edge of a cover does not outweigh what is around it
        return cls(
            sample=sample,
            brightness=cv2.mean(thumbnail)[0],
            burnt_share=np.count_nonzero(sample >= _BURNT) / sample.size,
            layout=band_pass(thumbnail, 0.8, 3.0),
            patches=patches,
            details=_contrast(patches),
            marks=(marks - cv2.blur(marks, (9, 1))) / 2,
            light=resized(thumbnail, GRID),
            texture=resized(np.abs(edges), GRID),
        )

    def flickering_share(self, other: "FrameSummary") -> float:
        """The share of the view's tiles in which many pixels have risen and many have fallen, as with sensor noise.

        An encoder that only follows the light moves its pixels one way.
        """
        changes = np.subtract(self.sample[::4, ::4], other.sample[::4, ::4], dtype=np.float32)
        tiles = _TILES_ACROSS, _TILES_DOWN
        risen, fallen = resized(changes.clip(0, 1), tiles), -resized(changes.clip(-1, 0), tiles)
        return np.count_nonzero(np.minimum(risen, fallen) > _MANY_PIXELS) / risen.size

    def stillness(self, other: "FrameSummary") -> Plane:
        """For each patch, about 1 if its texture has stayed in place, and about 0 for waves or leaves."""
        shared = (self.patches * other.patches).mean(axis=2)
        return np.asarray(shared / (self.details * other.details + 0.01), np.float32).clip(-1, 1)


def band_pass(picture: cv2.typing.MatLike, fine: float, coarse: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), fine) - cv2.GaussianBlur(picture, (0, 0), coarse), np.float32)


def correlation(first: Plane, second: Plane) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def evened(layout: Plane) -> Plane:
    """Leave out the horizon, which looks the same after a pan, and let no one bright thing outweigh the rest."""
    marks = layout - layout.mean(axis=1, keepdims=True)
    return np.asarray(np.tanh(marks / (quantile(np.abs(marks), 0.7) + 0.5)), np.float32)


def likeness(layout: Plane, other: Plane, enough: float = 1.0) -> float:
    """Correlation, up to 1. Infrared swaps light and dark in places, so edges count whichever way they go.

    Those are costly, and are left out if the layouts are alike `enough` without them.
    """
    plain = correlation(layout, other)
    return plain if plain >= enough else max(plain, correlation(_edges(layout), _edges(other)))


def slid_back(plane: Plane, offset: NDArray[np.float64]) -> Plane:
    """`offset` is right and down, in shares of the width and of the height."""
    height, width = plane.shape
    move = np.array([[1, 0, -offset[0] * width], [0, 1, -offset[1] * height]])
    return np.asarray(cv2.warpAffine(plane, move, (width, height), borderMode=cv2.BORDER_REPLICATE), np.float32)


def agreement(marks: Plane, other: Plane) -> Plane:
    """For each square with its surroundings, the size of the correlation. Infrared can swap light and dark."""
    shared, own, others = (
        cv2.GaussianBlur(resized(product, GRID), (3, 3), 0) for product in (marks * other, marks**2, other**2)
    )
    return np.asarray(np.abs(shared) / np.sqrt(own * others + 1e-7), np.float32)


def resized(picture: Plane, size: tuple[int, ...]) -> Plane:
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.float32)


def deviation(plane: Plane) -> float:
    """The standard deviation. NumPy's own takes five times as long."""
    return float(cv2.meanStdDev(plane)[1][0, 0])


def quantile(values: NDArray[np.floating], share: float) -> float:
    """The nearest value. NumPy's own takes ten times as long on so few."""
    return float(np.sort(values, axis=None)[round(share * (values.size - 1))])


def _patches(frame: Frame) -> Plane:
    tops, lefts = _starts(frame.height, _TILES_DOWN), _starts(frame.width, _TILES_ACROSS)
    tiles = [[frame.pixels[top : top + _PATCH_PX, left : left + _PATCH_PX] for left in lefts] for top in tops]
    mosaic = np.concatenate([np.concatenate(row, axis=1) for row in tiles])
    # Halving first leaves little of the sensor's noise, which a blurred lens would not remove.
    halved = _luma(frame, cv2.resize(mosaic, None, fx=0.5, fy=0.5)).astype(np.float32)
    side = _PATCH_PX // 2
    patches = band_pass(halved, 0.7, 1.2).reshape(_TILES_DOWN, side, _TILES_ACROSS, side)[:, 4:-4, :, 4:-4]
    return patches.swapaxes(1, 2).reshape(_TILES_DOWN, _TILES_ACROSS, -1)


def _contrast(patches: Plane) -> Plane:
    """The standard deviation of each. NumPy's own takes twice as long."""
    means, squares = patches.sum(axis=2) / patches.shape[2], np.einsum("...i,...i", patches, patches) / patches.shape[2]
    return np.asarray(np.sqrt(np.maximum(squares - means**2, 0)), np.float32)


def _starts(length: int, patches: int) -> list[int]:
    """Of evenly spaced patches."""
    return [(2 * patch + 1) * (length - _PATCH_PX + 1) // (2 * patches) for patch in range(patches)]


def _luma(frame: Frame, part: cv2.typing.MatLike) -> Pixels:
    return Frame(np.asarray(part, np.uint8), frame.time, limited_range=frame.limited_range).grey()


def _edges(layout: Plane) -> Plane:
    slopes = cv2.magnitude(cv2.Sobel(layout, -1, 1, 0), cv2.Sobel(layout, -1, 0, 1))
    return band_pass(slopes, 0.5, 4.0)
