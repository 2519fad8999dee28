"""`farwatch notify` as its own process, between a real mosquitto and a real ntfy server, with made-up cameras."""

import contextlib
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Annotated

import tomlkit
import typer

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.bench.daemon_process import FARWATCH, cpu_s, memory_mb
from farwatch.tools.bench.loopback import Mosquitto, find_mosquitto
from farwatch.tools.bench.ntfy import INSTALL, Ntfy
from farwatch.tools.bench.report import Row, against, print_rows
from farwatch.tools.mqtt.parsing import from_fields
from farwatch.tools.options import AsJson

_PROBES = 20  # each has a destination of its own, so that pacing holds none back
_PICTURE = b"\xff\xd8" + bytes(50_000)
_IDLE_S, _PATIENCE_S = 5, 300
_EVERYTHING = "all"


class _Fleet:
    def __init__(self, connection: Connection, size: int) -> None:
        self.devices = [f"mast-{number:05}" for number in range(size)]
        self._connection, self._seqs = connection, dict.fromkeys(self.devices, 0)

    def report(self, availability: bytes) -> None:
        for device in self.devices:
            health = from_fields(Health, {"device": device, "state": "watching"})
            self._publish(device, topics.HEALTH, health.model_dump_json().encode(), retain=True)
            self._publish(device, topics.AVAILABILITY, availability, retain=True)

    def alert_from(self, devices: list[str]) -> list[str]:
        """Send a start and its picture from each, and return what notifications will call the events."""
        return [*map(self._alert, devices)]

    def _alert(self, device: str) -> str:
        self._seqs[device] += 1
        fields = {"device": device, "id": new_id(), "event": (event := new_id()), "seq": self._seqs[device]}
        fields |= {"time": datetime.now(timezone.utc), "type": "start", "score": 2, "threshold": 1}
        fields["box"] = (1000 * self._seqs[device], 9, 9, 9)  # each is an incident, far from the one before
        self._publish(device, topics.EVENT, from_fields(EventMessage, fields).model_dump_json().encode())
        self._publish(device, f"{topics.SNAPSHOT}/{event}/1", _PICTURE)
        return event[:8]

    def _publish(self, device: str, level: str, payload: bytes, *, retain: bool = False) -> None:
        self._connection.confirm(self._connection.publish(topics.topic(device, level), payload, retain=retain), level)


def main(
    cameras: Annotated[int, typer.Option(min=1, max=10_000, help="How many the relay follows.")] = 1000,
    as_json: AsJson = False,
) -> int:
    """Time the relay, from a message to a real ntfy server."""
    rows = _measure(cameras)
    print_rows(f"One relay, with {cameras} cameras", rows, as_json=as_json)
    return int(any(row["met"] is False for row in rows))


def _measure(cameras: int) -> list[Row]:
    """Times run from the first message's publication until ntfy serves the last notification."""
    if (program := shutil.which("ntfy")) is None:
        raise InputError(f"this needs the ntfy server: {INSTALL}")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto(find_mosquitto(), folder))
        ntfy = stack.enter_context(Ntfy(program, folder))
        fleet = _Fleet(stack.enter_context(Connection(MqttSettings(url=broker.url), "bench")), cameras)
        fleet.report(topics.ONLINE)
        probes = fleet.devices[:_PROBES]
        routes = {device: {"to": [ntfy.url(device)], "cameras": [device], "faults": False} for device in probes}
        (folder / "routes.toml").write_text(tomlkit.dumps({"routes": routes}))
        command = [str(FARWATCH), "notify", broker.url, "--no-identify", "--to", ntfy.url(_EVERYTHING)]
        command += ["--routes", f"{folder}/routes.toml", "--state-dir", f"{folder}/relay"]
        relay = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(relay.terminate)
        if "listening" not in (line := relay.stderr.readline() if relay.stderr else ""):
            raise FarwatchError(f"the relay did not start: {line}")

        idle_cpu_s = -cpu_s(relay.pid)
        time.sleep(_IDLE_S)
        idle_cpu_s += cpu_s(relay.pid)
        delays_s = [_time_until_told(ntfy, name, partial(fleet.alert_from, [name]))[0] for name in probes]
        if not all(ntfy.picture(ntfy.messages(name)[0]) == _PICTURE for name in probes):
            raise FarwatchError("a notification came without its picture")
        burst_cpu_s = -cpu_s(relay.pid)
        burst = _time_until_told(ntfy, _EVERYTHING, partial(fleet.alert_from, fleet.devices))
        burst_cpu_s += cpu_s(relay.pid)

        def go_offline() -> list[str]:
            fleet.report(topics.OFFLINE)
            return [f"{device} is offline" for device in fleet.devices]

        outage = _time_until_told(ntfy, _EVERYTHING, go_offline)
        figures = {
            f"a start to ntfy, with its picture, median of {len(probes)} (s)": (statistics.median(delays_s), 2),
            "the slowest of those (s)": (max(delays_s), 2),
            f"an alert from each of {cameras} cameras at once, until all are told (s)": (burst[0], 60),
            "notifications for those": (burst[1], None),
            "CPU time for each of those alerts (ms)": (1e3 * burst_cpu_s / cameras, None),
            "all go offline at once, until all are told (s)": (outage[0], 120),
            "notifications for that": (outage[1], None),
            "idle CPU (% of a core)": (100 * idle_cpu_s / _IDLE_S, None),
            "peak memory (MB)": (memory_mb(relay.pid, "VmHWM"), None),
        }
    return [{"what": what, "figure": figure} | against(figure, most=most) for what, (figure, most) in figures.items()]


def _time_until_told(ntfy: Ntfy, topic: str, act: Callable[[], Collection[str]]) -> tuple[float, int]:
    """`act` returns the words to wait for. Also return how many notifications it took."""
    earlier, began = len(ntfy.messages(topic)), time.monotonic()
    words = act()
    while (elapsed_s := time.monotonic() - began) < _PATIENCE_S:
        messages = ntfy.messages(topic)[earlier:]
        text = "\n".join(f"{message['title']}\n{message['message']}" for message in messages)
        if all(word in text for word in words):
            return time.monotonic() - began, len(messages)
        time.sleep(max(0.005, elapsed_s / 100))
    raise FarwatchError(f"not all was told within {_PATIENCE_S} s")
