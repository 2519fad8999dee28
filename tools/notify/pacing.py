"""When a destination is sent something, and whether that is one piece of news or a digest. Times are Unix times."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from farwatch.tools.notify.news import Alert, Queue
from farwatch.tools.notify.store import Owed

DAY_S = 86_400.0
PICTURE_WAIT_S = 7.0  # so that, with the wait for a label, the notification has gone by 10 s
CLIP_WAIT_S = 4.0  # a camera sends it 2 s after the start
MOST_SINGLES = 3
"""When more than this many wait, they go as a digest."""

_ALLOWANCE, _REFILL_S = 6.0, 20.0
_SEQUEL_COST = 0.25  # of a digest that did not fit in one notification
_QUIET_S, _LONGEST_GATHERING_S = 2.0, 20.0
_FRESH_S = 10.0  # older news is likely the head of a backlog

# Shares of a daily cap. What is left of it is for tests, and for whatever else uses the account.
_AT_ONCE, _OVER_THE_DAY, _RESERVED = 0.26, 0.72, 0.14


class TokenBucket:
    def __init__(self, size: float, refill_s: float) -> None:
        self.refill_s, self._size, self._tokens, self._counted_at = refill_s, size, size, 0.0

    def tokens(self, now: float) -> float:
        self._tokens = min(self._tokens + max(now - self._counted_at, 0) / self.refill_s, self._size)
        self._counted_at = now
        return self._tokens

    def spend(self, tokens: float, now: float) -> None:
        self._tokens = self.tokens(now) - tokens


class DailyBudget:
    """Keeps every 24 hours within a service's cap, and never runs dry for longer than a token takes to come."""

    def __init__(self, cap: float, sent: Iterable[tuple[Queue, float]]) -> None:
        """`sent` has the queue and time of the last day's notifications, the oldest first."""
        self._bucket = TokenBucket(max(_AT_ONCE * cap, 1), DAY_S / (_OVER_THE_DAY * cap))
        self._reserve, self._rest_sent_at = _RESERVED * cap, 0.0
        for queue, time in sent:
            self.spend(queue, time)

    def allowance(self, queue: Queue, now: float) -> float:
        """Only people and faults may use the reserve. While they do, the rest still gets every other new token."""
        tokens = self._bucket.tokens(now)
        if queue != "rest":
            return tokens
        is_overdue = _since(self._rest_sent_at, now) >= 2 * self._bucket.refill_s
        return max(tokens - self._reserve, min(tokens, 1) if is_overdue else 0)

    def spend(self, queue: Queue, now: float) -> None:
        self._bucket.spend(1, now)
        if queue == "rest":
            self._rest_sent_at = now


class Pacer:
    """For one queue, so that no burst floods a phone or runs into a service's limit on its rate."""

    def __init__(self, *, waits_for_clips: bool = False) -> None:
        self._bucket, self._waits_for_clips = TokenBucket(_ALLOWANCE, _REFILL_S), waits_for_clips

    def choose(
        self, oldest: Sequence[Owed], latest_arrival: float, now: float, most: float = math.inf
    ) -> Owed | Literal["digest"] | None:
        """`oldest` has up to one more than `MOST_SINGLES` of those that wait. `most` is what the day allows."""
        allowance = min(self._bucket.tokens(now), most)
        if not oldest or allowance < 1:
            return None
        has_gathered = (
            _since(latest_arrival, now) >= _QUIET_S or _since(oldest[0].received, now) >= _LONGEST_GATHERING_S
        )
        if len(oldest) > min(MOST_SINGLES, allowance):
            return "digest" if has_gathered else None
        ready = (owed for owed in oldest if not self._awaits_pictures(owed, now))
        return next((owed for owed in ready if has_gathered or now - owed.news.time < _FRESH_S), None)

    def spend(self, now: float, *, has_sequel: bool) -> None:
        self._bucket.spend(_SEQUEL_COST if has_sequel else 1, now)

    def _awaits_pictures(self, owed: Owed, now: float) -> bool:
        if not isinstance(owed.news, Alert):
            return False
        if not owed.has_picture:
            return _since(owed.received, now) < PICTURE_WAIT_S
        return self._waits_for_clips and not owed.has_clip and _since(owed.received, now) < CLIP_WAIT_S


def _since(then: float, now: float) -> float:
    """A clock that is set back must end a wait, and not lengthen it."""
    return abs(now - then)
