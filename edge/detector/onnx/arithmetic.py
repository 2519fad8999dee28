"""The kernels' fixed-point arithmetic, in the operators that TensorRT has: no shifts, and no 64-bit integers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from farwatch.edge.detector.onnx.graph import CHANNELS, COLUMNS, ROWS, Tensor
from farwatch.kernels.polynomials import square_root_row
from farwatch.kernels.vectors import new_plane, with_margins

_FLOAT_BITS = 24


def split(value: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """`high` and `low`, each with the value's sign, such that it is `high` × 2**bits + `low`."""
    high = value.over(1 << bits)
    return high, value - high * (1 << bits)


def shift_down(value: Tensor, bits: int) -> Tensor:
    """`value >> bits`, which rounds down, though ONNX divides towards zero."""
    high, low = split(value, bits)
    return high + low.at_most(0).at_least(-1)


def shift_rounded(value: Tensor, bits: int, *, signed: bool = True) -> Tensor:
    if not bits:
        return value
    raised = value + (1 << bits - 1)
    return shift_down(raised, bits) if signed else raised.over(1 << bits)


def wide_product(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """A product that is not negative and is below 2**46, as `high` × 2**15 + `low`, with `low` below 2**30."""
    (first_high, first_low), (second_high, second_low) = split(first, 15), split(second, 15)
    return first_high * second + first_low * second_high, first_low * second_low


def convolve(
    planes: Tensor, bits: int, taps: ArrayLike, strides: Sequence[int] = (1, 1), pads: Sequence[int] = (0, 0, 0, 0)
) -> Tensor:
    """Correlate values of at most 2**bits in size with integer taps, exactly.

    `taps` are as [output][input in its group][row][column], and `pads` count zeros as top, left, bottom, right.
    float32 holds whole numbers up to 2**24, so values too wide for that are cut in two, and each part is filtered.
    """
    weights = np.asarray(taps)
    safe_bits = _FLOAT_BITS - (int(abs(weights).sum(axis=(1, 2, 3)).max()) - 1).bit_length()
    if bits > safe_bits:
        high, low = split(planes, safe_bits)
        filtered_high = convolve(high, bits - safe_bits, weights, strides, pads)
        return filtered_high * (1 << safe_bits) + convolve(low, safe_bits, weights, strides, pads)
    sides = (
        (planes.shape[axis] + pads[i] + pads[i + 2] - weights.shape[axis]) // strides[i] + 1
        for i, axis in enumerate((ROWS, COLUMNS))
    )
    graph, groups = planes.graph, planes.shape[CHANNELS] // weights.shape[1]
    inputs = planes.cast(np.float32), graph.constant(weights, np.float32)
    return graph.node("Conv", (1, len(weights), *sides), *inputs, strides=strides, pads=pads, group=groups).cast(
        np.int32
    )


def square_root(value_q15: Tensor) -> Tensor:
    """`polynomials.square_root`. Its polynomial becomes a table, which the kernel fills."""
    roots_q15 = new_plane((1 << 16,), np.int32)
    square_root_row(with_margins(np.arange(1 << 16, dtype=np.int32) << 15), roots_q15)
    raised, divisor = value_q15, value_q15.graph.constant(1)
    for step in (16, 8, 4, 2):  # until the top bit is bit 29 or 30
        has_room = raised < 1 << 31 - step
        raised, divisor = raised * has_room.choose(1 << step, 1), divisor * has_room.choose(1 << step // 2, 1)
    return raised.over(1 << 15).look_up(roots_q15).over(divisor)
