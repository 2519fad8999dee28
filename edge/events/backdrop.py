"""Tells a thing from a change of light, by comparing a place with how it looked a few seconds ago.

A thing has an outline. A cloud's shadow, a beam or an insect far out of focus scales what was there by a factor that
varies slowly, so the ratio of the two pictures has no sharp edge, whatever the texture of the ground.
"""

import math
from collections import deque

import cv2
import numpy as np

from farwatch.edge.frame import Frame, Pixels

_KEPT, _EVERY_S = 3, 1.0
_LOG = np.log(np.arange(256, dtype=np.float32) + 16)  # the offset keeps noise in the dark from looking large

# In pixels of the halved pictures.
_SIDE, _EDGE_REACH = 40, 10
_FINE, _COARSE = 1.2, 2.4
_EDGE_PIXELS = 24


class Backdrop:
    def __init__(self) -> None:
        self._pictures: deque[Pixels] = deque(maxlen=_KEPT)
        self._kept_at = -math.inf

    def remember(self, frame: Frame, now: float) -> None:
        """Take every frame of one size. One a second is kept, at half that size."""
        if now - self._kept_at >= _EVERY_S:
            self._pictures.append(_halved(frame.pixels))
            self._kept_at = now

    def sharpness(self, frame: Frame, place: complex) -> float:
        """Edge strength over the size of the change: about 0.15 for a clean step, and 0.03 for one 25 pixels wide."""
        before, x, y = self._pictures[0], int(place.real / 2), int(place.imag / 2)
        left, top = max(x - _SIDE // 2, 0), max(y - _SIDE // 2, 0)
        after = _halved(frame.pixels[2 * top : 2 * (y + _SIDE // 2), 2 * left : 2 * (x + _SIDE // 2)])
        ratio = _LOG[after] - _LOG[before[top : top + after.shape[0], left : left + after.shape[1]]]
        fine, coarse = (cv2.GaussianBlur(ratio, (0, 0), sigma) for sigma in (_FINE, _COARSE))
        near = tuple(slice(max(middle - _EDGE_REACH, 0), middle + _EDGE_REACH) for middle in (y - top, x - left))
        # An outline is long, and the odd leaf or wave is not.
        edge = np.partition(cv2.absdiff(fine, coarse)[near], -_EDGE_PIXELS, axis=None)[-_EDGE_PIXELS]
        return float(edge / (np.abs(fine - self._exposure_change(frame)).max() + 1e-6))

    def _exposure_change(self, frame: Frame) -> float:
        before = self._pictures[0]
        step = max(before.shape) // 16
        then, now = before[::step, ::step], _grey(frame.pixels[: 2 * len(before) : 2 * step, :: 2 * step])
        changes = _LOG[now[:, : then.shape[1]]] - _LOG[then]
        return float(np.sort(changes, axis=None)[changes.size // 2])


def _halved(pixels: Pixels) -> Pixels:
    rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
    even = pixels[: 2 * rows, : 2 * columns]
    return _grey(np.asarray(cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA), np.uint8))


def _grey(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), np.uint8) if pixels.ndim == 3 else pixels
