"""Trials of the kernels that several profiles share: arithmetic, pixels, pyramids and chips."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from farwatch.kernels import chips, fixed, flicker, pixels, pyramid, rows
from farwatch.kernels.planes import FRACTION_BITS, U8, level_shape
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.parity.trial import Random, Shape, Trial, hard_values
from farwatch.tools.reference import filters, picture


def hard_pixels(random: Random, shape: tuple[int, ...]) -> U8:
    return hard_values(random, shape, 0, 255, np.uint8)


def log2(random: Random, shape: Shape) -> Trial:
    values = hard_values(random, shape, 1, 2**32 - 1, np.uint32).ravel()
    logs_q15 = np.empty(values.size, np.int32)
    return Trial(lambda: fixed.log2_row(values, logs_q15), lambda: logs_q15 / 2**15, lambda: np.log2(values))


def octaves(random: Random, shape: Shape) -> Trial:
    roots = with_margins(hard_values(random, shape, 1, 255 << 8, np.uint16).ravel())
    others = with_margins(hard_values(random, shape, 1, 2**31 - 1, np.uint32).ravel())
    octaves_q11 = new_plane(roots.shape, np.uint16)
    return Trial(
        lambda: fixed.octaves_row(roots, others, octaves_q11),
        lambda: octaves_q11 / 2**11,
        lambda: np.maximum(np.log2(roots.astype(float) ** 2 / others), 0),
    )


def exp2(random: Random, shape: Shape) -> Trial:
    powers_q15 = hard_values(random, shape, 0, (29 << 15) - 1, np.int32).ravel()
    values = np.empty_like(powers_q15)
    return Trial(lambda: fixed.exp2_row(powers_q15, values), lambda: values, lambda: 2 ** (powers_q15 / 2**15))


def luma_from_bgr(random: Random, shape: Shape) -> Trial:
    bgr, luma = hard_pixels(random, (*shape, 3)), np.empty(shape, np.uint8)
    return Trial(
        lambda: pixels.luma_from_bgr(bgr, luma, 0, len(luma)),
        lambda: luma,
        lambda: picture.from_bgr(bgr.astype(float)).luma,
    )


def padded_pixels(random: Random, shape: Shape) -> U8:
    return hard_pixels(random, (shape[0], shape[1] + int(random.integers(70))))[:, -shape[1] :]


def full_range(luma: U8, limited: bool) -> NDArray[np.float64]:
    return picture.from_yuv(luma.astype(float), limited_range=limited).luma


def read(limited: bool, random: Random, shape: Shape) -> Trial:
    top, left = map(int, random.integers(3, size=2))
    luma, plane = padded_pixels(random, (top + shape[0], left + shape[1])), new_plane(shape, np.uint8)
    source = rows.PaddedRows.of(luma)
    return Trial(
        lambda: rows.read(source, limited, top, left, plane, 0, len(plane)),
        lambda: plane,
        lambda: full_range(luma[top:, left:], limited),
    )


def read_and_reduce(random: Random, shape: Shape) -> Trial:
    luma, level_q8 = padded_pixels(random, shape), np.empty(level_shape(shape, 1), np.uint16)
    source = rows.PaddedRows.of(luma)
    return Trial(
        lambda: rows.read_and_reduce(source, True, level_q8, 0, len(level_q8)),
        lambda: level_q8 / 2**8,
        lambda: filters.reduce(full_range(luma, True), filters.L5, 0),
    )


def chroma_from_bgr(random: Random, shape: Shape) -> Trial:
    bgr, both = hard_pixels(random, (*shape, 3)), np.empty((2, *level_shape(shape, 1)), np.uint8)
    return Trial(
        lambda: pixels.chroma_from_bgr(bgr, both[0], both[1], 0, both.shape[1]),
        lambda: both,
        lambda: picture.chroma_of(picture.from_bgr(bgr.astype(float))),
    )


def reduced_change(random: Random, shape: Shape) -> Trial:
    luma, previous = (hard_pixels(random, shape) for _ in range(2))
    level_q8 = np.empty(level_shape(shape, 1), np.uint16)
    return Trial(
        lambda: flicker.reduce_change(previous, level_q8, luma, 0, len(level_q8)),
        lambda: level_q8 / 2**8,
        lambda: filters.reduce(abs(luma.astype(float) - previous), filters.L5, 0),
    )


def blur(how: pyramid.Filter, source_type: DTypeLike, target_type: DTypeLike, random: Random, shape: Shape) -> Trial:
    one, target_one = (2 ** FRACTION_BITS[np.dtype(kind)] for kind in (source_type, target_type))
    highest = 256 * one - 1 if source_type == np.int32 else 255 * one  # centre-surround maps fill all 23 bits
    source = hard_values(random, shape, -highest if np.dtype(source_type).kind == "i" else 0, highest, source_type)
    target, phase = np.empty(level_shape(shape, how.step - 1), target_type), int(random.integers(how.step))
    taps = {5: filters.L5, 9: filters.L9}[len(how.taps)]
    return Trial(
        lambda: how(source, target, 0, len(target), top=phase, left=phase),
        lambda: target / target_one,
        lambda: filters.reduce(source / one, taps, phase) if how.step == 2 else filters.blur(source / one, taps),
    )


def chip_maxima(random: Random, shape: Shape) -> Trial:
    cells = random.integers(2**31, size=shape, dtype=np.int32)
    cell_px = int(random.choice([4, 16]))
    width, height = (side * cell_px - int(random.integers(cell_px)) for side in shape[::-1])
    chip = int(random.integers(16, 300)), int(random.integers(16, 300))
    maxima = np.empty((-(-height // chip[1]), -(-width // chip[0])), np.int32)
    return Trial(
        lambda: chips.chip_maxima(cells, cell_px, *chip, maxima),
        lambda: maxima,
        lambda: filters.chip_maxima(cells.astype(float), cell_px, chip, (width, height)),
    )
