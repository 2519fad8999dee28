"""What alerts may cost on a metered link."""

import time

from farwatch.edge.delivery.store import Kind, OutgoingMessage

_DAY_S = 86400
_OVERHEAD_BYTES = 250  # TCP/IP, TLS and MQTT headers of a message and its acknowledgement
_KEEP_SHARE = {Kind.PICTURE: 0.25, Kind.UPDATE: 0.0}  # of the budget, which these kinds must leave unspent


class Budget:
    """A leaky bucket that holds one day's bytes. It drains on the monotonic clock, so setting the date frees none."""

    def __init__(self, spent_bytes: float = 0) -> None:
        self.spent_bytes = spent_bytes
        self._drained_at = time.monotonic()

    def admits(self, letter: OutgoingMessage, daily_bytes: float) -> bool:
        """Charge for a letter, unless it is to be shed."""
        now = time.monotonic()
        self.spent_bytes = max(0, self.spent_bytes - daily_bytes * (now - self._drained_at) / _DAY_S)
        self._drained_at = now
        after = self.spent_bytes + len(letter.topic) + len(letter.payload) + _OVERHEAD_BYTES
        if letter.kind in _KEEP_SHARE and after > daily_bytes * (1 - _KEEP_SHARE[letter.kind]):
            return False
        self.spent_bytes = min(after, 2 * daily_bytes)  # starts run up a debt, of one day at most
        return True
