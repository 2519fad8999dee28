"""Child processes that are kept running, as systemd would keep them, and that never outlive this one."""

import ctypes
import functools
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO

from farwatch.edge.protocol.payload import new_id
from farwatch.edge.system.threads import Backoff, Worker
from farwatch.tools.terminal import printable

log = logging.getLogger(__name__)

FARWATCH = (sys.executable, "-m", "farwatch.tools.cli")

_WATCHDOG_S = 60  # as in the units
_STEADY_S = 60.0  # a process that lasted this long earns a quick restart
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


class Process:
    """Call `tend` often, and always from the thread that lives longest: Linux ties a child to that thread."""

    def __init__(
        self, name: str, command: Sequence[str | Path], folder: Path, *, if_orphaned: int = signal.SIGKILL
    ) -> None:
        self.name = name
        self.is_ready = False
        """Whether it has ever said so, by sd_notify(3)."""
        self.status: int | None = None
        """How it last ended."""
        self.printed: list[str] = []
        """Its first line of stdout."""
        self._command, self._folder, self._if_orphaned = command, folder, if_orphaned
        self._child: subprocess.Popen[str] | None = None
        self._readers: list[Worker] = []
        self._pauses = Backoff(1, 30)
        self._start_at = self._started_at = 0.0
        self._fed_at: float | None = None
        self._address = f"farwatch-up-{new_id()}"
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notices.bind(f"\0{self._address}")

    def tend(self) -> None:
        now = time.monotonic()
        self._read_notices(now)
        if self._child is None:
            if now >= self._start_at:
                self._start(now)
        elif self._child.poll() is not None:
            self._note_end(self._child.returncode, now)
        elif self._fed_at is not None and now > self._fed_at + _WATCHDOG_S:
            log.warning("%s has hung for %d s", self.name, _WATCHDOG_S)
            self._fed_at = None
            self._child.kill()

    def send_signal(self, number: int) -> None:
        if self._child:
            self._child.send_signal(number)

    def wait_or_kill(self, deadline: float) -> None:
        if self._child:
            try:
                self._child.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                log.warning("%s did not stop in time, and is killed", self.name)
                self._child.kill()
                self._child.wait()
            self._let_go()
        self._notices.close()

    def _start(self, now: float) -> None:
        self._started_at, self._fed_at = now, None
        environment = {"NOTIFY_SOCKET": f"@{self._address}", "WATCHDOG_USEC": str(_WATCHDOG_S * 10**6)}
        child = self._child = subprocess.Popen(
            self._command,
            cwd=self._folder,
            env={"OPENBLAS_NUM_THREADS": "1"} | dict(os.environ) | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # Ctrl-C must reach only `up`, which stops them in order
            preexec_fn=functools.partial(_end_with_parent, os.getpid(), self._if_orphaned),
        )
        self._readers = [
            Worker(f"{self.name} stdout", functools.partial(self._keep_first_line, child.stdout)),
            Worker(f"{self.name} stderr", functools.partial(self._pass_on_log, child.stderr)),
        ]
        for reader in self._readers:
            reader.start()

    def _note_end(self, status: int, now: float) -> None:
        self._let_go()
        self.status = status
        if now > self._started_at + _STEADY_S:
            self._pauses.reset()
        self._start_at = now + self._pauses.next()
        how = f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
        log.warning("%s %s", self.name, how)

    def _let_go(self) -> None:
        for reader in self._readers:
            reader.join(0.2)  # for its last words
        self._child = None

    def _read_notices(self, now: float) -> None:
        try:
            while True:
                notice = self._notices.recv(4096).splitlines()
                self.is_ready |= b"READY=1" in notice
                if b"WATCHDOG=1" in notice:  # which mosquitto may never say
                    self._fed_at = now
        except BlockingIOError:
            return

    def _keep_first_line(self, pipe: IO[str] | None) -> None:
        assert pipe
        with pipe:
            for line in pipe:
                self.printed = self.printed or [line.strip()]

    def _pass_on_log(self, pipe: IO[str] | None) -> None:
        assert pipe
        with pipe:
            for line in pipe:
                log.info("%s: %s", self.name, printable(line.rstrip().removeprefix("farwatch: ")))


def stop(processes: Collection[Process], patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    for process in processes:
        process.send_signal(signal.SIGTERM)
    for process in processes:
        process.wait_or_kill(deadline)


def _end_with_parent(parent: int, number: int) -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))
    if os.getppid() != parent:  # it died before the line above
        os._exit(1)
