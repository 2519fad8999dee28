"""What the outbox remembers beside its messages."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import to_json

from farwatch.edge.delivery.outgoing import Kind, OutgoingMessage, Queue
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.payload import new_id, short_id

Fields = dict[str, Any]
"""An event message as JSON."""

_EARLIER_STREAMS = 8


class OutboxState(BaseModel):
    stream: str = Field(default_factory=short_id)
    seq: int = 0
    earlier_streams: dict[str, int] = Field(default_factory=dict)
    """Oldest first, each with its last `seq`."""
    first_seq: dict[str, int] = Field(default_factory=dict)
    """Of the stream that took over the count of a version 1 outbox. All others start at 1."""
    dropped: Counter[str] = Field(default_factory=lambda: Counter({kind.counted_as: 0 for kind in Kind}))
    spent_bytes: float = 0
    snapshot_is_stale: bool = False
    """Whether the broker may retain a picture that must go."""
    unended: dict[str, Fields] = Field(default_factory=dict, exclude=True)
    """For each open event, the `end` to send if the process is killed."""

    def draft(self) -> "OutboxState":
        """A copy to change, and to adopt once it is stored."""
        return self.model_copy(update={"dropped": self.dropped.copy(), "unended": self.unended.copy()})

    def number(self, event: Fields) -> OutgoingMessage:
        self.seq += 1
        earlier = self.unended.pop(event["event"], event)
        if event["type"] != "end":
            self.unended[event["event"]] = event | {
                "id": new_id(),
                "type": "end",
                "reason": "interrupted",
                "score": max(earlier["score"], event["score"]),
                "zones": sorted({*earlier["zones"], *event["zones"]}),
            }
        payload = to_json(event | {"seq": self.seq, "stream": self.stream})
        return OutgoingMessage(Kind[event["type"].upper()], topics.EVENT, payload, self.stream, self.seq)

    def turn_to(self, stream: str, seq: int = 0) -> None:
        earlier = self.earlier_streams | ({self.stream: self.seq} if self.seq else {})
        self.stream, self.seq, self.earlier_streams = stream, seq, dict([*earlier.items()][-_EARLIER_STREAMS:])

    def count_dropped(self, counts: Mapping[Kind, int]) -> None:
        for kind, count in counts.items():
            self.dropped[kind.counted_as] += count


class Tally(BaseModel):
    """Of one store. With it, no count needs a scan, and what damage has cost is known exactly."""

    position: int = 0
    """Of the latest message."""
    delivered: dict[Queue, int] = Field(default_factory=lambda: dict.fromkeys(Queue, 0))
    """The position up to which the broker has the events, and the notices."""
    waiting: Counter[Kind] = Field(default_factory=lambda: Counter(dict.fromkeys(Kind, 0)))
    in_memory: Counter[Kind] = Field(default_factory=Counter[Kind])
    """What found no room in this store, and so is lost if the process ends."""

    def draft(self) -> "Tally":
        return self.model_copy(update={"delivered": self.delivered.copy(), "waiting": self.waiting.copy()})


class Records(BaseModel):
    """The two as they are stored."""

    state: OutboxState
    tally: Tally
