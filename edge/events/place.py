"""Where a target is and how large, for a camera that may have no `[site]`."""

from typing import TYPE_CHECKING

from farwatch.edge.config.site import Location, SiteSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import Position

if TYPE_CHECKING:
    from farwatch.edge.events.geometry import Geometry


class Locator:
    """With landmarks that do not fit, it gives no position rather than a wrong one, and the watch goes on."""

    def __init__(self, site: Location | None, width: int, height: int) -> None:
        self.geometry: Geometry | None = None
        self.fault: str | None = None
        if isinstance(site, SiteSettings):
            from farwatch.edge.events import geometry  # only a camera with a site loads the geodesy library

            try:
                self.geometry = geometry.Geometry(site, width, height)
            except InputError as error:
                self.fault = f"events have no position: {error}"

    def position(self, box: Box) -> Position | None:
        return self.geometry.position(box) if self.geometry else None

    def allows(self, zone: Zone, box: Box, size_px: float) -> bool:
        """Whether a target keeps to a zone's sizes in metres. One with no range does: a needless alert beats none."""
        if not (self.geometry and zone.limits_metres) or (scale := self.geometry.metres_per_pixel(box)) is None:
            return True
        return (zone.min_size_m or 0) <= scale * size_px <= (zone.max_size_m or float("inf"))
