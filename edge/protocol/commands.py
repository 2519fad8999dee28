"""The requests on `command/<name>`, and their replies."""

from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import Field, StrictBool

from farwatch.edge.config.section import Name
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import MAX_SIDE
from farwatch.edge.protocol.payload import Payload, Seq, Side, Timestamp, absent_by_default


class Identified(Payload):
    id: Name
    """Names the reply's topic. A request whose id was seen lately is not carried out again."""


class Command(Identified):
    expires: Timestamp

    def check_is_in_time(self) -> None:
        if self.expires < datetime.now(timezone.utc):
            raise FarwatchError("the command has expired by this device's clock")


class Reply(Payload):
    """The answer on `reply/<id>`."""

    schema_version: int = Field(default=1, alias="schema")
    id: str
    ok: bool
    error: str | None = None


class ArmCommand(Command):
    """A request on `command/arm`."""

    armed: StrictBool
    for_s: float | None = Field(default=None, ge=0.1, le=366 * 86400)
    """With `armed` false, the camera arms itself again after this long."""


class ResendCommand(Command):
    """A request on `command/resend`, for the event messages from `first` to `last`."""

    first: Seq
    last: Seq
    stream: Name | None = None
    """The default is the present one."""
    since: Timestamp | None = None
    """Start after the last message that is older than this."""


class ResendReply(Reply):
    """One of the answers to `command/resend`, if it is granted."""

    error: str | None = absent_by_default()
    first: Seq
    last: Seq
    """A `seq` from `first` to `last` that is not among `events` is no longer on the device."""
    skipped: bool | None = absent_by_default()
    """True where `first` is later than was asked for, because of `since` or because the stream began later."""
    more: bool
    """Whether another answer follows. If the last one stops short of the request, ask for the rest."""
    events: list[dict[str, Any]]


Index = Annotated[int, Field(ge=0, le=MAX_SIDE)]


class PictureCommand(Command):
    """A request on `command/picture`."""

    chip: tuple[Index, Index] | None = None
    """The column and row of a chip to see at full resolution. The default is the whole view, made small."""


class PictureReply(Reply):
    """The answer to `command/picture`, if it is granted."""

    jpeg: str
    """In base64."""
    box: tuple[Index, Index, Side, Side]
    """The part of the frame that the picture shows: x, y, width and height."""
    frame_size: tuple[Side, Side]
    chip_size: tuple[Side, Side]
    scores: list[list[float | None]]
    """Of the whole view: chip rows × chip columns, with null where a chip touches a privacy zone."""
    threshold: float
    resting: float
    """The score of a scene in which nothing happens."""
    sharpness: float | None
    """Of one chip. It is highest where the lens is in focus, and compares only with other looks at that chip."""
