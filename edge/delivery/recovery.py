"""Turns an outbox that cannot be used into one that can: a damaged one, or one of an earlier release.

Version 1 has one table, `queue`, whose rows end as they do now, but with no position in the label, and `counters`.
Until 0.3.0, version 2 had a third queue, `pictures`.
"""

import contextlib
import itertools
import json
import math
import os
import re
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from farwatch.edge.delivery.database import (
    FORMAT_VERSION,
    PAGE_BYTES,
    STATE,
    UNENDED,
    EarlierFormatError,
    OutboxDatabase,
    QueueCounts,
    Records,
    seal,
    unseal,
)
from farwatch.edge.delivery.outgoing import QUEUES, Kind, OutboxState, OutgoingMessage, count_by_name
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage

Item = TypeVar("Item")
Row = tuple[str, bytes]
"""A label and a payload."""

_ROW_START = re.compile(rb'((?:event|notice)(?:#\d+)?|state|unended)(?=\{"schema":)')
_UNREADABLE = (sqlite3.Error, ValueError, MemoryError)


def recover(
    path: Path, error: Exception, latest: Records | None, take_picture: Callable[[str, bytes], None]
) -> tuple[OutboxDatabase, str | None]:
    """Return a database in memory with all that can be saved, and a sentence about the damage, if there is any.

    `latest` is from a process that had the file open. `take_picture` gets the topic and bytes of each that waited.
    """
    carved = deque(_carve(path))
    states = (json.loads(payload) for label, payload in carved if label == STATE)
    records = latest or next((Records(**fields) for fields in states if fields["schema"] == FORMAT_VERSION), None)
    pictures = Counter[Kind]()

    def messages_among(rows: Iterable[Row]) -> Iterator[Row]:
        for label, payload in rows:
            topic = label.partition("#")[0]
            if topic in (topics.EVENT, topics.NOTICE):
                yield label, payload
            elif topic not in (STATE, UNENDED):
                pictures[Kind[topic.partition("/")[0].upper()]] += 1
                take_picture(topic, payload)

    with contextlib.closing(sqlite3.connect(path)) as old:
        ((version,),) = _rows(old, "PRAGMA user_version") or [(0,)]
        if not records and version > FORMAT_VERSION and _is_sound(old) and not _counters(old):
            raise sqlite3.NotSupportedError(f"its format is version {version}, from a later farwatch")
        state = records.state.draft() if records else OutboxState()
        if records or any("#" in label for label, _ in carved):
            if not latest:
                ends = (EventMessage.model_validate_json(payload) for label, payload in carved if label == UNENDED)
                state.unended = {end.event: end for end in ends}
            readable = (row for table in (*QUEUES, "pictures") for row in _readable(old, table))
            rows = messages_among(itertools.chain(_drained(carved), readable))  # for one position, SQLite knows best
            delivered, waiting = _sort_version_2(rows, state, records.tally if records else None)
            found = pictures + Counter(message.kind for message in waiting)
            lost = count_by_name(records.tally.waiting - found) if records else Counter(damaged=_holes(waiting))
        else:
            queued = [_message(*row) for row in messages_among(_readable(old, "queue", "topic"))]
            others = [_message(*row) for row in messages_among(carved)]
            delivered = deque[OutgoingMessage]()
            waiting, lost = _sort_version_1(old, queued, others, pictures.total(), state)

    state.dropped.update(+lost)
    fresh = OutboxDatabase()
    fresh.write(state, _drained(delivered))
    fresh.mark_delivered("events", fresh.tally.position)
    fresh.write(state, _drained(waiting), in_memory=records.tally.in_memory if records else None)

    # A file that may hold pictures is not kept, since nothing would clear it of a later privacy zone.
    with contextlib.suppress(OSError):
        path.with_suffix(".damaged").unlink(missing_ok=True)
        if records and "pictures" not in records.tally.delivered:
            os.link(path, path.with_suffix(".damaged"))
    if isinstance(error, EarlierFormatError) and not lost.total():
        return fresh, None
    cause = f" ({error})" if isinstance(error, sqlite3.Error) and str(error) else ""
    saved = fresh.tally.waiting.total()
    return fresh, f"the outbox was damaged{cause}: {saved} waiting messages were saved, and {lost.total()} lost"


def version_1_counters(path: Path) -> dict[str, int]:
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as database:
        return _counters(database)
    return {}


def _sort_version_2(
    rows: Iterable[Row], state: OutboxState, tally: QueueCounts | None
) -> tuple[deque[OutgoingMessage], deque[OutgoingMessage]]:
    """Return the events that were delivered, and the messages that wait."""
    by_position: dict[int, Row] = {}
    for label, payload in rows:
        topic, _, position = label.partition("#")
        # Past the tally is only what a transaction left in free pages when it was rolled back.
        if position and int(position) <= (tally.position if tally else math.inf):
            by_position[int(position)] = topic, payload
    delivered, waiting = deque[OutgoingMessage](), deque[OutgoingMessage]()
    for place in sorted(by_position):
        message = _message(*by_position.pop(place))
        if message.kind == Kind.END and state.unended:
            state.unended.pop(json.loads(message.payload)["event"], None)
        if not tally or place > tally.delivered[message.kind.queue]:
            waiting.append(message)
        elif message.kind != Kind.NOTICE:
            delivered.append(message)
    return delivered, waiting


def _sort_version_1(
    old: sqlite3.Connection,
    waiting: list[OutgoingMessage],
    carved: list[OutgoingMessage],
    pictures: int,
    state: OutboxState,
) -> tuple[deque[OutgoingMessage], Counter[str]]:
    """Fill in the state. Return the messages that wait, and the count of those that are lost."""
    counters = _counters(old)
    state.seq, state.spent_bytes = counters.get("seq", 0), counters.get("spent", 0)
    state.dropped.update({name: counters.get(f"dropped {name.upper()}", 0) for name in state.dropped})
    lanes = dict(_rows(old, "SELECT lane, count(*) FROM queue INDEXED BY queue_by_lane GROUP BY lane"))
    expected = sum(lanes.values()) - pictures
    if not (_is_sound(old) and len(waiting) == expected):
        # Free pages still hold delivered events. Those that wait are the latest, but for what the quota dropped.
        span = lanes.get(0, math.inf) + sum(state.dropped[name] for name in ("update", "end", "start"))
        latest = state.seq or max((message.seq for message in carved), default=0)
        recent = [message for message in carved if message.kind == Kind.NOTICE or message.seq > latest - span]
        waiting = sorted(dict.fromkeys([*waiting, *recent]), key=lambda message: message.seq)
    lost = max(0, expected - len(waiting)) if lanes else _holes(waiting)
    if state.seq:
        waiting = [message._replace(stream=state.stream) for message in waiting]
        seqs = (message.seq for message in waiting if message.seq)
        state.first_seq = {state.stream: min(seqs, default=state.seq + 1)}
    return deque(waiting), Counter(damaged=lost)


def _message(topic: str, payload: bytes) -> OutgoingMessage:
    if topic == topics.NOTICE:
        return OutgoingMessage(Kind.NOTICE, payload)
    event = json.loads(payload)
    kind = Kind.START if event.get("confirms") else Kind[event["type"].upper()]
    return OutgoingMessage(kind, payload, event.get("stream", ""), event["seq"])


def _drained(items: deque[Item]) -> Iterator[Item]:
    """Each is let go once it is used, or a full outbox would be in memory twice."""
    while items:
        yield items.popleft()


def _holes(messages: Iterable[OutgoingMessage]) -> int:
    """The least that is missing, where nothing says what there was."""
    streams: dict[str, set[int]] = {}
    for message in messages:
        if message.kind != Kind.NOTICE:
            streams.setdefault(message.stream, set()).add(message.seq)
    return sum(max(seqs) - min(seqs) + 1 - len(seqs) for seqs in streams.values())


def _carve(path: Path) -> Iterator[Row]:
    """Each row of JSON that lies whole in one page, whatever has become of the rest."""
    decoder = json.JSONDecoder()
    with path.open("rb", buffering=0) as file:
        for offset in range(0, path.stat().st_size, PAGE_BYTES):
            try:
                page = os.pread(file.fileno(), PAGE_BYTES, offset)
            except OSError:
                continue
            text = page.decode("latin-1")
            for start in _ROW_START.finditer(page):
                with contextlib.suppress(ValueError, RecursionError):
                    end = decoder.raw_decode(text, start.end())[1]
                    label, payload, crc = seal(start[1].decode(), page[start.end() : end])
                    if page.startswith(_as_stored(crc), end):
                        yield label.decode(), payload


def _as_stored(number: int) -> bytes:
    """SQLite gives an integer the fewest bytes that hold it with a sign, but never five."""
    length = number.bit_length() // 8 + 1
    return number.to_bytes(length + (length == 5), "big")


def _readable(database: sqlite3.Connection, table: str, label: str = "label") -> Iterator[Row]:
    """The rows that SQLite still reaches, in order. Only so can one be had that is larger than a page."""
    scans = (f"INDEXED BY {table}_by_kind", "NOT INDEXED")
    positions = {row for scan in scans for row in _rows(database, f"SELECT position FROM {table} {scan}")}
    for position in sorted(row for row in positions if isinstance(row[0], int)):
        for row in _rows(database, f"SELECT {label}, payload, crc FROM {table} WHERE position = ?", *position):
            with contextlib.suppress(sqlite3.DatabaseError):
                yield unseal(*row)


def _counters(database: sqlite3.Connection) -> dict[str, int]:
    return dict(_rows(database, "SELECT name, value FROM counters WHERE typeof(value) = 'integer'"))


def _is_sound(database: sqlite3.Connection) -> bool:
    return _rows(database, "PRAGMA quick_check(1)") == [("ok",)]


def _rows(database: sqlite3.Connection, query: str, *values: object) -> list[Any]:
    """Those before the first fault."""
    rows: list[Any] = []
    with contextlib.suppress(*_UNREADABLE):
        rows.extend(database.execute(query, values))
    return rows
