"""The state directory, which one process at a time may use."""

import fcntl
import os
import struct
from pathlib import Path

from farwatch.edge.errors import FarwatchError
from farwatch.edge.system import board

_FLOCK = struct.Struct("hhqqi4x")  # struct flock: type, whence, start, length, pid


def claim(folder: Path) -> None:
    """Hold the folder until this process ends. One that cannot be written is the outbox's to report."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError:
        return
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(lock)
        fix = "give each camera its own device.id and state_dir"
        raise FarwatchError(f"process {holder(folder)} is using {folder}: {fix}") from None


def holder(folder: Path) -> int | None:
    """The id of another process that has claimed the folder. The kernel answers, so it is never stale."""
    try:
        with (folder / "lock").open("rb") as lock:
            kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(lock, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)))
    except OSError:
        return None
    return None if kind == fcntl.F_UNLCK else int(pid)


def volatility(folder: Path) -> str | None:
    """A warning, if the folder does not outlast a power cut."""
    if backing := board.ram_backing(folder):
        return f"{folder} is on {backing}, so a power cut loses waiting alerts: put device.state_dir on a disk"
    return None


def hand_back(folder: Path) -> None:
    """After root has used the folder, leave no file in it that its owner cannot write."""
    if os.geteuid() == 0 and folder.is_dir():
        owner = folder.stat()
        for path in folder.iterdir():
            if path.lstat().st_uid != owner.st_uid and path.name.startswith(("outbox.", "lock")):
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
