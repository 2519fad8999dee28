"""Moves one queue of the outbox to the broker, and keeps track of the topics that the broker refuses."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from farwatch.edge.delivery.broker import TOO_LARGE, Connection, Receipt
from farwatch.edge.delivery.database import Queued
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.outgoing import Queue
from farwatch.edge.delivery.size_limit import fitted
from farwatch.edge.protocol import topics
from farwatch.edge.system.threads import Backoff

WINDOW = 10
"""How many alerts may await acknowledgement, so that a long round trip does not set the pace."""


@dataclass
class _Refused:
    problem: str = ""
    resume_at: float = 0
    pauses: Backoff = field(default_factory=lambda: Backoff(0.5, 300))


class Refusals:
    """A refused topic pauses, and holds up no other. It is known by its first level under the device's own."""

    def __init__(self, outbox: Outbox, device: str) -> None:
        self._outbox, self._device = outbox, device
        self._refused: dict[str, _Refused] = {}

    @property
    def problems(self) -> list[str]:
        return [refused.problem for refused in [*self._refused.values()]]

    def is_paused(self, level: str) -> bool:
        refused = self._refused.get(level)
        return refused is not None and time.monotonic() < refused.resume_at

    def retry_now(self) -> None:
        for refused in [*self._refused.values()]:
            refused.resume_at = 0

    def note(self, topic: str, connection: Connection, answer: str | None) -> bool:
        """Take the broker's answer to a message. Return whether the message must be sent again."""
        level = topic.partition("/")[0]
        if answer is None:
            self._refused.pop(level, None)
            return False
        if answer == TOO_LARGE:
            why = f"a message on {level} was set aside, as too large for the broker: raise its max_packet_size"
            self._outbox.tell(f"size of {level}", why)
            return False
        is_kept = level != topics.CLIP  # an ACL from before there were clips denies them for good
        levels = level if topic == level else f"{level}/#"
        refused = self._refused.get(level) or _Refused()
        refused.problem = f"{connection.name} refused {topics.topic(self._device, levels)}: {answer}; "
        refused.problem += "the messages are kept" if is_kept else "clips are dropped"
        if answer == "Not authorized":
            refused.problem += f" until its ACL has the line `pattern write {topics.topic('%u', levels)}`"
        if is_kept:
            refused.resume_at = time.monotonic() + refused.pauses.next()
        self._refused[level] = refused
        return is_kept


class QueueSender:
    """Whatever is unacknowledged when a connection ends is still in the outbox."""

    def __init__(self, outbox: Outbox, queue: Queue, device: str, refusals: Refusals, wake: Callable[[], None]) -> None:
        self._outbox, self._queue, self._device, self._refusals, self._wake = outbox, queue, device, refusals, wake
        self._level = topics.EVENT if queue == "events" else topics.NOTICE
        self._connection: Connection | None = None
        self._in_flight: deque[tuple[Queued, Receipt]] = deque()
        self._window = 1  # until one is accepted, so that none overtakes a refused one

    def advance(self, connection: Connection, *, may_send: bool) -> None:
        """Take in the broker's answers, and send what the window allows."""
        if connection is not self._connection:
            self._connection, self._window = connection, 1
            self._in_flight.clear()
            self._refusals.retry_now()
        self._settle(connection)
        sent = [queued for queued, _ in self._in_flight]
        if not may_send or len(sent) >= self._window or self._refusals.is_paused(self._level):
            return
        topic = topics.topic(self._device, self._level)
        unsent = [queued for queued in self._outbox.head(self._queue, self._window) if queued not in sent]
        for queued in unsent[: self._window - len(sent)]:
            payload = fitted(self._level, queued.message.payload_from(self._device), connection.room_on(topic))
            receipt = connection.publish(topic, payload)
            receipt.add_done_callback(lambda _: self._wake())
            self._in_flight.append((queued, receipt))

    def _settle(self, connection: Connection) -> None:
        done = []
        while self._in_flight and self._in_flight[0][1].done():
            queued, receipt = self._in_flight.popleft()
            if self._refusals.note(self._level, connection, receipt.result()):
                self._in_flight.clear()
                self._window = 1
                break
            if receipt.result() is None:
                self._window = max(1, min(WINDOW, connection.max_in_flight // 2))
            else:
                self._outbox.count_dropped(queued.message.kind.name)
            done.append(queued)
        if done:
            self._outbox.remove(done)
