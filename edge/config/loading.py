"""Read a config as layers: the built-in defaults, the board's preset, then the local file."""

import difflib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import tomli
from pydantic import BaseModel, ValidationError

from farwatch.edge.config.login import SECRET_NAME
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.config.spelling import respelt, stray_in
from farwatch.edge.config.tables import BOARDS, PRESETS, Config
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import read_whole

Layer = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)

MAX_CONFIG_BYTES = 1 << 20
_MAX_DEPTH = 100
_PLAIN_WORDS = {
    "Input should be a valid tuple": "give a list, in [square brackets]",
    f"Input is not a valid path for {Path}": "give a path, in quotes",
    f"String should match pattern '^{NAME_PATTERN}$'": "give up to 64 letters, digits, _ and -",
    f"String should match pattern '^{SECRET_NAME}$'": "give the name of a secret: up to 64 letters, digits, _ - and .",
}


def load_config(path: Path | str) -> Config:
    """Read and check a config file, or raise `InputError` with the file, the key and the cause."""
    return layered(read_toml(Path(path)), Path(path))


def layered(local: Layer, path: Path, origin: str = "") -> Config:
    """Lay the values of the file at `path` over their preset, and check the result."""
    values = merge(_preset_under(respelt(Config, local), path), local)
    return validate(Config, values, origin or str(path), path.absolute().parent)


def read_text(path: Path, most_bytes: int = MAX_CONFIG_BYTES) -> str:
    try:
        return read_whole(path, most_bytes).decode("utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path, most_bytes: int = MAX_CONFIG_BYTES) -> Layer:
    return parse_toml(read_text(path, most_bytes), path)


def parse_toml(text: str, path: Path) -> Layer:
    """Not with tomlkit, which keeps the comments but takes over ten times as long."""
    try:
        values = tomli.loads(text := with_plain_newlines(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}{stray_in(text, getattr(error, 'lineno', 0))}") from None
    if _depth(values) > _MAX_DEPTH:
        raise InputError(f"{path}: tables and lists may nest at most {_MAX_DEPTH} deep")
    return values


def with_plain_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def merge(lower: Layer, upper: Layer) -> Layer:
    """Lay one layer over another. Tables merge key by key, and any other value replaces."""
    merged = dict(lower)
    for key, value in upper.items():
        both_tables = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = merge(lower[key], value) if both_tables else value
    return merged


def validate(model: type[Model], values: Layer, origin: str, folder: Path = Path()) -> Model:
    """Check values from `origin`. The error never repeats a value, since it may be a password."""
    try:
        return model.model_validate(respelt(model, values), context={"folder": folder})
    except ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")  # a typo explains most
        raise InputError(f"{origin}: {_explain(model, faults[0])}") from None


def preset(board: object, origin: str = "device.board") -> Layer:
    if board not in BOARDS:
        raise InputError(f"{origin}: there is no preset {board!r}; choose from {', '.join(BOARDS)}")
    return dict(_read_preset(board))


@functools.cache
def _read_preset(board: str) -> Layer:
    return tomli.loads((PRESETS / f"{board}.toml").read_text("utf-8"))


def _depth(values: Layer) -> int:
    """Without recursion, which the limit is there to keep safe."""
    depth, level = 0, list[Any]([values])
    while level := [holder for holder in level if isinstance(holder, dict | list)]:
        level = [inner for holder in level for inner in (holder.values() if isinstance(holder, dict) else holder)]
        depth += 1
    return depth


def _preset_under(local: Layer, path: Path) -> Layer:
    device = local.get("device")
    board = device.get("board") if isinstance(device, dict) else None
    if board is None:
        return {}
    values = preset(board, f"{path}: device.board")
    if "source" not in local and "url" not in values["source"]:
        del values["source"]  # half a table would fail the commands that need none
    return values


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> str:
    location = fault["loc"]
    key = ".".join(str(part) for part in location if "[" not in str(part) and part != "constrained-float")
    if fault["type"] == "extra_forbidden":
        if location[-1] in ("host", "port") and location[:-1] in (("mqtt",), ("source",)):
            return f"unknown key {key}; the host and the port go in {location[0]}.url"
        return f"unknown key {key}; the nearest valid key is {_nearest_key(model, location)}"
    if fault["type"] == "missing" and isinstance(location[-1], int):
        return f"{key.rpartition('.')[0]} has too few values"
    if fault["type"] == "missing":
        return f"{key} is missing"
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key} must be a table, as in [{key}]"
    cause = _PLAIN_WORDS.get(fault["msg"]) or fault["msg"].removeprefix("Value error, ")
    return f"{key}: {cause}" if key else str(cause)


def _nearest_key(model: type[BaseModel], location: Sequence[str]) -> str:
    """Prefer a like key in the same table, then the very key in another table, then the least unlike."""
    *table, name = parts = [str(part) for part in location]
    keys = list(_keys(model, (), parts))
    siblings = [key[-1] for key in keys if list(key[:-1]) == table]
    elsewhere = [key for key in keys if key[-1] == name]
    if elsewhere and not difflib.get_close_matches(name.lower(), siblings, cutoff=0.8):
        return ".".join(elsewhere[0])
    return ".".join([*table, *difflib.get_close_matches(name.lower(), siblings, n=1, cutoff=0)])


def _keys(model: type[BaseModel], table: tuple[str, ...], location: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        key = (*table, field.alias or name)
        yield key
        kinds = (field.annotation, *get_args(field.annotation))
        for inner in (kind for kind in kinds if hasattr(kind, "model_fields")):
            if getattr(field.annotation, "__origin__", None) in (dict, tuple):  # tables with a name or a number
                key = (*key, location[len(key)] if tuple(location[: len(key)]) == key else "NAME")
            yield from _keys(inner, key, location)  # type: ignore[arg-type]
