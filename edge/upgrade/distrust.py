"""How root reads what the service's user has written, and tells which files that user could not have."""

import os
import stat
from pathlib import Path
from typing import BinaryIO, NamedTuple

from farwatch.edge.errors import InputError


class ServiceUser(NamedTuple):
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
