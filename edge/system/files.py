"""Write a file so that a power cut leaves the old one or the new one, whole."""

import contextlib
import os
import shutil
from pathlib import Path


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
