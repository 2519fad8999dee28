"""Run the real daemon through faults, and show that it does not grow: `python -m farwatch.tools.bench.soak`."""

import contextlib
import itertools
import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer
from prometheus_client.parser import text_string_to_metric_families

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.outgoing import Queue
from farwatch.edge.delivery.store import FILE_NAME, Store
from farwatch.edge.protocol import topics
from farwatch.tools.bench.loopback import HOST, MjpegCamera, Mosquitto, find_mosquitto, free_port
from farwatch.tools.terminal import print_table

_CAMERA_FPS = 400
_FRAMES_PER_VIEWER = 4500  # over 10 s, so that the daemon's pause before reopening stays short
_FAULT_EVERY_S = 7.0
_LAST_MESSAGES_S = 10.0
_ALLOWED_GROWTH = {"memory_mb": 5, "threads": 1, "descriptors": 3}  # the pictures' connection comes and goes
_CONFIG = """
device = {{id = "soak", state_dir = "state"}}
source = {{url = "{camera}", timeout_s = 1}}
mqtt = {{url = "{broker}"}}
metrics = {{port = {port}}}
events = {{min_duration_s = 0.01, lost_s = 0.1, max_per_minute = 6000}}
evidence = {{quota_mb = 2}}
home_assistant = {{discovery = true}}
"""


class Usage(NamedTuple):
    memory_mb: float
    threads: float
    descriptors: float


def main(
    frames: Annotated[int, typer.Option(min=1000, help="How many frames the daemon must score.")] = 100_000,
    seed: Annotated[int, typer.Option(help="Chooses the faults.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Exit 1 if memory, threads or file descriptors grow, or if an event is lost."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its processes are stopped too
    with tempfile.TemporaryDirectory() as folder:
        usages, listener = _soak(Path(folder), find_mosquitto(), frames, random.Random(seed))
    fifths = [Usage(*np.median(part, axis=0).round(1).tolist()) for part in np.array_split(np.array(usages), 5)]
    # The first fifth holds the warm-up.
    grown = [
        name for name, most in _ALLOWED_GROWTH.items() if getattr(fifths[4], name) > getattr(fifths[1], name) + most
    ]
    received, lost = len(listener.numbers), listener.lost
    latency_ms = round(1e3 * statistics.median(listener.delays_s or [0]), 1)
    figures = {"messages": received, "lost": lost, "median_latency_ms": latency_ms, "grown": grown}
    if as_json:
        print(json.dumps(figures | {"fifths": [usage._asdict() for usage in fifths]}))
    else:
        rows = [[str(number), *(f"{value:g}" for value in usage)] for number, usage in enumerate(fifths, 1)]
        print_table(f"Medians over {frames:,} frames", ["Fifth", "Heap, MB", "Threads", "Descriptors"], rows)
        print(f"{received} event messages, {lost} lost; median {latency_ms} ms from frame to subscriber")
        print(f"Grew: {', '.join(grown) or 'nothing'}")
    raise typer.Exit(int(bool(grown or lost or not received)))


class Listener:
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
        self.connection = Connection(self._settings, "soak-listener", session_s=3600, on_message=self._note)
        self.connection.confirm(self.connection.subscribe(topics.topic("soak", topics.EVENT)), "a subscription")

    def _note(self, message: Received) -> None:
        event = json.loads(message.payload)
        self.numbers.add(event["seq"])
        if event["type"] == "start":  # the slowest kind, because its picture is made first
            self.delays_s.append(time.time() - datetime.fromisoformat(event["time"].replace("Z", "+00:00")).timestamp())


def _soak(folder: Path, program: str, frames: int, chance: random.Random) -> tuple[list[Usage], Listener]:
    scenes = [_scene(160, 120), _scene(192, 128)]
    luck = random.Random(chance.random())  # the camera's own, since it draws on another thread
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(program, folder))
        camera = stack.enter_context(MjpegCamera(lambda: _faulty_stream(luck.choice(scenes), luck.randrange(3))))
        listener, port, config = Listener(broker), free_port(), folder / "soak.toml"
        good = _CONFIG.format(camera=camera.url, broker=broker.url, port=port)
        config.write_text(good)
        daemon = stack.enter_context(
            subprocess.Popen([Path(sys.executable).with_name("farwatch"), "run", "-c", config])
        )
        stack.callback(daemon.terminate)
        reloads = itertools.cycle(["[broken", good.replace("mqtt = {", "mqtt = {keepalive_s = 30, "), good])
        usages: list[Usage] = []
        fault_due = time.monotonic() + _FAULT_EVERY_S
        while (scored := _frames_scored(port)) < frames:
            if daemon.poll() is not None:
                sys.exit(f"the daemon ended with status {daemon.returncode}")
            if scored:
                usages.append(_usage(daemon.pid))
            if scored and time.monotonic() > fault_due:
                fault_due = time.monotonic() + _FAULT_EVERY_S
                if chance.random() < 0.5:
                    broker.stop()
                    broker.start()
                    listener.connect()
                else:
                    config.write_text(next(reloads))
                    daemon.send_signal(signal.SIGHUP)
            time.sleep(0.25)
        daemon.terminate()
        daemon.wait()
        listener.wait_for(_last_sent(folder / "state"))
        listener.connection.close()
    return usages, listener


def _last_sent(state: Path) -> int:
    """The number of the last event that left the outbox."""
    with contextlib.closing(Store(state / FILE_NAME)) as outbox:
        return outbox.state.seq - len(outbox.head(Queue.EVENTS, outbox.state.seq))


def _scene(width: int, height: int) -> list[bytes]:
    """JPEGs of noisy ground that a bright block crosses near the end.

    It goes slowly, since a busy daemon skips frames. It goes far, since a short dash every second is clutter.
    """
    noise = np.random.default_rng(0)
    ground = np.kron(noise.integers(60, 100, (height // 8, width // 8)), np.ones((8, 8), int))
    pictures = (ground + noise.integers(-2, 3, (400, height, width))).astype(np.uint8)
    for step, picture in enumerate(pictures[-145:]):
        picture[50:66, step : step + 14] = 250
    return [cv2.imencode(".jpg", picture)[1].tobytes() for picture in pictures]


def _faulty_stream(scene: list[bytes], fault: int) -> Iterator[bytes]:
    """Good frames, then a hang-up, a stall or garbage."""
    for picture in itertools.islice(itertools.cycle(scene), _FRAMES_PER_VIEWER):
        yield picture
        time.sleep(1 / _CAMERA_FPS)
    for _ in range(15 if fault else 0):
        time.sleep(0.1)
        if fault == 2:
            yield bytes(range(200))


def _frames_scored(port: int) -> float:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{HOST}:{port}/metrics", timeout=5) as page:
        for family in text_string_to_metric_families(page.read().decode()):
            if family.name == "farwatch_frames":
                return family.samples[0].value
    return 0


def memory_mb(pid: int, field: str) -> float:
    return int(Path("/proc", str(pid), "status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def _usage(pid: int) -> Usage:
    process = Path("/proc", str(pid))
    # Not the whole resident set: the kernel drops pages of libraries at will, which could hide a leak.
    return Usage(memory_mb(pid, "RssAnon"), *(len(list((process / name).iterdir())) for name in ("task", "fd")))


if __name__ == "__main__":
    typer.run(main)
