"""Separable binomial filters, for pyramids.

Each output row is a vertical pass into one row of sums, then a horizontal pass over it, so both loops run along
memory. At the border the taps outside the plane are dropped, and the rest are scaled up to the same total.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from farwatch.kernels.fixed import shift_rounded
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import i32, u16
from farwatch.kernels.planes import FRACTION_BITS, Plane
from farwatch.kernels.vectors import LANES, new_row, prefetch, within

FIVE_TAPS = (1, 4, 6, 4, 1)
NINE_TAPS = (1, 8, 28, 56, 70, 56, 28, 8, 1)

_HEADROOM_BITS = 23  # a grey level takes 8 of an int32's 31 bits


@inline
def _make_up_for_lost_taps(total: int, taps: tuple[int, ...], centre: int, size: int) -> int:
    whole = inside = 0
    for k in range(len(taps)):
        whole += taps[k]
        inside += taps[k] * (0 <= centre + k - len(taps) // 2 < size)
    return (total * whole + inside // 2) // inside


def rounding_shifts(taps: tuple[int, ...], source_type: np.dtype[Any], target_type: np.dtype[Any]) -> tuple[int, int]:
    """The bits that are rounded off after the vertical pass, and after the horizontal one."""
    tap_bits = sum(taps).bit_length() - 1
    summed_bits = FRACTION_BITS[source_type] + tap_bits
    kept_bits = min(summed_bits, _HEADROOM_BITS - tap_bits)  # so that the second pass fits int32 too
    return summed_bits - kept_bits, kept_bits + tap_bits - FRACTION_BITS[target_type]


@cache
def compiled(taps: tuple[int, ...], step: int, source_type: np.dtype[Any], target_type: np.dtype[Any]) -> Any:
    """Build the kernel for one filter and pair of formats, so that taps, shifts and lane widths are constants."""
    count, reach, tap_bits = len(taps), len(taps) // 2, sum(taps).bit_length() - 1
    middle_tap = taps[reach] * (count % 2)  # the others come in equal pairs
    first_shift, second_shift = rounding_shifts(taps, source_type, target_type)
    # A pass needs only 16-bit lanes while 255 times the taps so far fits them.
    narrow = source_type == np.uint8
    first_lane, sums_type = (u16, np.uint16) if narrow else (i32, np.int32)
    second_lane = u16 if narrow and 2 * tap_bits <= 8 else i32

    @kernel
    def separable(source: Plane, target: Plane, top: int, left: int, start: int, stop: int) -> None:
        height, width = source.shape
        sums, columns = new_row(width, sums_type), target.shape[1]
        # Between these two columns no tap lies outside the plane.
        inner, outer = -((left - reach) // step), min((width - 1 - reach - left) // step + 1, columns)
        if outer - inner < LANES:
            inner = outer = columns
        for y in range(start, stop):
            first = top + step * y - reach
            if 0 <= first <= height - count and width >= LANES:
                for x in within(width):
                    total = middle_tap * first_lane(source[first + reach][x])
                    for k in range(reach):
                        above, below = source[first + k][x], source[first + count - 1 - k][x]
                        total += taps[k] * (first_lane(above) + first_lane(below))
                    sums[x] = shift_rounded(total, first_shift)
            else:
                for column in range(width):
                    partial = 0
                    for k in range(count):
                        if 0 <= first + k < height:
                            partial += taps[k] * int(source[first + k, column])
                    partial = _make_up_for_lost_taps(partial, taps, first + reach, height)
                    sums[column] = shift_rounded(partial, first_shift)

            row, windows = target[y], sums[step * inner + left - reach :]
            for x in within(outer - inner):
                prefetch(y + 2, x, (target,))  # a store waits for memory too
                weighted = middle_tap * second_lane(windows[step * x + reach])
                for k in range(reach):
                    before, after = windows[step * x + k], windows[step * x + (count - 1 - k)]
                    weighted += taps[k] * (second_lane(before) + second_lane(after))
                row[x + inner] = shift_rounded(weighted, second_shift)
            for edge in range(inner + columns - outer):
                column = edge if edge < inner else edge - inner + outer
                centre, partial = left + step * column, 0
                for k in range(max(0, reach - centre), min(count, width + reach - centre)):
                    partial += taps[k] * int(sums[centre + k - reach])
                row[column] = shift_rounded(_make_up_for_lost_taps(partial, taps, centre, width), second_shift)

    return separable


@dataclass(frozen=True, slots=True)
class Filter:
    """A blur that keeps every `step`-th row and column. It converts between the formats of `planes`."""

    taps: tuple[int, ...]
    step: int

    def __call__(self, source: Plane, target: Plane, start: int, stop: int, *, top: int = 0, left: int = 0) -> None:
        """Fill rows `start` to `stop`. `target[0, 0]` is centred on `source[top, left]`, and `left` is 0 or 1."""
        compiled(self.taps, self.step, source.dtype, target.dtype)(source, target, top, left, start, stop)


reduce5 = Filter(FIVE_TAPS, step=2)
reduce9 = Filter(NINE_TAPS, step=2)
blur9 = Filter(NINE_TAPS, step=1)

BAND_ROWS = 16
"""How many rows of level 1 to make at a time from a picture that is computed on the way, and so stays in the cache."""
reduce_band = compiled(FIVE_TAPS, 2, np.dtype(np.uint8), np.dtype(np.uint16))
"""`reduce5`, for a kernel to call."""
