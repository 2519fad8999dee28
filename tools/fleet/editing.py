"""Change a device's own section of a fleet file, and keep every comment."""

import codecs
import contextlib
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

from farwatch.edge.config.loading import read_document
from farwatch.edge.errors import InputError
from farwatch.edge.files import write_whole
from farwatch.tools.fleet.file import MAX_FLEET_BYTES, Fleet, Key, flatten, parse_fleet


def edit_device(path: Path | str, device: str, values: Mapping[Key, Any], *, write: bool = True) -> Fleet:
    """Set values under `[devices.ID]`, and return the new fleet. On `InputError` the file is as it was.

    None removes a key or a table, and a dict replaces a table:

        edit_device(path, "north-gate", {("detector", "threshold"): 0.6, ("zones", "road"): None})
    """
    path = Path(path)
    original = read_document(path, MAX_FLEET_BYTES)
    expected = original.unwrap()
    parse_fleet(expected, path).device(device)
    edits = {("devices", device, *key): _plain(value) for key, value in values.items()}
    for key, value in edits.items():
        _put(expected, key, value, dict)
    fleet = parse_fleet(expected, path)
    # Among dotted keys, a new header would capture the lines below it.
    for new_table in (tomlkit.table, tomlkit.inline_table):
        document = tomlkit.parse(original.as_string())
        for key, value in edits.items():
            _put(document, key, value, new_table)
        text = document.as_string()
        with contextlib.suppress(TOMLKitError):
            if dict(flatten(tomlkit.parse(text).unwrap())) == dict(flatten(expected)):
                break
    else:
        raise InputError(f"{path}: cannot edit device {device} as it is laid out: give it a [devices.{device}] header")
    for key in (key for key, value in values.items() if value is None and key[0] == "zones" and len(key) == 2):
        if origin := fleet.devices[device].origins().get((*key, "polygon")):
            raise InputError(f"{path}: zone {key[1]!r} is set in {origin}, so it cannot be removed for one device")
    if write:
        _save(path.resolve(), text)
    return fleet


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


def _save(path: Path, text: str) -> None:
    """Keep the file's line ends, byte-order mark and mode, so that its diff shows the edit alone."""
    old = path.read_bytes()
    if b"\r\n" in old:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
    write_whole(path, text.encode(encoding), stat.S_IMODE(path.stat().st_mode))
