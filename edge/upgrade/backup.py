"""A copy of the state from before a trial, for the old version to go back to if the new one fails."""

import contextlib
import logging
import shutil
import sqlite3
from pathlib import Path

from farwatch.edge.delivery.database import FILE_NAME, FORMAT_VERSION, OutboxDatabase
from farwatch.edge.errors import FarwatchError
from farwatch.edge.fleet.ledger import LEDGER_FILE, read_ledger
from farwatch.edge.privacy import file as privacy_file
from farwatch.edge.protocol.payload import short_id
from farwatch.edge.system.files import sync, write_whole

log = logging.getLogger(__name__)

_FOLDER, _OWNER = "before-upgrade", "owner"
_THIS_VERSION = bytes(Path(__file__))  # each version is in a folder of its own


def keep(state_dir: Path, *, alerts_wait: bool) -> None:
    """Call this once the outbox is closed. Without waiting alerts, copying it is not worth the time unwatched."""
    discard(state_dir)
    with contextlib.suppress(OSError):
        (folder := state_dir / _FOLDER).mkdir()
        for name in (LEDGER_FILE, privacy_file.FILE_NAME, *([FILE_NAME] if alerts_wait else [])):
            if (state_dir / name).exists():
                sync(Path(shutil.copy(state_dir / name, folder)))
        write_whole(folder / _OWNER, _THIS_VERSION)


def restore(state_dir: Path) -> None:
    """Call this before anything reads the state. A ledger or outbox that can still be read stays, as it is newer."""
    folder = state_dir / _FOLDER
    with contextlib.suppress(OSError):
        if (folder / _OWNER).read_bytes() != _THIS_VERSION:
            return
        if (folder / LEDGER_FILE).exists() and not _can_read_ledger(state_dir):
            (folder / LEDGER_FILE).replace(state_dir / LEDGER_FILE)
        if (folder / privacy_file.FILE_NAME).exists():  # always, since a version that failed may have misplaced a zone
            _restore_privacy(state_dir / privacy_file.FILE_NAME, folder / privacy_file.FILE_NAME)
        if not _can_read_outbox(state_dir / FILE_NAME):
            log.warning("the version that was on trial left no outbox that this one can read, so the old one is back")
            _restore_outbox(state_dir, folder)
        discard(state_dir)


def discard(state_dir: Path) -> None:
    shutil.rmtree(state_dir / _FOLDER, ignore_errors=True)


def _restore_privacy(path: Path, copy: Path) -> None:
    try:
        current = path.read_bytes() if path.exists() else None
        write_whole(path, privacy_file.restored(copy.read_bytes(), current))
    except OSError as error:  # the outbox must still be restored
        log.warning("%s cannot be restored: %s", path, error.strerror)


def _restore_outbox(state_dir: Path, folder: Path) -> None:
    for path in state_dir.glob(f"{FILE_NAME}*"):
        path.unlink()
    if (folder / FILE_NAME).exists():
        with contextlib.suppress(sqlite3.Error), contextlib.closing(OutboxDatabase(folder / FILE_NAME)) as outbox:
            state = outbox.state.draft()
            state.turn_to(short_id())  # the trial may have used the next numbers
            state.retained_zones = frozenset()  # and may have left any picture on the broker
            outbox.write(state)
        (folder / FILE_NAME).replace(state_dir / FILE_NAME)
        sync(state_dir)


def _can_read_ledger(state_dir: Path) -> bool:
    with contextlib.suppress(FarwatchError):
        read_ledger(state_dir, "")
        return (state_dir / LEDGER_FILE).exists()
    return False


def _can_read_outbox(path: Path) -> bool:
    """Mere damage is the outbox's own to mend."""
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as database:
        return bool(database.execute("PRAGMA user_version").fetchone()[0] == FORMAT_VERSION)
    return True
