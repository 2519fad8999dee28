"""What alerts may cost on a metered link."""

import time

from farwatch.edge.delivery.outgoing import Kind

_DAY_S = 86400
_OVERHEAD_BYTES = 250  # TCP/IP, TLS and MQTT headers of a message and its acknowledgement
# Of the budget, how much may have been spent once one of these is sent. Other kinds are never shed.
_SHARES = {Kind.CLIP: 0.5, Kind.CROP: 0.75, Kind.SNAPSHOT: 0.75, Kind.LAST_SNAPSHOT: 0.75, Kind.UPDATE: 1.0}


class Budget:
    """A leaky bucket that holds one day's bytes. It drains on the monotonic clock, so setting the date frees none."""

    def __init__(self, spent_bytes: float) -> None:
        self.spent_bytes = spent_bytes
        self._drained_at = time.monotonic()

    def admits(self, kind: Kind, size: int, daily_bytes: float) -> bool:
        """Charge for a message, unless it is to be shed."""
        now = time.monotonic()
        self.spent_bytes = max(0, self.spent_bytes - daily_bytes * (now - self._drained_at) / _DAY_S)
        self._drained_at = now
        after = self.spent_bytes + size + _OVERHEAD_BYTES
        if kind in _SHARES and after > daily_bytes * _SHARES[kind]:
            return False
        self.spent_bytes = min(after, 2 * daily_bytes)  # starts run up a debt, of one day at most
        return True
