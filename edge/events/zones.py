"""Named polygons, laid over the cells and pixels of one frame size."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.site import Location
from farwatch.edge.config.zones import Zone
from farwatch.edge.system.clock import WallTime

OPEN_GROUND = Zone(polygon=((0, 0), (1, 0), (1, 1), (0, 1)))
"""The rules outside every zone."""

IGNORED, PRIVATE = 254, 255

_FRACTION_BITS = 4  # OpenCV draws polygons from fixed-point corners


class ZoneMap:
    """Where zones overlap, `privacy` wins, then `ignore`, then the smallest zone, and then one that is in its hours."""

    def __init__(
        self,
        zones: Mapping[str, Zone],
        width: int,
        height: int,
        cell_px: int,
        wall: WallTime | None = None,
        site: Location | None = None,
    ) -> None:
        """Without `wall`, it begins as under a clock that is not set."""
        self._zones, self._width, self._height, self._cell_px = zones, width, height, cell_px
        self._outlines = {name: (np.array(z.polygon) * (width, height)).astype(np.float32) for name, z in zones.items()}
        self.sensitivities = sorted({1.0, *(zone.sensitivity for zone in zones.values())})
        self._gains = np.zeros(256)
        self._gains[: len(self.sensitivities)] = self.sensitivities
        self._minute, self._site = _minute_of(wall), site
        self._lay_out(self._names_in_hours())

    def set_time(self, wall: WallTime) -> None:
        """Follow the schedules. It costs little, but in a minute in which a zone's hours begin or end."""
        minute = _minute_of(wall)
        if minute != self._minute:
            self._minute = minute
            in_hours = self._names_in_hours()
            if in_hours != self._in_hours:
                self._lay_out(in_hours)

    def sensitivity_at(self, points: NDArray[np.complex128]) -> NDArray[np.float64]:
        """It is 0 where there can be no event."""
        return self._gains[self._layers_at(points)] if self._outlines else np.ones(points.shape)

    def are_watched(self, points: NDArray[np.complex128]) -> NDArray[np.bool_]:
        return self.sensitivity_at(points) > 0

    def are_ignored(self, points: NDArray[np.complex128]) -> NDArray[np.bool_]:
        return np.asarray(self._layers_at(points) == IGNORED)

    def names_at(self, point: complex) -> list[str]:
        return [name for name in self._outlines if self._holds(name, point)]

    def rules_at(self, point: complex) -> Zone:
        name = self._ruling_at(point)
        return OPEN_GROUND if name is None else self._zones[name]

    def objection_at(self, point: complex) -> Literal["zone", "schedule"] | None:
        """Why no event can start here now, whatever the target."""
        name = self._ruling_at(point)
        if name is None:
            return None
        if self._zones[name].ignore or self._zones[name].privacy:
            return "zone"
        return None if name in self._in_hours else "schedule"

    def _names_in_hours(self) -> set[str]:
        return {name for name, zone in self._zones.items() if zone.is_in_hours(self._minute, self._site)}

    def _lay_out(self, in_hours: set[str]) -> None:
        def rank(name: str) -> tuple[bool, bool, int, bool, str]:
            zone, area_px = self._zones[name], round(cv2.contourArea(self._outlines[name]))
            return zone.privacy, zone.ignore, -area_px, name in in_hours, name

        # Outside its hours, an ignored zone leaves its ground to the zones beneath it.
        present = [name for name, zone in self._zones.items() if name in in_hours or not zone.ignore]
        self._in_hours, self._weakest_first = in_hours, sorted(present, key=rank)
        shape = -(-self._height // self._cell_px), -(-self._width // self._cell_px)
        self.layers = np.full(shape, self.sensitivities.index(1), np.uint8)
        """For each cell, an index into `sensitivities`, or IGNORED, or PRIVATE."""
        for name in self._weakest_first:
            zone = self._zones[name]
            layer = PRIVATE if zone.privacy else IGNORED if zone.ignore else self.sensitivities.index(zone.sensitivity)
            corners = _fixed_point(self._outlines[name] / self._cell_px - 0.5)
            cv2.fillPoly(self.layers, [corners], (layer,), shift=_FRACTION_BITS)
        self.watched = self.layers < IGNORED if self.layers.max() >= IGNORED else None
        """The cells in which there can be an event, unless all are."""

    def _ruling_at(self, point: complex) -> str | None:
        return next((name for name in reversed(self._weakest_first) if self._holds(name, point)), None)

    def _layers_at(self, points: NDArray[np.complex128]) -> NDArray[np.uint8]:
        rows, columns = (
            np.clip(along // self._cell_px, 0, side - 1).astype(np.intp)
            for along, side in zip((points.imag, points.real), self.layers.shape, strict=True)
        )
        return np.asarray(self.layers[rows, columns])

    def _holds(self, name: str, point: complex) -> bool:
        """The centre of a target that leaves the frame lies outside it. It counts as on the nearest pixel."""
        x = min(max(point.real, 0.5), self._width - 0.5)
        y = min(max(point.imag, 0.5), self._height - 0.5)
        return cv2.pointPolygonTest(self._outlines[name], (x, y), measureDist=False) >= 0


def _minute_of(wall: WallTime | None) -> datetime | None:
    return wall.time.replace(second=0, microsecond=0) if wall and wall.trusted else None


def _fixed_point(corners: NDArray[np.floating]) -> NDArray[np.int32]:
    return np.rint(corners * (1 << _FRACTION_BITS)).astype(np.int32)
