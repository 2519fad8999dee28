"""What the second look's networks are shown of a crop."""

from typing import Any

import numpy as np

from farwatch.kernels.history import DEVIATION_GAIN, SIDE
from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.lanes import f32, i32
from farwatch.kernels.network import INPUT_STEP, INPUT_ZERO, WORD, Floats
from farwatch.kernels.planes import I32, U8
from farwatch.kernels.vectors import run_at

_GREY_UNIT, _PIXELS, _RIM = 24.0, SIDE**2, 5


@inline
def _put(planes: I32, channel: int, x: int, value: Any, unit: Any) -> None:
    """Squash it to within ±3, with 1 at `unit`, and pack it as that channel."""
    squashed = value * (3 / INPUT_STEP) / (max(value, 0 - value) + 2 * unit)
    byte, words = i32(squashed + (INPUT_ZERO + 0.5)) << 8 * (channel % WORD), planes[channel // WORD]
    words[x] = words[x] | byte if channel % WORD else byte


@kernel_without_allocation
def scale_inputs(crops: U8, first: int, ages: int, centred: bool, detailed: bool, inputs: I32, start: int) -> None:
    """Both are places × planes × pixels. From `first` on, `crops` has a picture of each age, the mean and deviation.

    From `start` on, `inputs` gets four channels to a plane: each change over the usual change; the newest change; the
    newest picture and the mean, less 128 or, if `centred`, less the newest's own mean; the deviation; and, if
    `detailed`, the last plane of `crops`.
    """
    for place in range(len(crops)):
        planes, target, total = crops[place, first:], inputs[place, start:], 0
        for pixel in range(_PIXELS):
            total += planes[0, pixel]
        grey = total / _PIXELS if centred else 128
        for row in range(SIDE):
            x = run_at(SIDE * row, SIDE)
            newest, mean, deviation = f32(i32(planes[0][x])), f32(i32(planes[ages][x])), f32(i32(planes[ages + 1][x]))
            for age in range(ages):
                _put(target, age, x, f32(i32(planes[age][x])) - mean, deviation * (2 / DEVIATION_GAIN) + 4)
            _put(target, ages, x, newest - mean, _GREY_UNIT)
            _put(target, ages + 1, x, newest - grey, _GREY_UNIT)
            _put(target, ages + 2, x, mean - grey, _GREY_UNIT)
            _put(target, ages + 3, x, deviation, _GREY_UNIT)
            if detailed:
                _put(target, ages + 4, x, f32(2 * i32(planes[-1][x])), _GREY_UNIT)


@kernel_without_allocation
def shades(crops: U8, mean: int, found: Floats) -> None:
    """The typical change in the middle of each crop's first plane from its plane `mean`, with its sign."""
    for place in range(len(crops)):
        signed = total = np.int64(0)
        for y in range(_RIM, SIDE - _RIM):
            for x in range(_RIM, SIDE - _RIM):
                change = np.int64(crops[place, 0, y, x]) - np.int64(crops[place, mean, y, x])
                signed, total = signed + change * abs(change), total + abs(change)
        found[place] = signed / (total + 1)


def compile_all() -> None:
    shades(np.zeros((0, 1, 1, 1), np.uint8), 0, np.empty(0, np.float32))
    scale_inputs(np.zeros((0, 1, 1), np.uint8), 0, 0, False, False, np.empty((0, 1, 1), np.int32), 0)
