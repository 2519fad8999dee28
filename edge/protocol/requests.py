"""Signed requests to one device, and their answers. docs/how-it-works/fleet-protocol.md#requests has the exchange."""

from typing import Literal

from pydantic import Field

from farwatch.edge.config.section import Name
from farwatch.edge.protocol.commands import Identified, Reply
from farwatch.edge.protocol.documents import Document, Envelope
from farwatch.edge.protocol.health import State
from farwatch.edge.protocol.payload import Open, Payload

MAX_ANSWER_BYTES = 256 << 10
MAX_LOG_LINES = 2000

Action = Literal["logs", "why", "restart"]


class ChallengeCommand(Identified):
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


class SignedCommand(Identified, Envelope):
    """A request on `command/signed`."""


class AnswerPart(Reply):
    """One of the replies to a signed request, if it is granted."""

    part: int = Field(ge=0)
    parts: int = Field(ge=1)
    data: str
    """In base64. The parts together are the answer's JSON, compressed with zlib."""


class LogAnswer(Payload):
    lines: list[str]


class Condition(Payload):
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


class NearMiss(Payload):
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
    health: Condition | None
    changes: list[Condition]
    """Of health, around that time."""
    near_misses: list[NearMiss]
    left_out: int
    """Near misses that did not fit the answer. They are the furthest in time."""
    remembers_s: float
    """How far back from now its near misses reach."""
    log: list[str]
