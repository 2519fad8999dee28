"""The tables that the pipeline reads, together."""

from pydantic import Field, field_validator

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.events import EventSettings
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.section import Section
from farwatch.edge.config.site import Location, SiteSettings
from farwatch.edge.config.zones import MAX_ZONES, Zone, ZoneName


class EvidenceSettings(Section):
    """The pictures of events."""

    pictures: bool = True
    """With false, no picture is made, sent or stored."""
    crops: int = Field(default=6, ge=0, le=16)
    """The most close-ups of one event. The update that confirms it may add one."""
    quota_mb: float = Field(default=200.0, ge=0)
    """The oldest events' pictures are deleted to stay within this. With 0, they are sent and then deleted."""


class ViewSettings(Section):
    """What the camera is expected to see."""

    revision: int = Field(default=0, ge=0, lt=2**63)
    """Change it to accept what the camera sees now as its view."""


class WatchSettings(Section):
    """Every table that the pipeline reads."""

    detector: DetectorSettings = DetectorSettings.model_validate({})
    events: EventSettings = EventSettings()
    evidence: EvidenceSettings = EvidenceSettings()
    site: SiteSettings | Location | None = None
    view: ViewSettings = ViewSettings()
    zones: dict[ZoneName, Zone] = Field(default={}, max_length=MAX_ZONES)
    """Areas by name, as in [zones.gate]."""

    @field_validator("site", mode="before")
    @classmethod
    def _choose_site(cls, table: object) -> object:
        """Choose here, so that an error speaks of one kind of table and not of both."""
        if table is None or isinstance(table, Location):
            return table
        is_bare = isinstance(table, dict) and set(table) <= set(Location.model_fields)
        return (Location if is_bare else SiteSettings).model_validate(table)

    @field_validator("detector")
    @classmethod
    def _check_threshold(cls, detector: DetectorSettings) -> DetectorSettings:
        resting = PROFILES[detector.profile].resting
        if detector.threshold is not None and detector.threshold <= resting:
            raise ValueError(f"threshold must be above {resting:g}, which {detector.profile} gives an empty scene")
        return detector

    @property
    def threshold(self) -> float:
        return self.detector.threshold or PROFILES[self.detector.profile].threshold
