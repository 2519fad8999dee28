"""The shapes of small targets. Each is drawn large and then shrunk, so that its edges are soft."""

import functools
import math

import cv2
import numpy as np
from numpy.typing import NDArray

Outline = NDArray[np.float32]
"""Opacity, from 0 to 1."""

_ZOOM = 8


def oval(height_px: int, _time: float = 0) -> Outline:
    """Upright, and two thirds as wide as it is tall. The array is shared, so do not write to it."""
    return _oval(height_px)


@functools.cache
def _oval(height_px: int) -> Outline:
    width_px = max(1, round(height_px * 2 / 3))
    down, across = np.ogrid[-1 : 1 : _ZOOM * height_px * 1j, -1 : 1 : _ZOOM * width_px * 1j]
    return _shrunk(down**2 + across**2 <= 1)


def walker(height_px: int, time: float) -> Outline:
    """A person from the side, half as wide as tall, whose arms and legs swing as the seconds pass."""
    figure = np.zeros((_ZOOM * height_px, _ZOOM * math.ceil(height_px / 2)), np.uint8)
    feet, swing = complex(figure.shape[1] / 2, figure.shape[0]), 0.17 * math.sin(5 * time)
    limbs = [  # from, to and thickness, in heights from between the feet
        (-0.92j, -0.91j, 0.15),
        (-0.72j, -0.50j, 0.23),
        *((-0.48j, side * swing - 0.05j, 0.11) for side in (-1, 1)),
        *((-0.76j, side * swing - 0.46j, 0.08) for side in (-1, 1)),
    ]
    for *ends, thickness in limbs:
        start, stop = (feet + len(figure) * end for end in ends)
        line = (round(start.real), round(start.imag)), (round(stop.real), round(stop.imag))
        cv2.line(figure, *line, (1,), max(1, round(len(figure) * thickness)))
    return _shrunk(figure)


def _shrunk(inside: NDArray[np.uint8 | np.bool_]) -> Outline:
    return np.asarray(inside.reshape(len(inside) // _ZOOM, _ZOOM, -1, _ZOOM).mean(axis=(1, 3)), np.float32)
