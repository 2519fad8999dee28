"""What alerts may cost on a metered link."""

import threading
import time
from collections.abc import Callable

from farwatch.edge.delivery.outgoing import Kind, OutboxState

_DAY_S = 86400
_OVERHEAD_BYTES = 300  # the topic, and the TCP/IP, TLS and MQTT headers of a message and its acknowledgement
_RESERVE = 0.2  # of the budget: for the close-ups that say what an event was, and for nothing else
# Of the rest, how much may have been spent once one of these is sent. Other kinds are never shed.
_SHARES = {Kind.CLIP: 0.5, Kind.CROP: 0.75, Kind.SNAPSHOT: 0.75, Kind.LAST_SNAPSHOT: 0.75, Kind.UPDATE: 1.0}
_SHED_WORDS = {0.5: "clips", 0.75: "clips and most pictures", 1.0: "clips, most pictures, updates and resends"}
_SHOWN_S = 3600.0


class DataBudget:
    """Two leaky buckets that hold one day's bytes. They drain on the monotonic clock, so setting the date frees none.

    Safe to share between threads.
    """

    def __init__(self, daily_mb: Callable[[], float | None]) -> None:
        self._daily_mb, self._lock = daily_mb, threading.Lock()
        self._spent = self._spent_reserve = 0.0
        self._drained_at = time.monotonic()
        self._shown_until: dict[float, float] = {}
        """By the share that was found to be spent."""

    @property
    def problem(self) -> str | None:
        shares = [share for share, until in self._shown_until.copy().items() if time.monotonic() < until]
        if not (shares and self._daily_mb()):
            return None
        return f"{_SHED_WORDS[max(shares)]} are not sent, because their share of outbox.daily_budget_mb is spent"

    def resume(self, state: OutboxState) -> None:
        with self._lock:
            self._spent += state.spent_bytes
            self._spent_reserve += state.spent_reserve_bytes

    def record_in(self, state: OutboxState) -> None:
        state.spent_bytes, state.spent_reserve_bytes = round(self._spent), round(self._spent_reserve)

    def admits(self, kind: Kind, size: int, reserve_share: float = 0) -> bool:
        """Charge for a message, unless it is to be shed. As a last resort it may use that share of the reserve."""
        if (daily_mb := self._daily_mb()) is None:
            return True
        cost, reserve = size + _OVERHEAD_BYTES, _RESERVE * daily_mb * 1e6
        rest = daily_mb * 1e6 - reserve
        with self._lock:
            now = time.monotonic()
            days, self._drained_at = (now - self._drained_at) / _DAY_S, now
            self._spent = max(0, self._spent - days * rest)
            self._spent_reserve = max(0, self._spent_reserve - days * reserve)
            if kind not in _SHARES or self._spent + cost <= _SHARES[kind] * rest:
                self._spent = min(self._spent + cost, 2 * rest)  # starts run up a debt, of one day at most
                return True
            if self._spent_reserve + cost <= reserve_share * reserve:
                self._spent_reserve += cost
                return True
            self._shown_until[_SHARES[kind]] = now + _SHOWN_S
            return False
