"""The service's recent log, kept where the next run can read it. The journal is closed to the service's user."""

import contextlib
import faulthandler
import logging
import os
import time
import traceback
from collections.abc import Iterator
from logging.handlers import RotatingFileHandler
from pathlib import Path

from farwatch.edge.errors import FarwatchError

log = logging.getLogger(__name__)

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"

_LOG, _CRASH = "log-v1.txt", "crash.txt"
_FILE_BYTES = 128 << 10  # of each of two
_LONGEST_ENTRY = 8000


def runtime_dir() -> Path | None:
    """The unit's folder in RAM, which outlasts a restart but not a reboot."""
    given = os.environ.get("RUNTIME_DIRECTORY")
    return Path(given.partition(":")[0]) if given else None


@contextlib.contextmanager
def keeping(state_dir: Path) -> Iterator[None]:
    """Keep all that is logged inside, and whatever ends it. A folder that cannot be written stops nothing."""
    folder, handler = runtime_dir() or state_dir, None
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        logging.getLogger().addHandler(handler := _Handler(folder / _LOG, "a", _FILE_BYTES, 1, "utf-8"))
        _catch_fatal_signals(folder / _CRASH)
    try:
        yield
    except Exception as error:
        if handler:  # it alone, since the error is about to be printed
            facts = {"msg": "the run ends with an error", "exc_info": (type(error), error, error.__traceback__)}
            handler.handle(logging.makeLogRecord(facts))
        raise


def read(state_dir: Path) -> list[str]:
    """Oldest first. Each line starts with its time."""
    lines = []
    for name in (f"{_LOG}.1", _LOG):
        with contextlib.suppress(OSError):
            lines += ((runtime_dir() or state_dir) / name).read_text("utf-8", "replace").splitlines()
    return lines


def _catch_fatal_signals(path: Path) -> None:
    """The stacks of a crash, or of a hang that the watchdog ended, can only be logged by the next run."""
    if path.exists() and (stacks := path.read_text("utf-8", "replace").strip()):
        for stack in stacks.split("\n\n"):
            log.error("the last run crashed or hung: %s", stack)
    faulthandler.enable(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))


class _Handler(RotatingFileHandler):
    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            # Other messages than these may hold a password. The frames show source code, and no values.
            said = f": {error}" if isinstance(error, FarwatchError) else ""
            text += f"\n{''.join(traceback.format_tb(error.__traceback__, -20))}{type(error).__name__}{said}"
        stamp = time.strftime(TIME_FORMAT, time.gmtime(record.created))
        lines = text[:_LONGEST_ENTRY].encode(errors="replace").decode().splitlines()
        return "\n".join(f"{stamp} {line}" for line in lines)

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802 (logging's name)
        """A full disk is the outbox's to report."""
