"""Alerts, notices, gaps and pictures in one SQLite file, within a quota."""

import contextlib
import json
import math
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from farwatch.edge.protocol.events import MarkedEvent, Notice
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.console.alerts import Alert, fold
from farwatch.tools.console.database import open_database, unusable
from farwatch.tools.console.filters import MOST_ENTRIES, Filter, Mark
from farwatch.tools.subscriber.progress import NO_STREAM, Gap

MAX_PICTURES_PER_ALERT = 32

_LONGEST_NOTICE = 2000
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
_COLUMNS = "number, device, kind, name, time, mark, body"


class Tally(NamedTuple):
    """Of one camera's alerts."""

    first: float
    false: int
    unreviewed: int


class History:
    """Safe to share between threads. Writing raises `sqlite3.Error` if the disk fails."""

    def __init__(self, path: Path, quota_mb: float, *, durable: bool = True) -> None:
        self.changes = 0
        """Rises with each change, so that a page can tell when to ask again."""
        self._quota_bytes, self._lock = quota_mb * 1e6, threading.Lock()
        self._database = open_database(path, [_VERSION_1, _VERSION_2])
        try:
            # The broker forgets a message once it is acknowledged, so it must be on the disk by then.
            self._ask(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            self.session: str = self._ask("SELECT id FROM session")
            """Names the broker's sessions that feed this history."""
            self._picture_bytes: int = self._ask("SELECT total(length(content)) FROM pictures")
            with self._writing():  # the quota may have been lowered
                pass
        except sqlite3.Error as error:
            raise unusable(path, error) from None

    def add_event(self, message: MarkedEvent, received: float) -> None:
        device, when = message.device, message.when(received)
        with self._writing():
            known = self._database.execute(
                "SELECT number, body FROM entries WHERE (device, kind, name) = (?, 'alert', ?)", (device, message.event)
            ).fetchone()
            if known and self._ask("SELECT 1 FROM seen WHERE (entry, id) = (?, ?)", known[0], message.id):
                return
            self._fill_gap(message)
            alert = fold(Alert.model_validate_json(known[1]) if known else None, message, when)
            number, started = self._database.execute(
                "INSERT INTO entries (device, kind, name, time, body, placed) VALUES (?, 'alert', ?, ?, ?, ?) "
                "ON CONFLICT (device, kind, name) DO UPDATE "
                "SET time = min(time, excluded.time), body = excluded.body, placed = excluded.placed "
                "RETURNING number, time",
                (device, message.event, when, alert.model_dump_json(), alert.latest.position is not None),
            ).fetchone()
            self._ask("INSERT INTO seen VALUES (?, ?)", number, message.id)
            self._database.executemany("REPLACE INTO zones VALUES (?, ?)", [(number, zone) for zone in alert.zones])
            self._ask(
                "INSERT INTO devices (device, last_alert) VALUES (?, ?) ON CONFLICT (device) "
                "DO UPDATE SET last_alert = max(last_alert, excluded.last_alert)",
                device,
                started,
            )

    def add_gap(self, gap: Gap, noticed: float) -> None:
        """It shows until its messages come after all."""
        with self._writing():
            self._add_gap(gap, noticed)

    def add_notice(self, notice: Notice, received: float) -> None:
        with self._writing():
            body = {"text": notice.text[:_LONGEST_NOTICE], "camera_time": notice.time.timestamp()}
            self._add(notice.device, "notice", notice.id, notice.when(received), body)

    def add_picture(self, device: str, event: str, kind: str, frame: int, content: bytes) -> None:
        """A picture travels apart from its event, and may come first."""
        with self._writing():
            kept = self._ask("SELECT count(*) FROM pictures WHERE (device, event) = (?, ?)", device, event)
            if kept < MAX_PICTURES_PER_ALERT or kind == "clip":
                row = device, event, kind, frame, content
                added = self._database.execute("INSERT OR IGNORE INTO pictures VALUES (NULL, ?, ?, ?, ?, ?)", row)
                self._picture_bytes += added.rowcount * len(content)

    def mark(self, number: int, mark: Mark | None) -> bool:
        """Return whether there is such an alert."""
        with self._writing():
            query = "UPDATE entries SET mark = ? WHERE (number, kind) = (?, 'alert')"
            return bool(self._database.execute(query, (mark, number)).rowcount)

    def entries(self, wanted: Filter) -> list[dict[str, Any]]:
        """Newest first."""
        return self._entries(*wanted.sql())

    def every_alert(self, wanted: Filter) -> Iterator[dict[str, Any]]:
        """Newest first, with no limit. New alerts can be filed meanwhile."""
        where, values = wanted.model_copy(update={"kind": "alert", "limit": MOST_ENTRIES}).sql()
        last: dict[str, Any] = {"time": math.inf, "number": 0}
        while page := self._entries(f"{where} AND (time, number) < (:time, :number)", last | values):
            yield from page
            last = {key: page[-1][key] for key in last}

    def tallies(self, since: float, device: str | None = None) -> dict[str, Tally]:
        own = "FROM entries WHERE device = devices.device AND kind = 'alert'"
        count = f"SELECT count(*) {own} AND time >= :since AND mark IS"
        query = (
            f"SELECT device, (SELECT time {own} ORDER BY time LIMIT 1) AS first, ({count} 'false'), ({count} NULL) "
            "FROM devices WHERE first NOTNULL AND device = coalesce(:device, device)"
        )
        with self._lock:
            rows = self._database.execute(query, {"since": since, "device": device})
            return {name: Tally(*figures) for name, *figures in rows}

    def newest(self) -> int:
        """The number of the entry that was filed last."""
        with self._lock:
            return self._ask("SELECT max(number) FROM entries") or 0

    def picture(self, number: int) -> bytes | None:
        with self._lock:
            content: bytes | None = self._ask("SELECT content FROM pictures WHERE number = ?", number)
        return content

    def last_alerts(self) -> dict[str, float]:
        with self._lock:
            return dict(self._database.execute("SELECT device, last_alert FROM devices"))

    def zone_names(self) -> list[str]:
        with self._lock:
            return [zone for (zone,) in self._database.execute("SELECT DISTINCT zone FROM zones ORDER BY 1 LIMIT 2000")]

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _entries(self, where: str, values: dict[str, Any]) -> list[dict[str, Any]]:
        query = f"SELECT {_COLUMNS} FROM entries WHERE {where} ORDER BY time DESC, number DESC LIMIT :limit"
        with self._lock:
            return [
                {"number": number, "device": device, "kind": kind, "time": time}
                | json.loads(body)
                | ({"mark": mark} | self._pictures_of(device, name) if kind == "alert" else {})
                for number, device, kind, name, time, mark, body in self._database.execute(query, values).fetchall()
            ]

    def _pictures_of(self, device: str, event: str) -> dict[str, Any]:
        query = "SELECT kind, number FROM pictures WHERE (device, event) = (?, ?) ORDER BY frame"
        found = self._database.execute(query, (device, event)).fetchall()
        return {
            "snapshot": next((number for kind, number in found if kind == "snapshot"), None),
            "clip": next((number for kind, number in found if kind == "clip"), None),
            "crops": [number for kind, number in found if kind == "crop"],
        }

    def _fill_gap(self, message: MarkedEvent) -> None:
        query = "SELECT number, time, body FROM entries WHERE (device, kind) = (?, 'gap')"
        for number, when, body in self._database.execute(query, (message.device,)).fetchall():
            gap = Gap(message.device, **{"stream": NO_STREAM} | json.loads(body))
            # Without a stream, a message that is newer than the gap is from a camera that counts afresh.
            belongs = gap.stream == (message.stream or NO_STREAM) and (message.stream or message.when(when + 1) <= when)
            if belongs and gap.first <= message.seq <= gap.last:
                self._ask("DELETE FROM entries WHERE number = ?", number)
                self._add_gap(gap._replace(last=message.seq - 1), when)
                self._add_gap(gap._replace(first=message.seq + 1), when)

    def _add_gap(self, gap: Gap, when: float) -> None:
        if gap.first <= gap.last:
            self._add(gap.device, "gap", new_id(), when, {"stream": gap.stream, "first": gap.first, "last": gap.last})

    def _add(self, device: str, kind: str, name: str, when: float, body: dict[str, Any]) -> None:
        row = device, kind, name, when, json.dumps(body)
        self._ask("INSERT OR IGNORE INTO entries (device, kind, name, time, body) VALUES (?, ?, ?, ?, ?)", *row)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            picture_bytes = self._picture_bytes
            try:
                with self._database:
                    yield
                    while self._used_bytes() > self._quota_bytes and self._drop_oldest():
                        pass
            except sqlite3.Error:
                self._picture_bytes = picture_bytes
                raise
            self.changes += 1

    def _drop_oldest(self) -> bool:
        """Pictures go first, but keep half of the quota, or a long history would leave new alerts without any."""
        oldest = self._database.execute("SELECT number, device FROM entries ORDER BY number LIMIT 1").fetchone()
        if oldest and self._picture_bytes <= self._quota_bytes / 2:
            self._ask("DELETE FROM entries WHERE number = ?", oldest[0])
            if not self._ask("SELECT 1 FROM entries WHERE device = ?", oldest[1]):
                self._ask("DELETE FROM devices WHERE device = ?", oldest[1])
            return True
        size = self._ask(
            "DELETE FROM pictures WHERE number = (SELECT min(number) FROM pictures) RETURNING length(content)"
        )
        self._picture_bytes -= size or 0
        return size is not None

    def _used_bytes(self) -> int:
        pages = self._ask("PRAGMA page_count") - self._ask("PRAGMA freelist_count")
        return int(pages * self._ask("PRAGMA page_size"))

    def _ask(self, query: str, *values: object) -> Any:
        """The first value of the first row, if any."""
        row = self._database.execute(query, values).fetchone()
        return row and row[0]
