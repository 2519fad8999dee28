"""Run the real daemon through faults, and show that it does not grow."""

import contextlib
import itertools
import json
import random
import signal
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer
from prometheus_client.parser import text_string_to_metric_families

from farwatch.edge.delivery.database import FILE_NAME, OutboxDatabase
from farwatch.edge.errors import FarwatchError
from farwatch.tools.bench.daemon_process import EventCounter, daemon_process, memory_mb
from farwatch.tools.bench.loopback import HOST, MjpegCamera, Mosquitto, find_mosquitto, free_port
from farwatch.tools.options import AsJson
from farwatch.tools.synthetic.walk import walk
from farwatch.tools.terminal import print_table

_CAMERA_FPS = 400
_FRAMES_PER_VIEWER = 4500  # over 10 s, so that the daemon's pause before reopening stays short
_FAULT_EVERY_S = 7.0
_ALLOWED_GROWTH = {"memory_mb": 5, "threads": 1, "descriptors": 3}  # the pictures' connection comes and goes
_CONFIG = """
device = {{id = "soak", state_dir = "state"}}
source = {{url = "{camera}", timeout_s = 1}}
mqtt = {{url = "{broker}"}}
metrics = {{port = {port}}}
events = {{update_s = 0.1, lost_s = 0.5, max_per_minute = 6000}}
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
    as_json: AsJson = False,
) -> None:
    """Run the daemon through faults of camera, broker and config.

    Exit 1 if memory, threads or file descriptors grow, or if an event is lost.
    """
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


def _soak(folder: Path, program: str, frames: int, chance: random.Random) -> tuple[list[Usage], EventCounter]:
    scenes = [_scene(160, 120), _scene(192, 128)]
    luck = random.Random(chance.random())  # the camera's own, since it draws on another thread
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(program, folder))
        camera = stack.enter_context(MjpegCamera(lambda: _faulty_stream(luck.choice(scenes), luck.randrange(3))))
        listener, port, config = EventCounter(broker), free_port(), folder / "soak.toml"
        good = _CONFIG.format(camera=camera.url, broker=broker.url, port=port)
        config.write_text(good)
        daemon = stack.enter_context(daemon_process(config))
        reloads = itertools.cycle(["[broken", good.replace("mqtt = {", "mqtt = {keepalive_s = 30, "), good])
        usages: list[Usage] = []
        fault_due = time.monotonic() + _FAULT_EVERY_S
        while (scored := _frames_scored(port)) < frames:
            if daemon.poll() is not None:
                raise FarwatchError(f"the daemon ended with status {daemon.returncode}")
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
    with contextlib.closing(OutboxDatabase(state / FILE_NAME)) as outbox:
        return outbox.state.seq - len(outbox.head("events", outbox.state.seq))


def _scene(width: int, height: int) -> list[bytes]:
    """Four seconds of JPEGs, with a walker in the last two."""
    pictures = walk(4 * _CAMERA_FPS, range(2 * _CAMERA_FPS, 4 * _CAMERA_FPS), (width, height), fps=_CAMERA_FPS)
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


def _usage(pid: int) -> Usage:
    process = Path("/proc", str(pid))
    # Not the whole resident set: the kernel drops pages of libraries at will, which could hide a leak.
    return Usage(memory_mb(pid, "RssAnon"), *(len(list((process / name).iterdir())) for name in ("task", "fd")))
