"""Messages wait here until the broker has acknowledged them. Events stay on after that, to be fetched again."""

import json
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from farwatch.edge.config.delivery import OutboxSettings
from farwatch.edge.delivery.budget import Budget
from farwatch.edge.delivery.outgoing import Kind, OutgoingMessage, Queue
from farwatch.edge.delivery.state import Fields, OutboxState
from farwatch.edge.delivery.storage import BATCH, Storage
from farwatch.edge.delivery.store import Queued
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage, Notice
from farwatch.edge.protocol.health import OutboxHealth
from farwatch.edge.system.threads import Worker

log = logging.getLogger(__name__)

_MEND_EVERY_S = 1.0
_MOST_UNSTORED = {Queue.EVENTS: 20_000, Queue.NOTICES: 1000, Queue.PICTURES: 100}  # while the card hangs


class Outbox:
    """Safe to share between threads. Adding a message, or reading a property, never waits for the disk.

    A thread of its own stores what is added, alerts first. Only then has an event its `seq`, and only then is it sent.
    """

    def __init__(self, folder: Path, settings: OutboxSettings) -> None:
        self.settings = settings
        self.make_room: Callable[[int], bool] = lambda _: False
        """Deletes about so many bytes of other pictures from a full disk, and returns whether there were any."""
        self.on_stored: Callable[[Queue], None] = lambda _: None
        self.on_pictures_dropped: Callable[[], None] = lambda: None
        self._storage = Storage(folder, lambda: self.settings.quota_mb * 1e6, lambda size: self.make_room(size))
        self._budget = Budget(self.state.spent_bytes)
        self._unstored: dict[Queue, deque[OutgoingMessage]] = {queue: deque() for queue in Queue}
        self._overflow: deque[Kind] = deque()
        self._lock, self._work, self._closing = threading.Lock(), threading.Event(), False
        self._writer = Worker("outbox", self._run, restart=True)
        self._unstored[Queue.EVENTS].extend(_unnumbered(end) for end in self.state.unended.values())
        self._writer.start()

    @property
    def state(self) -> OutboxState:
        return self._storage.state

    @property
    def problems(self) -> list[str]:
        return [*self._storage.problems, *filter(None, [self._writer.problem])]

    @property
    def is_stored(self) -> bool:
        """Whether all that was added has been dealt with."""
        return not any(self._unstored.values())

    @property
    def stored_kinds(self) -> set[Kind]:
        """Those of which something is ready to be sent."""
        return set(self._storage.waiting)

    @property
    def health(self) -> OutboxHealth:
        waiting, state = {queue.value: self.depth(queue) for queue in Queue}, self.state
        return OutboxHealth(dropped=state.dropped.copy(), earlier_streams=state.earlier_streams, **waiting)

    def depth(self, queue: Queue) -> int:
        """Just as a message is stored it may count twice, but never not at all."""
        unstored = len(self._unstored[queue])
        return unstored + sum(count for kind, count in self._storage.waiting.items() if kind.queue == queue)

    def add(self, events: Sequence[EventMessage], notices: Sequence[Notice] = ()) -> None:
        for event in events:
            self._take(OutgoingMessage(Kind[event.type.upper()], topics.EVENT, event.model_dump_json().encode()))
        for notice in notices:
            self._take(OutgoingMessage(Kind.NOTICE, topics.NOTICE, notice.model_dump_json().encode()))
        self._work.set()

    def add_picture(self, topic: str, content: bytes) -> None:
        self._take(OutgoingMessage.of(topic, content))
        self._work.set()

    def drop_pictures(self) -> bool:
        """Drop every picture that waits or is being sent, and have the broker forget the one that it retains.

        This waits for the disk, and returns whether no byte of them is left there.
        """
        with self._lock:
            self.on_pictures_dropped()
            unstored = self._unstored[Queue.PICTURES]
            self.state.count_dropped(Counter(unstored.popleft().kind for _ in range(len(unstored))))
            return self._storage.drop_pictures()

    def note_snapshot_cleared(self, is_current: Callable[[], bool]) -> None:
        """`is_current` says that no pictures were dropped since."""
        with self._lock:
            if is_current():
                self.state.snapshot_is_stale = False
                self._storage.save()

    def head(self, queue: Queue, count: int, skipped: Collection[Kind] = ()) -> list[Queued]:
        """The next messages to send, but for the kinds that are `skipped`."""
        if not self.depth(queue):
            return []
        with self._lock:
            return self._storage.head(queue, count, skipped)

    def remove(self, done: Sequence[Queued], given_up: Sequence[Queued] = (), why: str | None = None) -> None:
        """These wait no more. Those of them that were `given_up` are counted, and `why` is shown for a day."""
        with self._lock:
            self.state.count_dropped(Counter(queued.message.kind for queued in given_up))
            if given_up and why:
                self._storage.tell(given_up[0].message.kind.queue.value, why)
            self._storage.remove(done)

    def find(self, stream: str, first: int, last: int, count: int) -> list[OutgoingMessage]:
        """The first `count` event messages that are still here, of a range."""
        with self._lock:
            return self._storage.find(stream, first, last, count)

    def can_afford(self, size: int) -> bool:
        """Charge the budget for bytes that are sent on request, unless it is spent."""
        with self._lock:
            return self._admits(Kind.UPDATE, size)

    def close(self, timeout_s: float = 30) -> None:
        """Store the rest, and say what is left."""
        self._closing = True
        self._work.set()
        self._writer.join(timeout_s)
        in_memory = self._storage.in_memory.total()
        if waiting := self._storage.waiting.total() - in_memory:
            log.warning("%d messages wait in the outbox for the next run", waiting)
        if lost := in_memory + sum(map(len, self._unstored.values())):
            log.error("%d messages could not be stored, and are lost", lost)

    def _take(self, message: OutgoingMessage) -> None:
        queue = message.kind.queue
        if len(self._unstored[queue]) < _MOST_UNSTORED[queue]:
            self._unstored[queue].append(message)
        else:
            self._overflow.append(message.kind)

    def _run(self) -> None:
        mend_at = time.monotonic() + _MEND_EVERY_S
        while not (self._closing and self.is_stored):
            if self.is_stored:
                self._work.wait(_MEND_EVERY_S)
                self._work.clear()
            with self._lock:
                self.state.count_dropped(Counter(self._overflow.popleft() for _ in range(len(self._overflow))))
                stored = self._store_alerts() or self._store_picture()
                if time.monotonic() >= mend_at:
                    mend_at = time.monotonic() + _MEND_EVERY_S
                    self._storage.mend()
            for queue in stored:
                self.on_stored(queue)
        with self._lock:
            self._storage.close()

    def _store_alerts(self) -> list[Queue]:
        """A shed update takes no number."""
        batches = {queue: _oldest(self._unstored[queue], BATCH) for queue in (Queue.EVENTS, Queue.NOTICES)}
        events, notices = (list(filter(self._passes_budget, batch)) for batch in batches.values())
        if events or notices:
            self._storage.add_alerts([json.loads(event.payload) for event in events], notices)
        for queue, batch in batches.items():
            for _ in batch:
                self._unstored[queue].popleft()
        return [queue for queue, batch in batches.items() if batch]

    def _store_picture(self) -> list[Queue]:
        if not (unstored := self._unstored[Queue.PICTURES]):
            return []
        try:
            if self._passes_budget(unstored[0]):
                self._storage.add_picture(unstored[0])
        finally:
            unstored.popleft()
        return [Queue.PICTURES]

    def _passes_budget(self, message: OutgoingMessage) -> bool:
        admitted = self._admits(message.kind, len(message.topic) + len(message.payload))
        self.state.count_dropped({message.kind: not admitted})
        return admitted

    def _admits(self, kind: Kind, size: int) -> bool:
        daily_mb = self.settings.daily_budget_mb
        admitted = daily_mb is None or self._budget.admits(kind, size, daily_mb * 1e6)
        self.state.spent_bytes = round(self._budget.spent_bytes)
        return admitted


def _oldest(messages: deque[OutgoingMessage], count: int) -> list[OutgoingMessage]:
    """By index, since another thread may be appending."""
    return [messages[index] for index in range(min(count, len(messages)))]


def _unnumbered(end: Fields) -> OutgoingMessage:
    return OutgoingMessage(Kind.END, topics.EVENT, json.dumps(end).encode())
