"""The options that `evaluate` and `experiment` share."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.detector.settings import MIN_CHIP_SIDE
from farwatch.edge.errors import InputError
from farwatch.edge.frame import MAX_SIDE
from farwatch.tools.evaluation.methods import BASELINES, GROUPS
from farwatch.tools.evaluation.plots import FORMATS

Methods = Annotated[
    str,
    typer.Option(
        metavar="NAME,...",
        help=f"Profiles, their references (PROFILE-float), baselines ({', '.join(BASELINES)}) "
        f"or groups ({', '.join(GROUPS)}).",
    ),
]
Plot = Annotated[Path | None, typer.Option(help=f"Write the ROC curves to this file: {', '.join(FORMATS)}.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print every figure as JSON, in place of the tables.")]


def split_list(text: str, option: str) -> list[str]:
    if not (items := text.lower().replace(",", " ").split()):
        raise InputError(f"{option} needs at least one value")
    return items


def parse_chip(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,5})[xX×](\d{1,5})", text)
    if not match or not all(MIN_CHIP_SIDE <= int(side) <= MAX_SIDE for side in match.groups()):
        raise InputError(f"--chip takes WIDTHxHEIGHT, each from {MIN_CHIP_SIDE} to {MAX_SIDE}, not {text!r}")
    return int(match[1]), int(match[2])


def check_outputs(plot: Path | None, report: Path | None = None) -> None:
    """Refuse a file that cannot be written now, and not after the run."""
    if plot and plot.suffix.lower() not in FORMATS:
        raise InputError(f"--plot {plot}: the name must end in one of {', '.join(FORMATS)}")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {report}: the name must end in .html")
    for path in filter(None, (plot, report)):
        if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write a file there")
