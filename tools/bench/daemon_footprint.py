"""The whole daemon's memory and delay on large raw frames: `python -m farwatch.tools.bench.daemon_footprint`."""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.tools.bench.loopback import Mosquitto, find_mosquitto
from farwatch.tools.bench.soak import Listener, memory_mb

_WIDTH, _HEIGHT, _FPS = 4864, 3248, 3
_FRAMES, _CROSSING = 40, range(25, 37)
_PATIENCE_S = 900
_CONFIG = """
device = {{id = "soak", state_dir = "state"}}
source = {{url = "raw.y4m", realtime = true, loop = true}}
detector = {{profile = "{profile}"}}
mqtt = {{url = "{broker}"}}
events = {{lost_s = 1}}
"""


def main(
    profile: Annotated[str, typer.Option(help="The detector.")] = DEFAULT_PROFILE,
    events: Annotated[int, typer.Option(min=1, help="How many events to wait for.")] = 5,
    cold: Annotated[bool, typer.Option("--cold", help="Compile the kernels too, as after an upgrade.")] = False,
) -> None:
    """Play 1 GB of raw video at a camera's pace, with events and their pictures, through mosquitto on loopback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its processes are stopped too
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto(find_mosquitto(), folder))
        listener = Listener(broker)
        _write_video(folder / "raw.y4m")
        (config := folder / "camera.toml").write_text(_CONFIG.format(profile=profile, broker=broker.url))
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # as in the unit
        environment |= {"NUMBA_CACHE_DIR": str(folder)} if cold else {}
        command = [Path(sys.executable).with_name("farwatch"), "run", "-c", config]
        daemon = stack.enter_context(subprocess.Popen(command, env=environment))  # type: ignore[arg-type]
        stack.callback(daemon.terminate)
        deadline = time.monotonic() + _PATIENCE_S
        while len(listener.delays_s) < events:
            if daemon.poll() is not None or time.monotonic() > deadline:
                sys.exit("the daemon sent too few events")
            time.sleep(0.5)
        print(f"{_WIDTH}x{_HEIGHT}, {profile}: peak {memory_mb(daemon.pid, 'VmHWM'):.0f} MB, frame buffers included")
        print(f"median {1e3 * statistics.median(listener.delays_s):.0f} ms from a frame's arrival to a subscriber")


def _write_video(path: Path) -> None:
    """Noisy ground that a small, dark block crosses."""
    noise = np.random.default_rng(0)
    ground = cv2.resize(noise.integers(90, 130, (_HEIGHT // 16, _WIDTH // 16), np.uint8), (_WIDTH, _HEIGHT))
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{_WIDTH} H{_HEIGHT} F{_FPS}:1 Ip C420jpeg\n".encode())
        for number in range(_FRAMES):
            luma = ground + noise.integers(0, 4, ground.shape, np.uint8)
            if number in _CROSSING:
                luma[1600:1624, 2000 + 5 * number : 2010 + 5 * number] = 20
            file.write(b"FRAME\n" + luma.tobytes() + b"\x80" * (luma.size // 2))
        os.fsync(file.fileno())  # or the outbox's first sync would wait for all of this


if __name__ == "__main__":
    typer.run(main)
