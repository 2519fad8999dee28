"""Reads an outbox that cannot be used as it is: a damaged one, or one of version 1.

Version 1 has one table, `queue`, whose rows end as they do now, but with no position in the label, and `counters`.
"""

import contextlib
import itertools
import json
import math
import os
import re
import sqlite3
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic_core import from_json

from farwatch.edge.delivery.outgoing import Kind, OutgoingMessage, Queue
from farwatch.edge.delivery.state import OutboxState, Records, Tally
from farwatch.edge.delivery.store import FORMAT_VERSION, PAGE_BYTES, STATE, UNENDED, Store, seal, unseal
from farwatch.edge.protocol import topics

Item = TypeVar("Item")
Row = tuple[str, bytes]
"""A label and a payload."""

_ROW_START = re.compile(rb'((?:event|notice)(?:#\d+)?|state|unended)(?=\{"schema":)')
_UNREADABLE = (sqlite3.Error, ValueError, MemoryError)


class Rescued(NamedTuple):
    store: Store
    """In memory. Its state has the losses counted."""
    saved: int
    """Of the messages that were waiting."""
    lost: int
    was_damaged: bool


def rescue(path: Path, failed: Store | None) -> Rescued:
    """`failed` is the store that came upon the damage, if it had been opened: its state and tally are the latest."""
    carved = deque(_carve(path))
    states = (json.loads(payload) for label, payload in carved if label == STATE)
    records = (Records.model_validate(fields) for fields in states if fields["schema"] == FORMAT_VERSION)
    with contextlib.closing(sqlite3.connect(path)) as database:
        ((version,),) = _rows(database, "PRAGMA user_version") or [(0,)]
        if known := failed or next(records, None):
            state, tally = known.state.draft(), known.tally
        elif version > FORMAT_VERSION and _is_sound(database) and not _rows(database, "SELECT 1 FROM counters"):
            raise sqlite3.NotSupportedError(f"its format is version {version}, from a later farwatch")
        elif any("#" in label for label, _ in carved):
            state, tally = OutboxState(), None
        else:
            return _from_version_1(database, carved)
        readable = (row for table in Queue for row in _readable(database, table.value, "label"))
        rows = itertools.chain(_drained(carved), readable)  # for one position, SQLite knows best
        return _from_version_2(state, tally, rows, knows_unended=failed is not None)


def version_1_counters(path: Path) -> dict[str, int]:
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as database:
        return _counters(database)
    return {}


def _from_version_2(state: OutboxState, tally: Tally | None, rows: Iterable[Row], *, knows_unended: bool) -> Rescued:
    by_position: dict[int, Row] = {}
    for label, payload in rows:
        topic, _, position = label.partition("#")
        # Past the tally is only what a transaction left in free pages when it was rolled back.
        if position and int(position) <= (tally.position if tally else math.inf):
            by_position[int(position)] = topic, payload
        elif label == UNENDED and not knows_unended:
            state.unended[json.loads(payload)["event"]] = json.loads(payload)
    delivered, waiting = deque[OutgoingMessage](), deque[OutgoingMessage]()
    for place in sorted(by_position):
        message = OutgoingMessage.of(*by_position.pop(place))
        if message.kind == Kind.END and state.unended:
            state.unended.pop(from_json(message.payload)["event"], None)
        if not tally or place > tally.delivered[message.kind.queue]:
            waiting.append(message)
        elif message.kind.queue == Queue.EVENTS:
            delivered.append(message)
    if not tally:
        return _rebuild(state, delivered, waiting, Counter(damaged=_holes(waiting)), was_damaged=True)
    lost = Counter[str]()
    for kind, count in (tally.waiting - Counter(message.kind for message in waiting)).items():
        lost[kind.counted_as] += count
    return _rebuild(state, delivered, waiting, lost, was_damaged=True, in_memory=tally.in_memory)


def _from_version_1(database: sqlite3.Connection, carved: Iterable[Row]) -> Rescued:
    counters, state = _counters(database), OutboxState()
    state.seq, state.spent_bytes = counters.get("seq", 0), counters.get("spent", 0)
    state.dropped.update({name: counters.get(f"dropped {name.upper()}", 0) for name in state.dropped})
    waiting = [OutgoingMessage.of(*row) for row in _readable(database, "queue", "topic")]
    counts = dict(_rows(database, "SELECT lane, count(*) FROM queue INDEXED BY queue_by_lane GROUP BY lane"))
    if was_damaged := not (_is_sound(database) and len(waiting) == sum(counts.values())):
        others = [OutgoingMessage.of(label, payload) for label, payload in carved if label != UNENDED]
        # Free pages still hold delivered events. Those that wait are the latest, but for what the quota dropped.
        span = counts[0] + sum(state.dropped[name] for name in ("update", "end", "start")) if 0 in counts else math.inf
        latest = state.seq or max((message.seq for message in others), default=0)
        others = [message for message in others if message.kind == Kind.NOTICE or message.seq > latest - span]
        waiting = sorted(dict.fromkeys([*waiting, *others]), key=lambda message: message.seq)
    lost = max(0, sum(counts.values()) - len(waiting)) if counts else _holes(waiting)
    if state.seq:
        waiting = [message._replace(stream=state.stream) for message in waiting]
        seqs = (message.seq for message in waiting if message.seq)
        state.first_seq = {state.stream: min(seqs, default=state.seq + 1)}
    return _rebuild(state, deque(), deque(waiting), Counter(damaged=lost), was_damaged=was_damaged)


def _rebuild(
    state: OutboxState,
    delivered: deque[OutgoingMessage],
    waiting: deque[OutgoingMessage],
    lost: Counter[str],
    *,
    was_damaged: bool,
    in_memory: Counter[Kind] | None = None,
) -> Rescued:
    state.dropped.update(+lost)
    for superseded in [message for message in waiting if message.kind == Kind.LAST_SNAPSHOT][:-1]:
        waiting.remove(superseded)
    store = Store()
    store.write(state, _drained(delivered), math.inf, Counter())
    store.pass_over(Queue.EVENTS, store.tally.position)
    store.write(state, _drained(waiting), math.inf, in_memory or Counter())
    return Rescued(store, store.tally.waiting.total(), lost.total(), was_damaged)


def _drained(items: deque[Item]) -> Iterator[Item]:
    """Each is let go once it is used, or a full outbox would be in memory twice."""
    while items:
        yield items.popleft()


def _holes(messages: Iterable[OutgoingMessage]) -> int:
    """The least that is missing, where nothing says what there was."""
    streams: dict[str, set[int]] = {}
    for message in messages:
        if message.topic == topics.EVENT:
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


def _readable(database: sqlite3.Connection, table: str, label: str) -> Iterator[Row]:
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
