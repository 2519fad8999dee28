"""The time of day, which only labels messages. Detection, order and every timeout use the monotonic clock."""

import ctypes
import time
from datetime import datetime, timezone
from typing import NamedTuple

_EARLIEST = datetime(2026, 1, 1, tzinfo=timezone.utc).timestamp()  # farwatch did not exist before
_JUMP_S = 2.0
_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
_LIBC = ctypes.CDLL(None)


def kernel_is_synchronised() -> bool:
    """Whether timesyncd, chrony or ntpd has set the clock. A zeroed request only reads."""
    return hasattr(_LIBC, "adjtimex") and 0 <= _LIBC.adjtimex(ctypes.create_string_buffer(512)) < _TIME_ERROR


class WallTime(NamedTuple):
    time: datetime
    """With a time zone."""
    trusted: bool


class WallClock:
    """A plausible date is not enough for trust: a Pi boots with the time at which it last shut down."""

    def __init__(self, *, trust_unsynchronised: bool = False) -> None:
        self.trust_unsynchronised = trust_unsynchronised
        self._offset = time.time() - time.monotonic()
        self._was_synchronised = False

    def at(self, instant: float) -> WallTime:
        """The time of day at an instant of `time.monotonic`."""
        now = time.time()
        offset = now - time.monotonic()
        jumped, self._offset = abs(offset - self._offset) > _JUMP_S, offset
        # Once set, the clock stays good through a long outage of the link, unless someone steps it.
        self._was_synchronised = (self._was_synchronised and not jumped) or kernel_is_synchronised()
        trusted = now >= _EARLIEST and (self._was_synchronised or self.trust_unsynchronised)
        return WallTime(datetime.fromtimestamp(instant + offset, timezone.utc), trusted)

    def now(self) -> WallTime:
        return self.at(time.monotonic())
