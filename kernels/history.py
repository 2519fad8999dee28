"""The pictures that the second look keeps: shrinking them, learning how they usually are, and cutting crops."""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.fixed import clamp, shift_rounded
from farwatch.kernels.jit import inline, kernel, kernel_without_allocation
from farwatch.kernels.lanes import i16, i32, u16
from farwatch.kernels.planes import U8
from farwatch.kernels.rows import PaddedRows, row_of
from farwatch.kernels.vectors import LANES, across, new_plane, new_row, prefetch, run_at, side_by_side, within

Places = NDArray[np.complex128]
"""x + yj, in source pixels."""
Indices = NDArray[np.intp]
Looks = tuple[Places, Indices]
"""Each with its zoom."""

SIDE = 16
DEVIATION_GAIN = 4
"""A deviation is kept in quarters of a grey level."""
MEAN, DEVIATION = -1, -2
"""In place of a picture's age."""

_DETAIL_PX = 2 * SIDE


@inline
def _mean_of_square(source: PaddedRows, side: int, y: int, left: int) -> int:
    """Halves are rounded as they were when the model was trained: up for a side of 2, and to even for 4."""
    total = u16(0)
    for down in range(side):
        row = row_of(source, side * y + down)
        total = total + u16(row[left]) + u16(row[left + 1])
        if side == 4:
            total += u16(row[left + 2]) + u16(row[left + 3])
    return shift_rounded(total, 2) if side == 2 else (total + 7 + ((total >> 4) & 1)) >> 4


@kernel_without_allocation
def shrink(source: PaddedRows, factor: int, target: U8) -> None:
    """Fill the target with the means of squares of 1, 2 or 4 pixels a side. Neither plane needs margins."""
    for y in range(len(target)):
        row = side_by_side(target[y])
        if factor == 1:
            first = row_of(source, y)
            for column in range(row.size):
                row[column] = first[column]
        elif row.size < LANES:
            for column in range(row.size):
                row[column] = _mean_of_square(source, factor, y, factor * column)
        elif factor == 2:
            for x in within(row.size):
                prefetch(0, 2 * x, (row_of(source, 2 * y + 4), row_of(source, 2 * y + 5)))
                prefetch(y + 2, x, (target,))
                row[x] = _mean_of_square(source, 2, y, 2 * x)
        else:
            for x in within(row.size):
                row[x] = _mean_of_square(source, 4, y, 4 * x)


@inline
def _moved(old: int, new: int, rate_q14: int, dither_q14: int) -> int:
    return i16(old) + i16((i32(i16(new) - i16(old)) * i32(i16(rate_q14)) + dither_q14) >> 14)


@kernel
def learn(picture: U8, mean: U8, deviation: U8, rate_q14: int, dither_q14: int) -> None:
    """Move the mean, and at half the size the deviation from it. All have margins, and those stay zero.

    Rounded the same way each time, eight bits would never take a step of under half a grey level. So a dither, from 0
    to below 1, is added before rounding down.
    """
    changes = new_row(picture.shape[1], np.uint16)
    for y in range(len(picture)):
        values, means = picture[y], mean[y]
        for x in across(values.size):
            prefetch(y + 4, x, (picture, mean))
            moved = means[x] = _moved(means[x], values[x], rate_q14, dither_q14)
            changes[x] = u16(abs(i16(values[x]) - moved)) + changes[x] * (y % 2)
        if y % 2:
            deviations = deviation[y // 2]
            changes[2 * deviations.size :] = 0
            for x in across(deviations.size):
                change = DEVIATION_GAIN * shift_rounded(changes[2 * x] + changes[2 * x + 1], 2)
                deviations[x] = min(_moved(deviations[x], change, rate_q14, dither_q14), 255)


@kernel_without_allocation
def cut(planes: U8, deviation: U8, step_px: int, newest: int, cuts: Indices, looks: Looks, crops: U8) -> None:
    """Fill some planes of the crops. Each of `cuts` has a zoom, a plane of its crops, and the age of its picture.

    `planes` is a ring of pictures with a sample every `step_px`, and then their mean. All have half a crop of zeros all
    round. `deviation` has half their size.
    """
    places, zooms = looks
    kept, line = len(planes) - 1, run_at(0, SIDE)
    for index in range(len(cuts)):
        zoom, plane, age = cuts[index, 0], cuts[index, 1], cuts[index, 2]
        source = planes[kept if age == MEAN else (newest - age) % kept]
        for look in range(places.size):
            if zooms[look] != zoom:
                continue
            top = clamp(round(places[look].imag / step_px), 0, planes.shape[1] - SIDE)
            left = clamp(round(places[look].real / step_px), 0, planes.shape[2] - SIDE)
            target = crops[look, plane]
            for y in range(SIDE):
                if age == DEVIATION:
                    target[y][line] = deviation[top // 2 + y // 2, left // 2 :][line >> 1]
                else:
                    target[y][line] = source[top + y][run_at(left, SIDE)]


@kernel
def cut_detail(source: PaddedRows, zoom: int, shift: complex, looks: Looks, crops: U8) -> None:
    """Fill the last plane of the crops of one zoom with the range of each 2×2 pixels of `source`, moved by `shift`.

    `source` has a sample every `zoom` pixels. A border's last pixel repeats.
    """
    places, zooms = looks
    pixels, whole, half = np.empty((2, _DETAIL_PX), np.uint8), run_at(0, _DETAIL_PX), run_at(0, SIDE)
    for place in range(len(places)):
        if zooms[place] != zoom:
            continue
        top = 2 * round(places[place].imag / (2 * zoom)) + round(shift.imag) - SIDE
        left = 2 * round(places[place].real / (2 * zoom)) + round(shift.real) - SIDE
        for y in range(_DETAIL_PX):
            row = row_of(source, clamp(top + y, 0, source.height - 1))
            if 0 <= left <= source.width - _DETAIL_PX:
                pixels[y % 2][whole] = row[left:][whole]
            else:
                for x in range(_DETAIL_PX):
                    pixels[y % 2, x] = row[clamp(left + x, 0, source.width - 1)]
            if y % 2:
                a, b, c, d = pixels[0][2 * half], pixels[0][2 * half + 1], pixels[1][2 * half], pixels[1][2 * half + 1]
                crops[place, -1, y // 2][half] = max(max(a, b), max(c, d)) - min(min(a, b), min(c, d))


def compile_all() -> None:
    planes, crops = new_plane((2, 2, 2), np.uint8), np.empty((0, 1, SIDE, SIDE), np.uint8)
    nowhere = np.empty(0, complex), np.empty(0, np.intp)
    shrink(PaddedRows.of(planes[0]), 1, planes[1])
    learn(planes[0], planes[1], planes[1, :, :1], 0, 0)
    cut(planes, planes[0], 1, 0, np.empty((0, 3), np.intp), nowhere, crops)
    cut_detail(PaddedRows.of(planes[0]), 1, 0j, nowhere, crops)
