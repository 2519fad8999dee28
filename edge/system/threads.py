"""No thread may die in silence."""

import logging
import math
import threading
import time
from collections.abc import Callable

from farwatch.edge.system.backoff import Backoff

log = logging.getLogger(__name__)

_SHOWN_S = 600.0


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
