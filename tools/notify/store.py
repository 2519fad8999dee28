"""What is owed to each destination, on disk."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.notify.news import Alert, News

FORMAT_VERSION = 1
OWED_DAYS, TOLD_DAYS = 30, 7
PICTURE_QUOTA_BYTES = 200_000_000

_SPARE_PICTURE_S = 3600  # a target may enter a route's zone long after its picture came
_SCHEMA = f"""
BEGIN;
CREATE TABLE session (id TEXT);
CREATE TABLE destinations (id TEXT PRIMARY KEY) WITHOUT ROWID;
-- Once told, a row loses its body, and stays so that the same news is not owed again.
CREATE TABLE news (
    number INTEGER PRIMARY KEY, destination TEXT, device TEXT, key TEXT, received REAL, earliest REAL, body TEXT,
    UNIQUE (destination, device, key)
);
CREATE INDEX owed ON news (destination, number) WHERE body IS NOT NULL;
CREATE INDEX news_by_age ON news (received);
CREATE TABLE pictures (device TEXT, event TEXT, received REAL, jpeg BLOB, UNIQUE (device, event));
CREATE TABLE faults (device TEXT, key TEXT, text TEXT, PRIMARY KEY (device, key)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# The broker forgets a message once it is acknowledged, so it must be on the disk by then.
_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
_OWED = "FROM news INDEXED BY owed WHERE destination = ? AND body IS NOT NULL AND earliest <= ?"
_NEWS: TypeAdapter[News] = TypeAdapter(News)

Earliest = Mapping[str, float]
"""By a destination's id, the Unix time before which it must not be told."""


class Owed(NamedTuple):
    number: int
    news: News
    received: float
    has_picture: bool


class StoreError(FarwatchError):
    """The disk has failed."""


class Store:
    """Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        try:
            self._database = sqlite3.connect(path, check_same_thread=False)
            if (version := self._database.execute("PRAGMA user_version").fetchone()[0]) == 0:
                self._database.executescript(_SCHEMA)
            elif version != FORMAT_VERSION:
                raise InputError(f"{path}: its format is version {version}, from a later farwatch")
            self._database.executescript(_PRAGMAS)
        except sqlite3.Error as error:
            raise InputError(f"{path}: {error}; give another --state-dir, or move this file away") from None
        self._run("INSERT INTO session SELECT ? WHERE NOT EXISTS (SELECT 1 FROM session)", new_id()[:12])
        self.session: str = self._run("SELECT id FROM session")[0][0]
        """Names the broker's sessions that feed this store."""

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is done inside is kept, or none of it."""
        with self._lock:
            is_outermost = not self._database.in_transaction
            try:
                with self._database if is_outermost else contextlib.nullcontext():
                    if is_outermost:
                        self._database.execute("BEGIN")
                    yield
            except sqlite3.Error as error:
                raise StoreError(f"{self._path} cannot be used: {error}") from None

    def owe(self, news: News, key: str, earliest: Earliest, received: float) -> None:
        """Of the news that has one device and key, a destination is owed only the first."""
        with self.transaction():
            for destination, moment in earliest.items():
                row = destination, news.device, key, received, moment, news.model_dump_json()
                self._run("INSERT OR IGNORE INTO news VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)

    def owed(self, destination: str, now: float, most: int) -> list[Owed]:
        """The oldest first."""
        has_picture = "EXISTS (SELECT 1 FROM pictures WHERE (pictures.device, event) = (news.device, key))"
        query = f"SELECT number, body, received, {has_picture} {_OWED} ORDER BY number LIMIT ?"
        rows = self._run(query, destination, now, most)
        return [Owed(number, _NEWS.validate_json(body), received, bool(has)) for number, body, received, has in rows]

    def latest_arrival(self, destination: str, now: float) -> float:
        rows = self._run(f"SELECT received {_OWED} ORDER BY number DESC LIMIT 1", destination, now)
        return rows[0][0] if rows else 0

    def note_told(self, told: Iterable[Owed]) -> None:
        with self.transaction():
            for owed in told:
                self._run("UPDATE news SET body = NULL WHERE number = ?", owed.number)

    def settle_destinations(self, current: Collection[str], route: Callable[[News], Earliest]) -> None:
        """A URL that was put right is a new destination, so new ones inherit what is owed to those that are gone."""
        with self.transaction():
            known = {row[0] for row in self._run("SELECT id FROM destinations")}
            for gone in known.difference(current):
                query = "SELECT number, key, received, body FROM news WHERE destination = ? AND body IS NOT NULL"
                for number, key, received, body in self._run(f"{query} ORDER BY number", gone):
                    news = _NEWS.validate_json(body)
                    if heirs := {heir: moment for heir, moment in route(news).items() if heir not in known}:
                        self.owe(news, key, heirs, received)
                        self._run("DELETE FROM news WHERE number = ?", number)
            for destination in current:
                self._run("INSERT OR IGNORE INTO destinations VALUES (?)", destination)

    def add_picture(self, device: str, event: str, jpeg: bytes, received: float) -> None:
        self._run("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?)", device, event, received, jpeg)

    def picture(self, alert: Alert) -> bytes | None:
        rows = self._run("SELECT jpeg FROM pictures WHERE (device, event) = (?, ?)", alert.device, alert.event)
        return rows[0][0] if rows else None

    def told_faults(self) -> list[tuple[str, str, str]]:
        """The device, key and text of each fault that people were told of, and not yet of its end."""
        return self._run("SELECT * FROM faults")

    def note_fault(self, device: str, key: str, text: str | None) -> None:
        """With no text, it has ended."""
        if text is None:
            self._run("DELETE FROM faults WHERE (device, key) = (?, ?)", device, key)
        else:
            self._run("REPLACE INTO faults VALUES (?, ?, ?)", device, key, text)

    def prune(self, now: float) -> int:
        """Return how many notifications were given up."""
        owed = "SELECT device, key FROM news INDEXED BY owed WHERE body IS NOT NULL"
        newer_bytes = "SELECT rowid, sum(length(jpeg)) OVER (ORDER BY rowid DESC) AS bytes FROM pictures"
        with self.transaction():
            self._run("DELETE FROM news WHERE received < ? AND body IS NULL", now - TOLD_DAYS * 86400)
            given_up = self._run("DELETE FROM news WHERE received < ? RETURNING 1", now - OWED_DAYS * 86400)
            spare = now - _SPARE_PICTURE_S
            self._run(f"DELETE FROM pictures WHERE received < ? AND (device, event) NOT IN ({owed})", spare)
            over = f"SELECT max(rowid) FROM ({newer_bytes}) WHERE bytes > ?"
            self._run(f"DELETE FROM pictures WHERE rowid <= ({over})", PICTURE_QUOTA_BYTES)
        return len(given_up)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _run(self, query: str, *values: object) -> list[Any]:
        with self.transaction():
            return self._database.execute(query, values).fetchall()
