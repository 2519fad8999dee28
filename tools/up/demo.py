"""`farwatch demo --console`: `farwatch up` on two cameras that show generated scenes."""

import functools
import itertools
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from farwatch.edge.evidence.pictures import to_jpeg
from farwatch.tools.bench.loopback import HOST, MjpegCamera, free_port
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.up.folder import StateFolder
from farwatch.tools.up.hub import HubOptions
from farwatch.tools.up.processes import Process
from farwatch.tools.up.supervisor import Supervisor

CAMERAS = ("mesa-east", "mesa-west")
SIZE, FPS = (1536, 960), 5.0

_WALKS = range(70, 150), range(85, 130)
_TURNING_FRAMES = 30, 190
_ZONES = {
    "track": {"polygon": [[0.22, 0.38], [0.62, 0.38], [0.66, 0.5], [0.18, 0.5]]},
    "neighbour": {"polygon": [[0.84, 0.7], [1, 0.66], [1, 0.9], [0.86, 0.92]], "privacy": True},
}
_SITE = {"latitude": 35.0, "height_m": 15, "fov_deg": 30, "tilt_deg": -4}
_AIMS = {"longitude": -115.999, "heading_deg": 65}, {"longitude": -116.001, "heading_deg": 310}


def show(port: int, profile: str, seed: int) -> None:
    with tempfile.TemporaryDirectory(prefix="farwatch-demo-") as path:
        folder = StateFolder(Path(path))
        folder.claim()
        ports = [free_port() for _ in CAMERAS]
        devices = {
            name: {"source": {"url": f"http://{HOST}:{ports[index]}/video"}, "site": _SITE | _AIMS[index]}
            for index, name in enumerate(CAMERAS)
        }
        devices[CAMERAS[0]]["zones"] = _ZONES
        defaults = {
            "detector": {"profile": profile, "chip": [128, 120]},
            "commands": {"allow_pictures": True},
            "health": {"interval_s": 5},
        }
        folder.fleet_file.write_text(tomlkit.dumps({"defaults": defaults, "devices": devices}))
        # Labels would fetch a model, and the rest of the hub needs the notify extra.
        hub_options = HubOptions(port, identify=False, command="console").prepare(folder)
        scenes = Process("scenes", functools.partial(_serve_scenes, ports, seed))
        Supervisor(folder.fleet_file, folder, hub_options, trust_clock=True, beside=[scenes]).run(_announce)


def _serve_scenes(ports: list[int], seed: int) -> None:
    for index, port in enumerate(ports):
        scene = Desert(*SIZE, fps=FPS, seed=seed + index, walker_px=12, walker_frames=_WALKS[index])
        MjpegCamera(functools.partial(_to_and_fro, scene), port)
    signal.pause()


def _announce(address: str) -> None:
    print(f"The console is at {address}")
    print(
        "The cameras learn their views for about 15 seconds, and then walkers come. Ctrl-C ends the demo.", flush=True
    )


def _to_and_fro(scene: Desert) -> Iterator[bytes]:
    """Playing forwards and then backwards brings the walker back for ever, with no cut."""
    first, last = _TURNING_FRAMES
    for number in itertools.chain(range(1, first), itertools.cycle([*range(first, last), *range(last, first, -1)])):
        yield to_jpeg(scene.frame(number).bgr(), 90)
        time.sleep(-time.monotonic() % (1 / scene.fps))
