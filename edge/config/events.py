"""The `[events]` table."""

import functools
import logging
from typing import Any

from pydantic import Field, model_validator

from farwatch.edge.config.section import ConfigPath, Section

log = logging.getLogger(__name__)

MAX_MODEL_BYTES = 16 << 20
_RETIRED_KEYS = ("follow_share", "min_steadiness", "min_sharpness")  # of the rules that the second look replaced


class EventSettings(Section):
    """When surprise becomes an event, and when that event ends."""

    model: ConfigPath | None = None
    """A second look of your own, from `farwatch train`. The default is the one that ships."""
    min_frames: int = Field(default=3, ge=2, le=100)
    """For how many frames a target must be followed to start an event."""
    min_duration_s: float = Field(default=0.4, ge=0, le=10)
    """How long a target must be followed to start an event."""
    min_travel_px: float | None = Field(default=None, ge=0)
    """How far a target must move to start an event. By default it need not. With 0, any change in place starts one."""
    lost_s: float = Field(default=8.0, gt=0, le=600)
    """An event ends when its target has been out of sight for this long."""
    still_s: float = Field(default=60.0, ge=1, le=3600)
    """An event ends when its target has stayed in one place for this long."""
    max_duration_s: float = Field(default=300.0, gt=0, le=86400)
    """An event ends after this long. A target that is still on the move then starts another."""
    update_s: float = Field(default=2.0, ge=0.1)
    """The least time between an event's updates."""
    max_open: int = Field(default=16, ge=1, le=64)
    """More events than this at once are a flood."""
    max_per_minute: int = Field(default=60, ge=1, le=6000)
    """More new events than this in a minute are a flood."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in values.keys() & _RETIRED_KEYS:
            _say_retired(key)
        return {key: value for key, value in values.items() if key not in _RETIRED_KEYS}

    @model_validator(mode="after")
    def _check_durations(self) -> "EventSettings":
        if self.min_duration_s >= self.still_s:
            raise ValueError("min_duration_s must be less than still_s")
        return self


@functools.cache
def _say_retired(key: str) -> None:
    log.warning("events.%s no longer has any effect, and can be removed: tune with detector.threshold", key)
