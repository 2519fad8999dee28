"""Whether two events are at one place: in one camera's view, or on the ground."""

import itertools
import math
from typing import NamedTuple

from farwatch.edge.events.geometry import EARTH_RADIUS_M
from farwatch.edge.protocol.events import Position
from farwatch.tools.hub.records import EventRecord

Point = tuple[float, float]
"""In shares of the frame's width and height."""

_REACH = 0.2
_LARGEST_RADIUS = 0.05  # or one change of the light would make the whole view one place
_EVERY_NTH_POINT = 4
_USUAL_FRAME = 1920, 1080
_GROUND_REACH_M, _RANGE_ERROR, _LONGEST_GROUND_REACH_M = 50.0, 0.05, 500.0

LATITUDE_REACH_DEG = math.degrees(_LONGEST_GROUND_REACH_M / EARTH_RADIUS_M)


class Trail(NamedTuple):
    """Where an event has been."""

    device: str
    points: tuple[Point, ...]
    radius: float
    position: Position | None

    @classmethod
    def of(cls, record: EventRecord, earlier: "Trail | None") -> "Trail":
        message = record.latest
        frame_width, frame_height = message.frame_size or _USUAL_FRAME
        left, top, width, height = message.box
        pixels = [*record.path[::_EVERY_NTH_POINT], (left + width / 2, top + height / 2)]
        points = [(round(x / frame_width, 3), round(y / frame_height, 3)) for x, y in pixels]
        if earlier:
            points.insert(0, earlier.points[0])
        radius = min(max(width / frame_width, height / frame_height) / 2, _LARGEST_RADIUS)
        return cls(message.device, tuple(points), round(radius, 3), message.position)

    def began_near(self, other: "Trail") -> bool:
        return self._is_near(self.points[0], other)

    def is_now_near(self, other: "Trail") -> bool:
        return self._is_near(self.points[-1], other)

    def _is_near(self, point: Point, other: "Trail") -> bool:
        if self.device != other.device:
            return _are_near_on_the_ground(self.position, other.position)
        reach = _REACH + self.radius + other.radius
        return any(_distance_to_line(point, *ends) <= reach for ends in itertools.pairwise(other.points))


def _distance_to_line(point: Point, start: Point, end: Point) -> float:
    across, down = end[0] - start[0], end[1] - start[1]
    along = (point[0] - start[0]) * across + (point[1] - start[1]) * down
    share = min(max(along / (across**2 + down**2), 0), 1) if start != end else 0
    return math.dist(point, (start[0] + share * across, start[1] + share * down))


def _are_near_on_the_ground(one: Position | None, other: Position | None) -> bool:
    if one is None or one.latitude is None or one.longitude is None:
        return False
    if other is None or other.latitude is None or other.longitude is None:
        return False
    north_deg = one.latitude - other.latitude
    east_deg = math.remainder(one.longitude - other.longitude, 360) * math.cos(math.radians(one.latitude))
    distance_m = EARTH_RADIUS_M * math.radians(math.hypot(north_deg, east_deg))
    reach_m = _GROUND_REACH_M + _RANGE_ERROR * ((one.range_m or 0) + (other.range_m or 0))
    return distance_m <= min(reach_m, _LONGEST_GROUND_REACH_M)
