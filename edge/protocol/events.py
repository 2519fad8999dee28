"""The payloads of `event`, `notice` and `motion`, and an event's pictures."""

from typing import Literal, NamedTuple

from pydantic import Field

from farwatch.edge.config.section import Name
from farwatch.edge.protocol.payload import Open, Payload, Seq, Side, Timestamp, Word, absent_by_default, new_id

EndReason = Literal["left", "lost", "still", "max_duration", "interrupted", "shutdown"]
Level = Literal["possible", "confirmed"]
PictureKind = Literal["snapshot", "crop", "clip"]
NoticeType = Literal["flood", "flood_over", "turned"]


class Message(Payload):
    schema_version: int = Field(default=1, alias="schema")
    id: Word = Field(default_factory=new_id)
    """Unique to this message, and kept on a resend."""
    device: str
    time: Timestamp
    time_trusted: bool
    """False if the device's clock was not set."""
    frame: int
    """The number of the frame, from 1."""

    def when(self, received: float) -> float:
        """In Unix time, for a reader. A wrong clock must neither bury an alert nor pin it to the top of a list."""
        return min(self.time.timestamp(), received) if self.time_trusted else received


class ChipScore(Payload):
    col: int
    row: int
    score: float


class Position(Payload):
    """Where a target is. All but the bearing are left out unless the foot of its box is clearly on the ground."""

    bearing_deg: float
    """From the camera, clockwise from true north."""
    range_m: float | None = absent_by_default()
    """Along the ground."""
    latitude: float | None = absent_by_default()
    longitude: float | None = absent_by_default()
    height_m: float | None = absent_by_default()
    """How tall the box is."""


class EventMessage(Message):
    """The start, course or end of one target's passage."""

    event: Word
    """Shared by one event's messages."""
    type: Open[Literal["start", "update", "end"]]
    level: Open[Level] = "confirmed"
    """`possible` is for the record, and `confirmed` may wake someone. It never falls, and a rise is sent at once."""
    confirms: bool | None = absent_by_default()
    """True in the one `update` with which the level rises to `confirmed`."""
    seq: Seq
    """Rises by one with each event message, so that a gap shows."""
    stream: Name | None = absent_by_default()
    """Changes whenever `seq` cannot be continued, which then starts again at 1. Judge gaps within one stream."""
    score: float
    """The target's latest score. In `end`, its highest."""
    threshold: float
    """The threshold in the target's zone. For a fainter target, the lower score that was enough for a second look."""
    margin: float | None = None
    """Times `threshold`, about the highest camera threshold that keeps this event. A faint target's is large."""
    box: tuple[int, int, int, int]
    """x, y, width and height in source pixels, of the whole target as the second look estimates it."""
    chips: tuple[ChipScore, ...]
    """The chips that the box touches; of a large box, the 16 that score highest."""
    frame_size: tuple[Side, Side] | None = None
    """The frame's width and height."""
    position: Position | None = absent_by_default()
    """From a camera with `[site]`."""
    zones: tuple[Word, ...] = ()
    """The zones that the target is in. In `end`, all that it has been in."""
    path: tuple[tuple[int, int], ...] = ()
    """Up to 32 points from where the target appeared to where it was last seen."""
    duration_s: float = 0.0
    """From the target's first sighting to its latest."""
    reason: Open[EndReason] | None = None
    """In `end`, why the event ended."""


class Notice(Message):
    """News about the camera, and not about a target."""

    type: Open[NoticeType]
    text: str
    """A sentence for a person."""
    held_back: int = 0
    """In `flood_over`, how many events were not sent."""


class EventPicture(NamedTuple):
    event: str
    frame: int
    content: bytes
    """A JPEG, or for a clip an MP4."""


class MarkedEvent(EventMessage):
    """The start, course or end of one target's passage."""

    test: bool = False
    """True in an event from `farwatch check --send-test`. Other events leave it out."""
    short: bool | None = absent_by_default()
    """True if it was too large for the broker, and holds only what identifies and places the event."""


class MotionState(Payload):
    """Whether a confirmed event is open, on `motion`."""

    schema_version: int = Field(default=1, alias="schema")
    active: bool
    zones: tuple[str, ...]
    """The zones that those events are in."""
