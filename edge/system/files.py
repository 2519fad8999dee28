"""Read a file that may be too large, and write one so that a power cut leaves the old or the new, whole."""

import contextlib
import os
import shutil
from pathlib import Path

from farwatch.edge.errors import InputError


def read_whole(path: Path, most_bytes: int) -> bytes:
    """Raise `InputError` for a file that cannot be read or is larger, also if it is a pipe or a device with no end."""
    try:
        with path.open("rb") as file:
            is_small = 0 < path.stat().st_size <= most_bytes  # a read sets aside all that it is asked for
            content = file.read(-1 if is_small else most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > most_bytes:
        raise InputError(f"{path}: this file may have at most {most_bytes:,} bytes")
    return content


def write_whole(path: Path, content: bytes, mode: int = 0o600, group: str | None = None) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if group:
        shutil.chown(draft, group=group)
    with contextlib.suppress(PermissionError):  # FAT has no modes
        draft.chmod(mode)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
