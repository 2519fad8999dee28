"""`farwatch bench`: speed and memory."""

import json
import os
import platform
from collections.abc import Callable
from typing import Annotated

import llvmlite.binding
import typer

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.errors import InputError
from farwatch.tools import options
from farwatch.tools.bench import backends, footprint, speed
from farwatch.tools.bench.timing import Plan, Row
from farwatch.tools.terminal import print_table

SUITES: dict[str, Callable[[Plan], list[Row]]] = {
    "speed": speed.beside_mog2,
    "threads": speed.threads,
    "scaling": speed.scaling,
    "memory": footprint.memory,
    "start-up": footprint.start_up,
    "kernels": speed.kernels,
    "backends": backends.backends,
}
_USUAL_SUITES = ["speed", "threads", "scaling", "memory", "start-up"]
_USUAL_PROFILES = ["far", "flicker", "surprise", "fraim"]


def main(
    suites: Annotated[
        list[str] | None,
        typer.Argument(metavar="SUITE", help=f"Of {', '.join(SUITES)}. Default: {', '.join(_USUAL_SUITES)}."),
    ] = None,
    profile: Annotated[
        list[str] | None, typer.Option(help=f"May be repeated. Default: {', '.join(_USUAL_PROFILES)}.")
    ] = None,
    size: Annotated[str, typer.Option(metavar="WxH", help="The frame. Targets are for the default.")] = "4864x3248",
    rounds: Annotated[int, typer.Option(min=1, max=10_000, help="Frames timed for each median.")] = 21,
    provider: Annotated[str, typer.Option(help="ONNX's, in the backends suite: cpu, cuda or tensorrt.")] = "cpu",
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Measure the detectors beside OpenCV's MOG2 on a seeded scene. Run it on an otherwise idle machine."""
    for kind, given, known in (("suite", suites, SUITES), ("profile", profile, PROFILES)):
        if unknown := [name for name in given or () if name not in known]:
            raise InputError(f"there is no {kind} {unknown[0]!r}; choose from {', '.join(known)}")
    plan = Plan(size=options.parse_size(size), profiles=profile or _USUAL_PROFILES, rounds=rounds, provider=provider)
    machine = f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}, {os.cpu_count()} cores"
    results = {}
    for name in suites or _USUAL_SUITES:
        rows = results[name] = SUITES[name](plan)
        if rows and not as_json:
            header = [key.capitalize() if key.islower() else key for key in rows[0]]
            print_table(
                f"{name} ({machine}). {SUITES[name].__doc__}", header, ([*map(_text, r.values())] for r in rows)
            )
    if as_json:
        print(json.dumps({"machine": machine, **results}, indent=2))


def _text(value: str | float | bool | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"
    return str(value or "")
