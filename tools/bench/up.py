"""What `farwatch up` takes of this machine, with the cameras that it will watch."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.errors import FarwatchError
from farwatch.tools.bench.daemon_process import FARWATCH, cpu_s
from farwatch.tools.bench.report import Row, print_rows
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.survey import Survey
from farwatch.tools.options import AsJson

_PATIENCE_S = 900


def main(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="As for `farwatch up`.")],
    seconds: Annotated[float, typer.Option(min=1, help="For how long to measure, once all are watching.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Measure the CPU time and memory of `farwatch up`.

    It gives each part, without the model for labels.
    """
    with tempfile.TemporaryDirectory() as folder:
        command = [str(FARWATCH), "up", *sources, "--port=0", f"--state-dir={folder}", "--no-identify"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as up:
            try:
                if not (up.stdout and up.stdout.readline()):
                    raise FarwatchError("`farwatch up` did not start")
                _wait_until_all_watch(Path(folder, "fleet.toml"))
                rows = _measure(up.pid, seconds)
            finally:
                up.terminate()
    print_rows(
        f"Over {seconds:g} s. Memory is PSS, which shares out what processes have in common", rows, as_json=as_json
    )


def children_of(pid: int) -> dict[int, str]:
    """Their command lines, by process id."""
    children = {}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            children[int(child)] = Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ").strip()
    return children


def _wait_until_all_watch(fleet_file: Path) -> None:
    fleet, deadline = load_fleet(fleet_file), time.monotonic() + _PATIENCE_S
    assert fleet.mqtt
    with Survey(fleet.mqtt, fleet.devices) as survey:
        while not all(view.state in ("watching", "degraded") for view in survey.views.values()):
            if time.monotonic() > deadline:
                raise FarwatchError("not every camera came to be watching")
            time.sleep(0.5)


def _measure(up: int, seconds: float) -> list[Row]:
    names = {up: "up"} | {pid: _name_of(command) for pid, command in children_of(up).items()}
    before = {pid: cpu_s(pid) for pid in names}
    time.sleep(seconds)
    shares = {pid: 100 * (cpu_s(pid) - before[pid]) / seconds for pid in names}
    sizes = {pid: _pss_mb(pid) for pid in names}
    rows: list[Row] = [{"part": name, "% of a core": shares[pid], "MB": sizes[pid]} for pid, name in names.items()]
    return [*rows, {"part": "all", "% of a core": sum(shares.values()), "MB": sum(sizes.values())}]


def _name_of(command: str) -> str:
    """Most command lines end in the part's name, or in its config."""
    return "hub" if " hub " in command else Path(command.split()[-1]).stem


def _pss_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) * 1024 / 1e6
