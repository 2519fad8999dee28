"""What a subscriber has had of each camera's streams, and what it still lacks."""

import contextlib
import logging
import os
import re
import sqlite3
import threading
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from farwatch.edge.config.delivery import MqttSettings

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_ROWS = 200_000
"""Of each table. Past it the oldest go."""
NO_STREAM = ""
"""Stands for the stream of a camera that names none, and so cannot resend."""

PROGRESS_TABLES = """
CREATE TABLE birth (time TEXT);
CREATE TABLE seen (device TEXT, id TEXT, UNIQUE (device, id));
CREATE TABLE known (device TEXT UNIQUE);
CREATE TABLE streams (device TEXT, stream TEXT, seq INT, UNIQUE (device, stream));
CREATE TABLE gaps (device TEXT, stream TEXT, first INT, last INT, may_be_old INT, reported INT);
CREATE INDEX gaps_by_stream ON gaps (device, stream, first);
"""


class Gap(NamedTuple):
    """The event messages from `first` to `last` have not come."""

    device: str
    stream: str
    first: int
    last: int


class OpenGap(NamedTuple):
    gap: Gap
    may_be_old: bool
    """Whether some of it may be from before the subscriber's time, and so no loss."""
    reported: bool


def state_dir_for(command: str, broker: MqttSettings) -> Path:
    """A command's default folder. The dot keeps it apart from every device's."""
    host, port = broker.address
    name = re.sub(r"[^\w.-]", "_", f"{command}.{host}-{port}")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "farwatch", name)


class Tables(Protocol):
    """A database that has `PROGRESS_TABLES`."""

    def run(self, query: str, *values: object) -> list[Any]: ...

    def transaction(self) -> contextlib.AbstractContextManager[object]: ...


class Progress:
    """Use it inside a transaction of its tables.

    Where those commit statements one by one, a crash between two can only make it ask again.
    """

    def __init__(self, tables: Tables) -> None:
        self._run = tables.run
        now = datetime.now(timezone.utc).isoformat()
        self._run("INSERT INTO birth SELECT ? WHERE NOT EXISTS (SELECT 1 FROM birth)", now)
        self.birth = datetime.fromisoformat(self._run("SELECT time FROM birth")[0][0])
        """When the subscriber first ran. What is older is not its to fetch."""

    def has_seen(self, device: str, message_id: str) -> bool:
        return bool(self._run("SELECT 1 FROM seen WHERE (device, id) = (?, ?)", device, message_id))

    def note_seen(self, device: str, message_id: str) -> None:
        self._insert("seen", device, message_id)

    def note_event(self, device: str, stream: str, seq: int, *, is_new: bool) -> None:
        if not self.close_gaps(Gap(device, stream, seq, seq)) and is_new:
            self._expect(device, stream, seq - 1)
            self._move_to(device, stream, seq)  # also backwards: a card restored from an image counts again

    def note_health(self, device: str, streams: dict[str, int], time: datetime) -> None:
        """The camera has handed the broker each of these streams, up to that `seq`."""
        for stream, seq in streams.items():
            latest = self._latest(device, stream)
            if latest is None and time < self.birth and not self._is_known(device):
                self._move_to(device, stream, seq)
            elif latest is None or seq > latest:
                self._expect(device, stream, seq)
                self._move_to(device, stream, seq)
        self._insert("known", device)

    def devices_to_ask(self) -> set[str]:
        return {device for (device,) in self._run("SELECT DISTINCT device FROM gaps WHERE stream != ?", NO_STREAM)}

    def next_to_ask(self, device: str) -> OpenGap:
        query = "SELECT * FROM gaps WHERE device = ? AND stream != ? ORDER BY rowid LIMIT 1"
        return _open_gap(self._run(query, device, NO_STREAM)[0])

    def unreported(self, within: Gap) -> list[Gap]:
        """The parts of a range that are missing, and of which nobody has been told."""
        return [
            gap._replace(first=max(gap.first, within.first), last=min(gap.last, within.last))
            for gap, _, reported in self._overlapping(within).values()
            if not reported
        ]

    def overdue(self, device: str) -> list[Gap]:
        query = "SELECT device, stream, first, last FROM gaps WHERE device = ? AND NOT (reported OR may_be_old)"
        return [Gap(*row) for row in self._run(query, device)]

    def note_reported(self, gap: Gap) -> None:
        self._run("UPDATE gaps SET reported = TRUE WHERE (device, stream, first, last) = (?, ?, ?, ?)", *gap)

    def close_gaps(self, settled: Gap) -> bool:
        """Stop lacking a range. Return whether any of it was missing."""
        overlapping = self._overlapping(settled)
        for number, (gap, *flags) in overlapping.items():
            for rest in (gap._replace(last=settled.first - 1), gap._replace(first=settled.last + 1)):
                if rest.first <= rest.last:
                    self._insert("gaps", *rest, *flags)
            self._run("DELETE FROM gaps WHERE rowid = ?", number)
        return bool(overlapping)

    def _expect(self, device: str, stream: str, last: int) -> None:
        latest = self._latest(device, stream)
        if last > (latest or 0) and not (latest is None and stream == NO_STREAM):
            may_be_old = latest is None and not self._is_known(device)
            self._insert("gaps", device, stream, (latest or 0) + 1, last, may_be_old, False)

    def _is_known(self, device: str) -> bool:
        """Once a camera's health has named its streams, any other stream is a new one."""
        return bool(self._run("SELECT 1 FROM known WHERE device = ?", device))

    def _latest(self, device: str, stream: str) -> int | None:
        rows = self._run("SELECT seq FROM streams WHERE (device, stream) = (?, ?)", device, stream)
        return rows[0][0] if rows else None

    def _move_to(self, device: str, stream: str, seq: int) -> None:
        if not self._run("UPDATE streams SET seq = ? WHERE (device, stream) = (?, ?) RETURNING 1", seq, device, stream):
            self._insert("streams", device, stream, seq)

    def _overlapping(self, within: Gap) -> dict[int, OpenGap]:
        query = "SELECT rowid, * FROM gaps WHERE (device, stream) = (?, ?) AND last >= ? AND first <= ?"
        rows = self._run(query, *within) if within.first <= within.last else []
        return {row[0]: _open_gap(row[1:]) for row in rows}

    def _insert(self, table: str, *values: object) -> None:
        query = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(values))}) RETURNING rowid"
        for (number,) in self._run(query, *values):
            self._run(f"DELETE FROM {table} WHERE rowid <= ?", number - MAX_ROWS)


class ProgressFile:
    """Tables in a file of their own. With no file, or where it fails, they are in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._database, self._lock = path, _open(None), threading.Lock()
        if path:
            try:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._database = _open(path)
            except (sqlite3.Error, OSError) as error:
                self._warn(error)

    def transaction(self) -> contextlib.AbstractContextManager[object]:
        """It only keeps other threads out."""
        return self._lock

    def run(self, query: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            self._warn(error)
            with contextlib.closing(self._database) as failed, contextlib.suppress(sqlite3.Error):
                self._database = _open(None)
                if failed.execute("PRAGMA quick_check").fetchone() == ("ok",):
                    failed.backup(self._database)
            return self._database.execute(query, values).fetchall()

    def close(self, timeout_s: float) -> None:
        """A message that is being handed over must still be noted, or the next run would repeat it."""
        if self._lock.acquire(timeout=timeout_s):
            try:
                self._database.close()
            finally:
                self._lock.release()

    def _warn(self, error: Exception) -> None:
        log.warning("%s cannot be used (%s), so the next run will not know what this one missed", self._path, error)


def _open(path: Path | None) -> sqlite3.Connection:
    database = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) == 0:
        database.executescript(f"BEGIN; {PROGRESS_TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
    elif version != FORMAT_VERSION:
        raise sqlite3.NotSupportedError(f"its format is version {version}, from a later farwatch")
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
    return database


def _open_gap(row: tuple[Any, ...]) -> OpenGap:
    return OpenGap(Gap(*row[:4]), bool(row[4]), bool(row[5]))
