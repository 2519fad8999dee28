"""Messages wait here until the broker has acknowledged them. Events stay on after that, to be fetched again."""

import contextlib
import logging
import shutil
import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from farwatch.edge.config.delivery import OutboxSettings
from farwatch.edge.delivery.arming import carry_over
from farwatch.edge.delivery.budget import DataBudget
from farwatch.edge.delivery.database import FILE_NAME, OutboxDatabase, Queued, Records
from farwatch.edge.delivery.outgoing import QUEUES, Kind, OutboxState, OutgoingMessage, Queue, count_by_name
from farwatch.edge.delivery.recovery import recover
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.protocol.events import EventMessage, Notice
from farwatch.edge.protocol.health import OutboxHealth
from farwatch.edge.protocol.payload import short_id
from farwatch.edge.system.threads import Worker

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_BATCH = 200  # the most messages in one transaction, so that its journal fits the room that was set aside
_RESERVE_BYTES = 4e6  # room on the disk for about 4,000 messages that are yet to come
_EVENT_BYTES = 1000
_ROOM_BYTES = 1 << 17  # freed at a time
_MEMORY_QUOTA_BYTES = 16e6
_MOST_UNSTORED = 20_000  # while the card hangs
_MOST_UNSAVED = 100  # of a backlog, so many may be sent again after a kill, rather than each costing a sync
_MEND_EVERY_S = 1.0
_NEWS_SHOWN_S = 86400.0
_FAULTS = (sqlite3.Error, OSError, ValueError)
# The rest of what SQLite can say is about the file's content.
_FAULTS_OF_THE_DISK = ("is full", "disk I/O", "readonly", "locked", "unable to open", "later farwatch", "closed")


class Outbox:
    """Safe to share between threads. Adding a message, or reading a property, never waits for the disk.

    A thread of its own stores what is added. Only then has an event its `seq`, and only then is it sent. While the
    disk fails, messages wait in memory, and no method raises.
    """

    def __init__(self, folder: Path, settings: OutboxSettings, evidence: EvidenceStore) -> None:
        """`evidence` holds the pictures that wait, and gives up its room when the disk is full."""
        self.settings, self.evidence = settings, evidence
        self.state = OutboxState()
        self._path = folder / FILE_NAME
        self._disk: OutboxDatabase | None = None
        """Without a path, it holds what was recovered, and there has been no room for a new file yet."""
        self._memory = OutboxDatabase()
        self._fault: str | None = None
        self._is_full = self._closing = False
        self._unsaved = 0
        self._news: dict[str, tuple[float, str]] = {}
        self.budget = DataBudget(lambda: self.settings.daily_budget_mb)
        self._mend()
        self._unstored = deque[EventMessage | Notice](self.state.unended.values())
        self._uncounted = evidence.dropped
        self._on_stored: Callable[[], None] = lambda: None
        self._lock, self._work = threading.Lock(), threading.Event()
        self._writer = Worker("outbox", self._run, restart=True)
        self._writer.start()

    @property
    def problems(self) -> list[str]:
        found = [text for until, text in [*self._news.values()] if time.monotonic() < until]
        if self._fault:
            found.append(f"the outbox cannot be written ({self._fault}), so alerts wait in memory")
        elif self._is_full:
            found.append("the disk is full, so alerts take the room that was set aside, and then that of pictures")
        return [*found, *filter(None, [self.budget.problem, self._writer.problem])]

    @property
    def is_stored(self) -> bool:
        """Whether all that was added has been dealt with."""
        return not (self._unstored or self._uncounted)

    @property
    def health(self) -> OutboxHealth:
        return OutboxHealth(
            events=self.depth("events"),
            notices=self.depth("notices"),
            pictures=self.evidence.unsent_count,
            dropped=self.state.dropped.copy(),
            earlier_streams=self.state.earlier_streams,
        )

    def depth(self, queue: Queue) -> int:
        """Just as a message is stored it may count twice, but never not at all."""
        unstored = sum(isinstance(message, Notice) == (queue == "notices") for message in self._unstored.copy())
        return unstored + self._memory.depth(queue) + (self._disk.depth(queue) if self._disk else 0)

    def listen(self, on_stored: Callable[[], None]) -> None:
        """In the place of any earlier listener."""
        self._on_stored = on_stored

    def add(self, events: Sequence[EventMessage], notices: Sequence[Notice] = ()) -> None:
        messages: list[EventMessage | Notice] = [*events, *notices]
        for message in messages:
            if len(self._unstored) < _MOST_UNSTORED:
                self._unstored.append(message)
            else:
                self.count_dropped(Kind.of(message).name)
        self._work.set()

    def count_dropped(self, kind: str) -> None:
        """`kind` names a `Kind`, in either case."""
        self._uncounted.append(kind)
        self._work.set()

    def head(self, queue: Queue, count: int) -> list[Queued]:
        """The next messages to send."""
        if not self.depth(queue):
            return []
        return self._ask_both(lambda database: database.head(queue, count))[:count]

    def find(self, stream: str, first: int, last: int, count: int) -> list[OutgoingMessage]:
        """The first `count` event messages that are still here, of a range."""
        found = self._ask_both(lambda database: database.find(stream, first, last, count))
        by_seq = {queued.message.seq: queued.message for queued in found}
        return [by_seq[seq] for seq in sorted(by_seq)[:count]]

    def remove(self, done: Sequence[Queued]) -> None:
        """These wait no more."""
        with self._lock:
            for database, position, message in done:
                if database in (self._disk, self._memory):
                    with self._guarded():
                        database.mark_delivered(message.kind.queue, position)
            self._unsaved += len(done)
            if self._unsaved >= _MOST_UNSAVED or not self.depth("events"):
                self._save()

    def remember(self, **fields: object) -> None:
        """Change fields of the state. If that changes anything, this waits for the disk."""
        if any(getattr(self.state, name) != value for name, value in fields.items()):
            with self._lock:
                self.state = self.state.model_copy(update=fields)
                self._save()

    def tell(self, subject: str, text: str) -> None:
        """Show a problem for a day, in place of the last one on that subject."""
        self._news[subject] = time.monotonic() + _NEWS_SHOWN_S, text

    def close(self, timeout_s: float = 30) -> None:
        """Store the rest, and say what is left."""
        self._closing = True
        self._work.set()
        self._writer.join(timeout_s)
        if waiting := (self._disk.tally.waiting.total() if self._disk else 0) + self.evidence.unsent_count:
            log.warning("%d messages wait in the outbox for the next run", waiting)
        if lost := self._in_memory.total() + len(self._unstored):
            log.error("%d messages could not be stored, and are lost", lost)

    @property
    def _in_memory(self) -> Counter[Kind]:
        return +self._memory.tally.waiting

    def _run(self) -> None:
        mend_at = time.monotonic() + _MEND_EVERY_S
        while not (self._closing and self.is_stored):
            if self.is_stored:
                self._work.wait(_MEND_EVERY_S)
                self._work.clear()
            with self._lock:
                while self._uncounted:
                    self.state.dropped[Kind[self._uncounted[0].upper()].counted_as] += 1
                    self._uncounted.popleft()
                    self._unsaved += 1
                if batch := [self._unstored[index] for index in range(min(_BATCH, len(self._unstored)))]:
                    self._store(batch)
                    for _ in batch:
                        self._unstored.popleft()
                    self._on_stored()
                if time.monotonic() >= mend_at:
                    self._mend()
                    mend_at = time.monotonic() + _MEND_EVERY_S
        with self._lock:
            self._mend()
            self._save()
            for database in filter(None, (self._disk, self._memory)):
                database.close()

    def _store(self, batch: Sequence[EventMessage | Notice]) -> None:
        """Number the events, and store them with the state in one transaction. A shed update takes no number."""
        state, admitted, messages = self.state.draft(), [], []
        for one in batch:
            message = state.as_next(one)
            if self.budget.admits(message.kind, len(message.payload)):
                state.count(one)
                admitted.append(one)
                messages.append(message)
            else:
                self.count_dropped(message.kind.name)
        for _ in range(2):  # the first try may come upon damage, whose losses are then in the state
            state.dropped = self.state.dropped
            if not (self._fault or self._in_memory):
                with self._guarded():
                    self._write(state, messages)
                    return
        is_saved = self._save(state, Counter(message.kind for message in messages))
        if not is_saved and state.seq > self.state.seq and self._disk and self._disk.state.stream == state.stream:
            self.state.turn_to(short_id())  # or the next start would give these numbers again
            state, messages = self.state.draft(), []
            for one in admitted:
                messages.append(state.as_next(one))
                state.count(one)
        self._memory.write(state, messages, min(self.settings.quota_mb * 1e6, _MEMORY_QUOTA_BYTES))
        self.state = self._memory.state.draft()

    def _write(self, state: OutboxState, messages: Sequence[OutgoingMessage], *, from_memory: bool = False) -> None:
        disk = self._disk
        assert disk
        if disk.path is None:
            carry_over(self._path.parent)
            self._with_room(lambda: disk.move_to(self._path))
        self.budget.record_in(state)
        in_memory = self._in_memory - Counter(message.kind for message in messages if from_memory)
        self._with_room(lambda: disk.write(state, messages, self.settings.quota_mb * 1e6, in_memory))
        self.state = disk.state.draft()

    def _save(self, state: OutboxState | None = None, held: Counter[Kind] | None = None) -> bool:
        """Rewrite the state alone, which a full disk allows. `held` is about to join what waits in memory."""
        self._unsaved = 0
        if not (self._disk and self._disk.path):
            return False
        state = (state or self.state).draft()
        self.budget.record_in(state)
        state.unended = {event: end for event, end in self._disk.state.unended.items() if event in state.unended}
        with self._guarded():
            self._disk.write(state, in_memory=self._in_memory + (held or Counter()))
            return True
        return False

    def _mend(self) -> None:
        """Open the file, or try a failed disk again, and see that the room which is set aside is there."""
        with self._guarded():
            is_new = self._disk is None
            disk = self._disk or self._open()
            if disk.path and "readonly" in str(self._fault):
                disk.reconnect()
            if is_new or self._fault or self._in_memory or not disk.path:
                self._write(self.state, [])
                self._move_from_memory()
                self._fault = None
            self._reserve(disk)
            if not self._is_full:
                self.evidence.retry_writes()
        if self._unsaved:
            self._save()

    def _open(self) -> OutboxDatabase:
        """Take the state of an earlier run, with whatever has happened since this one began."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            disk = self._with_room(lambda: OutboxDatabase(self._path))
        except _FAULTS as error:
            if not _is_damage(error):
                raise
            disk = self._recover(error, None)
        state, meanwhile = disk.state.draft(), self.state
        if meanwhile.seq:
            state.turn_to(meanwhile.stream, meanwhile.seq)
        state.dropped.update(meanwhile.dropped + count_by_name(disk.tally.in_memory))
        state.unended |= meanwhile.unended
        if lost := disk.tally.in_memory.total():
            self.tell("lost", f"{lost} messages found no room on the disk, and were lost when farwatch stopped")
        self.budget.resume(state)
        self._disk, self.state = disk, state
        return disk

    def _recover(self, error: Exception, latest: Records | None) -> OutboxDatabase:
        disk, damage = recover(self._path, error, latest, self.evidence.take_over)
        if damage:
            self.tell("damage", damage)
        return disk

    def _move_from_memory(self) -> None:
        for queue in QUEUES:
            while batch := self._memory.head(queue, _BATCH):
                self._write(self.state, [queued.message for queued in batch], from_memory=True)
                self._memory.mark_delivered(queue, batch[-1].position)

    def _with_room(self, write: Callable[[], Result]) -> Result:
        while True:
            try:
                return write()
            except sqlite3.OperationalError as error:
                # A quota on the user or the process shows as an I/O error.
                is_full = "is full" in str(error)
                if not ((is_full or "disk I/O" in str(error)) and self._free_room(beyond_the_file=is_full)):
                    raise

    def _free_room(self, *, beyond_the_file: bool) -> bool:
        """Return whether anything was left to give up."""
        if (damaged := self._path.with_suffix(".damaged")).exists():
            damaged.unlink()
            return True
        if beyond_the_file and self.evidence.make_room(_ROOM_BYTES):
            return True
        with contextlib.suppress(sqlite3.OperationalError):
            return bool(self._disk and self._disk.path and self._disk.give_up_history(_ROOM_BYTES))
        return False

    def _reserve(self, disk: OutboxDatabase) -> None:
        """Delivered events count as room. It is taken in large steps, and never all of a small disk."""
        with contextlib.suppress(*_FAULTS):
            usage, size = shutil.disk_usage(self._path), self._path.stat().st_size
            self._is_full = usage.free < _ROOM_BYTES
            reserve = min(_RESERVE_BYTES, usage.total / 8)
            wanted = min(_EVENT_BYTES * disk.tally.waiting.total() + reserve, self.settings.quota_mb * 1e6)
            is_due = not self._is_full and size < wanted - min(reserve, wanted) / 4
            disk.reserve(int(min(wanted, size + usage.free / 2)) if is_due else 0)

    def _ask_both(self, question: Callable[[OutboxDatabase], list[Queued]]) -> list[Queued]:
        """The disk's answers, and then the memory's."""
        found: list[Queued] = []
        with self._lock:
            for _ in range(2):  # the first try may come upon damage
                with self._guarded():
                    found = question(self._memory)
                    return [*(question(self._disk) if self._disk else []), *found]
        return found

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Replace a file that proves to be damaged, and note any other fault."""
        try:
            try:
                yield
            except _FAULTS as error:
                failed = self._disk
                if not (failed and failed.path and _is_damage(error)):
                    raise
                self._disk = self._recover(error, Records(state=self.state, tally=failed.tally))
                self.state = self._disk.state.draft()
                failed.close()
                self._write(self.state, [])
        except _FAULTS as error:
            self._fault = getattr(error, "strerror", None) or str(error)


def _is_damage(error: Exception) -> bool:
    return not isinstance(error, OSError) and not any(fault in str(error) for fault in _FAULTS_OF_THE_DISK)
