"""Events, notices, gaps and pictures, within a quota. An event's entry has the kind `alert`."""

import contextlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from farwatch.edge.protocol.events import MarkedEvent, Notice
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.hub.alert import incident_id
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.filters import IS_CERTAIN, MOST_ENTRIES, HistoryFilter, Mark
from farwatch.tools.hub.records import EventRecord, FiledEvent, SnapshotFacts, fold
from farwatch.tools.identify.labels import UNKNOWN, Label
from farwatch.tools.subscriber.progress import NO_STREAM, Gap

DEFAULT_QUOTA_MB = 1000
MAX_PICTURES_PER_EVENT = 32

_LONGEST_NOTICE = 2000
_COLUMNS = "number, device, kind, name, time, body, mark, level, label, incident"
_EVENT = "(device, kind, name) = (?, 'alert', ?)"


class MarkCounts(NamedTuple):
    """Of one camera's confirmed or labelled events."""

    first: float
    false: int
    unreviewed: int


class Snapshot(NamedTuple):
    jpeg: bytes
    facts: SnapshotFacts


class History:
    """Safe to share between threads."""

    def __init__(self, database: Database, quota_mb: float = DEFAULT_QUOTA_MB) -> None:
        self.changes = 0
        """Rises with each change, so that a page can tell when to ask again."""
        self._database, self._quota_bytes = database, quota_mb * 1e6
        self._run, self._ask = database.run, database.value
        with self._writing():  # the quota may have been lowered
            pass

    def add_event(self, message: MarkedEvent, received: float, *, hold: bool = False) -> FiledEvent | None:
        """With `hold`, an event with no label waits for `set_label` or `release` when it is new, and when it is
        confirmed, which brings a better close-up. While it waits, this returns None."""
        device, name, when = message.device, message.event, message.when(received)
        with self._writing():
            known = self._ask(f"SELECT body FROM entries WHERE {_EVENT}", device, name)
            self._fill_gap(message)
            before = EventRecord.model_validate_json(known) if known else None
            record = fold(before, message, when)
            if not known:
                record = record.model_copy(update={"received": received})
            ((number, started, label, held_since),) = self._run(
                "INSERT INTO entries (device, kind, name, time, body, placed, level, label, incident) "
                "VALUES (?, 'alert', ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (device, kind, name) DO UPDATE SET "
                "time = min(time, excluded.time), body = excluded.body, placed = excluded.placed, "
                "level = excluded.level RETURNING number, time, label, held_since",
                *(device, name, when, record.model_dump_json(), record.latest.position is not None),
                *(record.level, UNKNOWN, incident_id(device, name)),
            )
            if hold and label == UNKNOWN and (before is None or before.level != record.level):
                held_since = received
                self._run("UPDATE entries SET held_since = ?, held_time = ? WHERE number = ?", held_since, when, number)
            for zone in record.zones:
                self._run("INSERT OR IGNORE INTO zones VALUES (?, ?)", number, zone)
            self._run(
                "INSERT INTO devices (device, last_alert) VALUES (?, ?) ON CONFLICT (device) "
                "DO UPDATE SET last_alert = excluded.last_alert WHERE last_alert < excluded.last_alert",
                device,
                started,
            )
        return FiledEvent(device, name, label, record.zones, record.updated, record) if held_since is None else None

    def set_label(self, device: str, event: str, label: Label) -> FiledEvent | None:
        """Return the event, if that is a change. A label that a person has corrected stays."""
        with self._writing():
            query = f"UPDATE entries SET label = ? WHERE {_EVENT} AND label != ? AND NOT is_label_corrected"
            number = self._ask(f"{query} RETURNING number", label, device, event, label)
            return self._released(number) if number else None

    def held_since(self) -> float | None:
        """When the event that has waited longest for its label came."""
        since: float | None = self._ask("SELECT min(held_since) FROM entries WHERE held_since NOTNULL")
        return since

    def release(self, now: float, wait_s: float) -> list[FiledEvent]:
        """End the wait of the events that have waited so long, or whose wait a change of the clock has upset."""
        query = "SELECT number FROM entries INDEXED BY held WHERE held_since NOTNULL AND abs(? - held_since) >= ?"
        with self._database.transaction():
            return [self._released(number) for (number,) in self._run(query, now, wait_s)]

    def set_incident(self, device: str, event: str, incident: str) -> None:
        with self._writing():
            query = f"UPDATE entries SET incident = ? WHERE {_EVENT} AND incident != ?"
            self._run(query, incident, device, event, incident)

    def add_gap(self, gap: Gap, noticed: float) -> None:
        """It shows until its messages come after all."""
        with self._writing():
            self._add_gap(gap, noticed)

    def add_notice(self, notice: Notice, received: float) -> None:
        with self._writing():
            body = {"text": notice.text[:_LONGEST_NOTICE], "camera_time": notice.time.timestamp()}
            self._add(notice.device, "notice", notice.id, notice.when(received), body)

    def add_picture(self, device: str, event: str, kind: str, frame: int, content: bytes) -> int | None:
        """A picture travels apart from its event, and may come first. Return its number, if it is new and kept."""
        number: int | None = None
        with self._writing():
            kept = self._ask("SELECT count(*) FROM pictures WHERE (device, event) = (?, ?)", device, event)
            if kept < MAX_PICTURES_PER_EVENT or kind == "clip":
                query = "INSERT OR IGNORE INTO pictures VALUES (NULL, ?, ?, ?, ?, ?) RETURNING number"
                number = self._ask(query, device, event, kind, frame, content)
        return number

    def mark(self, number: int, mark: Mark | None) -> bool:
        """Return whether there is such an event."""
        with self._writing():
            query = "UPDATE entries SET mark = ? WHERE (number, kind) = (?, 'alert') RETURNING 1"
            return bool(self._run(query, mark, number))

    def mark_all(self, marks: Mapping[int, Mark | None]) -> None:
        with self._database.transaction():
            for number, mark in marks.items():
                self.mark(number, mark)

    def correct_labels(self, numbers: Iterable[int], label: Label) -> None:
        query = "UPDATE entries SET label = ?, is_label_corrected = TRUE WHERE (number, kind) = (?, 'alert')"
        with self._writing():
            for number in numbers:
                self._run(query, label, number)

    def replace_picture(self, number: int, content: bytes | None) -> None:
        """None deletes it."""
        with self._writing():
            if content is None:
                self._run("DELETE FROM pictures WHERE number = ?", number)
            else:
                self._run("UPDATE pictures SET content = ? WHERE number = ?", content, number)

    def delete_pictures(self, number: int) -> None:
        """Of the event that has this number."""
        event = "SELECT device, name FROM entries WHERE (number, kind) = (?, 'alert')"
        with self._writing():
            self._run(f"DELETE FROM pictures WHERE (device, event) = ({event})", number)
        self._database.wipe_log()

    def entries(self, wanted: HistoryFilter) -> list[dict[str, Any]]:
        """Newest first."""
        return self._entries(*wanted.sql())

    def every_alert(self, wanted: HistoryFilter) -> Iterator[dict[str, Any]]:
        """Newest first, with no limit. New events can be filed meanwhile."""
        where, values = wanted.model_copy(update={"kind": "alert", "limit": MOST_ENTRIES}).sql()
        last: dict[str, Any] = {"time": math.inf, "number": 0}
        while page := self._entries(f"{where} AND (time, number) < (:time, :number)", last | values):
            yield from page
            last = {key: page[-1][key] for key in last}

    def tallies(self, since: float, device: str | None = None) -> dict[str, MarkCounts]:
        own = "FROM entries WHERE device = devices.device AND kind = 'alert'"
        count = f"SELECT count(*) {own} AND time >= :since AND {IS_CERTAIN} AND mark IS"
        query = (
            f"SELECT device, (SELECT time {own} ORDER BY time LIMIT 1) AS first, ({count} 'false'), ({count} NULL) "
            "FROM devices WHERE first NOTNULL AND device = coalesce(:device, device)"
        )
        return {name: MarkCounts(*figures) for name, *figures in self._run(query, since=since, device=device)}

    def picture(self, number: int) -> bytes | None:
        content: bytes | None = self._ask("SELECT content FROM pictures WHERE number = ?", number)
        return content

    def snapshot(self, device: str, event: str) -> Snapshot | None:
        """The event's latest."""
        query = "SELECT content, frame FROM pictures WHERE (device, event, kind) = (?, ?, 'snapshot')"
        rows = self._run(f"{query} ORDER BY frame DESC LIMIT 1", device, event)
        if not rows:
            return None
        jpeg, frame = rows[0]
        record = self.record(device, event)
        return Snapshot(jpeg, record.snapshot_at(frame) if record else SnapshotFacts(None, None))

    def record(self, device: str, event: str) -> EventRecord | None:
        body = self._ask(f"SELECT body FROM entries WHERE {_EVENT}", device, event)
        return EventRecord.model_validate_json(body) if body else None

    def clip(self, device: str, event: str) -> bytes | None:
        query = "SELECT content FROM pictures WHERE (device, event, kind) = (?, ?, 'clip')"
        content: bytes | None = self._ask(query, device, event)
        return content

    def last_alerts(self) -> dict[str, float]:
        return dict(self._run("SELECT device, last_alert FROM devices"))

    def zone_names(self) -> list[str]:
        return [zone for (zone,) in self._run("SELECT DISTINCT zone FROM zones ORDER BY 1 LIMIT 2000")]

    def _released(self, number: int) -> FiledEvent:
        query = "SELECT device, name, label, held_time, body FROM entries WHERE number = ?"
        device, name, label, held_time, body = self._run(query, number)[0]
        record = EventRecord.model_validate_json(body)
        self._run("UPDATE entries SET held_since = NULL, held_time = NULL WHERE number = ?", number)
        return FiledEvent(device, name, label, record.zones, held_time or record.updated, record)

    def _entries(self, where: str, values: dict[str, Any]) -> list[dict[str, Any]]:
        query = f"SELECT {_COLUMNS} FROM entries WHERE {where} ORDER BY time DESC, number DESC LIMIT :limit"
        entries = []
        for number, device, kind, name, time, body, *judgements in self._run(query, **values):
            entry = {"number": number, "device": device, "kind": kind, "time": time} | json.loads(body)
            if kind == "alert":
                entry |= zip(("mark", "level", "label", "incident"), judgements, strict=True)
                self._add_pictures(entry, name)
            entries.append(entry)
        return entries

    def _add_pictures(self, entry: dict[str, Any], event: str) -> None:
        later_snapshots = entry.pop("later_snapshots", {})
        entry |= {"snapshot": None, "clip": None, "crops": []}
        query = "SELECT kind, number, frame, length(content) FROM pictures WHERE (device, event) = (?, ?)"
        for kind, number, frame, length in self._run(f"{query} ORDER BY frame", entry["device"], event):
            if kind == "crop":
                entry["crops"].append(number)
            else:
                entry[kind] = number
            if kind == "snapshot":
                entry["snapshot_bytes"] = length  # so that a page notices when it has been masked
            if kind == "snapshot" and str(frame) in later_snapshots:
                entry["inset"] = SnapshotFacts(*later_snapshots[str(frame)]).inset

    def _fill_gap(self, message: MarkedEvent) -> None:
        query = "SELECT number, time, body FROM entries WHERE (device, kind) = (?, 'gap')"
        for number, when, body in self._run(query, message.device):
            gap = Gap(message.device, **{"stream": NO_STREAM} | json.loads(body))
            # Without a stream, a message that is newer than the gap is from a camera that counts afresh.
            belongs = gap.stream == (message.stream or NO_STREAM) and (message.stream or message.when(when + 1) <= when)
            if belongs and gap.first <= message.seq <= gap.last:
                self._run("DELETE FROM entries WHERE number = ?", number)
                self._add_gap(gap._replace(last=message.seq - 1), when)
                self._add_gap(gap._replace(first=message.seq + 1), when)

    def _add_gap(self, gap: Gap, when: float) -> None:
        if gap.first <= gap.last:
            self._add(gap.device, "gap", new_id(), when, {"stream": gap.stream, "first": gap.first, "last": gap.last})

    def _add(self, device: str, kind: str, name: str, when: float, body: dict[str, Any]) -> None:
        row = device, kind, name, when, json.dumps(body)
        self._run("INSERT OR IGNORE INTO entries (device, kind, name, time, body) VALUES (?, ?, ?, ?, ?)", *row)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._database.transaction():
            yield
            while self._used_bytes() > self._quota_bytes and self._drop_oldest():
                pass
            self.changes += 1

    def _drop_oldest(self) -> bool:
        """Pictures go first, but keep half of the quota, or a long history would leave new alerts without any."""
        if self._ask("SELECT picture_bytes FROM totals") > self._quota_bytes / 2:
            return bool(self._run("DELETE FROM pictures WHERE number = (SELECT min(number) FROM pictures) RETURNING 1"))
        oldest = "SELECT number FROM entries WHERE held_since ISNULL ORDER BY number LIMIT 1"
        query = f"DELETE FROM entries WHERE number = ({oldest}) AND number < (SELECT max(number) FROM entries)"
        device = self._ask(f"{query} RETURNING device")
        if device and not self._ask("SELECT 1 FROM entries WHERE device = ? LIMIT 1", device):
            self._run("DELETE FROM devices WHERE device = ?", device)
        return device is not None

    def _used_bytes(self) -> int:
        pages = self._ask("PRAGMA page_count") - self._ask("PRAGMA freelist_count")
        return int(pages * self._ask("PRAGMA page_size"))
