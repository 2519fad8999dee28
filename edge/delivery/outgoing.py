"""The messages that wait for the broker."""

from enum import Enum, IntEnum
from typing import NamedTuple

from pydantic_core import from_json, to_json

from farwatch.edge.protocol import topics


class Queue(Enum):
    """None waits for another. Events and notices go in order, and pictures newest first."""

    EVENTS = "events"
    NOTICES = "notices"
    PICTURES = "pictures"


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

    @property
    def queue(self) -> Queue:
        return Queue.PICTURES if self < Kind.UPDATE else Queue.NOTICES if self == Kind.NOTICE else Queue.EVENTS

    @property
    def level(self) -> str:
        """The first level of its topic, under the device's own."""
        return topics.EVENT if self.queue == Queue.EVENTS else self.name.lower()

    @property
    def counted_as(self) -> str:
        """Its name in `health.outbox.dropped`."""
        return "picture" if self.queue == Queue.PICTURES and self != Kind.CLIP else self.name.lower()


class OutgoingMessage(NamedTuple):
    kind: Kind
    topic: str
    """The levels under the device's own."""
    payload: bytes
    stream: str = ""
    seq: int = 0

    @classmethod
    def of(cls, topic: str, payload: bytes) -> "OutgoingMessage":
        if topic != topics.EVENT:
            return cls(Kind[topic.partition("/")[0].upper()], topic, payload)
        event = from_json(payload)
        return cls(Kind[event["type"].upper()], topic, payload, event.get("stream", ""), event["seq"])

    def payload_from(self, device: str) -> bytes:
        """`device.id` may have changed since it was stored, and subscribers refuse one that is not the topic's."""
        if self.kind.queue == Queue.PICTURES or (fields := from_json(self.payload)).get("device", device) == device:
            return self.payload
        return to_json(fields | {"device": device})
