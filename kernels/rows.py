"""Pictures as cameras and decoders give them: in padded rows, and often in limited range."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from farwatch.kernels.fixed import clamp
from farwatch.kernels.jit import kernel, kernel_without_allocation
from farwatch.kernels.lanes import u16
from farwatch.kernels.planes import I32, U8, U16
from farwatch.kernels.pyramid import BAND_ROWS, reduce_band


class PaddedRows(NamedTuple):
    """Numba vectorises only what it knows to be contiguous, so a plane is passed flat, with its stride."""

    pixels: U8
    """From the first to the last, with the padding between."""
    stride: int
    height: int
    width: int

    @classmethod
    def of(cls, plane: U8) -> "PaddedRows":
        """Only a plane that is flipped, transposed or interleaved is copied."""
        if plane.strides[1] != 1 or plane.strides[0] < plane.shape[1]:
            plane = plane.copy()
        (height, width), stride = plane.shape, plane.strides[0]
        return cls(as_strided(plane, [(height - 1) * stride + width], [1], writeable=False), stride, height, width)


@kernel_without_allocation
def _read_row(source: PaddedRows, limited: bool, y: int, left: int, target: U8) -> None:
    """Stretch a limited range, 16 to 235, to the full one, rounded."""
    row = source.pixels[y * source.stride + left :]
    if limited:
        for x in range(target.size):
            above_black = clamp(u16(row[x]), 16, 235) - 16
            target[x] = (above_black * 85 + 36) // 73  # 255/219 = 85/73; at most 18,651
    else:
        for x in range(target.size):
            target[x] = row[x]


@kernel_without_allocation
def read(source: PaddedRows, limited: bool, plane: U8, start: int, stop: int) -> None:
    """Fill rows of a contiguous plane, in full range."""
    for y in range(start, stop):
        _read_row(source, limited, y, 0, plane[y])


@kernel_without_allocation
def read_squares(source: PaddedRows, limited: bool, plane: U8, corners: I32, side: int) -> None:
    """As `read`, but only some squares, each given by its top and left."""
    for square in range(len(corners)):
        top, left = corners[square, 0], corners[square, 1]
        for y in range(top, top + side):
            _read_row(source, limited, y, left, plane[y, left : left + side])


@kernel
def read_and_reduce(source: PaddedRows, limited: bool, level_q8: U16, start: int, stop: int) -> None:
    """Fill rows of level 1 of the pyramid. The full-range picture exists only as a band of rows, in the cache."""
    band = np.empty((2 * BAND_ROWS + 3, source.width), np.uint8)
    for top in range(start, stop, BAND_ROWS):
        bottom = min(top + BAND_ROWS, stop)
        first, last = max(2 * top - 2, 0), min(2 * bottom + 1, source.height)
        for y in range(first, last):
            _read_row(source, limited, y, 0, band[y - first])
        reduce_band(band[: last - first], level_q8[top:bottom], 2 * top - first, np.int64(0), np.int64(0), bottom - top)
