"""The payload of `health`."""

from typing import Any, Literal

from pydantic import Field

from farwatch.edge.config.section import Name
from farwatch.edge.protocol.payload import Open, Payload, Seq, Timestamp, absent_by_default

State = Literal["learning", "watching", "degraded", "blind", "no_signal", "asleep"]


class OutboxHealth(Payload):
    """Messages that wait for the broker."""

    events: int = 0
    notices: int = 0
    pictures: int = 0
    dropped: dict[str, int] = Field(default_factory=dict)
    """By kind, all that the quota, the budget or a failing disk ever cost."""
    earlier_streams: dict[Name, Seq] = Field(default_factory=dict)
    """The last `seq` of each of the few streams before this one."""


class Health(Payload):
    """What the camera can see, and how the board is coping."""

    schema_version: int = Field(default=1, alias="schema")
    device: str
    time: Timestamp
    time_trusted: bool
    version: str
    uptime_s: int
    state: Open[State]
    reason: str | None
    asleep_until: Timestamp | None = absent_by_default()
    """When a camera that is outside `source.schedule` will be opened again."""
    armed: bool
    disarmed_until: Timestamp | None = absent_by_default()
    """When the camera will arm itself again, by its own clock."""
    problems: tuple[str, ...]
    """Faults that do not stop the watch, each as a sentence."""
    fps: float
    """Frames scored each second, lately."""
    frames: int
    dropped_frames: int
    delay_ms: float | None
    """The median time from a frame's arrival until its events are handed to the outbox."""
    skipped_looks: int = 0
    """Peaks of surprise that got no second look, because their round's budget was spent. The weakest go without."""
    look_budget_spent: bool = False
    """Whether that has happened in the last ten minutes."""
    source: dict[str, Any]
    """The camera's settings in force."""
    stream: Name | None = None
    seq: Seq = 0
    """Of the latest event message, so that a subscriber can tell that it has missed some."""
    outbox: OutboxHealth
    temperature_c: float | None
    undervoltage: bool | None
    """Null on boards that cannot tell."""
    connected: bool = Field(default=True, exclude=True)
