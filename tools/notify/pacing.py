"""When a destination is sent something, and whether that is one piece of news or a digest."""

from collections.abc import Sequence
from typing import Literal

from farwatch.tools.notify.news import Alert
from farwatch.tools.notify.store import Owed

PICTURE_WAIT_S = 9.0  # so that the notification has gone by 10 s
MOST_SINGLES = 3
"""When more than this many wait, they go as a digest."""

_ALLOWANCE, _REFILL_S = 6.0, 20.0
_SEQUEL_COST = 0.25  # of a digest that did not fit in one notification
_QUIET_S, _LONGEST_GATHERING_S = 2.0, 20.0
_FRESH_S = 10.0  # older news is likely the head of a backlog


class Pacer:
    """A token bucket, so that no burst floods a phone or runs into a service's limit. Times are Unix times."""

    def __init__(self) -> None:
        self._allowance, self._counted_at = _ALLOWANCE, 0.0

    def choose(self, oldest: Sequence[Owed], latest_arrival: float, now: float) -> Owed | Literal["digest"] | None:
        """`oldest` has up to one more than `MOST_SINGLES` of those that wait."""
        self._allowance = min(self._allowance + _since(self._counted_at, now) / _REFILL_S, _ALLOWANCE)
        self._counted_at = now
        if not oldest or self._allowance < 1:
            return None
        has_gathered = (
            _since(latest_arrival, now) >= _QUIET_S or _since(oldest[0].received, now) >= _LONGEST_GATHERING_S
        )
        if len(oldest) > min(MOST_SINGLES, self._allowance):
            return "digest" if has_gathered else None
        ready = (owed for owed in oldest if not _awaits_picture(owed, now))
        return next((owed for owed in ready if has_gathered or now - owed.news.time < _FRESH_S), None)

    def spend(self, *, has_sequel: bool) -> None:
        self._allowance -= _SEQUEL_COST if has_sequel else 1


def _awaits_picture(owed: Owed, now: float) -> bool:
    return isinstance(owed.news, Alert) and not owed.has_picture and _since(owed.received, now) < PICTURE_WAIT_S


def _since(then: float, now: float) -> float:
    """A clock that is set back must end a wait, and not lengthen it."""
    return abs(now - then)
