"""Evidence on the device: a folder for each event, within a quota. Pictures are sent from where they lie in it."""

import contextlib
import itertools
import re
import threading
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from farwatch.edge.config.tables import Config
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventPicture
from farwatch.edge.system.files import write_whole
from farwatch.edge.system.threads import JobQueue

# The layout's version, a counter and the event's id. A counter keeps the order where the clock cannot.
_FOLDER = re.compile(r"v1-(\d{8,})-([0-9a-f]{32})")
_UNSENT = re.compile(r"(clip|crop|snapshot|last_snapshot)-(\d+)\.unsent\.(jpg|mp4)")
_LEAST_WANTED_FIRST = (topics.CLIP, topics.CROP, topics.SNAPSHOT, topics.LAST_SNAPSHOT)
_BLOCK_BYTES = 4096
_MEMORY_BYTES = 16e6  # for pictures that wait while the card is slow, full or read-only
_MOST_UNWRITTEN = 512  # about 50 MB
_NO_EVENT = "0" * 32

_serials = itertools.count()


@dataclass(eq=False)
class StoredPicture:
    kind: str
    """The first level of its topic."""
    event: str
    frame: int
    size: int
    content: bytes | None
    """Until it is on the disk."""
    path: Path | None = None
    serial: int = field(default_factory=partial(next, _serials))

    @property
    def topic(self) -> str:
        return topics.of_picture(self.kind, self.event, self.frame)

    @property
    def is_evidence(self) -> bool:
        """Frames count from 1, so a picture without one is a test card."""
        return self.kind != topics.LAST_SNAPSHOT and self.frame > 0

    def file_name(self, *, unsent: bool) -> str:
        suffix = ".mp4" if self.kind == topics.CLIP else ".jpg"
        return f"{self.kind}-{self.frame}{'.unsent' if unsent else ''}{suffix}"

    def read(self) -> bytes | None:
        """None if it is gone."""
        content = self.content
        if content is None and self.path:
            with contextlib.suppress(OSError):
                return self.path.read_bytes()
            return self.content  # it may just have given up its room on the disk
        return content


@dataclass
class _Folder:
    path: Path
    used_bytes: int = 0
    has_kept_files: bool = False
    """Whether it holds anything but pictures that wait."""


class EvidenceStore:
    """A disk that is full or read-only costs pictures, never events. Files of other names are left alone.

    Safe to share between threads. A thread of its own does the writing, so a slow card holds up no picture.
    """

    def __init__(self, state_dir: Path, config: Config) -> None:
        self.config = config
        self.jobs = JobQueue("evidence")
        """A job that is put here runs after the pictures that were added before it have been written."""
        self.fault: str | None = None
        """Why the latest file could not be kept."""
        self.dropped = deque[str]()
        """The kind of each picture that will never be sent, until the outbox has counted it."""
        self._root = state_dir / "evidence"
        self._disk_lock, self._queue_lock = threading.Lock(), threading.RLock()
        self._folders: dict[str, _Folder] = {}
        """By event id, oldest first."""
        self._unsent: dict[str, dict[int, StoredPicture]] = {kind: {} for kind in _LEAST_WANTED_FIRST}
        """By kind and serial, oldest first."""
        self._unwritten: set[StoredPicture] = set()
        self._counter = self._used_bytes = self._unsent_bytes = 0
        self._on_disk(self._take_stock)

    @property
    def unsent_count(self) -> int:
        return sum(map(len, self._unsent.values()))

    def events(self) -> list[str]:
        with self._disk_lock:
            return list(self._folders)

    def add(self, kind: str, made: EventPicture, *, to_send: bool) -> None:
        picture = StoredPicture(kind, made.event, made.frame, len(made.content), made.content)
        if to_send:
            self._enqueue(picture)
        self._later(partial(self._write_picture, picture))

    def add_record(self, event: str, content: bytes) -> None:
        self._later(partial(self._keep, event, "event.json", content))

    def newest_unsent(self, kinds: Collection[str]) -> StoredPicture | None:
        with self._queue_lock:
            newest = [next(reversed(self._unsent[kind].values())) for kind in kinds if self._unsent[kind]]
        return max(newest, key=lambda picture: picture.serial, default=None)

    def finish(self, picture: StoredPicture, *, dropped: bool = False) -> None:
        """It waits no more, and stays as evidence for as long as the quota allows."""
        with self._queue_lock:
            if picture.serial in self._unsent[picture.kind]:
                if dropped:
                    self.dropped.append(picture.kind)
                self.jobs.put(partial(self._on_disk, partial(self._settle, picture)))
                del self._unsent[picture.kind][picture.serial]
                self._unwritten.discard(picture)
                self._unsent_bytes -= picture.size

    def take_over(self, topic: str, content: bytes) -> None:
        """Queue a picture from the outbox of an earlier release. This waits for the disk."""
        kind, event, frame = (*topic.split("/"), None, None)[:3]
        picture = StoredPicture(str(kind), event or _NO_EVENT, int(frame or 0), len(content), content)
        if picture.topic not in {other.topic for other in self._unsent[picture.kind].copy().values()}:
            self._enqueue(picture)
            self._on_disk(partial(self._take_over, picture))

    def rewrite(self, event: str, change: Callable[[Path], None]) -> None:
        """Let `change` work on an event's folder, if that is still there."""
        with self._disk_lock:
            if event in self._folders and self._folders[event].path.is_dir():
                change(self._folders[event].path)
                self._measure(event)

    def make_room(self, wanted_bytes: int) -> bool:
        """Delete the oldest pictures, then move those that wait to memory. Return whether that freed any room."""
        with self._disk_lock:
            used_before = self._used_bytes
            steps = [partial(self._delete_sent_pictures, event) for event in self._folders]
            with self._queue_lock:
                steps += [partial(self._unload, one) for queue in self._unsent.values() for one in queue.values()]
            for step in steps:
                if used_before - self._used_bytes >= wanted_bytes:
                    break
                with contextlib.suppress(OSError):
                    step()
            return self._used_bytes < used_before

    def retry_writes(self) -> None:
        """Move the pictures that wait in memory to the disk, if it takes them now."""

        def write_all() -> None:
            for picture in sorted(self._unwritten.copy(), key=lambda picture: picture.serial):
                self._write_picture(picture)

        if self._unwritten and not self.jobs.waiting:
            self._later(write_all)

    def flush(self, timeout_s: float) -> None:
        done = threading.Event()
        self.jobs.put(done.set)
        done.wait(timeout_s)

    def close(self, timeout_s: float = 30) -> None:
        """What waits only in memory is lost."""
        self.retry_writes()
        self.jobs.close(timeout_s)
        for picture in self._unwritten.copy():
            self.finish(picture, dropped=True)

    def _enqueue(self, picture: StoredPicture) -> None:
        with self._queue_lock:
            if picture.kind == topics.LAST_SNAPSHOT:  # newest first, an older one would end up retained
                for older in list(self._unsent[picture.kind].values()):
                    self.finish(older)
            self._unsent[picture.kind][picture.serial] = picture
            self._unsent_bytes += picture.size
            if picture.content is not None:
                self._hold_in_memory(picture)
            while self._unsent_bytes > self.config.outbox.quota_mb * 1e6:
                least_wanted = next(filter(None, self._unsent.values()))
                self.finish(next(iter(least_wanted.values())), dropped=True)

    def _hold_in_memory(self, picture: StoredPicture) -> None:
        with self._queue_lock:
            if picture.serial in self._unsent[picture.kind]:
                self._unwritten.add(picture)
            while sum(one.size for one in self._unwritten) > _MEMORY_BYTES:
                self.finish(min(self._unwritten, key=_worth), dropped=True)

    def _delete_sent_pictures(self, event: str) -> None:
        for path in pictures_in(self._folders[event].path):
            if not _is_unsent(path):
                path.unlink()
        self._measure(event)

    def _unload(self, picture: StoredPicture) -> None:
        if picture.path and picture.content is None:
            picture.content = picture.path.read_bytes()
            picture.path.unlink()
            self._hold_in_memory(picture)
            self._measure(picture.event)

    def _later(self, change: Callable[[], object]) -> None:
        if self.jobs.waiting < _MOST_UNWRITTEN:
            self.jobs.put(partial(self._on_disk, change))
        else:
            self.fault = "the card cannot keep up"

    def _on_disk(self, change: Callable[[], object]) -> None:
        with self._disk_lock:
            try:
                change()
            except OSError as error:
                self.fault = error.strerror or str(error)

    def _write_picture(self, picture: StoredPicture) -> None:
        if picture.content is None:
            return
        if picture in self._unwritten:
            self._note_written(picture, self._write(picture.event, picture.file_name(unsent=True), picture.content))
        elif picture.is_evidence:
            self._keep(picture.event, picture.file_name(unsent=False), picture.content)

    def _take_over(self, picture: StoredPicture) -> None:
        """Most are here already, as evidence. A clip's topic does not name its frame."""
        folder = self._folders.get(picture.event)
        copies = folder.path.glob(f"{picture.kind}-{picture.frame or '*'}.???") if folder else ()
        if copy := next((path for path in copies if path.stat().st_size and not _is_unsent(path)), None):
            picture.frame = int(copy.stem.partition("-")[2])
            self._note_written(picture, copy.replace(copy.with_name(picture.file_name(unsent=True))))
            self._measure(picture.event)
        else:
            self._write_picture(picture)

    def _note_written(self, picture: StoredPicture, path: Path) -> None:
        with self._queue_lock:
            picture.path, picture.content = path, None
            self._unwritten.discard(picture)

    def _settle(self, picture: StoredPicture) -> None:
        if picture.path and picture.path.exists():
            if picture.is_evidence and self._fits_quota(picture.size):
                picture.path.replace(picture.path.with_name(picture.file_name(unsent=False)))
            else:
                picture.path.unlink()
            self._measure(picture.event)
            self._trim()

    def _keep(self, event: str, name: str, content: bytes) -> None:
        if self._fits_quota(len(content)):
            self._write(event, name, content)

    def _fits_quota(self, size: int) -> bool:
        return _in_blocks(size) + _BLOCK_BYTES <= self.config.evidence.quota_mb * 1e6  # and a block for its folder

    def _write(self, event: str, name: str, content: bytes) -> Path:
        if self._fits_quota(len(content)):
            self._trim(_in_blocks(len(content)) + _BLOCK_BYTES)
        if event not in self._folders:
            self._counter += 1
            self._folders[event] = _Folder(self._root / f"v1-{self._counter:08d}-{event}")
        path = self._folders[event].path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_whole(path, content, 0o644)
        finally:
            self._measure(event)
        self.fault = None
        return path

    def _trim(self, coming_bytes: int = 0) -> None:
        """Delete the oldest events, but no picture that waits. A quota of 0 keeps nothing new, and deletes nothing."""
        quota_bytes = self.config.evidence.quota_mb * 1e6
        while quota_bytes and self._used_bytes + coming_bytes > quota_bytes:
            oldest = next((event for event, folder in self._folders.items() if folder.has_kept_files), None)
            if oldest is None:
                return
            self._folders[oldest].has_kept_files = False  # if it cannot be deleted, the next try goes past it
            for path in self._folders[oldest].path.glob("*"):
                if not _is_unsent(path):
                    path.unlink()
            self._measure(oldest)

    def _take_stock(self) -> None:
        names = filter(None, (_FOLDER.fullmatch(path.name) for path in self._root.glob("v1-*")))
        for name in sorted(names, key=lambda name: int(name[1])):
            self._counter, folder = int(name[1]), self._root / name[0]
            self._folders[name[2]] = _Folder(folder)
            for draft in folder.glob(".*.new"):  # of a write that was cut short
                with contextlib.suppress(OSError):
                    draft.unlink()
            unsent = filter(None, (_UNSENT.fullmatch(path.name) for path in self._measure(name[2])))
            for found in sorted(unsent, key=lambda found: int(found[2])):
                path = folder / found[0]
                self._enqueue(StoredPicture(found[1], name[2], int(found[2]), path.stat().st_size, None, path))

    def _measure(self, event: str) -> list[Path]:
        """Return the files of its folder. One that has none is removed."""
        folder = self._folders[event]
        files = list(folder.path.glob("*"))
        size = _BLOCK_BYTES + sum(_in_blocks(file.stat().st_size) for file in files) if files else 0
        self._used_bytes += size - folder.used_bytes
        folder.used_bytes, folder.has_kept_files = size, not all(map(_is_unsent, files))
        if not files:
            del self._folders[event]
            with contextlib.suppress(OSError):
                folder.path.rmdir()
        return files


def pictures_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix in (".jpg", ".mp4")]


def _is_unsent(path: Path) -> bool:
    return bool(_UNSENT.fullmatch(path.name))


def _worth(picture: StoredPicture) -> tuple[int, int]:
    return _LEAST_WANTED_FIRST.index(picture.kind), picture.serial


def _in_blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
