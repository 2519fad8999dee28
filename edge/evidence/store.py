"""Evidence on the device: a folder for each event, within a quota."""

import logging
import re
import shutil
from pathlib import Path

log = logging.getLogger(__name__)

# The layout's version, a counter and the event's id. A counter keeps the order where the clock cannot.
_FOLDER = re.compile(r"v1-(\d{8,})-([0-9a-f]{32})")
_BLOCK_BYTES = 4096


class EvidenceStore:
    """A disk that is full or read-only costs pictures, never events. Files of other names are left alone."""

    def __init__(self, root: Path, quota_mb: float) -> None:
        self._root, self.quota_mb = root, quota_mb
        self._folders: dict[str, tuple[Path, int]] = {}
        """By event id, oldest first: the folder and its bytes on disk."""
        self._counter = self._used_bytes = 0
        self.fault: str | None = None
        """Why the latest file could not be kept."""
        try:
            self._take_stock()
        except OSError as error:
            self._report(error)

    def keep(self, event_id: str, name: str, content: bytes) -> None:
        needed = _on_disk(len(content)) + _BLOCK_BYTES  # and a block for the folder, which may be new
        if needed > self.quota_mb * 1e6:
            return
        try:
            while self._used_bytes + needed > self.quota_mb * 1e6:
                self._delete_oldest()
            if event_id not in self._folders:
                self._counter += 1
                self._charge(event_id, self._root / f"v1-{self._counter:08d}-{event_id}", _BLOCK_BYTES)
            folder = self._folders[event_id][0]
            folder.mkdir(parents=True, exist_ok=True)
            self._charge(event_id, folder, _on_disk(len(content)))
            (folder / name).write_bytes(content)
            self.fault = None
        except OSError as error:
            self._report(error)

    def _take_stock(self) -> None:
        names = filter(None, (_FOLDER.fullmatch(path.name) for path in self._root.glob("v1-*")))
        for name in sorted(names, key=lambda name: int(name[1])):
            folder, self._counter = self._root / name[0], int(name[1])
            self._charge(name[2], folder, _BLOCK_BYTES + sum(_on_disk(f.stat().st_size) for f in folder.iterdir()))

    def _charge(self, event_id: str, folder: Path, size: int) -> None:
        self._folders[event_id] = folder, self._folders.get(event_id, (folder, 0))[1] + size
        self._used_bytes += size

    def _delete_oldest(self) -> None:
        folder, size = self._folders.pop(next(iter(self._folders)))
        self._used_bytes -= size
        if folder.exists():
            shutil.rmtree(folder)

    def _report(self, error: OSError) -> None:
        if self.fault is None:
            log.warning("cannot keep evidence in %s: %s", self._root, error.strerror or error)
        self.fault = error.strerror or str(error)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
