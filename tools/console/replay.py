"""Whether past alerts would have been raised under other rules, judged from their records alone."""

from datetime import datetime, timezone

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.events.zones import OPEN_GROUND, ZoneMap
from farwatch.edge.system.clock import WallTime
from farwatch.tools.hub.records import EventRecord

_GRID = 10_000  # zones are fractions of the frame, so one size serves every camera


class RuleReplay:
    def __init__(self, settings: WatchSettings) -> None:
        self._settings, self._resting = settings, PROFILES[settings.detector.profile].resting
        self._map = ZoneMap(settings.zones, _GRID, _GRID, cell_px=_GRID, site=settings.site)
        self._has_hours = any(zone.schedule for zone in settings.zones.values())

    def kept_below(self, alert: EventRecord) -> float | None:
        """The threshold at which an alert would be lost, or None if the zones drop it at any."""
        sensitivity = max((zone.sensitivity for zone in self._zones_met(alert) if self.allows(zone, alert)), default=0)
        return self._resting + self._excess(alert) * sensitivity if sensitivity else None

    def _zones_met(self, alert: EventRecord) -> list[Zone]:
        """Those whose rules applied somewhere on its path."""
        if not (self._settings.zones and alert.latest.frame_size):
            return [OPEN_GROUND]
        if self._has_hours:
            self._map.set_time(WallTime(time_of(alert) or alert.latest.time, trusted=alert.latest.time_trusted))
        width, height = alert.latest.frame_size
        zones = (self._map.rules_at(_GRID * complex(x / width, y / height)) for x, y in set(alert.path))
        return [*{id(zone): zone for zone in zones}.values()]

    def zone_at(self, x: float, y: float) -> Zone:
        return self._map.rules_at(_GRID * complex(x, y))

    def starting_zones(self, alert: EventRecord) -> list[Zone]:
        return [zone for zone in self._zones_met(alert) if self.starts_in(zone, alert)]

    def starts_in(self, zone: Zone, alert: EventRecord) -> bool:
        """At the present threshold."""
        return zone.sensitivity > self.lost_at_sensitivity(alert) and self.allows(zone, alert)

    def lost_at_sensitivity(self, alert: EventRecord) -> float:
        return (self._settings.threshold - self._resting) / max(self._excess(alert), 1e-9)

    def allows(self, zone: Zone, alert: EventRecord) -> bool:
        """All but the threshold. An event starts if its target is of the right size at any moment."""
        least_px, most_px = sizes_px(alert)
        if zone.ignore or zone.privacy or most_px < zone.min_size_px or least_px > (zone.max_size_px or least_px):
            return False
        height_m = alert.latest.position and alert.latest.position.height_m
        if zone.limits_metres and height_m and alert.latest.box[3]:
            scale = height_m / alert.latest.box[3]
            if scale * most_px < (zone.min_size_m or 0) or scale * least_px > (zone.max_size_m or scale * least_px):
                return False
        return zone.schedule is None or zone.is_in_hours(time_of(alert), self._settings.site)

    def _excess(self, alert: EventRecord) -> float:
        message = alert.latest
        return message.margin * (message.threshold - self._resting) if message.margin else alert.peak - self._resting


def sizes_px(alert: EventRecord) -> tuple[int, int]:
    """The longer side of its smallest box, and of its largest."""
    most = max(alert.size or alert.latest.box[2:])
    return alert.least_size_px or most, most


def time_of(alert: EventRecord) -> datetime | None:
    """When it began, if the camera's clock was set."""
    if not alert.latest.time_trusted:
        return None
    return datetime.fromtimestamp(alert.camera_time, timezone.utc) if alert.camera_time else alert.latest.time
