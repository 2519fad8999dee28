"""Run the operator's program when the camera has given no signal for too long."""

import contextlib
import logging
import math
import os
import signal
import subprocess
import time
from pathlib import Path

from farwatch.edge.config.tables import HookSettings

log = logging.getLogger(__name__)


class Hook:
    def __init__(self, device: str, state_dir: Path) -> None:
        self._device = device
        self._marker = state_dir / "hook-ran"  # its age limits the rate of a hook that restarts farwatch or the board
        self._began = -math.inf
        self._deadline = 0.0
        self._child: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):
            if (age_s := time.time() - self._marker.stat().st_mtime) >= 0:
                self._began = time.monotonic() - age_s

    def tend(self, settings: HookSettings | None, outage_s: float, reason: str) -> None:
        """Start, reap or kill the program as is due. This never waits for it."""
        now = time.monotonic()
        if self._child:
            if (status := self._child.poll()) is not None:
                log.info("the hook ended with status %d", status)
                self._child = None
            elif now > self._deadline:
                with contextlib.suppress(OSError):
                    os.killpg(self._child.pid, signal.SIGKILL)
        elif settings and outage_s >= settings.after_s and now >= self._began + settings.every_s:
            self._began, self._deadline = now, now + settings.timeout_s
            self._start(settings.command, reason)

    def _start(self, command: tuple[str, ...], reason: str) -> None:
        log.warning("still no signal, so running the hook %s", command[0])
        with contextlib.suppress(OSError):
            self._marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # without a broker, nothing else has
            self._marker.touch()
        environment = os.environ | {"FARWATCH_DEVICE": self._device, "FARWATCH_REASON": reason}
        try:
            # Its output goes to stderr, since stdout may be carrying events.
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=2, env=environment, start_new_session=True
            )
        except (OSError, ValueError) as error:
            log.warning("cannot run the hook: %s", error)
