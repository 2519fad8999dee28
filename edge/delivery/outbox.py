"""Messages wait here until the broker has acknowledged them: on disk, or in memory while the disk fails."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from farwatch.edge.config.delivery import OutboxSettings
from farwatch.edge.delivery.budget import Budget
from farwatch.edge.delivery.store import Kind, Lane, OutgoingMessage, Queued, Store, salvage
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage, Notice

_MEMORY_QUOTA_BYTES = 16e6
_RETRY_S = 5.0
_DAMAGE_SHOWN_S = 86400.0


class Outbox:
    """Safe to share between threads. No method raises because of the disk: `problems` says what is wrong."""

    def __init__(self, folder: Path, settings: OutboxSettings) -> None:
        self.settings = settings
        self.make_room: Callable[[int], bool] = lambda _: False
        """Deletes about so many bytes of other pictures from a full disk, and returns whether there were any."""
        self._path = folder / "outbox.sqlite"
        self._lock = threading.Lock()
        self._disk: Store | None = None
        self._memory = Store()
        self._counters: dict[str, int] = {}
        self._budget = Budget()
        self._disk_fault: str | None = None
        self._retry_at = 0.0
        self._damage: tuple[float, str] | None = None
        self._write([])

    @property
    def problems(self) -> list[str]:
        found = [f"the outbox cannot be written ({self._disk_fault}), so alerts wait in memory"] * bool(
            self._disk_fault
        )
        if self._damage and time.monotonic() < self._damage[0] + _DAMAGE_SHOWN_S:
            found.append(self._damage[1])
        return found

    @property
    def dropped(self) -> dict[str, int]:
        """How many messages of each kind were ever dropped or shed."""
        return {kind.name.lower(): self._counters.get(f"dropped {kind.name}", 0) for kind in Kind}

    @property
    def disarmed(self) -> bool:
        return bool(self._counters.get("disarmed"))

    def remember_disarmed(self, disarmed: bool) -> None:
        with self._lock:
            self._counters["disarmed"] = disarmed
            self._write([])

    def add(self, events: Sequence[EventMessage], notices: Sequence[Notice] = ()) -> None:
        """Number the events, and store them with the counter in one transaction. A shed update takes no number."""
        with self._lock:
            letters = [
                OutgoingMessage(Kind.NOTICE, topics.NOTICE, notice.model_dump_json().encode()) for notice in notices
            ]
            letters = list(filter(self._admits, letters))
            for event in events:
                seq = self._counters.get("seq", 0) + 1
                payload = event.model_copy(update={"seq": seq}).model_dump_json().encode()
                if self._admits(letter := OutgoingMessage(Kind[event.type.upper()], topics.EVENT, payload)):
                    self._counters["seq"] = seq
                    letters.append(letter)
            if letters:
                self._write(letters)

    def add_picture(self, topic: str, jpeg: bytes) -> None:
        with self._lock:
            if self._admits(letter := OutgoingMessage(Kind.PICTURE, topic, jpeg)):
                self._write([letter])

    def drop_pictures(self) -> bool:
        """Drop every picture that waits. Return whether the disk is rid of them."""
        with self._lock:
            self._count_dropped(Kind.PICTURE, self._memory.drop_pictures())
            with self._guarded():
                self._count_dropped(Kind.PICTURE, (self._disk or self._open()).drop_pictures())
                return True
            return False

    def head(self, lane: Lane, count: int) -> list[Queued]:
        with self._lock:
            oldest: list[Queued] = []
            with self._guarded(reading=True):
                oldest = self._disk.head(lane, count) if self._disk and self._disk.depth(lane) else []
            return oldest + self._memory.head(lane, count - len(oldest))

    def remove(self, delivered: Sequence[Queued]) -> None:
        """Forget the oldest letters of one lane."""
        with self._lock:
            for last in {queued.store: queued for queued in delivered}.values():
                if last.store in (self._disk, self._memory):
                    with self._guarded():
                        last.store.remove_through(last.letter.kind.lane, last.position)

    def give_up(self, queued: Queued) -> None:
        with self._lock:
            self._count_dropped(queued.letter.kind, 1)
        self.remove([queued])

    def depth(self, lane: Lane) -> int:
        with self._lock:
            on_disk = 0
            with self._guarded(reading=True):
                on_disk = self._disk.depth(lane) if self._disk else 0
            return on_disk + self._memory.depth(lane)

    def mend(self) -> None:
        """Try a failed disk again, now and then, and move to it what waits in memory."""
        with self._lock:
            if self._disk_fault and time.monotonic() >= self._retry_at:
                self._write([])

    def close(self) -> None:
        with self._lock:
            self._retry_at = 0
            self._write([])
            self._let_go()

    def _admits(self, letter: OutgoingMessage) -> bool:
        daily_mb = self.settings.daily_budget_mb
        admitted = daily_mb is None or self._budget.admits(letter, daily_mb * 1e6)
        self._counters["spent"] = round(self._budget.spent_bytes)
        self._count_dropped(letter.kind, not admitted)
        return admitted

    def _count_dropped(self, kind: Kind, count: int) -> None:
        name = f"dropped {kind.name}"
        self._counters[name] = self._counters.get(name, 0) + count

    def _write(self, letters: list[OutgoingMessage]) -> None:
        behind_others = self._memory.depth(Lane.EVENTS) or self._memory.depth(Lane.NOTICES)
        if not behind_others or time.monotonic() >= self._retry_at:
            with self._guarded():
                self._write_to_disk(letters)
                return
        self._add_to(self._memory, letters, _MEMORY_QUOTA_BYTES)

    def _write_to_disk(self, letters: list[OutgoingMessage]) -> None:
        disk = self._disk or self._open()
        stranded = [self._memory.head(lane) for lane in (Lane.EVENTS, Lane.NOTICES)]
        letters = [queued.letter for lane in stranded for queued in lane] + letters
        try:
            self._add_to(disk, letters)
        except sqlite3.OperationalError as error:
            if "full" not in str(error) or all(letter.kind == Kind.PICTURE for letter in letters):
                raise
            self._count_dropped(Kind.PICTURE, disk.drop_pictures())
            self._add_to(disk, letters)
        for lane in filter(None, stranded):
            self._memory.remove_through(lane[-1].letter.kind.lane, lane[-1].position)
        # On a full disk, counters alone can still be rewritten in place: that shows nothing.
        if letters or "full" not in str(self._disk_fault):
            self._disk_fault = None
        self._retry_at = time.monotonic() + _RETRY_S

    def _add_to(self, store: Store, letters: list[OutgoingMessage], most_bytes: float = float("inf")) -> None:
        for kind, count in store.add(letters, self._counters, min(self.settings.quota_mb * 1e6, most_bytes)).items():
            self._count_dropped(kind, count)

    def _open(self) -> Store:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._disk = Store(self._path)
        except (sqlite3.Error, UnicodeError) as error:
            if not _is_damage(error):
                raise
            self._disk = self._rebuild(error)
        self._take_counters(self._disk.counters)
        return self._disk

    def _take_counters(self, stored: dict[str, int]) -> None:
        for name, value in stored.items():
            known = self._counters.setdefault(name, value)
            self._counters[name] = known if name == "disarmed" else max(known, value)
        self._budget.spent_bytes = self._counters.get("spent", 0)

    def _rebuild(self, error: Exception) -> Store:
        """Replace a damaged database with what can be read of it, and keep the old file for a closer look."""
        letters, counters = salvage(self._path)
        self._take_counters(counters)
        fresh, damaged = self._path.with_suffix(".new"), self._path.with_suffix(".damaged")
        fresh.unlink(missing_ok=True)
        with contextlib.closing(Store(fresh)) as store:
            self._add_to(store, letters)
        for database in (fresh, self._path):
            Path(f"{database}-journal").unlink(missing_ok=True)
        self._path.replace(damaged)
        fresh.replace(self._path)
        report = f"the outbox was damaged ({error}): {len(letters)} messages were saved, and the file is {damaged}"
        self._damage = (time.monotonic(), report)
        return Store(self._path)

    @contextlib.contextmanager
    def _guarded(self, *, reading: bool = False) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            self._disk_fault = getattr(error, "strerror", None) or str(error)
            self._retry_at = time.monotonic() + _RETRY_S
            # SQLite never tries again to write a file that it had to open read-only, so that takes a reopening too.
            writable_again = "readonly" in str(error) and os.access(self._path, os.W_OK)
            if reading or writable_again or _is_damage(error):
                self._let_go()
            if _is_damage(error):
                with contextlib.suppress(sqlite3.Error, OSError):
                    self._disk, self._disk_fault = self._rebuild(error), None

    def _let_go(self) -> None:
        if self._disk:
            self._disk.close()
        self._disk = None


def _is_damage(error: Exception) -> bool:
    return type(error) is sqlite3.DatabaseError or isinstance(error, UnicodeError) or "no such " in str(error)
