"""The messages that wait for the broker, and the count that numbers them."""

from collections import Counter
from enum import IntEnum
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage, Notice
from farwatch.edge.protocol.payload import new_id, short_id

Queue = Literal["events", "notices"]
"""Each goes in order, and neither waits for the other."""
QUEUES: tuple[Queue, ...] = ("events", "notices")

_EARLIER_STREAMS = 8


class Kind(IntEnum):
    """In the order in which they are dropped. The values are stored."""

    CLIP = 0
    CROP = 1
    SNAPSHOT = 2
    LAST_SNAPSHOT = 3
    UPDATE = 4
    NOTICE = 5
    END = 6
    START = 7

    @classmethod
    def of(cls, message: EventMessage | Notice) -> "Kind":
        """The update that confirms an event is what wakes someone, so it is kept like a start."""
        if isinstance(message, Notice):
            return cls.NOTICE
        return cls.START if message.confirms else cls[message.type.upper()]

    @property
    def queue(self) -> Queue:
        return "notices" if self == Kind.NOTICE else "events"

    @property
    def counted_as(self) -> str:
        """Its name in `health.outbox.dropped`."""
        return "picture" if Kind.CROP <= self <= Kind.LAST_SNAPSHOT else self.name.lower()


class OutgoingMessage(NamedTuple):
    kind: Kind
    payload: bytes
    stream: str = ""
    seq: int = 0

    @property
    def topic(self) -> str:
        """The level under the device's own."""
        return topics.NOTICE if self.kind == Kind.NOTICE else topics.EVENT

    def payload_from(self, device: str) -> bytes:
        """`device.id` may have changed since it was stored, and subscribers refuse one that is not the topic's."""
        if b'"device":' + to_json(device) in self.payload:
            return self.payload
        return to_json(from_json(self.payload) | {"device": device})


class OutboxState(BaseModel):
    """What the outbox remembers beside its messages."""

    stream: str = Field(default_factory=short_id)
    seq: int = 0
    earlier_streams: dict[str, int] = Field(default_factory=dict)
    """Oldest first, each with its last `seq`."""
    first_seq: dict[str, int] = Field(default_factory=dict)
    """Of the stream that took over the count of a version 1 outbox. All others start at 1."""
    dropped: Counter[str] = Field(default_factory=lambda: Counter({kind.counted_as: 0 for kind in Kind}))
    spent_bytes: float = 0
    spent_reserve_bytes: float = 0
    retained_zones: frozenset[str] = frozenset()
    """The privacy zones that are blank in the broker's `last_snapshot`, if it has one."""
    unlabelled_zones: frozenset[str] | None = None
    """The privacy zones that are blank in pictures from before each had a label that says so."""
    unended: dict[str, EventMessage] = Field(default_factory=dict, exclude=True)
    """For each open event, the `end` to send if the process is killed."""

    def draft(self) -> "OutboxState":
        """A copy to change, and to adopt once it is stored."""
        return self.model_copy(update={"dropped": self.dropped.copy(), "unended": self.unended.copy()})

    def as_next(self, message: EventMessage | Notice) -> OutgoingMessage:
        """As it is sent, if `count` follows."""
        if isinstance(message, Notice):
            return OutgoingMessage(Kind.NOTICE, message.model_dump_json().encode())
        numbered = message.model_copy(update={"seq": self.seq + 1, "stream": self.stream})
        return OutgoingMessage(Kind.of(message), numbered.model_dump_json().encode(), self.stream, numbered.seq)

    def count(self, event: EventMessage | Notice) -> None:
        if isinstance(event, Notice):
            return
        self.seq += 1
        earlier = self.unended.pop(event.event, event)
        if event.type != "end":
            ending = {"id": new_id(), "type": "end", "reason": "interrupted", "confirms": None}
            so_far = {"score": max(earlier.score, event.score), "zones": tuple(sorted({*earlier.zones, *event.zones}))}
            self.unended[event.event] = event.model_copy(update=ending | so_far)

    def turn_to(self, stream: str, seq: int = 0) -> None:
        earlier = self.earlier_streams | ({self.stream: self.seq} if self.seq else {})
        self.stream, self.seq = stream, seq
        self.earlier_streams = dict([*earlier.items()][-_EARLIER_STREAMS:])


def count_by_name(kinds: Counter[Kind]) -> Counter[str]:
    return Counter(kind.counted_as for kind in kinds.elements())
