"""Tables on stdout and progress on stderr. Cells and labels are plain text, never markup."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import rich.progress
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table

Item = TypeVar("Item")

_UNWRAPPED_WIDTH = 1000


def printable(text: str) -> str:
    """Text from the broker must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def path_text(path: str | os.PathLike[str]) -> str:
    """A file's name need not be UTF-8, as after unpacking a Windows archive, but JSON and HTML must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table that can be pasted into Markdown."""
    console = Console(markup=False, emoji=False, highlight=False, width=_UNWRAPPED_WIDTH)
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    console.print(title)
    console.print(table)


def with_progress(items: Iterable[Item], label: str, total: int | None = None, *, stays: bool = True) -> Iterator[Item]:
    """Yield the items while a bar shows how far they have come. Unless it `stays`, the bar goes at the end."""
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    console = Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, transient=not stays, redirect_stdout=False) as progress:
        yield from progress.track(items, total=total, description=escape(label))
