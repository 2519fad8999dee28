"""Moves one lane of the outbox to the broker, in order."""

import time
from collections import deque
from collections.abc import Callable

from farwatch.edge.delivery.broker import Connection, Receipt
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.store import Lane, Queued
from farwatch.edge.protocol import topics
from farwatch.edge.system.backoff import Backoff

WINDOW = 10
"""How many messages may await acknowledgement, so that a long round trip does not set the pace."""


class Sender:
    """Lives as long as one connection. Whatever is unacknowledged at its end is still in the outbox."""

    def __init__(
        self, outbox: Outbox, lane: Lane, connection: Connection, device: str, on_answer: Callable[[], None]
    ) -> None:
        self._outbox, self._lane, self._connection, self._device = outbox, lane, connection, device
        self._on_answer = on_answer
        self._in_flight: deque[tuple[Queued, Receipt]] = deque()
        self._window = 1  # until one is accepted, so that none overtakes a refused one
        self._pauses = Backoff(0.5, 300)
        self.resume_at = 0.0
        self.problem: str | None = None

    def advance(self) -> None:
        """Take in the broker's answers, and send what the window allows. This never waits for the network."""
        self._settle()
        if time.monotonic() < self.resume_at or len(self._in_flight) >= self._window:
            return
        sent = [queued for queued, _ in self._in_flight]
        unsent = [queued for queued in self._outbox.head(self._lane, self._window) if queued not in sent]
        for queued in unsent[: self._window - len(sent)]:
            receipt = self._connection.publish(topics.topic(self._device, queued.letter.topic), queued.letter.payload)
            receipt.add_done_callback(lambda _: self._on_answer())
            self._in_flight.append((queued, receipt))

    def _settle(self) -> None:
        accepted = []
        while self._in_flight and self._in_flight[0][1].done():
            queued, receipt = self._in_flight.popleft()
            if refusal := receipt.result():
                topic = topics.topic(self._device, queued.letter.topic)
                self.problem = f"{self._connection.name} refused {topic}: {refusal}; the messages are kept"
                self._in_flight.clear()
                self._window, self.resume_at = 1, time.monotonic() + self._pauses.next()
            else:
                accepted.append(queued)
                self.problem, self._window = None, max(1, min(WINDOW, self._connection.max_in_flight // 2))
                self._pauses.reset()
        self._outbox.remove(accepted)
