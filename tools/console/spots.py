"""Where a camera's false alerts gather, as zones to offer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.tools.hub.records import EventRecord

LEAST_ALERTS = 3

# As fractions of the frame:
_REACH, _MARGIN = 0.06, 0.015
_MOST_SPOTS = 3


def find_spots(false: Sequence[EventRecord], real: Sequence[EventRecord]) -> list[dict[str, Any]]:
    """The densest first. Each tells how many false and real alerts lie wholly inside its polygon."""
    spots: list[dict[str, Any]] = []
    left, real_extents = _extents(false), _extents(real)
    while len(left) and len(spots) < _MOST_SPOTS:
        centres = left.mean(axis=1)
        near = np.abs(left[None] - centres[:, None, None]).max(axis=(2, 3)) <= _REACH
        gathered = left[near[near.sum(axis=1).argmax()]]
        if len(gathered) < LEAST_ALERTS:
            break
        bounds = np.clip([gathered.min(axis=(0, 1)) - _MARGIN, gathered.max(axis=(0, 1)) + _MARGIN], 0, 1)
        (x0, y0), (x1, y1) = bounds.round(4).tolist()
        inside = _within(left, bounds)
        counts = {"false": int(inside.sum()), "real": int(_within(real_extents, bounds).sum())}
        spots.append({"polygon": [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]} | counts)
        left = left[~inside]
    return spots


def _extents(alerts: Sequence[EventRecord]) -> NDArray[np.float64]:
    """For each alert, the top left and the bottom right of all that its target covered."""
    extents = []
    for alert in alerts:
        if frame_size := alert.latest.frame_size:
            path, half = np.array(alert.path), np.array(alert.size or alert.latest.box[2:]) / 2
            extents.append(np.array([path.min(axis=0) - half, path.max(axis=0) + half]) / frame_size)
    return np.clip(np.reshape(extents, (-1, 2, 2)), 0, 1)


def _within(extents: NDArray[np.float64], bounds: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(((extents >= bounds[0]) & (extents <= bounds[1])).all(axis=(1, 2)))
