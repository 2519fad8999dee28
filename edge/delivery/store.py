"""Messages and their state in one SQLite database, on disk or in memory.

Each row ends in a label, the payload and a checksum of both, so that `rescue` can find it in a file that SQLite can
no longer read. A delivered event stays where it is, behind a mark, until its room is needed.
"""

import contextlib
import io
import json
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from farwatch.edge.delivery.outgoing import Kind, OutgoingMessage, Queue
from farwatch.edge.delivery.state import OutboxState, Records, Tally

FILE_NAME = "outbox.sqlite"
FORMAT_VERSION = 2
STATE, UNENDED = "state", "unended"
PAGE_BYTES = 4096

_JOURNAL_BYTES = 1 << 19
_SEALED = "label BLOB, payload BLOB, crc INT"
_QUEUES = "".join(
    f"CREATE TABLE {queue.value} (position INTEGER PRIMARY KEY, kind INT, stream TEXT, seq INT, {_SEALED});"
    f"CREATE INDEX {queue.value}_by_kind ON {queue.value} (kind);"
    for queue in Queue
)
# The state is there twice, in pages apart, so that one bad block cannot end the stream.
_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
BEGIN;
CREATE TABLE state ({_SEALED});
{_QUEUES}
CREATE INDEX events_by_seq ON events (stream, seq);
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
_PICTURES = [kind for kind in Kind if kind.queue == Queue.PICTURES]
_FIELD_BYTES = 600  # what stays in its table's own page of a blob that otherwise fills whole pages
_MOST_BALLAST_PAGES = 1 << 14  # in one row


class Queued(NamedTuple):
    store: "Store"
    position: int
    message: OutgoingMessage


class Store:
    """Raises `sqlite3.Error`, also for a file of another version. One thread at a time may use it."""

    def __init__(self, path: Path | None = None) -> None:
        self.path, self.state, self.tally = path, OutboxState(), Tally()
        """`state` is as it was last written. `tally` is replaced and never changed, so any thread may read it."""
        self._gone: set[int] = set()  # pictures that are yet to be deleted, which a read-only disk never lets be
        self._database = self._connect()
        try:
            self._load()
        except Exception:
            self.close()
            raise

    def write(
        self, state: OutboxState, messages: Iterable[OutgoingMessage], quota_bytes: float, in_memory: Counter[Kind]
    ) -> None:
        """Store all of it or nothing. What the quota costs is counted in `self.state`."""
        with self._changing(state) as (state, tally):
            tally.in_memory = in_memory
            for kind, topic, payload, stream, seq in messages:
                tally.position += 1
                tally.waiting[kind] += 1
                row = tally.position, kind, stream, seq, *seal(f"{topic}#{tally.position}", payload)
                self._database.execute(f"INSERT INTO {kind.queue.value} VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            if self.used_bytes > quota_bytes:
                self._keep_within(quota_bytes, state, tally)

    def head(self, queue: Queue, count: int, skipped: Collection[Kind] = ()) -> list[Queued]:
        """The next messages to send, but for the kinds that are `skipped`."""
        kinds = [kind for kind in Kind if kind.queue == queue and kind not in skipped and self.count(kind)]
        if not kinds or count <= 0:
            return []
        order = "DESC" if queue == Queue.PICTURES else "ASC"
        query = (
            f"SELECT position, label, payload, crc FROM {queue.value} NOT INDEXED WHERE position > ? "
            f"AND kind IN ({_listed(kinds)}) AND position NOT IN ({_listed(self._gone)}) "
            f"ORDER BY position {order} LIMIT ?"
        )
        rows = self._database.execute(query, (self.tally.delivered[queue], count)).fetchall()
        if len(rows) < min(count, sum(map(self.count, kinds))):
            raise sqlite3.DatabaseError("messages are missing")
        return [Queued(self, position, _message(*sealed)) for position, *sealed in rows]

    def find(self, stream: str, first: int, last: int, count: int) -> list[OutgoingMessage]:
        """Event messages, delivered or not, in order."""
        query = "SELECT label, payload, crc FROM events WHERE stream = ? AND seq BETWEEN ? AND ? ORDER BY seq"
        rows = self._database.execute(f"{query} LIMIT ?", (stream, first, last, count)).fetchall()
        return [_message(*sealed) for sealed in rows]

    def count(self, kind: Kind) -> int:
        return self.tally.waiting[kind]

    def pass_over(self, queue: Queue, position: int) -> None:
        """Stop offering a picture, or all events or notices up to one. The next write stores that."""
        if queue == Queue.PICTURES:
            self._pass_over_pictures("position = ?", position)
        elif position > self.tally.delivered[queue]:
            tally = self.tally.draft()
            query = f"SELECT kind FROM {queue.value} NOT INDEXED WHERE position > ? AND position <= ?"
            tally.waiting.subtract(
                Kind(kind) for (kind,) in self._database.execute(query, (tally.delivered[queue], position))
            )
            tally.delivered[queue] = position
            self.tally = tally

    def pass_over_all(self, *kinds: Kind) -> Counter[Kind]:
        """Likewise for the pictures of these kinds, or of all. Return how many they were."""
        return sum((self._pass_over_pictures("kind = ?", kind) for kind in kinds or _PICTURES), Counter[Kind]())

    def give_up_room(self, state: OutboxState, wanted_bytes: int, *, pictures: bool) -> bool:
        """Delete the least wanted pictures, or else delivered events. Return whether there were any."""
        goal, found = self.used_bytes - wanted_bytes, False
        with self._changing(state) as (state, tally):
            while self.used_bytes > goal and (
                self._drop_least(_PICTURES, state, tally) if pictures else self._drop_delivered(tally)
            ):
                found = True
        return found

    def reserve(self, file_bytes: float) -> None:
        """Take room from the disk now. A page that the file has is its own, whoever fills the disk later."""
        if self._journal.stat().st_size < _JOURNAL_BYTES:
            self._blank_journal()
        if (missing := int(file_bytes) // PAGE_BYTES - self._ask("PRAGMA page_count")) > 0:
            self._blank_free_pages(missing)

    def scrub(self) -> None:
        """Leave no byte of a deleted picture in the files."""
        with self._database:  # this frees the table's own pages, which hold the start of each picture
            self._database.execute("DELETE FROM pictures")
        self._blank_free_pages(0)
        self._blank_journal()

    def copy_to(self, path: Path) -> None:
        self._database.execute("VACUUM INTO ?", (os.fspath(path),))

    def reconnect(self) -> None:
        """SQLite never tries again to write a file that it had to open read-only."""
        with contextlib.closing(self._database):
            self._database = self._connect()

    def close(self) -> None:
        self._database.close()

    @property
    def used_bytes(self) -> int:
        return int(self._ask("PRAGMA page_count") - self._ask("PRAGMA freelist_count")) * PAGE_BYTES

    @property
    def _journal(self) -> Path:
        return Path(f"{self.path}-journal")

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path or ":memory:", timeout=0.2, check_same_thread=False)
        database.executescript(_PRAGMAS)
        return database

    def _load(self) -> None:
        with self.path.open("rb") if self.path else io.BytesIO() as file:
            if file.read(19)[18:] > b"\x02":  # SQLite would take this for a newer file, that it may only read
                raise sqlite3.DatabaseError("its header is spoilt")
        version = self._ask("PRAGMA user_version")
        if version == 0:
            self._database.executescript(_SCHEMA)
        elif version != FORMAT_VERSION:
            raise sqlite3.DatabaseError(f"its format is version {version}")
        if self._ask("PRAGMA quick_check(1)") != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's own check")
        for sealed in self._database.execute("SELECT * FROM state").fetchall():
            records = Records.model_validate_json(unseal(*sealed)[1])
            self.state, self.tally = records.state, records.tally
        if self._ask("SELECT max(position) FROM events") and not self.tally.position:
            raise sqlite3.DatabaseError("its state is missing")
        for event, *sealed in self._database.execute("SELECT * FROM unended").fetchall():
            self.state.unended[event] = json.loads(unseal(*sealed)[1])

    @contextlib.contextmanager
    def _changing(self, state: OutboxState) -> Iterator[tuple[OutboxState, Tally]]:
        state, tally, execute = state.draft(), self.tally.draft(), self._database.execute
        with self._database:
            execute("DELETE FROM notices WHERE position <= ?", (tally.delivered[Queue.NOTICES],))
            self._database.executemany("DELETE FROM pictures WHERE position = ?", [(gone,) for gone in self._gone])
            yield state, tally
            for event in {*self.state.unended, *state.unended}:
                if (end := state.unended.get(event)) != self.state.unended.get(event):
                    execute("DELETE FROM unended WHERE event = ?", (event,))
                    if end:
                        execute("INSERT INTO unended VALUES (?, ?, ?, ?)", (event, *seal(UNENDED, to_json(end))))
            sealed = seal(STATE, to_json({"schema": FORMAT_VERSION, "state": state, "tally": tally}))
            for table in ("state", "spare_state"):
                execute(f"REPLACE INTO {table} (rowid, label, payload, crc) VALUES (1, ?, ?, ?)", sealed)
        self.state, self.tally, self._gone = state, tally, set()

    def _pass_over_pictures(self, condition: str, value: int) -> Counter[Kind]:
        rows = self._database.execute(f"SELECT position, kind FROM pictures WHERE {condition}", (value,))
        found = {position: Kind(kind) for position, kind in rows if position not in self._gone}
        tally = self.tally.draft()
        tally.waiting.subtract(found.values())
        self.tally, self._gone = tally, self._gone | found.keys()
        return Counter(found.values())

    def _keep_within(self, quota_bytes: float, state: OutboxState, tally: Tally) -> None:
        """Pictures go first, but keep half of the quota, or a long history would leave new alerts without any."""
        crowding = _PICTURES if self._ask("SELECT total(length(payload)) FROM pictures") > quota_bytes / 2 else []
        while self.used_bytes > quota_bytes and (
            self._drop_least(crowding, state, tally)
            or self._drop_delivered(tally)
            or self._drop_least(Kind, state, tally)
        ):
            pass

    def _drop_delivered(self, tally: Tally) -> bool:
        query = "DELETE FROM events WHERE position IN (SELECT position FROM events WHERE position <= ? LIMIT 4)"
        return self._database.execute(query, (tally.delivered[Queue.EVENTS],)).rowcount > 0

    def _drop_least(self, kinds: Iterable[Kind], state: OutboxState, tally: Tally) -> bool:
        for kind in (kind for kind in kinds if tally.waiting[kind] > 0):
            oldest = f"SELECT min(position) FROM {kind.queue.value} WHERE kind = ? AND position > ?"
            query = f"DELETE FROM {kind.queue.value} WHERE position = ({oldest})"
            if self._database.execute(query, (kind, tally.delivered[kind.queue])).rowcount:
                tally.waiting[kind] -= 1
                state.count_dropped({kind: 1})
                return True
        return False

    def _blank_free_pages(self, more_pages: int) -> None:
        """Fill them, and so many more, with zeros. SQLite journals no free page, so a full disk allows it."""
        with self._database:
            while (pages := min(self._ask("PRAGMA freelist_count") + more_pages, _MOST_BALLAST_PAGES)) > 0:
                zeros = pages * (PAGE_BYTES - 4) + _FIELD_BYTES  # each page starts with the number of the next
                self._database.execute("INSERT INTO ballast VALUES (zeroblob(?))", (zeros,))
                more_pages = 0
        with self._database:
            self._database.execute("DELETE FROM ballast")

    def _blank_journal(self) -> None:
        with self._journal.open("r+b") as journal:
            journal.write(bytes(_JOURNAL_BYTES))
            journal.flush()
            os.fsync(journal.fileno())

    def _ask(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]


def seal(label: str, payload: bytes) -> tuple[bytes, bytes, int]:
    return label.encode(), payload, zlib.crc32(payload, zlib.crc32(label.encode()))


def unseal(label: object, payload: object, crc: object) -> tuple[str, bytes]:
    if not (isinstance(label, bytes) and isinstance(payload, bytes) and crc == zlib.crc32(payload, zlib.crc32(label))):
        raise sqlite3.DatabaseError("a message fails its checksum")  # SQLite itself does not notice a flipped bit
    return label.decode(), payload


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(str(int(number)) for number in numbers)


def _message(*sealed: object) -> OutgoingMessage:
    label, payload = unseal(*sealed)
    return OutgoingMessage.of(label.partition("#")[0], payload)
