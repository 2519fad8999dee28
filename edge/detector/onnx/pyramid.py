"""`kernels.pyramid` as graph nodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from farwatch.edge.detector.onnx.arithmetic import convolve, shift_rounded
from farwatch.edge.detector.onnx.graph import CHANNELS, COLUMNS, ROWS, Tensor, along, join
from farwatch.kernels.planes import FRACTION_BITS
from farwatch.kernels.pyramid import Filter, rounding_shifts


class Planes(NamedTuple):
    tensor: Tensor
    format: DTypeLike
    """The type that the kernels keep them in, which gives their Q format."""
    signed: bool = False


def apply(how: Filter, source: Planes, target_format: DTypeLike, phase: int = 0) -> Planes:
    """Filter every channel. The first value kept is centred on row and column `phase`."""
    tensor, bits = source.tensor, 8 + FRACTION_BITS[np.dtype(source.format)]
    shifts = rounding_shifts(how.taps, np.dtype(source.format), np.dtype(target_format))
    for axis, shift in zip((ROWS, COLUMNS), shifts, strict=True):
        tensor = shift_rounded(_filter_along(axis, how, tensor, bits, phase), shift, signed=source.signed)
        bits += sum(how.taps).bit_length() - 1 - shift
    return Planes(tensor, target_format, source.signed)


def _filter_along(axis: int, how: Filter, source: Tensor, bits: int, phase: int) -> Tensor:
    size, reach = source.shape[axis], len(how.taps) // 2
    centres = np.arange(phase, size + phase, how.step)
    strides, pads = [1, 1], [0, 0, 0, 0]
    strides[axis - ROWS], pads[axis - ROWS], pads[axis] = how.step, reach - phase, int(centres[-1]) + reach + 1 - size
    taps = np.repeat(along(axis, how.taps), source.shape[CHANNELS], axis=0)
    places = centres[:, None] + np.arange(-reach, reach + 1)
    inside = ((places >= 0) & (places < size)) @ np.array(how.taps)
    return _make_up_for_lost_taps(convolve(source, bits, taps, strides, pads), axis, inside, sum(how.taps))


def _make_up_for_lost_taps(totals: Tensor, axis: int, inside: NDArray[np.int64], whole: int) -> Tensor:
    """Scale up the few lines at each end, where only `inside` of the taps fell on the plane."""
    (short,), (full,) = np.nonzero(inside < whole), np.nonzero(inside == whole)
    lines, weights = totals.take(axis, short), np.asarray(along(axis, inside[short]))
    # (total × whole + inside // 2) // inside, rearranged so that it fits int32 and divides nothing negative.
    quotient = lines.over(weights)
    remainder = lines - quotient * weights + weights
    scaled: Tensor = (quotient - 1) * whole + (remainder * whole + weights // 2).over(weights)
    if not full.size:
        return scaled
    before, after = int(full[0]), int(full[-1]) + 1
    spans = (scaled, 0, before), (totals, before, after), (scaled, before, short.size)
    return join(axis, [tensor.span(axis, start, stop) for tensor, start, stop in spans if stop > start])
