"""Pictures of more than 8 bits, such as a thermal camera's, mapped onto the 256 levels that the detector takes."""

import math
from collections import deque
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Pixels

Values = NDArray[Any]
"""Height × width, or height × width × 3, of any integer or float type."""

_SAMPLES = 8192
_QUANTILES = np.linspace(0.002, 0.998, 65)
_MOST_GRAIN_LEVELS = 6.0  # the most by which neighbouring pixels may differ on average, or a plain sky is all noise
_LEAST_GRAIN_COUNTS = 3.0  # and so one count makes at most two levels
_LEAST_MARGIN_LEVELS = 32
_STEPS = np.arange(1 << 16, dtype=np.float32)
_MIDDLE_STEP = 1 << 15

_DRIFT_S = 5.0  # the time constant for a change that the whole scene shares
_RESHAPE_S = 60.0  # and for any other
_REMEMBER_EVERY_S, _REMEMBERED = 5.0, 13  # by their median, what stays in one place for under 30 s changes nothing


class ToneMapper:
    """Maps the pictures of one stream. It starts afresh if their size changes, or if most of a picture is clipped."""

    def __init__(self) -> None:
        self._curve: _Curve | None = None

    def map(self, values: Values, time: float, bits: int = 16) -> Pixels:
        sample, beside = _sample(values)
        if self._curve is None or not self._curve.follow(sample, values.shape, time):
            known = sample[np.isfinite(sample)]
            if known.size == 0 or known.min() == known.max():  # a blank picture says nothing about the scene
                unsigned = values.dtype.kind == "u"
                return (values >> (bits - 8) if unsigned else np.full(values.shape, 128)).astype(np.uint8)
            self._curve = _Curve(sample, beside, values, time)
        return self._curve.apply(values)


class _Curve:
    """Values become 16-bit steps by a scale and an origin, and steps become levels by a table."""

    def __init__(self, sample: Values, beside: Values, values: Values, time: float) -> None:
        self._shape, self._time, self._remembered_at = values.shape, time, time
        known = sample[np.isfinite(sample)]
        self._origin = float(np.median(known))
        reach = float(np.quantile(abs(known - self._origin), _QUANTILES[-1]) or np.ptp(known))
        least_grain = reach / 256 if values.dtype.kind == "f" else _LEAST_GRAIN_COUNTS
        most_gain = _MOST_GRAIN_LEVELS / max(_grain(sample, beside), least_grain)
        self._scale = min(4 * most_gain, _MIDDLE_STEP / 2 / reach)
        self._most_slope = most_gain / self._scale
        self._scene = self._steps(sample).ravel().astype(np.float64)
        self._history = deque([self._scene] * _REMEMBERED, maxlen=_REMEMBERED)
        self._levels = self._wanted = _levels_for(self._scene, self._most_slope)

    def follow(self, sample: Values, shape: tuple[int, ...], time: float) -> bool:
        """Move towards the scene, unless this curve is of no use for it."""
        if shape != self._shape:
            return False
        steps = self._steps(sample).ravel()
        shown = abs(self._levels[steps] - 127.5) < 127
        if shown.mean() < 0.5:
            return False
        elapsed, self._time = time - self._time, time
        drift = float(np.median((steps - self._scene)[shown])) / self._scale
        self._origin -= drift * math.expm1(-elapsed / _DRIFT_S)
        if time >= self._remembered_at + _REMEMBER_EVERY_S:
            self._remembered_at = time
            self._history.append(steps.astype(np.float64))
            self._scene = np.median(self._history, axis=0)
            self._wanted = _levels_for(self._scene, self._most_slope)
        self._levels = self._levels - (self._wanted - self._levels) * math.expm1(-elapsed / _RESHAPE_S)
        return True

    def apply(self, values: Values) -> Pixels:
        levels: Pixels = np.rint(self._levels).astype(np.uint8)[self._steps(values)]
        return levels

    def _steps(self, values: Values) -> NDArray[np.uint16]:
        if values.dtype != np.uint16:  # OpenCV lacks some types, and would turn NaN into the coldest value
            values = np.nan_to_num(values.astype(np.float64), copy=False, nan=self._origin)
            values.clip(self._origin - _MIDDLE_STEP / self._scale, self._origin + _MIDDLE_STEP / self._scale, values)
        offset = _MIDDLE_STEP - self._origin * self._scale
        return np.asarray(cv2.addWeighted(values, self._scale, values, 0, offset, dtype=cv2.CV_16U), np.uint16)


def _sample(values: Values) -> tuple[Values, Values]:
    """Values on a grid over the picture, and those of their neighbours."""
    stride = math.ceil(math.sqrt(values.size / _SAMPLES))
    first = stride // 2  # away from the edges, where a thermal core puts its telemetry
    rows = values[first::stride]
    return rows[:, first:-1:stride].astype(np.float64).ravel(), rows[:, first + 1 :: stride].astype(np.float64).ravel()


def _grain(sample: Values, beside: Values) -> float:
    """The mean difference between neighbours, leaving out edges and dead pixels."""
    known = np.isfinite(sample) & np.isfinite(beside)
    differences = np.sort(abs(sample[known] - beside[known]))
    return float(differences[: math.ceil(0.9 * differences.size)].mean()) if differences.size else 0.0


def _levels_for(scene: Values, most_slope: float) -> NDArray[np.float32]:
    """A straight line over the scene's values, with the empty stretches, as between sky and ground, squeezed.

    A margin on each side of what the scene holds keeps the full slope, for a target warmer or colder than all of it.
    """
    knots = np.quantile(scene, _QUANTILES)
    widths = np.diff(knots)
    margin = max(float(np.median(widths)) * len(widths) / 4, _LEAST_MARGIN_LEVELS / most_slope)
    ends = np.minimum(widths / 3, margin)
    pieces = np.column_stack([ends, widths - 2 * ends, ends]).ravel()
    shares = np.minimum(pieces, margin)
    tail = max(margin, (255 / most_slope - shares.sum()) / 2)
    steps = knots[0] - tail + np.cumsum([0, tail, *pieces, tail])
    levels = np.cumsum([0, tail, *shares, tail])
    return np.asarray(np.interp(_STEPS, steps, levels * 255 / levels[-1]), np.float32)
