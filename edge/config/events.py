"""The `[events]` table."""

from pydantic import Field, model_validator

from farwatch.edge.config.section import Section


class EventSettings(Section):
    """When surprise becomes an event, and when that event ends."""

    follow_share: float = Field(default=0.5, ge=0.05, le=1)
    """Surprise is followed from this share of the least score that counts, so that a fading target keeps its track."""
    min_frames: int = Field(default=3, ge=2, le=100)
    """Frames over the threshold that start an event."""
    min_duration_s: float = Field(default=0.4, ge=0, le=10)
    """How long a target must be followed to start an event."""
    min_travel_px: float = Field(default=6.0, ge=0)
    """How far a target must move to start an event. With 0, a change in place starts one too."""
    min_steadiness: float = Field(default=0.9, ge=0, le=1)
    """The share of a target's movement that one steady velocity must explain. Leaves and waves go to and fro."""
    min_sharpness: float = Field(default=0.11, ge=0, le=1)
    """How sharp a target's outline must be. Shadows, beams and insects at the lens have none. With 0, they count."""
    lost_s: float = Field(default=8.0, gt=0, le=600)
    """An event ends when its target has been out of sight for this long."""
    still_s: float = Field(default=15.0, ge=1, le=3600)
    """An event ends when its target has stayed in one place for this long."""
    max_duration_s: float = Field(default=300.0, gt=0, le=86400)
    """An event ends after this long. A target that is still on the move then starts another."""
    update_s: float = Field(default=2.0, ge=0.1)
    """The least time between an event's updates."""
    max_open: int = Field(default=16, ge=1, le=64)
    """More events than this at once are a flood."""
    max_per_minute: int = Field(default=60, ge=1, le=6000)
    """More new events than this in a minute are a flood."""

    @model_validator(mode="after")
    def _check_durations(self) -> "EventSettings":
        if self.min_duration_s >= self.still_s:
            raise ValueError("min_duration_s must be less than still_s")
        return self
