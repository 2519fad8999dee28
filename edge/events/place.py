"""Where the zones lie now, and where a target is and how large, for a camera that may have no `[site]`."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from farwatch.edge.config.privacy import Framing
from farwatch.edge.config.site import Location, SiteSettings
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Box, Frame
from farwatch.edge.protocol.events import Position
from farwatch.edge.view.reduced import Placement, edge_map_size, placed
from farwatch.edge.view.tracker import ON_BORDER, ViewTracker

if TYPE_CHECKING:
    from farwatch.edge.events.geometry import Geometry

_AIM = {"fov_deg", "heading_deg", "tilt_deg", "roll_deg", "landmarks"}


class Drawings:
    """A config's ordinary zones and its site. Each is tied to the scene until it is itself changed."""

    def __init__(self, settings: WatchSettings, tracker: ViewTracker, frame: Frame) -> None:
        self.settings, self._tracker = settings, tracker
        picture = tuple(Framing.of(settings)), edge_map_size(frame), settings.view.revision
        ordinary = {name: zone for name, zone in settings.zones.items() if not zone.privacy}
        self._zone_keys = {name: _key(picture, zone.polygon) for name, zone in ordinary.items()}
        aim = settings.site.model_dump(include=_AIM) if settings.site else None
        self._site_key = _key(picture, aim)
        tracker.drawings = frozenset([*self._zone_keys.values(), *([self._site_key] if aim else [])])

    def zones(self, frame: Frame) -> dict[str, Zone]:
        """Where they lie with the camera at rest."""
        return {
            name: _moved(self.settings.zones[name], self._tracker.move_of(key, frame))
            for name, key in self._zone_keys.items()
        }

    def move_of_site(self, frame: Frame) -> Placement:
        """In the frame's pixels."""
        size = np.diag([frame.width, frame.height, 1])
        return np.asarray(size @ self._tracker.move_of(self._site_key, frame) @ np.linalg.inv(size))


def _key(*drawn: object) -> str:
    return hashlib.sha256(repr(drawn).encode()).hexdigest()[:16]


def _moved(zone: Zone, move: Placement) -> Zone:
    """A zone that reaches the frame's border goes on doing so, and so takes in what has come into view there."""
    drawn = np.array(zone.polygon)
    corners = placed(drawn, move).round(6)
    corners = np.where(drawn <= ON_BORDER, np.minimum(corners, drawn), corners)
    corners = np.where(drawn >= 1 - ON_BORDER, np.maximum(corners, drawn), corners)
    return zone.model_copy(update={"polygon": tuple(map(tuple, corners.tolist()))})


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

    def follow(self, move: Placement) -> None:
        """Take the move of the picture, in pixels, since the site's aim was given."""
        if self.geometry:
            self.geometry.to_aimed_picture = np.asarray(np.linalg.inv(move), float)

    def position(self, box: Box) -> Position | None:
        return self.geometry.position(box) if self.geometry else None

    def allows(self, zone: Zone, box: Box, size_px: float) -> bool:
        """Whether a target keeps to a zone's sizes in metres. One with no range does: a needless alert beats none."""
        if not (self.geometry and zone.limits_metres) or (scale := self.geometry.metres_per_pixel(box)) is None:
            return True
        return (zone.min_size_m or 0) <= scale * size_px <= (zone.max_size_m or float("inf"))
