"""Finds the size limit of a broker that names none. On MQTT 3.1.1 it can only hang up on a packet that is too large."""

import math
import time

_STRIKES = 3
_LEAST_BYTES = 512  # a bad link looks much the same, and must not cost an event its shortest form
_HELD_S = 3600.0


class SizeLimit:
    """Outlasts the connections that it learns from."""

    def __init__(self) -> None:
        self._largest_accepted = _LEAST_BYTES
        self._strikes = 0
        self._guess, self._held_until = 0, -math.inf

    @property
    def bytes(self) -> float:
        return self._guess if time.monotonic() < self._held_until else math.inf

    def note_answered(self, size: int) -> None:
        self._largest_accepted = max(self._largest_accepted, size)

    def note_loss(self, largest_unanswered: int) -> bool:
        """A connection was lost, or with 0, could not be made. Return whether that lowers the limit."""
        self._strikes = self._strikes + 1 if largest_unanswered > self._largest_accepted else 0
        if self._strikes < _STRIKES:
            return False
        self._guess = max(self._largest_accepted, largest_unanswered * 3 // 4)
        self._held_until = time.monotonic() + _HELD_S
        return True

    def forget(self) -> None:
        self._strikes, self._held_until = 0, -math.inf
