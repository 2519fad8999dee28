"""`health` as a Prometheus endpoint. This module is loaded only when the config has a `[metrics]` table."""

from collections.abc import Callable, Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from farwatch.edge.config.tables import MetricsSettings
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.health import Health, State


class MetricsServer(Collector):
    def __init__(self, settings: MetricsSettings, latest: Callable[[], Health | None]) -> None:
        self._latest = latest
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            self._server, _ = start_http_server(settings.port, settings.address, registry)
        except (OSError, UnicodeError) as error:
            raise InputError(f"metrics: cannot listen on {settings.address}:{settings.port}: {error}") from None

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        if (health := self._latest()) is None:
            return
        gauges = {
            "fps": ("Frames scored each second", health.fps),
            "delay_seconds": ("From a frame's arrival to its events", health.delay_ms and health.delay_ms / 1e3),
            "armed": ("Whether events can start", health.armed),
            "problems": ("Faults that do not stop the watch", len(health.problems)),
            "broker_connected": ("Whether the broker is reached", health.connected),
            "time_trusted": ("Whether the clock is set", health.time_trusted),
            "temperature_celsius": ("The hottest thermal zone", health.temperature_c),
            "undervoltage": ("Whether the supply sags", health.undervoltage),
        }
        for name, (meaning, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"farwatch_{name}", meaning, value)
        yield CounterMetricFamily("farwatch_frames", "Frames scored", health.frames)
        yield CounterMetricFamily("farwatch_dropped_frames", "Frames not scored", health.dropped_frames)
        yield CounterMetricFamily("farwatch_skipped_looks", "Peaks beyond the budget of looks", health.skipped_looks)
        states = {state: state == health.state for state in get_args(State)}
        waiting = health.outbox.model_dump(include={"events", "notices", "pictures"})
        labelled: list[tuple[GaugeMetricFamily | CounterMetricFamily, Mapping[str, int]]] = [
            (GaugeMetricFamily("farwatch_build_info", "The software", labels=["version"]), {health.version: 1}),
            (GaugeMetricFamily("farwatch_state", "What the camera can see", labels=["state"]), states),
            (GaugeMetricFamily("farwatch_outbox_waiting", "Messages not yet sent", labels=["lane"]), waiting),
            (CounterMetricFamily("farwatch_outbox_dropped", "Messages lost", labels=["kind"]), health.outbox.dropped),
        ]
        for family, samples in labelled:
            for label, count in samples.items():
                family.add_metric([label], count)
            yield family
