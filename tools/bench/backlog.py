"""What the outbox costs: how soon an event is safe, and how the cost of sending grows with the queue."""

import contextlib
import json
import statistics
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path
from time import process_time
from typing import Annotated

import typer

from farwatch.edge.config import Config
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.errors import FarwatchError
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.protocol.events import EventMessage
from farwatch.tools.bench.loopback import Mosquitto, find_mosquitto
from farwatch.tools.bench.report import Row, print_rows
from farwatch.tools.options import AsJson

_SHORT, _TIMED = 2000, 21
_BATCH = 1000
_MOST_RATIO = 1.5


def main(
    messages: Annotated[int, typer.Option(min=_TIMED, max=150_000, help="The long queue.")] = 100_000,
    as_json: AsJson = False,
) -> int:
    """Time the outbox in the current folder.

    It shows how soon an event is synced, and what draining a long queue costs a message.
    """
    short = min(_SHORT, messages)
    rows = [_measure(length) for length in (short, messages, short)]  # twice, so that a change in the load shows
    ratio = rows[1]["CPU ms a message"] / statistics.mean(row["CPU ms a message"] for row in rows[::2])
    if as_json:
        print(json.dumps({"queues": rows, "ratio": ratio}, indent=2))
    else:
        print_rows(f"The long queue costs {ratio:.2f} times as much a message (target: under {_MOST_RATIO})", rows)
    return int(ratio >= _MOST_RATIO)


def _measure(length: int) -> Row:
    config = Config()
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,  # /tmp may be in memory
        Mosquitto(find_mosquitto(), Path(folder).absolute()) as broker,
        contextlib.closing(EvidenceStore(Path(folder), config)) as evidence,
        contextlib.closing(Outbox(Path(folder), config.outbox, evidence)) as queue,
    ):
        for made in range(_TIMED, length, _BATCH):
            _store(queue, min(_BATCH, length - made))
        stored_s = [_store(queue, 1) for _ in range(_TIMED)]
        began, cpu_began = time.monotonic(), process_time()
        with contextlib.closing(Uplink(config, MqttSettings(url=broker.url), "bench", queue)) as uplink:
            uplink.drain(30, lambda: True)
            wall_s, cpu_s = time.monotonic() - began, process_time() - cpu_began
            if uplink.waiting:
                raise FarwatchError(f"the queue was not drained: {uplink.fault or uplink.problems}")
    return {
        "messages": length,
        "ms until synced": 1e3 * statistics.median(stored_s),
        "ms a message": 1e3 * wall_s / length,
        "CPU ms a message": 1e3 * cpu_s / length,
    }


def _store(queue: Outbox, count: int) -> float:
    """Return the seconds until that many more events are on the disk."""
    fields = {"device": "bench", "time": datetime.now(timezone.utc), "time_trusted": True, "frame": 1, "seq": 0}
    fields |= {"event": "e" * 32, "type": "end", "score": 6.1, "threshold": 4, "box": (2311, 1620, 12, 22), "chips": ()}
    events = [EventMessage.model_validate(fields | {"path": [(2311, 1620)] * 12}) for _ in range(count)]
    began = time.monotonic()
    queue.add(events)
    while not queue.is_stored:
        time.sleep(0.001)
    return time.monotonic() - began
