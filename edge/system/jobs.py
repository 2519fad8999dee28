"""Work that the frame loop hands over, and does not wait for."""

import queue
from collections.abc import Callable

from farwatch.edge.system.threads import Worker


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
