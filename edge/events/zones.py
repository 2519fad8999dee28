"""Named polygons, laid over the cells and pixels of one frame size."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.zones import Zone

OPEN_GROUND = Zone(polygon=((0, 0), (1, 0), (1, 1), (0, 1)))
"""The rules outside every zone."""

IGNORED, PRIVATE = 254, 255

_FRACTION_BITS = 4  # OpenCV draws polygons from fixed-point corners


class ZoneMap:
    """Where zones overlap, `privacy` wins, then `ignore`, and then the smallest zone's rules apply."""

    def __init__(self, zones: Mapping[str, Zone], width: int, height: int, cell_px: int) -> None:
        self._outlines = {name: (np.array(z.polygon) * (width, height)).astype(np.float32) for name, z in zones.items()}
        largest_first = sorted(zones, key=lambda name: (-cv2.contourArea(self._outlines[name]), name))
        self._rules = [(name, zones[name]) for name in reversed(largest_first)]
        self.sensitivities = sorted({1.0, *(zone.sensitivity for zone in zones.values())})
        self.layers = np.full((-(-height // cell_px), -(-width // cell_px)), self.sensitivities.index(1), np.uint8)
        """For each cell, an index into `sensitivities`, or IGNORED, or PRIVATE."""
        for name in sorted(largest_first, key=lambda name: (zones[name].privacy, zones[name].ignore)):
            zone = zones[name]
            layer = PRIVATE if zone.privacy else IGNORED if zone.ignore else self.sensitivities.index(zone.sensitivity)
            corners = _fixed_point(self._outlines[name] / cell_px - 0.5)
            cv2.fillPoly(self.layers, [corners], (layer,), shift=_FRACTION_BITS)
        self.watched = self.layers < IGNORED if self.layers.max() >= IGNORED else None
        """The cells in which there can be an event, unless all are."""
        self._cell_px, self._gains = cell_px, np.zeros(256)
        self._gains[: len(self.sensitivities)] = self.sensitivities

    def sensitivity_at(self, points: NDArray[np.complex128]) -> NDArray[np.float64]:
        """It is 0 where there can be no event."""
        return self._gains[self._layers_at(points)] if self._outlines else np.ones(points.shape)

    def is_ignored(self, point: complex) -> bool:
        return bool(self._layers_at(np.array(point)) == IGNORED)

    def names_at(self, point: complex) -> list[str]:
        return [name for name in self._outlines if self._holds(name, point)]

    def rules_at(self, point: complex) -> Zone:
        return next((zone for name, zone in self._rules if self._holds(name, point)), OPEN_GROUND)

    def _layers_at(self, points: NDArray[np.complex128]) -> NDArray[np.uint8]:
        rows, columns = (
            np.clip(along // self._cell_px, 0, side - 1).astype(np.intp)
            for along, side in zip((points.imag, points.real), self.layers.shape, strict=True)
        )
        return np.asarray(self.layers[rows, columns])

    def _holds(self, name: str, point: complex) -> bool:
        return cv2.pointPolygonTest(self._outlines[name], (point.real, point.imag), measureDist=False) >= 0


def _fixed_point(corners: NDArray[np.floating]) -> NDArray[np.int32]:
    return np.rint(corners * (1 << _FRACTION_BITS)).astype(np.int32)
