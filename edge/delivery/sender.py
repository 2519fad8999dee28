"""Moves one queue of the outbox to the broker."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from farwatch.edge.delivery.broker import TOO_LARGE, Connection, Receipt
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.outgoing import Kind, OutgoingMessage, Queue
from farwatch.edge.delivery.short_forms import fitted
from farwatch.edge.delivery.store import Queued
from farwatch.edge.protocol import topics
from farwatch.edge.system.threads import Backoff

WINDOW = 10
"""How many alerts may await acknowledgement, so that a long round trip does not set the pace."""


@dataclass
class _Refusal:
    problem: str = ""
    resume_at: float = 0
    pauses: Backoff = field(default_factory=lambda: Backoff(0.5, 300))


class Sender:
    """Whatever is unacknowledged when a connection ends is still in the outbox. A refused topic holds up no other."""

    def __init__(self, outbox: Outbox, queue: Queue, device: str, on_answer: Callable[[], None]) -> None:
        self._outbox, self._queue, self._device, self._on_answer = outbox, queue, device, on_answer
        self._connection: Connection | None = None
        self._in_flight: deque[tuple[Queued, Receipt]] = deque()
        self._window = 1  # until one is accepted, so that none overtakes a refused one
        self._refusals: dict[str, _Refusal] = {}
        """By the first level of the topic."""

    @property
    def problems(self) -> list[str]:
        return [refusal.problem for refusal in [*self._refusals.values()]]

    @property
    def has_work(self) -> bool:
        return any(kind.queue == self._queue for kind in self._outbox.stored_kinds - {*self._paused()})

    def retry_now(self) -> None:
        for refusal in [*self._refusals.values()]:
            refusal.resume_at = 0

    def advance(self, connection: Connection, *, may_send: bool = True) -> list[Queued]:
        """Take in the broker's answers, and send what the window allows. Return what the broker has accepted."""
        if connection is not self._connection:
            self._connection, self._window = connection, 1
            self._in_flight.clear()
            self.retry_now()
        accepted = self._settle(connection)
        sent = [queued for queued, _ in self._in_flight]
        if may_send and len(sent) < self._window:
            head = self._outbox.head(self._queue, self._window, self._paused())
            for queued in [queued for queued in head if queued not in sent][: self._window - len(sent)]:
                receipt = self.publish(connection, queued.message)
                receipt.add_done_callback(lambda _: self._on_answer())
                self._in_flight.append((queued, receipt))
        return accepted

    def publish(self, connection: Connection, message: OutgoingMessage) -> Receipt:
        topic = topics.topic(self._device, message.topic)
        payload = fitted(message.topic, message.payload_from(self._device), connection.room_on(topic))
        return connection.publish(topic, payload, retain=message.kind == Kind.LAST_SNAPSHOT)

    def _paused(self) -> list[Kind]:
        levels = [level for level, refusal in self._refusals.items() if time.monotonic() < refusal.resume_at]
        return [kind for kind in Kind if kind.level in levels]

    def _settle(self, connection: Connection) -> list[Queued]:
        done, given_up, why = [], [], None
        while self._in_flight and self._in_flight[0][1].done():
            queued, receipt = self._in_flight.popleft()
            kind, answer = queued.message.kind, receipt.result()
            if answer is None:
                self._refusals.pop(kind.level, None)
                if self._queue != Queue.PICTURES:  # a second picture would only delay a newer one
                    self._window = max(1, min(WINDOW, connection.max_in_flight // 2))
            elif answer == TOO_LARGE:
                given_up.append(queued)
                why = f"a message on {kind.level} was set aside, as too large for the broker: raise its max_packet_size"
            elif self._note_refusal(queued.message, f"{connection.name} refused", answer):
                given_up.append(queued)
            else:
                self._in_flight.clear()
                self._window = 1
                break
            done.append(queued)
        if done:
            self._outbox.remove(done, given_up, why)
        return [queued for queued in done if queued not in given_up]

    def _note_refusal(self, message: OutgoingMessage, who: str, answer: str) -> bool:
        """Return whether to drop the message. An ACL from before there were clips denies them for good."""
        level, is_clip = message.kind.level, message.kind == Kind.CLIP
        levels = level if message.topic == level else f"{level}/#"
        refusal = self._refusals.get(level) or _Refusal()
        refusal.problem = f"{who} {topics.topic(self._device, levels)}: {answer}; "
        refusal.problem += "clips are dropped" if is_clip else "the messages are kept"
        if answer == "Not authorized":
            refusal.problem += f" until its ACL has the line `pattern write {topics.topic('%u', levels)}`"
        if not is_clip:
            refusal.resume_at = time.monotonic() + refusal.pauses.next()
        self._refusals[level] = refusal
        return is_clip
