"""Gathers `health`, and shows it to the log, systemd, Prometheus and the broker."""

import logging
import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.tables import MetricsSettings
from farwatch.edge.daemon.health import FrameMeter, HealthPacer
from farwatch.edge.daemon.watch import Watch
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.health import Health, OutboxHealth
from farwatch.edge.system import board, state
from farwatch.edge.system.clock import WallClock
from farwatch.edge.system.watchdog import Watchdog

if TYPE_CHECKING:
    from farwatch.edge.daemon.metrics import MetricsServer

log = logging.getLogger(__name__)

_HELD_S = 600.0  # a weak supply sags and a gust blows every few seconds, and each change would cost a message


class Reporter:
    def __init__(self, camera: DeviceConfig, clock: WallClock, watchdog: Watchdog, arming: Arming) -> None:
        self.meter, self._arming = FrameMeter(), arming
        self._device, self._clock, self._watchdog = camera.id, clock, watchdog
        self._version, self._began = version("farwatch"), time.monotonic()
        self._volatility = state.volatility(camera.state_dir)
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
        return Health(
            device=self._device,
            time=now.time,
            time_trusted=now.trusted,
            version=self._version,
            uptime_s=int(time.monotonic() - self._began),
            state=watch.state[0],
            reason=watch.state[1],
            asleep_until=watch.asleep_until,
            armed=watch.pipeline.armed,
            disarmed_until=None if watch.pipeline.armed else self._arming.until,
            problems=tuple(filter(None, problems)),
            dropped_frames=watch.capture.dropped,
            skipped_looks=watch.pipeline.skipped_looks,
            look_budget_spent=self._is_budget_spent(watch.pipeline.skipped_looks),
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
