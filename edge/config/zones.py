"""The `[zones.NAME]` tables."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from farwatch.edge.config.schedule import Schedule, TimeZoneName, check_has_time_zone, holds
from farwatch.edge.config.section import Section
from farwatch.edge.config.site import Location

MAX_ZONES = 64


def _checked_name(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= 64):
        raise ValueError("a zone's name is 1 to 64 printable characters")
    return name


ZoneName = Annotated[str, AfterValidator(_checked_name)]


class Zone(Section):
    """An area of the view with rules of its own."""

    polygon: tuple[tuple[float, float], ...] = Field(min_length=3, max_length=256)
    """Corners as [x, y], from [0, 0] at the top left of the frame to [1, 1] at the bottom right."""
    ignore: bool = False
    """Nothing here is an event."""
    privacy: bool = False
    """Blank in every picture, and nothing here is an event, at all hours."""
    sensitivity: float = Field(default=1.0, ge=0.01, le=100)
    """With 2, half as much surprise is enough here."""
    min_size_px: float = Field(default=0.0, ge=0)
    """The least length of the longer side of a target's box."""
    max_size_px: float | None = Field(default=None, gt=0)
    """The greatest length of the longer side of a target's box."""
    min_size_m: float | None = Field(default=None, ge=0)
    """As `min_size_px`, in metres at the target's range. It needs `[site]`."""
    max_size_m: float | None = Field(default=None, gt=0)
    """As `max_size_px`, in metres at the target's range. It needs `[site]`."""
    min_travel_px: float | None = Field(default=None, ge=0)
    """Replaces `events.min_travel_px` here."""
    schedule: Schedule | None = None
    """When events can start here or, with `ignore`, when it is ignored, as in ["sat 18:00-06:00", "dusk-dawn"]."""
    time_zone: TimeZoneName | None = None
    """The schedule's time zone, such as "Europe/Oslo"."""

    @field_validator("polygon")
    @classmethod
    def _check_polygon(cls, polygon: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
        corners = np.array(polygon)
        if corners.min() < 0 or corners.max() > 1:
            raise ValueError("corners are fractions of the frame's width and height, from 0 to 1, not pixels")
        if np.linalg.matrix_rank(corners - corners[0], tol=1e-9) < 2:
            raise ValueError("the corners lie on one line, so they enclose nothing")
        # sides[i, j]: the side of edge i on which corner j lies. Two edges cross if each separates the other's ends.
        edges, offsets = np.roll(corners, -1, 0) - corners, corners[None] - corners[:, None]
        sides = np.sign(np.round(edges[:, :1] * offsets[..., 1] - edges[:, 1:] * offsets[..., 0], 12))
        separates = sides * np.roll(sides, -1, 1) < 0
        if (separates & separates.T).any():
            raise ValueError("two edges cross: list the corners in order around the area")
        return polygon

    @model_validator(mode="after")
    def _check_rules(self) -> "Zone":
        check_has_time_zone(self.schedule, self.time_zone)
        if self.max_size_px is not None and self.max_size_px < self.min_size_px:
            raise ValueError("max_size_px is less than min_size_px")
        if self.max_size_m is not None and self.max_size_m < (self.min_size_m or 0):
            raise ValueError("max_size_m is less than min_size_m")
        return self

    @property
    def limits_metres(self) -> bool:
        return bool(self.min_size_m or self.max_size_m)

    @property
    def is_ever_watched(self) -> bool:
        return not self.privacy and (not self.ignore or self.schedule is not None)

    def is_in_hours(self, when: datetime | None, site: Location | None = None) -> bool:
        """`when` is None while the clock is not set. The zone is then watched: a mistimed alert is better than none."""
        if self.privacy or not (self.schedule and self.time_zone):
            return True
        if when is None:
            return not self.ignore
        return holds(self.schedule, when.astimezone(ZoneInfo(self.time_zone)), site)
