"""`farwatch run` in a process of its own, and what can be seen of it from outside."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage
from farwatch.tools.bench.loopback import Mosquitto

FARWATCH = Path(sys.executable).with_name("farwatch")

_LAST_MESSAGES_S = 10.0


@contextlib.contextmanager
def daemon_process(config: Path, **environment: str) -> Iterator["subprocess.Popen[bytes]"]:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment  # as in the unit
    with subprocess.Popen([FARWATCH, "run", "-c", config], env=environment) as daemon:
        try:
            yield daemon
        finally:
            daemon.terminate()


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # utime and stime, in proc_pid_stat(5)


def memory_mb(pid: int, field: str) -> float:
    return int(Path("/proc", str(pid), "status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


class EventCounter:
    """Notes each event's number, and how long each start took to arrive."""

    def __init__(self, broker: Mosquitto) -> None:
        self.numbers: set[int] = set()
        self.delays_s: list[float] = []
        self._last_sent = 0
        self._settings = MqttSettings(url=broker.url)
        self.connect()

    @property
    def lost(self) -> int:
        return max([self._last_sent, *self.numbers]) - len(self.numbers)

    def wait_for(self, last_sent: int) -> None:
        """Gaps in what arrived would not show the loss of the last events."""
        self._last_sent, deadline = last_sent, time.monotonic() + _LAST_MESSAGES_S
        while self.lost and time.monotonic() < deadline:
            time.sleep(0.05)

    def connect(self) -> None:
        self.connection = Connection(self._settings, "bench-listener", session_s=3600, on_message=self._note)
        self.connection.confirm(self.connection.subscribe(topics.topic("+", topics.EVENT)), "a subscription")

    def _note(self, message: Received) -> None:
        event = EventMessage.model_validate_json(message.payload)
        self.numbers.add(event.seq)
        if event.type == "start":
            self.delays_s.append(time.time() - event.time.timestamp())
