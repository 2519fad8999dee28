"""The state directory, which one process at a time may use, and which root uses only as its owner."""

import contextlib
import fcntl
import os
import pwd
import struct
from collections.abc import Iterator
from pathlib import Path

from farwatch.edge.errors import FarwatchError
from farwatch.edge.system import board

_FLOCK = struct.Struct("hhqqi4x")  # struct flock: type, whence, start, length, pid


def claim(folder: Path) -> None:
    """Hold the folder until this process ends. One that cannot be written is the outbox's to report."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError:
        return
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(lock)
        fix = "give each camera its own device.id and state_dir"
        user = f"process {pid}" if (pid := holder(folder)) else "another process"
        raise FarwatchError(f"{user} is using {folder}: {fix}") from None


def holder(folder: Path) -> int | None:
    """The id of another process of the folder's owner that has claimed it. The kernel answers, so it is never stale."""
    try:
        with as_owner(folder):
            lock = os.open(folder / "lock", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with os.fdopen(lock, "rb") as file:
            kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)))
        # The pid is 0 for another container's lock and -1 for an open file description's. To kill(2), both mean many.
        if kind == fcntl.F_UNLCK or pid <= 0 or Path("/proc", str(pid)).stat().st_uid != folder.stat().st_uid:
            return None
    except OSError:
        return None
    return int(pid)


def volatility(folder: Path) -> str | None:
    """A warning, if the folder does not outlast a power cut."""
    if backing := board.ram_backing(folder):
        return f"{folder} is on {backing}, so a power cut loses waiting alerts: put device.state_dir on a disk"
    return None


def other_owner(folder: Path) -> int | None:
    """For root, the user who could have put anything into the folder, or put a link in its place."""
    if os.geteuid() == 0:
        with contextlib.suppress(OSError):
            return folder.lstat().st_uid or folder.stat().st_uid or None
    return None


@contextlib.contextmanager
def as_owner(folder: Path) -> Iterator[None]:
    """Inside, every thread of a root process has only the rights of the folder's owner, so no link can lend it more."""
    if (owner := other_owner(folder)) is None:
        yield
        return
    own_groups, own_gid = os.getgroups(), os.getegid()
    try:
        user = pwd.getpwuid(owner)
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
    except KeyError:  # as for a container's volume
        groups = [owner]
    try:
        os.setgroups(groups)
        os.setegid(groups[0])
        os.seteuid(owner)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)
