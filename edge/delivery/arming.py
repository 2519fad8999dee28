"""Whether the camera is armed, and `command/arm`, which changes that from afar where the config allows it."""

import contextlib
import logging
import math
import re
import time
from collections import deque
from concurrent.futures import Future
from datetime import datetime, timezone
from pathlib import Path

from farwatch.edge.delivery.commands import CommandServer, Replies
from farwatch.edge.delivery.database import FILE_NAME
from farwatch.edge.delivery.recovery import version_1_counters
from farwatch.edge.errors import InputError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import ArmCommand, Reply
from farwatch.edge.system.files import sync

log = logging.getLogger(__name__)

# The state is the name of an empty file, which a full disk has room for.
_MARKER = "arming-v1."
_ON, _OFF, _TIMED = "on", "off", r"off-from-(\d+)-for-(\d+)"


class Arming:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.problem: str | None = None
        self._unsaved = deque[tuple[float, Future[None]]]()
        self._arm_after(_stored_pause_s(folder))

    @property
    def armed(self) -> bool:
        return time.monotonic() >= self._arms_at

    @property
    def until(self) -> datetime | None:
        """When a camera that was disarmed for a time will be armed again."""
        return None if self.armed else self._until

    def attach(self, server: CommandServer, *, allowed: bool) -> None:
        if not allowed and not self.armed:
            self._set(0)  # or allowing it again, months on, would silence the camera
        server.serve(topics.ARM, ArmCommand, self._handle, None if allowed else "allow_disarm")

    def save(self) -> None:
        """Call this often. It waits for the disk after a change, and only then is the command answered."""
        while self._unsaved:
            pause_s, saved = self._unsaved.popleft()
            try:
                _store(self._folder, pause_s)
                self.problem = None
            except OSError as error:
                word = "disarmed" if pause_s else "armed"
                self.problem = f"the camera is {word}, but that may not outlast a restart: {error.strerror}"
            saved.set_result(None)

    def _handle(self, command: ArmCommand) -> Replies:
        if command.armed and command.for_s:
            raise InputError('for_s goes with "armed": false')
        pause_s = 0 if command.armed else command.for_s or math.inf
        if pause_s != (0 if self.armed else math.inf) or self._until or self.problem:
            yield self._set(pause_s)
        yield Reply(id=command.id, ok=True)

    def _arm_after(self, pause_s: float) -> None:
        self._arms_at, is_timed = time.monotonic() + pause_s, 0 < pause_s < math.inf
        self._until = datetime.fromtimestamp(time.time() + pause_s, timezone.utc) if is_timed else None

    def _set(self, pause_s: float) -> Future[None]:
        self._arm_after(pause_s)
        log.info("%s", f"disarmed for {pause_s:g} s" if self._until else "disarmed" if pause_s else "armed")
        self._unsaved.append((pause_s, saved := Future[None]()))
        return saved


def carry_over(folder: Path) -> None:
    """Call this before the outbox's file is replaced, since version 1 of it held the state."""
    if _stored_pause_s(folder) == math.inf:
        _store(folder, math.inf)


def _stored_pause_s(folder: Path) -> float:
    """If a power cut left two markers, the one that arms sooner counts."""
    with contextlib.suppress(OSError):
        if markers := [path.name.removeprefix(_MARKER) for path in folder.glob(f"{_MARKER}*")]:
            return min(map(_pause_s, markers))
        if (folder / FILE_NAME).exists() and version_1_counters(folder / FILE_NAME).get("disarmed"):
            return math.inf
    return 0


def _pause_s(marker: str) -> float:
    if not (timed := re.fullmatch(_TIMED, marker)):
        return math.inf if marker == _OFF else 0
    elapsed_s = time.time() - int(timed[1])
    return max(0, int(timed[2]) - elapsed_s) if elapsed_s >= 0 else 0  # a clock that went back must not prolong it


def _store(folder: Path, pause_s: float) -> None:
    marker = {0: _ON, math.inf: _OFF}.get(pause_s) or f"off-from-{int(time.time())}-for-{math.ceil(pause_s)}"
    (kept := folder / (_MARKER + marker)).touch()
    for other in set(folder.glob(f"{_MARKER}*")) - {kept}:
        other.unlink()
    sync(folder)
