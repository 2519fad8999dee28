"""Slips of typing and pasting in users' files: mend those that can mean only one thing, and name the rest."""

import functools
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

_STRAYS = {
    "```": "a Markdown fence, which must go",
    "//": "a // comment, which this format lacks",
}
_BACKSLASH = "a backslash: write a path with / or in 'single quotes'"


def chosen(value: Any, choices: Iterable[Any]) -> Any:
    """The choice that a value names but for letter case, quotes or spaces, or else the value itself."""
    word = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    return next((choice for choice in choices if str(choice) == word), value)


def respelt(model: type[BaseModel], values: Any) -> Any:
    """The values with each fixed choice spelt as the model has it, since released cameras take no other spelling."""
    if not isinstance(values, dict):
        return values
    tables, choices = _tables_and_choices(model)
    return {
        key: respelt(tables[key], value) if key in tables else chosen(value, choices[key]) if key in choices else value
        for key, value in values.items()
    }


@functools.cache
def _tables_and_choices(model: type[BaseModel]) -> tuple[dict[str, Any], dict[str, Any]]:
    tables: dict[str, Any] = {}
    choices: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        key, extra = field.alias or name, field.json_schema_extra
        if isinstance(extra, dict) and "enum" in extra:
            choices[key] = extra["enum"]
        for kind in (field.annotation, *get_args(field.annotation)):
            if get_origin(kind) is Literal:
                choices[key] = get_args(kind)
            elif hasattr(kind, "model_fields") and get_origin(field.annotation) is not dict:
                tables[key] = kind
    return tables, choices


def stray_in(text: str, line_number: int) -> str:
    """The end of a message about a line that cannot be parsed. It repeats no text, which may be a password."""
    line = "".join(text.split("\n")[line_number - 1 : line_number])
    causes = [cause for start, cause in _STRAYS.items() if line.lstrip().startswith(start)]
    causes += [
        f"a {unicodedata.name(letter, 'control character').lower()}, as pasting from a page or a word processor leaves"
        for letter in line
        if not letter.isascii() and unicodedata.category(letter) in ("Zs", "Cf", "Pi", "Pf", "Pd")
    ]
    causes += [_BACKSLASH] * ("\\" in line)
    return f"; line {line_number} has {causes[0]}" if causes else ""
