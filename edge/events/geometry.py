"""From pixels to places: a pinhole camera above level ground that curves with the earth.

Angles are in radians unless their names say otherwise. Pixel coordinates start at the frame's top left corner.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np
from geographiclib.geodesic import Geodesic

from farwatch.edge.config.site import Landmark, SiteSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import Position
from farwatch.edge.view.reduced import Placement, placed

EARTH_RADIUS_M = 6_371_000.0  # only for the ground's curve, where the ellipsoid would change less than 1% of it

_MOST_CHANGE_PER_PIXEL = 0.5  # of a range
_USUAL_ERROR_M, _USUAL_ERROR_PX = 3.0, 2.0  # of a landmark on a map, and in the picture
_MOST_ERROR_M, _MOST_ERROR_OF_VIEW = 20.0, 0.05


class Direction(NamedTuple):
    bearing: float
    """Clockwise from true north."""
    elevation: float
    """Above the level at the lens."""


class _Sightline(NamedTuple):
    """Where a landmark really is, as seen from the lens."""

    pixel: complex
    direction: Direction
    range_m: float


class Geometry:
    """Of one site and one frame size. Raises `InputError` if the landmarks do not suit them."""

    def __init__(self, site: SiteSettings, width: int, height: int) -> None:
        self._site, self._centre = site, complex(width, height) / 2
        self._focal_px = width / 2 / math.tan(math.radians(site.fov_deg) / 2)
        self._levelling = cmath.rect(1, math.radians(site.roll_deg))
        self.aim = Direction(math.radians(site.heading_deg or 0), math.radians(site.tilt_deg or 0))
        """Of the picture's centre."""
        self.to_aimed_picture: Placement = np.eye(3)
        """From the pixels of a camera that has since moved, to those that `aim` is of."""
        self.misses_px: list[float] = []
        """How far from its pixel the fitted aim puts each landmark."""
        if site.landmarks:
            self._fit(width, height)

    def position(self, box: Box) -> Position:
        foot = _foot(box)
        bearing_deg = math.degrees(self._direction(foot).bearing)
        shown_deg = round(bearing_deg, 3) % 360
        if (range_m := self.range_m(foot)) is None:
            return Position(bearing_deg=shown_deg)
        place = Geodesic.WGS84.Direct(self._site.latitude, self._site.longitude, bearing_deg, range_m)
        top = self._direction(foot - 1j * box.height).elevation
        top_radius_m = self._lens_radius_m * math.cos(top) / math.cos(top + range_m / EARTH_RADIUS_M)
        return Position(
            bearing_deg=shown_deg,
            range_m=round(range_m, 1),
            latitude=round(place["lat2"], 6),
            longitude=round(place["lon2"], 6),
            height_m=round(max(top_radius_m - EARTH_RADIUS_M, 0), 2),
        )

    def range_m(self, pixel: complex) -> float | None:
        """Along the ground. None in the sky, and so near the horizon that a pixel would change it by more than half."""
        here, above = self._ground_range_m(pixel), self._ground_range_m(pixel - 1j)
        if here is None or above is None or abs(above - here) > _MOST_CHANGE_PER_PIXEL * here:
            return None
        return here

    def metres_per_pixel(self, box: Box) -> float | None:
        """At the distance of what stands at the foot of this box."""
        foot = _foot(box)
        if (range_m := self.range_m(foot)) is None:
            return None
        return math.hypot(range_m, self._site.height_m) / math.hypot(self._focal_px, abs(foot - self._centre))

    def reach_m(self, height_m: float, pixels: float) -> float | None:
        """The greatest range at which something upright is this many pixels tall, or None if it never is."""
        # Seen from above it is foreshortened: pixels = focal length × height × range / (range² + lens height²).
        half_m = self._focal_px * height_m / pixels / 2
        return half_m + math.sqrt(half_m**2 - self._site.height_m**2) if half_m >= self._site.height_m else None

    @property
    def horizon_m(self) -> float:
        return EARTH_RADIUS_M * math.acos(EARTH_RADIUS_M / self._lens_radius_m)

    @property
    def _lens_radius_m(self) -> float:
        return EARTH_RADIUS_M + self._site.height_m

    def _offset(self, pixel: complex) -> complex:
        """Right and down from the centre, in a picture whose horizon is level."""
        x, y = placed(np.array([(pixel.real, pixel.imag)]), self.to_aimed_picture)[0]
        return (complex(x, y) - self._centre) * self._levelling

    def _direction(self, pixel: complex) -> Direction:
        offset = self._offset(pixel)
        ahead, up = _tilted(self._focal_px, -offset.imag, self.aim.elevation)
        bearing = self.aim.bearing + math.atan2(offset.real, ahead)
        return Direction(bearing, math.atan2(up, math.hypot(offset.real, ahead)))

    def _ground_range_m(self, pixel: complex) -> float | None:
        """By the law of sines, in the triangle of the lens, the ground point and the earth's centre."""
        elevation = self._direction(pixel).elevation
        cosine = self._lens_radius_m / EARTH_RADIUS_M * math.cos(elevation)
        return EARTH_RADIUS_M * (-elevation - math.acos(cosine)) if elevation < 0 and cosine < 1 else None

    def _fit(self, width: int, height: int) -> None:
        """Each landmark gives an aim of its own. Far ones count more, since an error on the map turns them less."""
        for number, (x, y) in enumerate((mark.pixel for mark in self._site.landmarks), 1):
            if not (0 <= x <= width and 0 <= y <= height):
                raise InputError(f"landmark {number} is at [{x:g}, {y:g}], outside this {width}x{height} frame")
        lines = [self._sightline(mark) for mark in self._site.landmarks]
        headings = tilts = 0j
        for line in lines:
            weight = 1 / (_USUAL_ERROR_PX**2 + self._span_px(_USUAL_ERROR_M, line) ** 2)
            aim = self._aim_by(line)
            headings += cmath.rect(weight, aim.bearing)
            tilts += cmath.rect(weight, aim.elevation)
        self.aim = Direction(cmath.phase(headings), cmath.phase(tilts))
        self.misses_px = [self._focal_px * _angle(self._direction(line.pixel), line.direction) for line in lines]
        for number, (line, miss_px) in enumerate(zip(lines, self.misses_px, strict=True), 1):
            if miss_px > _MOST_ERROR_OF_VIEW * width + self._span_px(_MOST_ERROR_M, line):
                raise InputError(
                    f"the landmarks disagree, and the best fit misses landmark {number} by {miss_px:,.0f} pixels: "
                    f"check their coordinates, site.fov_deg, and that their pixels are of a {width}x{height} frame"
                )

    def _sightline(self, mark: Landmark) -> _Sightline:
        geodesic = Geodesic.WGS84.Inverse(self._site.latitude, self._site.longitude, mark.latitude, mark.longitude)
        there = cmath.rect(EARTH_RADIUS_M + mark.height_m, geodesic["s12"] / EARTH_RADIUS_M)  # from the earth's centre
        elevation = math.atan2(there.real - self._lens_radius_m, there.imag)
        return _Sightline(complex(*mark.pixel), Direction(math.radians(geodesic["azi1"]), elevation), geodesic["s12"])

    def _aim_by(self, line: _Sightline) -> Direction:
        """`_direction`, solved for the aim."""
        offset = self._offset(line.pixel)
        stretch = math.hypot(self._focal_px, abs(offset)) / math.hypot(self._focal_px, offset.imag)
        sine = max(-1, min(stretch * math.sin(line.direction.elevation), 1))
        tilt = math.asin(sine) + math.atan2(offset.imag, self._focal_px)
        ahead, _ = _tilted(self._focal_px, -offset.imag, tilt)
        return Direction(line.direction.bearing - math.atan2(offset.real, ahead), tilt)

    def _span_px(self, length_m: float, line: _Sightline) -> float:
        return self._focal_px * length_m / math.hypot(line.range_m, self._site.height_m)


def _foot(box: Box) -> complex:
    return complex(box.x + box.width / 2, box.y + box.height)


def _tilted(ahead: float, up: float, tilt: float) -> tuple[float, float]:
    turned = complex(ahead, up) * cmath.rect(1, tilt)
    return turned.real, turned.imag


def _angle(one: Direction, other: Direction) -> float:
    across = math.remainder(one.bearing - other.bearing, math.tau) * math.cos(other.elevation)
    return math.hypot(across, one.elevation - other.elevation)
