"""Filters and pyramids."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float64]

L5 = np.array([1, 4, 6, 4, 1]) / 16
L9 = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1]) / 256


def correlate(image: Image, taps: Image, axis: int) -> Image:
    """Weigh each pixel's neighbours along one axis, with zeros outside the image."""
    lines, reach = np.moveaxis(image, axis, 0), len(taps) // 2
    total = lines * taps[reach]
    for k in range(1, reach + 1):
        total[k:] += taps[reach - k] * lines[:-k]
        total[:-k] += taps[reach + k] * lines[k:]
    return np.asarray(np.moveaxis(total, 0, axis))


def blur(image: Image, taps: Image) -> Image:
    """A separable filter that drops the taps outside the image and divides by the sum of the rest."""
    height, width = image.shape
    image = correlate(image, taps, 0) / correlate(np.ones((height, 1)), taps, 0)
    return correlate(image, taps, 1) / correlate(np.ones((1, width)), taps, 1)


def reduce(image: Image, taps: Image, phase: int = 0) -> Image:
    """Blur, and keep every other row and column from `phase` on. Odd sides round up."""
    for axis, size in enumerate(image.shape):
        beyond = [(0, int(axis == 0)), (0, int(axis == 1))]  # an odd side's last odd sample lies just outside
        inside = np.expand_dims(np.pad(np.ones(size), (0, 1)), 1 - axis)
        image = correlate(np.pad(image, beyond), taps, axis) / correlate(inside, taps, axis)
        image = image.take(np.arange(phase, size + phase, 2), axis)
    return image


def repeat(image: Image, factor: int, shape: Sequence[int]) -> Image:
    """Enlarge by repeating pixels."""
    return image.repeat(factor, 0).repeat(factor, 1)[: shape[0], : shape[1]]


def chip_maxima(cells: Image, cell_px: int, chip: tuple[int, int], size: tuple[int, int]) -> Image:
    """Each chip's largest score. A cell counts for every chip that it overlaps."""
    for axis, chip_side, side in ((0, chip[1], size[1]), (1, chip[0], size[0])):
        per_pixel = cells.repeat(cell_px, axis)
        cells = np.maximum.reduceat(per_pixel.take(np.arange(side), axis), np.arange(0, side, chip_side), axis)
    return cells
