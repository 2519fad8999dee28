"""The outbox's tables in SQLite, on disk or in memory.

Each row ends in a label, the payload and a checksum of both, so that `recovery` can find it in a file that SQLite can
no longer read. A delivered event stays where it is, behind a mark, until its room is needed.
"""

import contextlib
import math
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from farwatch.edge.delivery.outgoing import Kind, OutboxState, OutgoingMessage, Queue
from farwatch.edge.protocol.events import EventMessage
from farwatch.edge.system.files import sync

FILE_NAME = "outbox.sqlite"
FORMAT_VERSION = 2
STATE, UNENDED = "state", "unended"
PAGE_BYTES = 4096

_JOURNAL_BYTES = 1 << 19
_SEALED = "label BLOB, payload BLOB, crc INT"
_MESSAGE = f"position INTEGER PRIMARY KEY, kind INT, stream TEXT, seq INT, {_SEALED}"
# The state is there twice, in pages apart, so that one bad block cannot end the stream.
_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
BEGIN;
CREATE TABLE state ({_SEALED});
CREATE TABLE events ({_MESSAGE});
CREATE INDEX events_by_kind ON events (kind);
CREATE INDEX events_by_seq ON events (stream, seq);
CREATE TABLE notices ({_MESSAGE});
CREATE INDEX notices_by_kind ON notices (kind);
CREATE TABLE unended (event TEXT, {_SEALED});
CREATE TABLE ballast (zeros BLOB);
CREATE TABLE spare_state ({_SEALED});
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# A journal that persists keeps its room on a full disk. FAST leaves no stale copy of a row in a page that is in use.
_PRAGMAS = f"""
PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = {_JOURNAL_BYTES}; PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;
"""


class EarlierFormatError(sqlite3.DatabaseError):
    """The file may be sound, but an earlier release wrote it."""


class QueueCounts(BaseModel):
    """Of one database. With it, no count needs a scan, and what damage has cost is known exactly."""

    position: int = 0
    """Of the latest message."""
    delivered: dict[str, int] = Field(default_factory=lambda: {"events": 0, "notices": 0})
    """For each queue, the position up to which the broker has its messages."""
    waiting: Counter[Kind] = Field(default_factory=Counter[Kind])
    in_memory: Counter[Kind] = Field(default_factory=Counter[Kind])
    """What found no room in this database, and so is lost if the process ends."""

    def draft(self) -> "QueueCounts":
        return self.model_copy(update={"delivered": self.delivered.copy(), "waiting": self.waiting.copy()})


class Records(BaseModel):
    """What is stored beside the messages."""

    schema_version: int = Field(default=FORMAT_VERSION, alias="schema")
    state: OutboxState
    tally: QueueCounts


class Queued(NamedTuple):
    database: "OutboxDatabase"
    position: int
    message: OutgoingMessage


class OutboxDatabase:
    """In memory, unless it has a path. Raises `sqlite3.Error`. One thread at a time may use it."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.state = OutboxState()
        """As it was last written."""
        self.tally = QueueCounts()
        """It is replaced and never changed, so any thread may read it."""
        self._connection = _connect(path)
        try:
            self._load()
        except Exception:
            self.close()
            raise

    def write(
        self,
        state: OutboxState,
        messages: Iterable[OutgoingMessage] = (),
        quota_bytes: float = math.inf,
        in_memory: Counter[Kind] | None = None,
    ) -> None:
        """Store all of it or nothing. What the quota costs is counted in `self.state`."""
        with self._changing(state) as (state, tally):
            tally.in_memory = in_memory or Counter()
            for message in messages:
                tally.position += 1
                tally.waiting[message.kind] += 1
                sealed = seal(f"{message.topic}#{tally.position}", message.payload)
                row = tally.position, message.kind, message.stream, message.seq, *sealed
                self._connection.execute(f"INSERT INTO {message.kind.queue} VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            while self._used_bytes > quota_bytes and (self._delete_delivered() or self._drop_least(state, tally)):
                pass

    def depth(self, queue: Queue) -> int:
        return sum(count for kind, count in self.tally.waiting.items() if kind.queue == queue)

    def head(self, queue: Queue, count: int) -> list[Queued]:
        """The next messages to send."""
        count = min(count, self.depth(queue))
        found = self._select(f"{queue} WHERE position > ? ORDER BY position", self.tally.delivered[queue], count)
        if len(found) < count:
            raise sqlite3.DatabaseError("messages are missing")
        return found

    def find(self, stream: str, first: int, last: int, count: int) -> list[Queued]:
        """Event messages, delivered or not, in order."""
        return self._select("events WHERE stream = ? AND seq BETWEEN ? AND ? ORDER BY seq", stream, first, last, count)

    def mark_delivered(self, queue: Queue, position: int) -> None:
        """Stop offering the messages up to that one. The next write stores this."""
        tally = self.tally.draft()
        query = f"SELECT kind FROM {queue} NOT INDEXED WHERE position > ? AND position <= ?"
        rows = self._connection.execute(query, (tally.delivered[queue], position))
        tally.waiting.subtract(Kind(kind) for (kind,) in rows)
        tally.delivered[queue] = max(position, tally.delivered[queue])
        self.tally = tally

    def give_up_history(self, wanted_bytes: int) -> bool:
        """Delete the oldest delivered events. Return whether there were any."""
        goal, found = self._used_bytes - wanted_bytes, False
        with self._changing(self.state):
            while self._used_bytes > goal and self._delete_delivered():
                found = True
        return found

    def reserve(self, file_bytes: int) -> None:
        """Take room from the disk now. A page that the file has is its own, whoever fills the disk later."""
        journal = Path(f"{self.path}-journal")
        if journal.stat().st_size < _JOURNAL_BYTES:
            _blank(journal, _JOURNAL_BYTES)
        if file_bytes > self._ask("PRAGMA page_count") * PAGE_BYTES:
            with self._connection:
                self._connection.execute("INSERT INTO ballast VALUES (zeroblob(?))", (file_bytes - self._used_bytes,))
            with self._connection:
                self._connection.execute("DELETE FROM ballast")

    def move_to(self, path: Path) -> None:
        """Take the place of a file, in one step."""
        fresh, journal = path.with_suffix(".new"), Path(f"{path}-journal")
        try:
            fresh.unlink(missing_ok=True)
            self._connection.execute("VACUUM INTO ?", (os.fspath(fresh),))
            sync(fresh)
            with contextlib.suppress(FileNotFoundError):  # it has pages of the old file, and perhaps of its pictures
                _blank(journal, journal.stat().st_size)
            fresh.replace(path)
        finally:
            fresh.unlink(missing_ok=True)
        sync(path.parent)
        self.path = path
        self.reconnect()

    def reconnect(self) -> None:
        """SQLite never tries again to write a file that it had to open read-only."""
        with contextlib.closing(self._connection):
            self._connection = _connect(self.path)

    def close(self) -> None:
        self._connection.close()

    @property
    def _used_bytes(self) -> int:
        return int(self._ask("PRAGMA page_count") - self._ask("PRAGMA freelist_count")) * PAGE_BYTES

    def _load(self) -> None:
        version = self._ask("PRAGMA user_version")
        if version == 0:
            self._connection.executescript(_SCHEMA)
        if self._ask("PRAGMA quick_check(1)") != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's own check")
        if self._ask("SELECT count(*) FROM sqlite_master WHERE name IN ('queue', 'pictures')"):
            raise EarlierFormatError
        if version not in (0, FORMAT_VERSION):
            raise sqlite3.DatabaseError(f"its format is version {version}")
        for sealed in self._connection.execute("SELECT * FROM state").fetchall():
            records = Records.model_validate_json(unseal(*sealed)[1])
            self.state, self.tally = records.state, records.tally
        if self._ask("SELECT max(position) FROM events") and not self.tally.position:
            raise sqlite3.DatabaseError("its state is missing")
        for event, *sealed in self._connection.execute("SELECT * FROM unended").fetchall():
            self.state.unended[event] = EventMessage.model_validate_json(unseal(*sealed)[1])

    @contextlib.contextmanager
    def _changing(self, state: OutboxState) -> Iterator[tuple[OutboxState, QueueCounts]]:
        state, tally, execute = state.draft(), self.tally.draft(), self._connection.execute
        with self._connection:
            execute("DELETE FROM notices WHERE position <= ?", (tally.delivered["notices"],))
            yield state, tally
            for event in {*self.state.unended, *state.unended}:
                end = state.unended.get(event)
                if end is not self.state.unended.get(event):
                    execute("DELETE FROM unended WHERE event = ?", (event,))
                    if end:
                        sealed = seal(UNENDED, end.model_dump_json().encode())
                        execute("INSERT INTO unended VALUES (?, ?, ?, ?)", (event, *sealed))
            sealed = seal(STATE, Records(state=state, tally=tally).model_dump_json(by_alias=True).encode())
            for table in ("state", "spare_state"):
                execute(f"REPLACE INTO {table} (rowid, label, payload, crc) VALUES (1, ?, ?, ?)", sealed)
        self.state, self.tally = state, tally

    def _delete_delivered(self) -> bool:
        query = "DELETE FROM events WHERE position IN (SELECT position FROM events WHERE position <= ? LIMIT 4)"
        return self._connection.execute(query, (self.tally.delivered["events"],)).rowcount > 0

    def _drop_least(self, state: OutboxState, tally: QueueCounts) -> bool:
        for kind in sorted(+tally.waiting):
            oldest = f"SELECT min(position) FROM {kind.queue} WHERE kind = ? AND position > ?"
            query = f"DELETE FROM {kind.queue} WHERE position = ({oldest})"
            if self._connection.execute(query, (kind, tally.delivered[kind.queue])).rowcount:
                tally.waiting[kind] -= 1
                state.dropped[kind.counted_as] += 1
                return True
        return False

    def _select(self, source: str, *values: object) -> list[Queued]:
        """The last value is how many."""
        query = f"SELECT position, kind, stream, seq, label, payload, crc FROM {source} LIMIT ?"
        return [
            Queued(self, position, OutgoingMessage(Kind(kind), unseal(*sealed)[1], stream, seq))
            for position, kind, stream, seq, *sealed in self._connection.execute(query, values).fetchall()
        ]

    def _ask(self, query: str) -> Any:
        return self._connection.execute(query).fetchone()[0]


def seal(label: str, payload: bytes) -> tuple[bytes, bytes, int]:
    return label.encode(), payload, zlib.crc32(payload, zlib.crc32(label.encode()))


def unseal(label: object, payload: object, crc: object) -> tuple[str, bytes]:
    if not (isinstance(label, bytes) and isinstance(payload, bytes) and crc == zlib.crc32(payload, zlib.crc32(label))):
        raise sqlite3.DatabaseError("a message fails its checksum")  # SQLite itself does not notice a flipped bit
    return label.decode(), payload


def _connect(path: Path | None) -> sqlite3.Connection:
    if path and path.exists():
        with path.open("rb") as file:
            if file.read(19)[18:] > b"\x02":  # SQLite would take this for a newer file, that it may only read
                raise sqlite3.DatabaseError("its header is spoilt")
    connection = sqlite3.connect(path or ":memory:", timeout=0.2, check_same_thread=False)
    connection.executescript(_PRAGMAS)
    return connection


def _blank(path: Path, size: int) -> None:
    with path.open("r+b") as file:
        file.write(bytes(size))
    sync(path)
