"""Queued messages and a few counters in one SQLite database, on disk or in memory."""

import contextlib
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE queue (position INTEGER PRIMARY KEY AUTOINCREMENT, lane INT, kind INT, topic BLOB, payload BLOB, crc INT);
CREATE INDEX queue_by_lane ON queue (lane, position);
CREATE INDEX queue_by_kind ON queue (kind, position);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INT) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# A journal that persists keeps its space, so delivered messages can still be deleted on a full disk.
_PRAGMAS = """
PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 262144; PRAGMA synchronous = FULL;
PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;
"""
_SELECT = "SELECT position, kind, topic, payload, crc FROM queue"


class Lane(IntEnum):
    """Each lane is delivered in order, and none waits for another."""

    EVENTS = 0
    NOTICES = 1
    PICTURES = 2


class Kind(IntEnum):
    """In the order in which they are dropped."""

    PICTURE = 0
    UPDATE = 1
    NOTICE = 2
    END = 3
    START = 4

    @property
    def lane(self) -> Lane:
        return {Kind.PICTURE: Lane.PICTURES, Kind.NOTICE: Lane.NOTICES}.get(self, Lane.EVENTS)


class OutgoingMessage(NamedTuple):
    kind: Kind
    topic: str
    """The levels under the device's own."""
    payload: bytes


class Queued(NamedTuple):
    store: "Store"
    position: int
    letter: OutgoingMessage


class Store:
    """Raises `sqlite3.Error`, of exactly the class `DatabaseError` for damage. One thread at a time may use it."""

    def __init__(self, path: Path | None = None) -> None:
        self._delivered = dict.fromkeys(Lane, 0)  # remembered here too, for a disk on which nothing can be deleted
        self._depths: dict[Lane, int] = {}
        self._database = database = sqlite3.connect(path or ":memory:", timeout=0.2, check_same_thread=False)
        try:
            database.executescript(_PRAGMAS)
            version = self._ask("PRAGMA user_version")
            if version == 0:
                database.executescript(_SCHEMA)
            elif version != FORMAT_VERSION:
                raise sqlite3.NotSupportedError(f"its format is version {version}, from a later farwatch")
            if self._ask("PRAGMA quick_check(1)") != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's own check")
            self.counters: dict[str, int] = dict(database.execute("SELECT name, value FROM counters"))
        except sqlite3.Error:
            database.close()
            raise

    def add(self, letters: Iterable[OutgoingMessage], counters: Mapping[str, int], quota_bytes: float) -> Counter[Kind]:
        """Write letters and counters together or not at all. Return what was dropped to stay within the quota."""
        rows = ((kind.lane, kind, topic.encode(), data, _crc(topic.encode(), data)) for kind, topic, data in letters)
        dropped = Counter[Kind]()
        with self._transaction():
            self._database.executemany("INSERT INTO queue VALUES (NULL, ?, ?, ?, ?, ?)", rows)
            self._database.executemany("REPLACE INTO counters VALUES (?, ?)", counters.items())
            while self._used_bytes() > quota_bytes:
                least = self._database.execute("SELECT position, kind FROM queue ORDER BY kind, position").fetchone()
                if least is None:
                    break
                self._database.execute("DELETE FROM queue WHERE position = ?", least[:1])
                dropped[Kind(least[1])] += 1
        return dropped

    def head(self, lane: Lane, count: int = -1) -> list[Queued]:
        """The oldest letters of a lane. By default, all."""
        query = f"{_SELECT} WHERE lane = ? AND position > ? ORDER BY position LIMIT ?"
        rows = self._database.execute(query, (lane, self._delivered[lane], count)).fetchall()
        return [Queued(self, row[0], _letter(row)) for row in rows]

    def remove_through(self, lane: Lane, position: int) -> None:
        self._delivered[lane] = position
        with self._transaction():
            self._database.execute("DELETE FROM queue WHERE lane = ? AND position <= ?", (lane, position))

    def drop_pictures(self) -> int:
        with self._transaction():
            return self._database.execute("DELETE FROM queue WHERE kind = ?", (Kind.PICTURE,)).rowcount

    def depth(self, lane: Lane) -> int:
        if lane not in self._depths:
            query = "SELECT count(*) FROM queue WHERE lane = ? AND position > ?"
            self._depths[lane] = self._ask(query, lane, self._delivered[lane])
        return self._depths[lane]

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._depths.clear()
        try:
            yield
            self._database.commit()
        finally:
            self._database.rollback()

    def _used_bytes(self) -> int:
        pages = self._ask("PRAGMA page_count") - self._ask("PRAGMA freelist_count")
        return int(pages * self._ask("PRAGMA page_size"))

    def _ask(self, query: str, *values: int) -> Any:
        return self._database.execute(query, values).fetchone()[0]


def salvage(path: Path) -> tuple[list[OutgoingMessage], dict[str, int]]:
    """What a damaged database still yields of its counters, and of its events and notices, in order."""
    letters: dict[int, OutgoingMessage] = {}
    counters: dict[str, int] = {}
    with contextlib.closing(sqlite3.connect(path)) as database:
        with contextlib.suppress(sqlite3.Error, UnicodeError):
            counters = dict(database.execute("SELECT name, value FROM counters WHERE typeof(value) = 'integer'"))
        for direction in ("ASC", "DESC"):  # up to the damage from each end
            with contextlib.suppress(sqlite3.Error, UnicodeError):
                for row in database.execute(f"{_SELECT} NOT INDEXED WHERE kind > 0 ORDER BY position {direction}"):
                    with contextlib.suppress(sqlite3.DatabaseError):
                        letters[row[0]] = _letter(row)
    return [letters[position] for position in sorted(letters)], counters


def _letter(row: tuple[Any, ...]) -> OutgoingMessage:
    _, kind, topic, payload, crc = row
    if not (
        isinstance(topic, bytes) and isinstance(payload, bytes) and kind in [*Kind] and crc == _crc(topic, payload)
    ):
        raise sqlite3.DatabaseError("a message fails its checksum")  # SQLite itself does not notice a flipped bit
    return OutgoingMessage(Kind(kind), topic.decode(), payload)


def _crc(topic: bytes, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(topic))
