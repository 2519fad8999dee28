"""Stores the marks that pages send, in the order in which they were made."""

import threading

from pydantic import BaseModel, Field

from farwatch.edge.protocol.payload import Seq
from farwatch.tools.hub.filters import Mark
from farwatch.tools.hub.history import History

_MOST_PAGES = 1000


class MarkBatch(BaseModel):
    """All the marks that a page has yet to see stored."""

    marks: dict[Seq, Mark | None]
    """By the events' numbers. None clears a mark."""
    page: str = Field(max_length=64)
    attempt: int
    """Rises with each batch of that page."""


class MarkWriter:
    """A request that a page has given up on can still arrive, and must not overwrite a later Undo."""

    def __init__(self, history: History) -> None:
        self._history, self._lock = history, threading.Lock()
        self._attempts: dict[str, int] = {}

    def store(self, batch: MarkBatch) -> None:
        with self._lock:
            latest = self._attempts.pop(batch.page, batch.attempt)
            self._attempts[batch.page] = max(latest, batch.attempt)
            if len(self._attempts) > _MOST_PAGES:
                del self._attempts[next(iter(self._attempts))]
            if batch.attempt >= latest:
                self._history.mark_all(batch.marks)
