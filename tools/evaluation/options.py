"""The options that `evaluate` and `experiment` share."""

from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.errors import InputError
from farwatch.tools.evaluation.methods import BASELINES, GROUPS
from farwatch.tools.evaluation.plots import FORMATS
from farwatch.tools.options import check_writable

Methods = Annotated[
    str,
    typer.Option(
        metavar="NAME,...",
        help=f"Profiles, their references (PROFILE-float), baselines ({', '.join(BASELINES)}) "
        f"or groups ({', '.join(GROUPS)}).",
    ),
]
Plot = Annotated[Path | None, typer.Option(help=f"Write the ROC curves to this file: {', '.join(FORMATS)}.")]


def split_list(text: str, option: str) -> list[str]:
    if not (items := text.lower().replace(",", " ").split()):
        raise InputError(f"{option} needs at least one value")
    return items


def check_outputs(plot: Path | None, report: Path | None = None, maps: Path | None = None) -> None:
    """Refuse a file that cannot be written now, and not after the run."""
    for option, picture in {"--plot": plot, "--maps": maps}.items():
        if picture and picture.suffix.lower() not in FORMATS:
            raise InputError(f"{option} {picture}: the name must end in one of {', '.join(FORMATS)}")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {report}: the name must end in .html")
    check_writable([plot, report, maps])
