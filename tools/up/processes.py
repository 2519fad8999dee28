"""Child processes that are kept running, as systemd would keep them, and that never outlive this one.

They are forks, so that every camera shares one copy of Numba and the kernels. So this process must keep no thread.
"""

import contextlib
import ctypes
import gc
import logging
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from setproctitle import setproctitle

from farwatch.edge.protocol.payload import new_id
from farwatch.edge.system.threads import Backoff
from farwatch.tools.terminal import printable

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_WATCHDOG_S = 60  # as in the units
_STEADY_S = 60.0  # a process that lasted this long earns a quick restart
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


class Process:
    """`work` runs in the child, and returns its exit status. Call `tend` often."""

    def __init__(self, name: str, work: Callable[[], int | None], *, if_orphaned: int = signal.SIGKILL) -> None:
        self.name = name
        self.status: int | None = None
        """How it last ended."""
        self.printed: str | None = None
        """Its first line of stdout."""
        self._work, self._if_orphaned = work, if_orphaned
        self._pid: int | None = None
        self._pauses = Backoff(1, 30)
        self._start_at = self._started_at = 0.0
        self._fed_at: float | None = None
        self._address = f"farwatch-up-{new_id()}"
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notices.bind(f"\0{self._address}")

    def tend(self) -> None:
        now = time.monotonic()
        self._read_notices(now)
        if self._pid is None:
            if now >= self._start_at:
                self._start(now)
        elif self._has_ended():
            if now > self._started_at + _STEADY_S:
                self._pauses.reset()
            self._start_at = now + self._pauses.next()
            if self.status and self.status < 0:
                log.warning("%s was ended by a signal (%s)", self.name, signal.strsignal(-self.status))
            elif self.status:
                log.warning("%s ended with status %d", self.name, self.status)
        elif self._fed_at is not None and now > self._fed_at + _WATCHDOG_S:
            log.warning("%s has hung for %d s", self.name, _WATCHDOG_S)
            self._fed_at = None
            self.send_signal(signal.SIGKILL)

    def send_signal(self, number: int) -> None:
        if self._pid is not None:
            os.kill(self._pid, number)

    def wait_or_kill(self, deadline: float) -> None:
        is_killed = False
        while self._pid is not None and not self._has_ended():
            if time.monotonic() >= deadline and not is_killed:
                log.warning("%s did not stop in time, and is killed", self.name)
                self.send_signal(signal.SIGKILL)
                is_killed = True
            time.sleep(0.02)
        self._notices.close()

    def _start(self, now: float) -> None:
        self._started_at, self._fed_at = now, None
        self._stdout, self._stderr = _LinePipe(), _LinePipe()
        sys.stdout.flush()
        gc.collect()
        gc.freeze()  # or the child's collector would write to every shared page
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until the child has dropped our handlers
        parent, self._pid = os.getpid(), os.fork()
        if self._pid == 0:
            self._be_child(parent)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(self._stdout.inlet)
        os.close(self._stderr.inlet)

    def _be_child(self, parent: int) -> NoReturn:
        status: int | None = 1
        try:
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            os.setsid()  # Ctrl-C must reach only `up`, which stops its children in order
            _LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(self._if_orphaned))
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(self._stdout.inlet, 1)
            os.dup2(self._stderr.inlet, 2)
            os.environ.update(NOTIFY_SOCKET=f"@{self._address}", WATCHDOG_USEC=str(_WATCHDOG_S * 10**6))
            setproctitle(f"farwatch up: {self.name}")
            if os.getppid() == parent:  # else it died before the prctl
                status = self._work()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status or 0)

    def _has_ended(self) -> bool:
        """This also passes on what it has written."""
        assert self._pid
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        for line in self._stdout.lines():
            self.printed = self.printed or line
        for line in self._stderr.lines():
            log.info("%s: %s", self.name, printable(line.removeprefix("farwatch: ")))
        if ended:
            self._pid, self.status = None, os.waitstatus_to_exitcode(status)
            self._stdout.close()
            self._stderr.close()
        return bool(ended)

    def _read_notices(self, now: float) -> None:
        """As sd_notify(3) sends them. A program that never feeds the watchdog, such as mosquitto, cannot starve it."""
        with contextlib.suppress(BlockingIOError):
            while True:
                if b"WATCHDOG=1" in self._notices.recv(4096).splitlines():
                    self._fed_at = now


class _LinePipe:
    def __init__(self) -> None:
        self._outlet, self.inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        self._unfinished = b""

    def lines(self) -> list[str]:
        """Those that are complete. This never waits."""
        with contextlib.suppress(BlockingIOError):
            self._unfinished += os.read(self._outlet, 1 << 16)  # all that a pipe holds
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return [line.decode(errors="replace") for line in lines]

    def close(self) -> None:
        os.close(self._outlet)


def program(command: Sequence[str | Path], folder: Path) -> Callable[[], NoReturn]:
    """Work for a `Process` that gains nothing by being a fork."""
    return partial(_execute, [*map(str, command)], folder)


def stop(processes: Collection[Process], patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    for process in processes:
        process.send_signal(signal.SIGTERM)
    for process in processes:
        process.wait_or_kill(deadline)


def _execute(command: list[str], folder: Path) -> NoReturn:
    os.chdir(folder)
    os.execve(command[0], command, {"OPENBLAS_NUM_THREADS": "1"} | dict(os.environ))
