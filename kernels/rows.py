"""Pictures as cameras and decoders give them: in padded rows, and often in limited range."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from farwatch.kernels.fixed import clamp
from farwatch.kernels.jit import inline, kernel, kernel_without_allocation
from farwatch.kernels.lanes import u16
from farwatch.kernels.planes import U8, U16
from farwatch.kernels.pyramid import BAND_ROWS, reduce_band
from farwatch.kernels.vectors import side_by_side


class PaddedRows(NamedTuple):
    """A plane as one type, padded or not and writable or not, so that no kernel is compiled twice."""

    first_row: U8
    stride: int
    height: int
    width: int

    @classmethod
    def of(cls, plane: U8) -> "PaddedRows":
        """Only a plane that is mirrored, transposed or interleaved is copied."""
        if plane.strides[1] != 1:
            plane = plane.copy()
        first_row = plane[0]
        first_row.setflags(write=False)
        return cls(first_row, plane.strides[0], *plane.shape)


@intrinsic  # type: ignore[untyped-decorator]
def _row_of(_: Any, source: Any, y: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first_row, stride = (builder.extract_value(values[0], index) for index in range(2))
        row = context.make_array(source[0])(context, builder, first_row)
        row.data, row.meminfo = builder.gep(row.data, [builder.mul(values[1], stride)]), row.meminfo.type(None)
        return row._getvalue()

    return source[0](source, types.intp), lower


row_of: Callable[[PaddedRows, int], U8] = _row_of
"""For kernels. The row lasts as long as its source."""


@inline
def in_full_range(value: int, limited: bool) -> int:
    """A limited range is 16 to 235. The stretch is rounded: 255/219 = 85/73, and the product is at most 18,651."""
    return ((clamp(u16(value), 16, 235) - 16) * 85 + 36) // 73 if limited else u16(value)


@kernel_without_allocation
def _read_row(row: U8, limited: bool, target: U8) -> None:
    for x in range(target.size):
        target[x] = in_full_range(row[x], limited)


@kernel_without_allocation
def read(source: PaddedRows, limited: bool, top: int, left: int, plane: U8, start: int, stop: int) -> None:
    """Fill rows of a plane, in full range, with the part of the source that begins at `top` and `left`."""
    for y in range(start, stop):
        _read_row(row_of(source, top + y)[left:], limited, side_by_side(plane[y]))


@kernel
def read_and_reduce(source: PaddedRows, limited: bool, level_q8: U16, start: int, stop: int) -> None:
    """Fill rows of level 1 of the pyramid. The full-range picture exists only as a band of rows, in the cache."""
    band = np.empty((2 * BAND_ROWS + 3, source.width), np.uint8)
    for top in range(start, stop, BAND_ROWS):
        bottom = min(top + BAND_ROWS, stop)
        first, last = max(2 * top - 2, 0), min(2 * bottom + 1, source.height)
        for y in range(first, last):
            _read_row(row_of(source, y), limited, band[y - first])
        reduce_band(band[: last - first], level_q8[top:bottom], 2 * top - first, np.int64(0), np.int64(0), bottom - top)
