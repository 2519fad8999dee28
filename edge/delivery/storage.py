"""Where the outbox's messages are: on the disk, or in memory while the disk fails."""

import contextlib
import math
import os
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from farwatch.edge.delivery.arming import carry_over
from farwatch.edge.delivery.outgoing import Kind, OutgoingMessage, Queue
from farwatch.edge.delivery.rescue import rescue
from farwatch.edge.delivery.state import Fields, OutboxState
from farwatch.edge.delivery.store import FILE_NAME, Queued, Store
from farwatch.edge.protocol.payload import short_id
from farwatch.edge.system.files import sync

Result = TypeVar("Result")

BATCH = 200
"""The most messages in one transaction, so that its journal fits the room that was set aside."""
RESERVE_BYTES = 4e6
"""Room on the disk for events that are yet to come: about 4,000 messages."""

_EVENT_BYTES = 1000
_MEMORY_QUOTA_BYTES = 16e6
_ROOM_BYTES = 1 << 17  # freed at a time
_MOST_UNSAVED = 100  # of a backlog, so many may be sent again after a kill, rather than each costing a sync
_RETRY_S = 2.0
_NEWS_SHOWN_S = 86400.0
_FAULTS = (sqlite3.Error, OSError, ValueError)
# The rest of what SQLite can say is about the file's content.
_FAULTS_OF_THE_DISK = ("is full", "disk I/O", "readonly", "locked", "unable to open", "later farwatch")


class Storage:
    """One thread at a time may call a method, and any may read a property. No method raises because of the disk."""

    def __init__(self, folder: Path, quota_bytes: Callable[[], float], make_room: Callable[[int], bool]) -> None:
        self.state = OutboxState()
        self._path, self._quota_bytes, self._make_room = folder / FILE_NAME, quota_bytes, make_room
        self._disk: Store | None = None
        """Without a path, it holds what was rescued, and there has been no room for a new file yet."""
        self._memory = Store()
        self._restart_continues_stream = self._must_scrub = self._is_full = False
        self._fault: str | None = None
        self._retry_at, self._unsaved = 0.0, 0
        self._news: dict[str, tuple[float, str]] = {}
        self._catch_up()

    @property
    def waiting(self) -> Counter[Kind]:
        return self.in_memory + (self._disk.tally.waiting if self._disk else Counter())

    @property
    def in_memory(self) -> Counter[Kind]:
        return +self._memory.tally.waiting

    @property
    def problems(self) -> list[str]:
        found = [text for until, text in [*self._news.values()] if time.monotonic() < until]
        if self._fault:
            found.append(f"the outbox cannot be written ({self._fault}), so alerts wait in memory")
        elif self._is_full:
            found.append("the disk is full, so alerts take the room that was set aside, and then that of pictures")
        return found

    def tell(self, subject: str, text: str) -> None:
        """Show a problem for a day, in place of the last one on that subject."""
        self._news[subject] = time.monotonic() + _NEWS_SHOWN_S, text

    def add_alerts(self, events: Sequence[Fields], notices: Sequence[OutgoingMessage]) -> None:
        """Number the events, and store them with the state in one transaction."""

        def numbered() -> tuple[OutboxState, list[OutgoingMessage]]:
            state = self.state.draft()
            return state, [*notices, *map(state.number, events)]

        if self._catch_up() and self._write_with_room(numbered):
            return
        state, messages = numbered()
        in_memory = self.in_memory + Counter(message.kind for message in messages)
        if not self._save(state, in_memory) and events and self._restart_continues_stream:
            self.state.turn_to(short_id())  # or the next start would give these numbers again
            self._restart_continues_stream = False
        self._hold(*numbered())

    def add_picture(self, picture: OutgoingMessage) -> None:
        if picture.kind == Kind.LAST_SNAPSHOT:  # newest first, an older one would end up retained
            self._ask_each(lambda store: [store.pass_over_all(Kind.LAST_SNAPSHOT)])
        if not (self._catch_up() and self._write_picture(picture, self.in_memory)):
            self._hold(self.state, [picture])
            self._save(self.state, self.in_memory)

    def head(self, queue: Queue, count: int, skipped: Collection[Kind]) -> list[Queued]:
        found: list[Queued] = self._ask_each(lambda store: store.head(queue, count, skipped))
        if queue == Queue.PICTURES:
            found.sort(key=lambda queued: queued.store is not self._memory)
        return found[:count]

    def find(self, stream: str, first: int, last: int, count: int) -> list[OutgoingMessage]:
        found = {message.seq: message for message in self._ask_each(lambda s: s.find(stream, first, last, count))}
        return [found[seq] for seq in sorted(found)[:count]]

    def remove(self, done: Sequence[Queued]) -> None:
        for store, position, message in done:
            if store in (self._disk, self._memory):
                with self._guarded():
                    store.pass_over(message.kind.queue, position)
        self._unsaved += len(done)
        if self._unsaved >= _MOST_UNSAVED or not any(kind.queue == Queue.EVENTS for kind in self.waiting):
            self.save()

    def drop_pictures(self) -> bool:
        self._must_scrub, self._retry_at = True, 0
        for counts in self._ask_each(lambda store: [store.pass_over_all()]):
            self.state.count_dropped(counts)
        self.state.snapshot_is_stale = True
        self._hold(self.state, [])
        self._catch_up()
        return not self._must_scrub

    def save(self) -> None:
        """Store what has changed in the state."""
        self._unsaved = 0
        self._save(self.state, self.in_memory)

    def mend(self, *, now: bool = False) -> None:
        """Try a failed disk again, and see that the room which is set aside is there."""
        self._retry_at = 0 if now else self._retry_at
        if self._catch_up():
            self._reserve()
        if self._unsaved:
            self.save()

    def close(self) -> None:
        self.mend(now=True)
        self.save()
        for store in filter(None, (self._disk, self._memory)):
            store.close()

    def _catch_up(self) -> bool:
        """Return whether the disk works, and holds every alert that waits."""
        if self._disk and not (self._fault or self._must_scrub or self.in_memory):
            return True
        if time.monotonic() < self._retry_at:
            return not (self._fault or self._must_scrub)
        self._retry_at = time.monotonic() + _RETRY_S
        with self._guarded():
            self._open()
            self._fault = None
            return all(map(self._move_to_disk, Queue))
        return False

    def _open(self) -> None:
        must_write = self._fault or self._must_scrub or self._disk is None
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._disk is None:
            try:
                self._adopt(self._with_room(lambda: Store(self._path)))
            except _FAULTS as error:
                if not _is_damage(error):
                    raise
                self._rescue(error)
        elif self._disk.path and "readonly" in str(self._fault):
            self._disk.reconnect()
        assert self._disk
        if self._must_scrub:
            self.state.count_dropped(self._disk.pass_over_all())
        if self._disk.path is None:
            self._with_room(self._install)
        if must_write:
            self._with_room(lambda: self._write(self.state, [], self.in_memory))
        if self._must_scrub:
            for copy in (".damaged", ".new"):
                self._path.with_suffix(copy).unlink(missing_ok=True)
            self._disk.scrub()
            self._must_scrub = False
        self._reserve()

    def _adopt(self, disk: Store) -> None:
        """Take the state of an earlier run, with whatever has happened since this one began."""
        state, meanwhile = disk.state.draft(), self.state
        if meanwhile.seq:
            state.turn_to(meanwhile.stream, meanwhile.seq)
        state.dropped.update(meanwhile.dropped)
        state.count_dropped(lost := disk.tally.in_memory)
        state.unended |= meanwhile.unended
        state.snapshot_is_stale |= meanwhile.snapshot_is_stale
        if lost:
            self.tell("lost", f"{lost.total()} messages found no room on the disk, and were lost when farwatch stopped")
        self._disk, self.state = disk, state
        self._restart_continues_stream = not meanwhile.seq

    def _rescue(self, error: Exception) -> None:
        failed = self._disk
        if failed:
            failed.state = self.state
        store, saved, lost, was_damaged = rescue(self._path, failed)
        if was_damaged:
            cause = f" ({error})" if isinstance(error, sqlite3.Error) else ""
            self.tell("damage", f"the outbox was damaged{cause}: {saved} waiting messages were saved, and {lost} lost")
            with contextlib.suppress(OSError):  # for a closer look
                self._path.with_suffix(".damaged").unlink(missing_ok=True)
                os.link(self._path, self._path.with_suffix(".damaged"))
        if failed:
            failed.close()
            self._disk, self.state = store, store.state.draft()
        else:
            self._adopt(store)

    def _install(self) -> None:
        """Put what was rescued in the place of the old file, in one step."""
        assert self._disk
        carry_over(self._path.parent)
        fresh = self._path.with_suffix(".new")
        try:
            fresh.unlink(missing_ok=True)
            self._disk.write(self.state, [], math.inf, self.in_memory)
            self._disk.copy_to(fresh)
            sync(fresh)
            fresh.replace(self._path)
        finally:
            fresh.unlink(missing_ok=True)
        sync(self._path.parent)
        rescued, self._disk = self._disk, Store(self._path)
        rescued.close()
        self._restart_continues_stream = True

    def _move_to_disk(self, queue: Queue) -> bool:
        """Return whether no alert of that queue is left in memory. Pictures move for as long as there is room."""
        if queue == Queue.PICTURES:
            for _, position, picture in reversed(self._memory.head(queue, BATCH)):
                if not self._write_picture(picture, self.in_memory - Counter([picture.kind])):
                    break
                self._memory.pass_over(queue, position)
            return True
        while batch := self._memory.head(queue, BATCH):
            messages = [queued.message for queued in batch]
            if not self._write_with_room(lambda: (self.state, messages), from_memory=True):  # noqa: B023
                return False
            self._memory.pass_over(queue, batch[-1].position)
        return True

    def _write_with_room(
        self, content: Callable[[], tuple[OutboxState, list[OutgoingMessage]]], *, from_memory: bool = False
    ) -> bool:
        """`content` is asked for again at each try, since making room changes the state."""

        def write() -> None:
            state, messages = content()
            self._write(state, messages, self.in_memory - Counter(m.kind for m in messages if from_memory))

        for _ in range(2):  # the first try may come upon damage
            with self._guarded():
                self._with_room(write)
                return True
            if self._fault:
                break
        return False

    def _write_picture(self, picture: OutgoingMessage, in_memory: Counter[Kind]) -> bool:
        """A picture takes nobody's room, and its failure is no fault of the outbox."""
        with contextlib.suppress(*_FAULTS):
            self._write(self.state, [picture], in_memory)
            return True
        return False

    def _save(self, state: OutboxState, in_memory: Counter[Kind]) -> bool:
        """The state alone is rewritten in place, which a full disk allows."""
        if not (self._disk and self._disk.path):
            return False
        unended = {event: end for event, end in self._disk.state.unended.items() if event in state.unended}
        with self._guarded():
            self._disk.write(state.model_copy(update={"unended": unended}), [], math.inf, in_memory)
            self._restart_continues_stream = True
            return True
        return False

    def _write(self, state: OutboxState, messages: Sequence[OutgoingMessage], in_memory: Counter[Kind]) -> None:
        assert self._disk
        self._disk.write(state, messages, self._quota_bytes(), in_memory)
        self.state, self._restart_continues_stream = self._disk.state.draft(), True

    def _hold(self, state: OutboxState, messages: Sequence[OutgoingMessage]) -> None:
        self._memory.write(state, messages, min(self._quota_bytes(), _MEMORY_QUOTA_BYTES), Counter())
        self.state = self._memory.state.draft()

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

        def give_up(*, pictures: bool) -> bool:
            with contextlib.suppress(sqlite3.OperationalError):
                if self._disk and self._disk.path:
                    found = self._disk.give_up_room(self.state, _ROOM_BYTES, pictures=pictures)
                    self.state.dropped = self._disk.state.dropped.copy()
                    return found
            return False

        if (damaged := self._path.with_suffix(".damaged")).exists():
            damaged.unlink()
            return True
        return give_up(pictures=True) or (beyond_the_file and self._make_room(_ROOM_BYTES)) or give_up(pictures=False)

    def _reserve(self) -> None:
        """Pictures and delivered events count as room. It is taken in large steps, and never all of a small disk."""
        assert self._disk
        with contextlib.suppress(*_FAULTS):
            usage, size = shutil.disk_usage(self._path), self._path.stat().st_size
            self._is_full = usage.free < _ROOM_BYTES
            reserve = min(RESERVE_BYTES, usage.total / 8)
            waiting_bytes = _EVENT_BYTES * sum(self._disk.count(kind) for kind in Kind if kind.queue != Queue.PICTURES)
            wanted = min(waiting_bytes + reserve, self._quota_bytes())
            is_due = not self._is_full and size < wanted - min(reserve, wanted) / 4
            self._disk.reserve(min(wanted, size + usage.free / 2) if is_due else 0)

    def _ask_each(self, question: Callable[[Store], list[Result]]) -> list[Result]:
        """The disk's answers, and then the memory's."""
        for _ in range(2):  # the first try may come upon damage
            with self._guarded():
                return [*(question(self._disk) if self._disk else []), *question(self._memory)]
        return question(self._memory)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            self._note_fault(error)
            if _is_damage(error) and self._disk and self._disk.path:
                try:
                    self._rescue(error)
                    self._with_room(self._install)
                    self._fault = None
                except _FAULTS as next_error:
                    self._note_fault(next_error)

    def _note_fault(self, error: Exception) -> None:
        self._fault = getattr(error, "strerror", None) or str(error)


def _is_damage(error: Exception) -> bool:
    return not isinstance(error, OSError) and not any(fault in str(error) for fault in _FAULTS_OF_THE_DISK)
