"""Safe files: read one that may be too large or another user's, and write one so that a power cut leaves it whole."""

import contextlib
import os
import shutil
import stat
from pathlib import Path
from typing import BinaryIO, NamedTuple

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


class ServiceUser(NamedTuple):
    """How root reads what the service's user has written, and tells which files that user could not have."""

    uid: int

    def open(self, path: Path) -> BinaryIO:
        """Only a plain file of the user's own, so that no link can lend it root's right to read, and no pipe block."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
        facts = os.fstat(descriptor)
        if not stat.S_ISREG(facts.st_mode) or facts.st_uid != self.uid:
            os.close(descriptor)
            raise PermissionError(0, "it is not a plain file of the service's own", str(path))
        return os.fdopen(descriptor, "rb")

    def check_cannot_change(self, path: Path) -> None:
        """Nor put something else in its place. It need not exist."""
        for part in (path, *path.parents):
            try:
                facts = part.lstat()
            except FileNotFoundError:
                continue
            is_open = facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH)  # the group's bit also shows an ACL's grants
            guards_its_entries = facts.st_mode & stat.S_ISVTX and part != path and _child(part, path).exists()
            if stat.S_ISLNK(facts.st_mode) or facts.st_uid == self.uid or (is_open and not guards_its_entries):
                fault = "is a link, or belongs to the service, or can be written by others than its owner"
                raise InputError(f"root cannot trust {path}: {part} {fault}")


def _child(folder: Path, path: Path) -> Path:
    return folder / path.relative_to(folder).parts[0]
