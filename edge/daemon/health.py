"""The figures behind `health`, and when it is worth sending."""

import math
import statistics
import time
from collections import deque
from typing import Any

from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.requests import Condition

_NEWS = (
    *("state", "reason", "asleep_until", "armed", "disarmed_until", "problems"),
    *("time_trusted", "undervoltage", "look_budget_spent", "connected"),
)
_HEALTH_EVERY_S, _MOST_HEALTHS = 120.0, 5040  # a week, in about 1.5 MB
_DROPS_EVERY_S = 10.0
_LULL_S = 2.0  # while events keep coming, each shows a subscriber its gaps; after the last, only health can


class FrameMeter:
    def __init__(self) -> None:
        self.frames = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=32)

    def count(self, arrived: float) -> None:
        now = time.monotonic()
        self.frames += 1
        self._recent.append((now, now - arrived))

    def pause(self) -> None:
        self._recent.clear()

    def figures(self) -> dict[str, Any]:
        recent = list(self._recent)
        fps = (len(recent) - 1) / (recent[-1][0] - recent[0][0]) if len(recent) > 1 else 0
        delay_ms = round(1e3 * statistics.median(delay for _, delay in recent), 1) if recent else None
        return {"frames": self.frames, "fps": round(fps, 2), "delay_ms": delay_ms}


class HealthPacer:
    """News goes at once and figures seldom, because an idle device pays for every byte."""

    def __init__(self) -> None:
        self._sent: Health | None = None
        self._sent_at = -math.inf
        self._latest_event: tuple[str | None, int] | None = None
        self._lull_at = math.inf

    def is_due(self, health: Health, interval_s: float) -> bool:
        sent, now = self._sent, time.monotonic()
        if (health.stream, health.seq) != self._latest_event:
            self._latest_event, self._lull_at = (health.stream, health.seq), now + _LULL_S
        if sent and health.outbox.dropped != sent.outbox.dropped:
            interval_s = min(interval_s, _DROPS_EVERY_S)
        if sent and now >= self._lull_at and not health.outbox.events:
            is_behind = sent.outbox.events or (sent.stream, sent.seq) != self._latest_event
            interval_s = 0 if is_behind else interval_s
        has_news = sent is None or any(getattr(health, name) != getattr(sent, name) for name in _NEWS)
        if has_news or now >= self._sent_at + interval_s or (sent and health.fps and not sent.fps):
            self._sent, self._sent_at = health, now
            return True
        return False


class HealthHistory:
    """For `fleet why`."""

    def __init__(self) -> None:
        self._entries: deque[tuple[float, bool, str]] = deque(maxlen=_MOST_HEALTHS)
        self._news: list[object] = []

    def add(self, health: Health) -> None:
        news, now = [getattr(health, name) for name in _NEWS], time.monotonic()
        if (is_news := news != self._news) or now >= self._entries[-1][0] + _HEALTH_EVERY_S:
            self._news = news
            self._entries.append((now, is_news, Condition.model_validate(dict(health)).model_dump_json()))

    def around(self, at: float, around_s: float) -> tuple[Condition | None, list[Condition]]:
        """The condition at an instant of `time.monotonic`, and the changes around it."""

        def read(when: float, text: str) -> Condition:
            return Condition.model_validate_json(text).model_copy(update={"offset_s": round(when - at, 1)})

        entries = list(self._entries)
        then = next((read(when, text) for when, _, text in reversed(entries) if when <= at), None)
        return then, [read(when, text) for when, is_news, text in entries if is_news and abs(when - at) <= around_s]
