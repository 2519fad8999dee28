"""Change values in a TOML file, and keep every comment."""

import codecs
import contextlib
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

from farwatch.edge.config.loading import Layer
from farwatch.edge.system.files import write_whole

Key = tuple[str, ...]
"""The path to a value, such as ("zones", "gate", "polygon")."""


def edited(original: tomlkit.TOMLDocument, edits: Mapping[Key, Any]) -> tuple[Layer, str | None]:
    """Return the new values, and their text, or None if the file's layout has no place for them.

    An edit of None removes a key or a table, and a dict replaces a table.
    """
    expected, edits = original.unwrap(), _plain(edits)
    for key, value in edits.items():
        _put(expected, key, value, dict)
    # Among dotted keys, a new header would capture the lines below it.
    for new_table in (tomlkit.table, tomlkit.inline_table):
        document = tomlkit.parse(original.as_string())
        for key, value in edits.items():
            _put(document, key, value, new_table)
        text = document.as_string()
        with contextlib.suppress(TOMLKitError):
            if _filled(tomlkit.parse(text).unwrap()) == _filled(expected):
                return expected, text
    return expected, None


def _filled(layer: Layer) -> Layer:
    """Without its empty tables, which a file need not spell out."""
    inner = {name: _filled(value) if isinstance(value, dict) else value for name, value in layer.items()}
    return {name: value for name, value in inner.items() if value != {}}


def _put(table: Any, key: Key, value: Any, new_table: Callable[[], Any]) -> None:
    """Works alike on plain and TOML tables. A value that is unchanged keeps its spelling."""
    name, rest = key[0], key[1:]
    if value is None and name not in table:
        return
    if not rest and value is None:
        del table[name]
    elif rest or isinstance(value, dict):
        if is_new := not isinstance(table.get(name), dict):
            table[name] = tomlkit.inline_table() if isinstance(table, InlineTable) else new_table()
        inner = {rest: value} if rest else {(k,): v for k, v in (dict.fromkeys(table[name]) | value).items()}
        for inner_key, inner_value in inner.items():
            _put(table[name], inner_key, inner_value, new_table)
        if is_new and isinstance(table[name], Table) and not table[name].is_super_table():
            table[name].add(tomlkit.nl())
    elif table.get(name) != value:
        table[name] = value


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return [_plain(inner) for inner in value] if isinstance(value, list | tuple) else value


def save(path: Path, text: str) -> None:
    """Keep the file's line ends, byte-order mark, mode and owner, so that only the edit differs."""
    path = path.resolve()
    old, status = path.read_bytes(), path.stat()
    if b"\r\n" in old:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
    write_whole(path, text.encode(encoding), stat.S_IMODE(status.st_mode))
    with contextlib.suppress(PermissionError):
        os.chown(path, status.st_uid, status.st_gid)
