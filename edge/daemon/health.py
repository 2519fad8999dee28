"""`health`: its figures, when it is worth sending, and how the log, systemd, Prometheus and the broker get it."""

import logging
import math
import statistics
import time
from collections import deque
from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.tables import MetricsSettings
from farwatch.edge.daemon.watch import Watch
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.commands import HealthSummary
from farwatch.edge.protocol.health import Health, OutboxHealth
from farwatch.edge.system import board, state
from farwatch.edge.system.clock import WallClock
from farwatch.edge.system.watchdog import Watchdog

if TYPE_CHECKING:
    from farwatch.edge.daemon.metrics import MetricsServer

log = logging.getLogger(__name__)

_HELD_S = 600.0  # a weak supply sags and a gust blows every few seconds, and each change would cost a message
_NEWS = (
    *("state", "reason", "asleep_until", "armed", "disarmed_until", "problems"),
    *("time_trusted", "undervoltage", "look_budget_spent", "connected"),
)
_HEALTH_EVERY_S, _MOST_HEALTHS = 120.0, 5040  # a week, in about 1.5 MB
_DROPS_EVERY_S = 10.0
_LULL_S = 2.0  # while events keep coming, each shows a subscriber its gaps; after the last, only health can


class Reporter:
    def __init__(self, device: DeviceConfig, clock: WallClock, watchdog: Watchdog, arming: Arming) -> None:
        self.meter, self.history, self._arming = FrameMeter(), HealthHistory(), arming
        self._device, self._clock, self._watchdog = device.id, clock, watchdog
        self._version, self._began = version("farwatch"), time.monotonic()
        self._volatility = state.volatility(device.state_dir)
        self._sagged_until = self._spent_until = 0.0
        self._skipped_looks = 0
        self._pacer = HealthPacer()
        self.latest: Health | None = None
        self._said: list[str] = []
        self._metrics: tuple[MetricsSettings, MetricsServer] | None = None

    def serve_metrics(self, settings: MetricsSettings | None) -> None:
        """Move the endpoint. If the new address cannot be had, raise `InputError` and keep the old."""
        old = self._metrics[0] if self._metrics else None
        if settings == old:
            return
        if self._metrics:
            self._metrics[1].close()
            self._metrics = None
        if settings:
            from farwatch.edge.daemon.metrics import MetricsServer

            try:
                self._metrics = settings, MetricsServer(settings, lambda: self.latest)
            except InputError:
                self.serve_metrics(old)
                raise

    def start_afresh(self) -> None:
        """Send the next report, whatever it says."""
        self._pacer = HealthPacer()

    def report(self, watch: Watch, uplink: Uplink | None, problems: Sequence[str | None], interval_s: float) -> None:
        health = self.latest = self._gather(watch, uplink, problems)
        self.history.add(health)  # before it is sent, or whoever hears it and asks why would be told the one before
        if uplink and self._pacer.is_due(health, interval_s):
            uplink.report_health(health.model_dump_json().encode())
        summary = ": ".join(filter(None, (health.state, health.reason)))
        lines = list(filter(None, (summary, uplink.fault if uplink else None, *health.problems)))
        if lines != self._said:
            logged = [*self._said, watch.pipeline.backend_fault]  # the detector logs that itself, for every command
            for line in (line for line in lines if line not in logged):
                log.info("%s", line)
            self._watchdog.show("; ".join(lines))
            self._said = lines

    def _gather(self, watch: Watch, uplink: Uplink | None, problems: Sequence[str | None]) -> Health:
        problems = [
            *problems,
            watch.pipeline.site_fault,
            watch.pipeline.backend_fault,
            *([self._volatility, *uplink.problems] if uplink else []),
        ]
        # In this order: if nothing waits, the broker has had every message up to `seq`.
        latest = uplink.outbox.state if uplink else None
        outbox = uplink.outbox.health if uplink else OutboxHealth()
        now = self._clock.now()
        view_state, reason = watch.state
        skipped_looks = watch.pipeline.skipped_looks  # once, since the frame loop goes on counting
        return Health(
            device=self._device,
            time=now.time,
            time_trusted=now.trusted,
            version=self._version,
            uptime_s=int(time.monotonic() - self._began),
            state=view_state,
            reason=reason,
            asleep_until=watch.asleep_until,
            armed=watch.pipeline.armed,
            disarmed_until=None if watch.pipeline.armed else self._arming.until,
            problems=tuple(filter(None, problems)),
            dropped_frames=watch.capture.dropped,
            skipped_looks=skipped_looks,
            look_budget_spent=self._is_budget_spent(skipped_looks),
            source=watch.capture.in_force(),
            stream=latest.stream if latest else None,
            seq=latest.seq if latest else 0,
            outbox=outbox,
            temperature_c=board.temperature_c(),
            undervoltage=self._undervoltage(),
            connected=bool(uplink and uplink.connected),
            **self.meter.figures(),
        )

    def _is_budget_spent(self, skipped_looks: int) -> bool:
        if skipped_looks > self._skipped_looks:
            self._spent_until = time.monotonic() + _HELD_S
        self._skipped_looks = skipped_looks
        return time.monotonic() < self._spent_until

    def _undervoltage(self) -> bool | None:
        sags = board.undervoltage()
        if sags:
            self._sagged_until = time.monotonic() + _HELD_S
        return None if sags is None else time.monotonic() < self._sagged_until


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
            self._entries.append((now, is_news, HealthSummary.model_validate(dict(health)).model_dump_json()))

    def around(self, at: float, around_s: float) -> tuple[HealthSummary | None, list[HealthSummary]]:
        """The condition at an instant of `time.monotonic`, and the changes around it."""

        def read(when: float, text: str) -> HealthSummary:
            return HealthSummary.model_validate_json(text).model_copy(update={"offset_s": round(when - at, 1)})

        entries = list(self._entries)
        then = next((read(when, text) for when, _, text in reversed(entries) if when <= at), None)
        return then, [read(when, text) for when, is_news, text in entries if is_news and abs(when - at) <= around_s]
