"""Whether the camera is armed, and `command/arm`, which changes that from afar where the config allows it."""

import contextlib
import logging
from pathlib import Path

from farwatch.edge.delivery.commands import answer, listen
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.delivery.rescue import version_1_counters
from farwatch.edge.delivery.store import FILE_NAME
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import ArmCommand
from farwatch.edge.system.files import sync

log = logging.getLogger(__name__)

# The state is the name of an empty file, which a full disk has room for.
_MARKERS = {True: "arming-v1.on", False: "arming-v1.off"}


class Arming:
    def __init__(self, folder: Path) -> None:
        self._folder, self.armed = folder, _is_armed(folder)
        self.problem: str | None = None

    def attach(self, link: EventLink, *, allowed: bool) -> None:
        def handle(command: ArmCommand) -> None:
            self._set(command.armed)
            answer(link, command, None)

        if not allowed:
            self._set(True)  # or allowing it again, months on, would silence the camera
        listen(link, topics.ARM, ArmCommand, handle, needs=("allow_disarm", allowed))

    def _set(self, armed: bool) -> None:
        if armed != self.armed or self.problem:
            self.armed, self.problem, word = armed, None, "armed" if armed else "disarmed"
            log.info(word)
            try:
                _store(self._folder, armed)
            except OSError as error:
                self.problem = f"the camera is {word}, but that may not outlast a restart: {error.strerror}"


def carry_over(folder: Path) -> None:
    """Call this before the outbox's file is replaced, since version 1 of it held the state."""
    if not _is_armed(folder):
        _store(folder, False)


def _is_armed(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        for armed, name in _MARKERS.items():
            if (folder / name).exists():
                return armed
        if (folder / FILE_NAME).exists():
            return not version_1_counters(folder / FILE_NAME).get("disarmed")
    return True


def _store(folder: Path, armed: bool) -> None:
    (folder / _MARKERS[armed]).touch()
    (folder / _MARKERS[not armed]).unlink(missing_ok=True)
    sync(folder)
