"""Time `farwatch fleet apply` on simulated devices."""

import contextlib
import json
import multiprocessing
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import tomlkit
import typer

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol.documents import public_key_of
from farwatch.tools.bench.daemon_process import FARWATCH
from farwatch.tools.bench.loopback import Mosquitto, find_mosquitto
from farwatch.tools.bench.report import print_rows
from farwatch.tools.fleet.keys import generate_key
from farwatch.tools.fleet.simulation import Simulation, write_device
from farwatch.tools.fleet.survey import Survey
from farwatch.tools.options import AsJson

_DEVICES_PER_PROCESS = 125  # paho calls select(), which takes no descriptor above 1023
_START_UP_S = 600
_BROKER = "allow_anonymous true\nmax_queued_messages 1000"  # mosquitto's own default


class Timing(NamedTuple):
    devices: int
    confirmed: int
    seconds: float
    operator_cpu_s: float


def main(
    sizes: Annotated[list[int] | None, typer.Argument(min=1, help="The default is 250 500 1000.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time a rollout to simulated fleets of these sizes.

    One change goes out through mosquitto on loopback. Exit 1 unless every device confirms it.
    """
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 16), most_files))  # for the broker
    timings = []
    for size in sizes or (250, 500, 1000):
        with tempfile.TemporaryDirectory() as folder, Mosquitto(find_mosquitto(), Path(folder), _BROKER) as broker:
            timings.append(_roll_out(Path(folder), broker.url, size))
    rows = [timing._asdict() for timing in timings]
    print_rows("From the launch of `fleet apply` to its exit", rows, as_json=as_json)
    raise typer.Exit(int(any(timing.confirmed < timing.devices for timing in timings)))


def _roll_out(folder: Path, broker_url: str, size: int) -> Timing:
    key, fleet, names = folder / "key", folder / "fleet.toml", [f"cam-{number}" for number in range(size)]
    public_keys = [public_key_of(generate_key(key))]
    configs = [write_device(folder, name, broker_url, public_keys) for name in names]
    own = {name: {"zones": {"gate": {"polygon": [[0, 0], [1, 0], [n / size, 1]]}}} for n, name in enumerate(names)}
    fleet.write_text(
        tomlkit.dumps({"mqtt": {"url": broker_url}, "defaults": {"events": {"lost_s": 5}}, "devices": own})
    )
    with contextlib.ExitStack() as stack:
        for first in range(processes := -(-size // _DEVICES_PER_PROCESS)):
            share = configs[first::processes]  # so that each wave spreads over all of them
            worker = multiprocessing.get_context("spawn").Process(target=_simulate, args=(share,))
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        _wait_until_online(broker_url, names)
        command = [str(FARWATCH), "fleet", "apply", str(fleet), "--json"]
        began, cpu_s = time.monotonic(), _children_cpu_s()
        outcomes = json.loads(subprocess.run([*command, "--key", str(key)], stdout=subprocess.PIPE).stdout)
        confirmed = sum(outcome["result"] == "confirmed" for outcome in outcomes)
        return Timing(size, confirmed, time.monotonic() - began, _children_cpu_s() - cpu_s)


def _simulate(configs: list[Path]) -> None:
    # Each thread that waits for the GIL wakes once an interval. With hundreds, the default 5 ms takes all the CPU.
    sys.setswitchinterval(1)
    with Simulation(configs):
        signal.pause()


def _wait_until_online(broker_url: str, names: list[str]) -> None:
    deadline = time.monotonic() + _START_UP_S
    with Survey(MqttSettings(url=broker_url), names) as survey:
        while not all(view.online and view.report for view in survey.views.values()):
            if time.monotonic() > deadline:
                raise FarwatchError("the simulated devices did not come online")
            time.sleep(0.2)


def _children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
