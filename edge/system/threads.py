"""Background work: threads that never die in silence, queues of jobs, and the pauses between attempts."""

import logging
import math
import queue
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

log = logging.getLogger(__name__)

_SHOWN_S = 600.0

Result = TypeVar("Result")


class Backoff:
    """Each pause is about twice the last. The spread keeps a fleet from calling its broker all at once."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s, self._longest_s = first_s, longest_s
        self.reset()

    def reset(self) -> None:
        self._pause_s = self._first_s

    def next(self) -> float:
        pause_s, self._pause_s = self._pause_s, min(2 * self._pause_s, self._longest_s)
        return pause_s * random.uniform(0.75, 1)


class Worker(threading.Thread):
    """A daemon thread that logs a bug with its traceback, and keeps a sentence about it for `health`.

    With `restart`, `work` is called again after each exception, until it returns.
    """

    def __init__(self, name: str, work: Callable[[], object], *, restart: bool = False) -> None:
        super().__init__(name=name, daemon=True)
        self._work, self._restart = work, restart
        self._failure, self._shown_until = "", -math.inf

    @property
    def problem(self) -> str | None:
        """Set for good once the thread has died, and for ten minutes after a restart."""
        return self._failure if time.monotonic() < self._shown_until else None

    def run(self) -> None:
        pauses = Backoff(0.1, 30)
        while True:
            try:
                self._work()
                return
            except Exception as error:
                if not self.problem:
                    pauses.reset()
                outcome = "started again" if self._restart else "ended"
                log.exception("the %s thread failed, and has %s", self.name, outcome)
                # The error's own text may hold a password.
                self._failure = f"the {self.name} thread raised {type(error).__name__} and has {outcome}: see the log"
                self._shown_until = time.monotonic() + (_SHOWN_S if self._restart else math.inf)
            if not self._restart:
                return
            time.sleep(pauses.next())


class JobQueue:
    """Runs jobs in order on one thread. A job that raises is logged, and the next one runs."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._worker = Worker(name, self._run, restart=True)
        self._worker.start()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    @property
    def problem(self) -> str | None:
        return self._worker.problem

    def put(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def close(self, timeout_s: float) -> None:
        """Let it finish the jobs that wait now, and wait that long at most."""
        self._jobs.put(None)
        self._worker.join(timeout_s)

    def _run(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # it may hold megabytes


def in_background(name: str, work: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, this thread does not keep the process from ending."""
    outcome = Future[Result]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome
