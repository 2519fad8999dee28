"""The `[site]` table."""

from typing import Annotated

from pydantic import Field, model_validator

from farwatch.edge.config.section import Section

MAX_LANDMARKS = 32

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]


class Landmark(Section):
    """Something that can be found both in the picture and on a map."""

    pixel: tuple[float, float]
    """[x, y] in source pixels, from the top left of the frame."""
    latitude: Latitude
    longitude: Longitude
    height_m: float = Field(default=0.0, ge=-10_000, le=10_000)
    """Of that point above the watched ground, as for the top of a tower or a hill."""


class Location(Section):
    """Where the camera stands. That is enough for a schedule that names the sun."""

    latitude: Latitude
    """In degrees north, on WGS 84."""
    longitude: Longitude
    """In degrees east."""


class SiteSettings(Location):
    """Where the camera stands and where it looks. With this table, events have a `position`."""

    height_m: float = Field(gt=0, le=10_000)
    """Of the lens above the ground that it watches."""
    fov_deg: float = Field(ge=0.01, le=170)
    """The field of view across the picture's width."""
    heading_deg: float | None = Field(default=None, ge=-360, le=360)
    """Of the picture's centre, clockwise from true north."""
    tilt_deg: float | None = Field(default=None, ge=-90, le=90)
    """Of the picture's centre. Negative is down."""
    roll_deg: float = Field(default=0.0, ge=-45, le=45)
    """How far the horizon rises to the right."""
    landmarks: tuple[Landmark, ...] = Field(default=(), max_length=MAX_LANDMARKS)
    """With two or more, heading and tilt are fitted to them, and `heading_deg` and `tilt_deg` are not used."""

    @model_validator(mode="after")
    def _check_aim(self) -> "SiteSettings":
        if self.landmarks and len({(mark.latitude, mark.longitude) for mark in self.landmarks}) < 2:
            raise ValueError("give two or more landmarks, in different places, so that a mistake in one shows")
        if not self.landmarks and None in (self.heading_deg, self.tilt_deg):
            raise ValueError("give heading_deg and tilt_deg, or two or more [[site.landmarks]]")
        return self
