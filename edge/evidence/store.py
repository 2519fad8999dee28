"""Evidence on the device: a folder for each event, within a quota."""

import contextlib
import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

# The layout's version, a counter and the event's id. A counter keeps the order where the clock cannot.
_FOLDER = re.compile(r"v1-(\d{8,})-([0-9a-f]{32})")
_BLOCK_BYTES = 4096


class EvidenceStore:
    """A disk that is full or read-only costs pictures, never events. Files of other names are left alone.

    Safe to share between threads.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._folders: dict[str, tuple[Path, int]] = {}
        """By event id, oldest first: the folder and its bytes on disk."""
        self._counter = self._used_bytes = 0
        self.fault: str | None = None
        """Why the latest file could not be kept."""
        try:
            self._take_stock()
        except OSError as error:
            self._report(error)

    def events(self) -> list[str]:
        with self._lock:
            return list(self._folders)

    def keep(self, event_id: str, name: str, content: bytes, quota_mb: float) -> None:
        needed = _on_disk(len(content)) + _BLOCK_BYTES  # and a block for the folder, which may be new
        if needed > quota_mb * 1e6:
            return
        with self._lock:
            try:
                while self._used_bytes + needed > quota_mb * 1e6:
                    self._delete_oldest()
                self._write(event_id, name, content)
                self.fault = None
            except OSError as error:
                self._report(error)

    def rewrite(self, event_id: str, change: Callable[[Path], None]) -> None:
        """Let `change` work on an event's folder, if that is still there."""
        with self._lock:
            if event_id in self._folders and (folder := self._folders[event_id][0]).is_dir():
                change(folder)
                self._measure(event_id, folder)

    def make_room(self, wanted_bytes: int) -> bool:
        """Delete the oldest pictures, and keep the events' records. Return whether there were any."""
        with self._lock:
            used_before = self._used_bytes
            for event_id, (folder, _) in list(self._folders.items()):
                if used_before - self._used_bytes >= wanted_bytes:
                    break
                with contextlib.suppress(OSError):
                    for picture in pictures_in(folder):
                        picture.unlink()
                    self._measure(event_id, folder)
            return self._used_bytes < used_before

    def _write(self, event_id: str, name: str, content: bytes) -> None:
        if event_id not in self._folders:
            self._counter += 1
            self._folders[event_id] = self._root / f"v1-{self._counter:08d}-{event_id}", 0
        folder = self._folders[event_id][0]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            (folder / name).write_bytes(content)
        except OSError:
            (folder / name).unlink(missing_ok=True)  # half a picture only takes room
            raise
        finally:
            self._measure(event_id, folder)

    def _take_stock(self) -> None:
        names = filter(None, (_FOLDER.fullmatch(path.name) for path in self._root.glob("v1-*")))
        for name in sorted(names, key=lambda name: int(name[1])):
            self._counter = int(name[1])
            self._measure(name[2], self._root / name[0])

    def _measure(self, event_id: str, folder: Path) -> None:
        size = _BLOCK_BYTES + sum(_on_disk(file.stat().st_size) for file in folder.iterdir())
        self._used_bytes += size - self._folders.get(event_id, (folder, 0))[1]
        self._folders[event_id] = folder, size

    def _delete_oldest(self) -> None:
        folder, size = self._folders.pop(next(iter(self._folders)))
        self._used_bytes -= size
        if folder.exists():
            shutil.rmtree(folder)

    def _report(self, error: OSError) -> None:
        self.fault = error.strerror or str(error)


def pictures_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix in (".jpg", ".mp4")]


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
