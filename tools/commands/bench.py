"""`farwatch bench`: the measurements that can be repeated on a board."""

import json
import os
import platform
import signal
from collections.abc import Callable
from typing import Annotated, Any

import llvmlite.binding
import typer
from typer.core import TyperGroup

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.errors import InputError
from farwatch.tools import options
from farwatch.tools.bench import (
    backends,
    backlog,
    console_pages,
    daemon_footprint,
    event_cost,
    footage,
    full_size,
    labelling,
    memory_and_start_up,
    nuisances,
    relay,
    rollout,
    scan_speed,
    soak,
    speed,
    up,
)
from farwatch.tools.bench.report import FULL_SIZE_TEXT, Row, SizeText, check_profile, print_rows
from farwatch.tools.bench.timing import Plan
from farwatch.tools.options import AsJson

SUITES: dict[str, Callable[[Plan], list[Row]]] = {
    "speed": speed.beside_mog2,
    "threads": speed.threads,
    "scaling": speed.scaling,
    "memory": memory_and_start_up.memory,
    "start-up": memory_and_start_up.start_up,
    "kernels": speed.kernels,
    "backends": backends.backends,
}
_USUAL_SUITES = ["speed", "threads", "scaling", "memory", "start-up"]
_USUAL_PROFILES = ["far", "flicker", "surprise", "fraim"]


class _CommandFromArguments(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a benchmark's processes are stopped too
        named = args and args[0] in (*self.commands, *ctx.help_option_names)
        implied = "footage" if any(map(_is_input, args)) else "detectors"
        return super().parse_args(ctx, args if named else [implied, *args])


def _is_input(argument: str) -> bool:
    """A path that is missing counts too, so that it is not called an unknown suite."""
    is_word = argument in (*SUITES, *PROFILES) or argument.startswith("-") or argument.isdigit()
    return not is_word and ("." in argument or "/" in argument or os.path.lexists(argument))


def detectors(
    suites: Annotated[
        list[str] | None,
        typer.Argument(metavar="SUITE", help=f"Of {', '.join(SUITES)}. Default: {', '.join(_USUAL_SUITES)}."),
    ] = None,
    profile: Annotated[
        list[str] | None, typer.Option(help=f"May be repeated. Default: {', '.join(_USUAL_PROFILES)}.")
    ] = None,
    size: SizeText = FULL_SIZE_TEXT,
    rounds: Annotated[int, typer.Option(min=1, max=10_000, help="Frames timed for each median.")] = 21,
    provider: Annotated[str, typer.Option(help="ONNX's, in the backends suite: cpu, cuda or tensorrt.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Measure the detectors' speed and memory beside OpenCV's MOG2."""
    if unknown := [name for name in suites or () if name not in SUITES]:
        raise InputError(f"there is no suite {unknown[0]!r}; `farwatch bench --help` lists the suites and commands")
    for name in profile or ():
        check_profile(name)
    plan = Plan(size=options.parse_size(size), profiles=profile or _USUAL_PROFILES, rounds=rounds, provider=provider)
    machine = f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}, {os.cpu_count()} cores"
    results = {}
    for name in suites or _USUAL_SUITES:
        results[name] = SUITES[name](plan)
        if not as_json:
            print_rows(f"{name} ({machine}). {SUITES[name].__doc__}", results[name])
    if as_json:
        print(json.dumps({"machine": machine, **results}, indent=2))


main = typer.Typer(
    cls=_CommandFromArguments,
    help=f"""Measure farwatch on this machine, which should be otherwise idle.

    Without a command, this runs `detectors`, so `farwatch bench speed --profile far` works too. Its suites are
    {", ".join(SUITES)}. Its options are --profile, --size, --rounds, --provider and --json.

    With a video or a folder of images, it runs `footage`: `farwatch bench yard.mp4`.
    """,
)
main.command("detectors")(detectors)
main.command("footage")(footage.main)
main.command("scan")(scan_speed.main)
main.command("event-cost")(event_cost.main)
main.command("full-size")(full_size.main)
main.command("nuisances")(nuisances.main)
main.command("labels")(labelling.main)
main.command("footprint")(daemon_footprint.main)
main.command("up")(up.main)
main.command("soak")(soak.main)
main.command("outbox")(backlog.main)
main.command("fleet")(rollout.main)
main.command("console")(console_pages.main)
main.command("notify")(relay.main)
