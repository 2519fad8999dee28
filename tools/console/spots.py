"""Where a camera's false alerts gather."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.tools.hub.records import EventRecord

LEAST_ALERTS = 3

# As fractions of the frame:
_REACH, _MARGIN = 0.06, 0.015
_MOST_SPOTS = 3

Polygon = tuple[tuple[float, float], ...]


def find_spots(alerts: Sequence[EventRecord]) -> list[Polygon]:
    """Rectangles that each hold several whole paths. The densest comes first."""
    spots: list[Polygon] = []
    left = _extents(alerts)
    while len(left) and len(spots) < _MOST_SPOTS:
        centres = left.mean(axis=1)
        near = np.abs(left[None] - centres[:, None, None]).max(axis=(2, 3)) <= _REACH
        gathered = left[near[near.sum(axis=1).argmax()]]
        if len(gathered) < LEAST_ALERTS:
            break
        bounds = np.clip([gathered.min(axis=(0, 1)) - _MARGIN, gathered.max(axis=(0, 1)) + _MARGIN], 0, 1)
        (x0, y0), (x1, y1) = bounds.round(4).tolist()
        spots.append(((x0, y0), (x1, y0), (x1, y1), (x0, y1)))
        left = left[~((left >= bounds[0]) & (left <= bounds[1])).all(axis=(1, 2))]
    return spots


def points_in(spot: Polygon, alert: EventRecord) -> Iterator[bool]:
    """For each point of its path, whether it lies in the spot."""
    if not alert.latest.frame_size:
        return iter([False])
    (left, top), (right, bottom) = spot[0], spot[2]
    width, height = alert.latest.frame_size
    return (left <= x / width <= right and top <= y / height <= bottom for x, y in alert.path)


def _extents(alerts: Sequence[EventRecord]) -> NDArray[np.float64]:
    """For each alert, the top left and the bottom right of all that its target covered."""
    extents = []
    for alert in alerts:
        if frame_size := alert.latest.frame_size:
            path, half = np.array(alert.path), np.array(alert.size or alert.latest.box[2:]) / 2
            extents.append(np.array([path.min(axis=0) - half, path.max(axis=0) + half]) / frame_size)
    return np.clip(np.reshape(extents, (-1, 2, 2)), 0, 1)
