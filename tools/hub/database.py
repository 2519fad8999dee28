"""The hub's one SQLite file, and its tables."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from farwatch.edge.errors import FarwatchError, InputError
from farwatch.tools.hub.alert import incident_id
from farwatch.tools.subscriber.progress import PROGRESS_TABLES

FILE_NAME = "history.sqlite"

_VERSION_1 = """
CREATE TABLE session (id TEXT);
INSERT INTO session VALUES (lower(hex(randomblob(10))));
CREATE TABLE entries (
    number INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT, kind TEXT, name TEXT, time REAL, body TEXT,
    UNIQUE (device, kind, name)
);
CREATE INDEX entries_by_time ON entries (time);
CREATE INDEX entries_by_device ON entries (device, time);
CREATE TABLE zones (entry INT REFERENCES entries ON DELETE CASCADE, zone TEXT, PRIMARY KEY (entry, zone)) WITHOUT ROWID;
CREATE INDEX zones_by_name ON zones (zone);
CREATE TABLE seen (entry INT REFERENCES entries ON DELETE CASCADE, id TEXT, PRIMARY KEY (entry, id)) WITHOUT ROWID;
CREATE TABLE devices (device TEXT PRIMARY KEY, seq INT, last_alert REAL) WITHOUT ROWID;
CREATE TABLE pictures (
    number INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT, event TEXT, kind TEXT, frame INT, jpeg BLOB,
    UNIQUE (device, event, kind, frame)
)
"""
# An entry's body is large, so an index holds all that a filter or a tally reads.
_VERSION_2 = """
ALTER TABLE entries ADD COLUMN mark TEXT;
ALTER TABLE entries ADD COLUMN placed INT;
ALTER TABLE pictures RENAME COLUMN jpeg TO content;
DROP INDEX entries_by_time;
DROP INDEX entries_by_device;
CREATE INDEX entries_by_time ON entries (time, number, kind, mark, placed);
CREATE INDEX entries_by_device ON entries (device, time, number, kind, mark, placed);
CREATE INDEX entries_by_mark ON entries (device, kind, mark, time);
CREATE INDEX entries_by_name ON entries (name)
"""
_VERSION_3 = f"""
DROP TABLE seen;
{PROGRESS_TABLES}
CREATE TABLE cameras (device TEXT PRIMARY KEY, body TEXT);

-- The client ids of the broker's sessions. Retired ones are emptied into the history, and then given up.
CREATE TABLE sessions (alerts TEXT PRIMARY KEY, pictures TEXT, is_retired INT DEFAULT FALSE);
INSERT INTO sessions (alerts, pictures)
    SELECT 'farwatch-console-' || id || '-alerts', 'farwatch-console-' || id || '-pictures' FROM session;
DROP TABLE session;

ALTER TABLE entries ADD COLUMN level TEXT;
ALTER TABLE entries ADD COLUMN label TEXT;
ALTER TABLE entries ADD COLUMN is_label_corrected INT DEFAULT FALSE;
ALTER TABLE entries ADD COLUMN incident TEXT;
ALTER TABLE entries ADD COLUMN held_since REAL;  -- while it waits for a label
ALTER TABLE entries ADD COLUMN held_time REAL;  -- of the message that began the wait
UPDATE entries SET level = 'confirmed', label = 'unknown', incident = incident_id(device, name) WHERE kind = 'alert';
DROP INDEX entries_by_time;
DROP INDEX entries_by_device;
CREATE INDEX entries_by_time ON entries (time, number, kind, mark, placed, level, label);
CREATE INDEX entries_by_device ON entries (device, time, number, kind, mark, placed, level, label);
DROP INDEX entries_by_mark;
CREATE INDEX entries_by_mark ON entries (device, kind, mark, time, level, label);
CREATE INDEX entries_by_arrival ON entries (number, device, time, kind, mark, level, label, incident);
CREATE INDEX entries_by_incident ON entries (incident, number, mark, label, level, time);
CREATE INDEX held ON entries (held_since) WHERE held_since NOTNULL;
CREATE TABLE unlabelled (picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE);

CREATE TABLE totals AS SELECT total(length(content)) AS picture_bytes FROM pictures;
CREATE TRIGGER picture_added AFTER INSERT ON pictures
    BEGIN UPDATE totals SET picture_bytes = picture_bytes + length(new.content); END;
CREATE TRIGGER picture_deleted AFTER DELETE ON pictures
    BEGIN UPDATE totals SET picture_bytes = picture_bytes - length(old.content); END;
CREATE TRIGGER picture_changed AFTER UPDATE ON pictures
    BEGIN UPDATE totals SET picture_bytes = picture_bytes + length(new.content) - length(old.content); END;
CREATE TABLE masking (device TEXT PRIMARY KEY, body TEXT);
CREATE TABLE logouts (login TEXT PRIMARY KEY, time REAL) WITHOUT ROWID;

-- Only open incidents. Each route has its own, and the hub's are those of the route ''.
CREATE TABLE incidents (route TEXT, id TEXT, device TEXT, heard REAL, body TEXT, PRIMARY KEY (route, id));
CREATE INDEX incidents_by_device ON incidents (route, device);
CREATE TABLE members (
    route TEXT, device TEXT, event TEXT, incident TEXT, heard REAL, moved REAL, latitude REAL,
    is_told INT, is_anchor INT, body TEXT, PRIMARY KEY (route, device, event)
);
CREATE INDEX members_by_time ON members (route, moved, device, latitude, incident);
CREATE INDEX anchors ON members (route, device, incident) WHERE is_anchor;

CREATE TABLE destinations (id TEXT PRIMARY KEY) WITHOUT ROWID;
-- Once told, a row loses its body, and stays so that the same news is not owed again.
CREATE TABLE news (
    number INTEGER PRIMARY KEY, destination TEXT, device TEXT, key TEXT, received REAL, earliest REAL,
    queue TEXT, event TEXT, body TEXT, UNIQUE (destination, device, key)
);
CREATE INDEX owed ON news (destination, number, earliest) WHERE body NOTNULL;
CREATE INDEX queued ON news (destination, queue, number, earliest) WHERE body NOTNULL;
CREATE INDEX news_by_age ON news (received);
CREATE TABLE sent (destination TEXT, queue TEXT, time REAL);
CREATE TABLE faults (device TEXT, key TEXT, text TEXT, PRIMARY KEY (device, key)) WITHOUT ROWID;
CREATE TABLE frigate_events (destination TEXT, incident TEXT, device TEXT, label TEXT, id TEXT)
"""
_VERSIONS = _VERSION_1, _VERSION_2, _VERSION_3


class DatabaseError(FarwatchError):
    """The disk has failed."""


class Database:
    """Safe to share between threads. A statement outside a transaction is kept at once."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self._path, self._lock = path, threading.RLock()
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._connection.create_function("incident_id", 2, incident_id)
            # The folder may be open to other users. SQLite gives its side files the mode of the first.
            for file in path.parent.glob(f"{path.name}*"):
                with contextlib.suppress(PermissionError):  # FAT has no modes
                    file.chmod(0o600)
            self._upgrade()
            self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")
            self._connection.execute("PRAGMA secure_delete = FAST")
            # The broker forgets a message once it is acknowledged, so it must be on the disk by then.
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        except sqlite3.Error as error:
            raise unusable(path, error) from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is done inside is kept, or none of it. One inside another is a part of that."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN")
            try:
                yield
                self.run("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.run("ROLLBACK")

    def run(self, query: str, *values: object, **named: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(query, named or values).fetchall()
            except sqlite3.Error as error:
                raise DatabaseError(f"{self._path} cannot be used: {error}") from error

    def value(self, query: str, *values: object) -> Any:
        """The first value of the first row, if any."""
        rows = self.run(query, *values)
        return rows[0][0] if rows else None

    def wipe_log(self) -> None:
        """The write-ahead log may still hold what was deleted or overwritten."""
        self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _upgrade(self) -> None:
        """Each version's script runs whole or not at all."""
        (found,) = self._connection.execute("PRAGMA user_version").fetchone()
        if found > len(_VERSIONS):
            raise from_later_version(self._path, found)
        if not found:
            self._connection.execute("PRAGMA auto_vacuum = FULL")
        for version, script in enumerate(_VERSIONS[found:], found + 1):
            self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT;")


def unusable(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: {cause}; give another --state-dir, or move this file away")


def from_later_version(path: Path, version: int) -> InputError:
    return InputError(f"{path}: its format is version {version}, from a later farwatch")
