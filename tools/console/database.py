"""Opening the console's SQLite files."""

import contextlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from farwatch.edge.errors import InputError


def open_database(path: Path, versions: Sequence[str]) -> sqlite3.Connection:
    """`versions` holds the script that leads to each `user_version`. Each runs whole or not at all."""
    try:
        database = sqlite3.connect(path, check_same_thread=False)
        # The folder may be open to other users. SQLite gives its side files the mode of the first.
        for file in path.parent.glob(f"{path.name}*"):
            with contextlib.suppress(PermissionError):  # FAT has no modes
                file.chmod(0o600)
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > len(versions):
            raise InputError(f"{path}: its format is version {found}, from a later farwatch")
        if not found:
            database.execute("PRAGMA auto_vacuum = FULL")
        for version, script in enumerate(versions[found:], found + 1):
            database.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT;")
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")
    except sqlite3.Error as error:
        raise unusable(path, error) from None
    return database


def unusable(path: Path, error: sqlite3.Error) -> InputError:
    return InputError(f"{path}: {error}; give another --state-dir, or move this file away")
