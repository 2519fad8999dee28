"""What the benchmarks share: their common options, their targets, and their tables."""

from typing import Annotated, Any

import typer

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.errors import InputError
from farwatch.tools.terminal import print_json, print_table

Row = dict[str, Any]
SizeText = Annotated[str, typer.Option(metavar="WxH", help="The frame. Targets are for the default.")]

FULL_SIZE = 4864, 3248
FULL_SIZE_TEXT = "{}x{}".format(*FULL_SIZE)


def check_profile(name: str | None) -> None:
    if name not in PROFILES:
        raise InputError(f"there is no profile {name!r}; choose from {', '.join(PROFILES)}")


def against(value: float, *, least: float | None = None, most: float | None = None) -> Row:
    """The two columns that say whether a figure meets its target."""
    if least is not None:
        return {"target": f"at least {least:g}", "met": value >= least}
    if most is not None:
        return {"target": f"at most {most:g}", "met": value <= most}
    return {"target": None, "met": None}


def print_rows(title: str, rows: list[Row], *, as_json: bool = False) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        header = [(key.capitalize() if key.islower() else key).replace("_", " ") for key in rows[0]]
        print_table(title, header, ([*map(_text, row.values())] for row in rows))


def _text(value: str | float | bool | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"
    return "" if value is None else str(value)
