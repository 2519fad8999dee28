"""Moves what was stored in other files into the hub's database.

A file is deleted once it has been copied. If a kill comes between the two, copying it again changes nothing.
"""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from farwatch.edge.errors import InputError
from farwatch.edge.system import state
from farwatch.tools.hub.database import FILE_NAME, Database, DatabaseError, from_later_version, unusable

log = logging.getLogger(__name__)


def _copies(*tables: str) -> list[str]:
    return [f"INSERT OR IGNORE INTO {table} SELECT * FROM old.{table}" for table in tables]


_PROGRESS_TABLES = ("birth", "seen", "known", "streams", "gaps")
_PROGRESS = [*(f"DELETE FROM main.{table}" for table in _PROGRESS_TABLES), *_copies(*_PROGRESS_TABLES)]
# The relay's sessions take over, since they know who has been told what.
_RETIRE_SESSIONS = "UPDATE main.sessions SET is_retired = TRUE"
_NEWS = "INSERT OR IGNORE INTO news (destination, device, key, received, earliest, queue, event, body)"
_PICTURES = "INSERT OR IGNORE INTO pictures (device, event, kind, frame, content)"
_ENTRY_COLUMNS = "device, kind, name, time, body, mark, placed, level, label, is_label_corrected, incident"
_ENTRY_COLUMNS += ", held_since, held_time"

_RELAY_OF_0_2 = [
    _RETIRE_SESSIONS,
    """REPLACE INTO sessions
        SELECT 'farwatch-notify-' || id, 'farwatch-notify-' || id || '-pictures', FALSE FROM old.session""",
    *_copies("destinations", "faults"),
    f"""{_NEWS} SELECT destination, device, key, received, earliest,
        iif(event ISNULL AND key NOT LIKE 'daily %', 'faults', 'rest'), event,
        iif(event ISNULL, body, json_set(
            body, '$.incident', incident_id(device, event), '$.type', 'start', '$.news', json_array('new'),
            '$.events', json_array(event), '$.started', json_extract(body, '$.time')
        ))
        FROM (SELECT *, json_extract(body, '$.event') AS event FROM old.news) ORDER BY number""",
    f"""{_PICTURES} SELECT device, event, 'snapshot', 0, jpeg FROM old.pictures AS picture WHERE NOT EXISTS (
        SELECT 1 FROM main.pictures WHERE (device, event, kind) = (picture.device, picture.event, 'snapshot')
    )""",
]
_RELAY = [
    _RETIRE_SESSIONS,
    "REPLACE INTO sessions SELECT * FROM old.sessions",
    *_PROGRESS,
    *_copies("destinations", "faults", "incidents", "members", "devices"),
    "INSERT INTO sent SELECT * FROM old.sent EXCEPT SELECT * FROM main.sent",
    "INSERT INTO frigate_events SELECT * FROM old.frigate_events EXCEPT SELECT * FROM main.frigate_events",
    f"{_NEWS} SELECT destination, device, key, received, earliest, queue, event, body FROM old.news ORDER BY number",
    f"{_PICTURES} SELECT device, event, kind, frame, content FROM old.pictures ORDER BY number",
    f"INSERT OR IGNORE INTO entries ({_ENTRY_COLUMNS}) SELECT {_ENTRY_COLUMNS} FROM old.entries ORDER BY number",
    """INSERT OR IGNORE INTO zones SELECT own.number, zone FROM old.zones JOIN old.entries AS theirs
        ON theirs.number = entry JOIN main.entries AS own USING (device, kind, name)""",
]


def carry_over_console(database: Database, folder: Path) -> None:
    """Up to 0.2.0, it kept two files beside its history."""
    _move(database, folder / "cameras.sqlite", _copies("cameras"))
    _move_progress(database, folder / "progress.sqlite")


def carry_over_relay(database: Database, folder: Path) -> None:
    """From 0.2.0."""
    _move(database, folder / "notify.sqlite", _RELAY_OF_0_2)
    _move_progress(database, folder / "subscriber.sqlite")


def take_over_relay(database: Database, folder: Path) -> None:
    """From the folder in which `farwatch notify` ran by itself."""
    if other := state.holder(folder):
        log.warning("the relay in process %d is running too, so people may be told twice: stop it, and restart", other)
        return
    if (folder / FILE_NAME).exists():
        Database(folder / FILE_NAME).close()  # it is then of this version
        _move(database, folder / FILE_NAME, _RELAY, latest_version=database.value("PRAGMA user_version"))
    carry_over_relay(database, folder)


def _move_progress(database: Database, path: Path) -> None:
    try:
        _move(database, path, _PROGRESS)
    except InputError as error:
        log.warning("%s; events that the broker has dropped are not fetched", error)


def _move(database: Database, path: Path, statements: Sequence[str], latest_version: int = 1) -> None:
    if not path.exists():
        return
    try:
        database.run("ATTACH ? AS old", str(path.absolute()))
        try:
            version = database.value("PRAGMA old.user_version")
            if version > latest_version:
                raise from_later_version(path, version)
            with database.transaction():
                for statement in statements if version else ():
                    database.run(statement)
        finally:
            database.run("DETACH old")
    except DatabaseError as error:
        raise unusable(path, error.__cause__) from None
    for file in (path, *path.parent.glob(f"{path.name}-*")):
        with contextlib.suppress(FileNotFoundError):
            file.unlink()
    log.info("carried over %s", path)
