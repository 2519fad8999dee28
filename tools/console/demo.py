"""`farwatch demo --console`: real daemons, a real broker and the console, all on loopback, over generated scenes."""

import contextlib
import functools
import itertools
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tomlkit

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.device import load_device
from farwatch.edge.daemon.loop import Daemon
from farwatch.edge.evidence.pictures import to_jpeg
from farwatch.edge.protocol.documents import public_key_of
from farwatch.tools.bench.loopback import MjpegCamera, Mosquitto, find_mosquitto
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.server import serving, wait_until_stopped
from farwatch.tools.fleet.keys import generate_key
from farwatch.tools.synthetic.desert import Desert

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
_FLEET = """\
# The demo's fleet. Tuning edits this file, and keeps these comments.
[mqtt]
url = "{broker}"

[devices.mesa-east]
[devices.mesa-west]
[devices.spare]    # still in its box
"""


class Demo(NamedTuple):
    url: str
    fleet: Path
    key: Path


def show(port: int, profile: str, seed: int) -> None:
    with demo(port, profile, seed) as running:
        print(f"The console is at {running.url}")
        print(
            "The cameras learn their views for about 15 seconds, and then walkers come. Ctrl-C ends the demo.",
            flush=True,
        )
        wait_until_stopped()


@contextlib.contextmanager
def demo(port: int, profile: str, seed: int) -> Iterator[Demo]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="farwatch-demo-")))
        broker = stack.enter_context(Mosquitto(find_mosquitto(), folder))
        fleet, key = folder / "fleet.toml", folder / "operator.key"
        public_key = public_key_of(generate_key(key))
        fleet.write_text(_FLEET.format(broker=broker.url))
        url = stack.enter_context(
            serving(MqttSettings(url=broker.url), folder / "console", Listener(port), fleet=fleet, signing_key=key)
        )
        for index, name in enumerate(CAMERAS):
            scene = Desert(*SIZE, fps=FPS, seed=seed + index, walker_px=12, walker_frames=_WALKS[index])
            camera = stack.enter_context(MjpegCamera(functools.partial(_to_and_fro, scene)))
            config = {
                "device": {"id": name, "state_dir": name, "trust_clock": True},
                "source": {"url": camera.url},
                "detector": {"profile": profile, "chip": [128, 120]},
                "mqtt": {"url": broker.url, "crops": True},
                "commands": {"allow_pictures": True},
                "fleet": {"public_keys": [public_key]},
                "health": {"interval_s": 5},
                "site": _SITE | _AIMS[index],
                "zones": {} if index else _ZONES,
            }
            (folder / f"{name}.toml").write_text(tomlkit.dumps(config))
            stack.enter_context(_running(folder / f"{name}.toml"))
        yield Demo(url, fleet, key)


def _to_and_fro(scene: Desert) -> Iterator[bytes]:
    """Playing forwards and then backwards brings the walker back for ever, with no cut."""
    first, last = _TURNING_FRAMES
    for number in itertools.chain(range(1, first), itertools.cycle([*range(first, last), *range(last, first, -1)])):
        yield to_jpeg(scene.frame(number).bgr(), 90)
        time.sleep(-time.monotonic() % (1 / scene.fps))


@contextlib.contextmanager
def _running(config: Path) -> Iterator[None]:
    daemon = Daemon(load_device(config))
    thread = threading.Thread(target=daemon.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        daemon.stop()
        thread.join()
