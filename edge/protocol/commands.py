"""The requests on `command/<name>`, and their replies.

docs/how-it-works/fleet-protocol.md#requests has the exchange for the signed ones.
"""

from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from farwatch.edge.config.section import Name
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import MAX_SIDE
from farwatch.edge.protocol.documents import Document, Envelope
from farwatch.edge.protocol.health import State
from farwatch.edge.protocol.payload import Open, Payload, Seq, Side, Timestamp, absent_by_default

MAX_ANSWER_BYTES = 256 << 10
MAX_LOG_LINES = 2000

Action = Literal["logs", "why", "restart"]


class CameraCommand(Payload):
    id: Name
    """Names the reply's topic. A request whose id was seen lately is not carried out again."""


class ExpiringCommand(CameraCommand):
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


class ArmCommand(ExpiringCommand):
    """A request on `command/arm`."""

    armed: StrictBool
    for_s: float | None = Field(default=None, ge=0.1, le=366 * 86400)
    """With `armed` false, the camera arms itself again after this long."""


class ResendCommand(ExpiringCommand):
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


class PictureCommand(ExpiringCommand):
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


class ChallengeCommand(CameraCommand):
    """A request on `command/challenge`. It comes before each signed one, and has the same id."""


class ChallengeReply(Reply):
    challenge: Name
    """Good for one signed request, within two minutes."""
    run: Name
    """Changes when the service starts."""


class RequestDocument(Document):
    kind: Literal["request"] = "request"
    challenge: Name
    action: Action
    lines: int = Field(default=200, ge=1, le=MAX_LOG_LINES)
    """For `logs`, how many of the latest."""
    ago_s: float = Field(default=0, ge=0, le=1e9)
    """For `why`, the time in question. Unlike a date, it means the same to a device whose clock is unset."""
    around_s: float = Field(default=300, gt=0, le=86400)
    """For `why`, how far to look on each side of that time."""


class SignedCommand(CameraCommand, Envelope):
    """A request on `command/signed`."""


class AnswerPart(Reply):
    """One of the replies to a signed request, if it is granted."""

    part: int = Field(ge=0)
    parts: int = Field(ge=1)
    data: str
    """In base64. The parts together are the answer's JSON, compressed with zlib."""


class LogAnswer(Payload):
    lines: list[str]


class HealthSummary(Payload):
    """What matters of `health` in hindsight."""

    offset_s: float = 0
    """From the time in question until this was noted."""
    state: Open[State]
    reason: str | None
    armed: bool
    connected: bool
    problems: tuple[str, ...]
    fps: float
    dropped_frames: int
    temperature_c: float | None
    undervoltage: bool | None


class NearMissReport(Payload):
    offset_s: float
    """From the time in question until it came closest to being an event."""
    objection: str
    reason: str
    box: tuple[int, int, int, int]
    score: float
    jpeg: str | None
    """In base64."""


class WhyAnswer(Payload):
    uptime_s: float
    """The device remembers only its log from before that."""
    health: HealthSummary | None
    changes: list[HealthSummary]
    """Of health, around that time."""
    near_misses: list[NearMissReport]
    left_out: int
    """Near misses that did not fit the answer. They are the furthest in time."""
    remembers_s: float
    """How far back from now its near misses reach."""
    log: list[str]
