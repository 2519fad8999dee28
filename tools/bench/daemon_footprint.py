"""The whole daemon's memory and delay on large raw frames."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.edge.errors import FarwatchError
from farwatch.tools import options
from farwatch.tools.bench.daemon_process import EventCounter, daemon_process, memory_mb
from farwatch.tools.bench.loopback import Mosquitto, find_mosquitto
from farwatch.tools.bench.report import FULL_SIZE_TEXT, SizeText, check_profile, print_rows
from farwatch.tools.options import AsJson
from farwatch.tools.synthetic.desert import Desert

_FRAMES, _WALKER_FRAMES = 40, range(26, 38)
_PATIENCE_S = 900
_CONFIG = """
device = {{id = "bench", state_dir = "state"}}
source = {{url = "raw.y4m", realtime = true, loop = true}}
detector = {{profile = "{profile}"}}
mqtt = {{url = "{broker}"}}
events = {{lost_s = 1}}
"""


def main(
    profile: options.Profile = DEFAULT_PROFILE,
    size: SizeText = FULL_SIZE_TEXT,
    events: Annotated[int, typer.Option(min=1, help="How many events to wait for.")] = 5,
    cold: Annotated[bool, typer.Option("--cold", help="Compile the kernels too, as after an upgrade.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure the whole daemon's peak memory and delay.

    It plays raw video at a camera's pace, with events and their pictures, through mosquitto on loopback. At the
    default size, the video takes 1 GB in the temporary folder.
    """
    check_profile(profile)
    scene = Desert(*options.parse_size(size), walker_px=24, walker_frames=_WALKER_FRAMES)
    with tempfile.TemporaryDirectory() as folder, Mosquitto(find_mosquitto(), Path(folder)) as broker:
        listener, config = EventCounter(broker), Path(folder, "camera.toml")
        _write_video(Path(folder, "raw.y4m"), scene)
        config.write_text(_CONFIG.format(profile=profile, broker=broker.url))
        with listener.connection, daemon_process(config, **{"NUMBA_CACHE_DIR": folder} if cold else {}) as daemon:
            deadline = time.monotonic() + _PATIENCE_S
            while len(listener.delays_s) < events:
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise FarwatchError("the daemon sent too few events")
                time.sleep(0.5)
            row = {"peak MB": memory_mb(daemon.pid, "VmHWM"), "median ms": 1e3 * statistics.median(listener.delays_s)}
    title = f"{size}, {profile}: memory with the frame buffers, and time from a frame's arrival to a subscriber"
    print_rows(title, [row], as_json=as_json)


def _write_video(path: Path, scene: Desert) -> None:
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{scene.width} H{scene.height} F{scene.fps:.0f}:1 Ip C420jpeg\n".encode())
        for frame in scene.frames(_FRAMES):
            file.writelines([b"FRAME\n", *(plane.tobytes() for plane in (frame.pixels, *(frame.chroma or ())))])
        os.fsync(file.fileno())  # or the outbox's first sync would wait for all of this
