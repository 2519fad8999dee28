"""Change a device's own section of a fleet file, and keep every comment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from farwatch.edge.config.loading import read_document
from farwatch.edge.errors import InputError
from farwatch.tools.fleet.file import MAX_FLEET_BYTES, Fleet, parse_fleet
from farwatch.tools.fleet.toml_editing import Key, edited, save


def edit_device(path: Path | str, device: str, values: Mapping[Key, Any], *, write: bool = True) -> Fleet:
    """Set values under `[devices.ID]`, and return the new fleet. On `InputError` the file is as it was.

    None removes a key or a table, and a dict replaces a table:

        edit_device(path, "north-gate", {("detector", "threshold"): 0.6, ("zones", "road"): None})
    """
    path = Path(path)
    original = read_document(path, MAX_FLEET_BYTES)
    parse_fleet(original.unwrap(), path).device(device)
    expected, text = edited(original, {("devices", device, *key): value for key, value in values.items()})
    fleet = parse_fleet(expected, path)
    if text is None:
        raise InputError(f"{path}: cannot edit device {device} as it is laid out: give it a [devices.{device}] header")
    for key in (key for key, value in values.items() if value is None and key[0] == "zones" and len(key) == 2):
        if origin := fleet.devices[device].origins().get((*key, "polygon")):
            raise InputError(f"{path}: zone {key[1]!r} is set in {origin}, so it cannot be removed for one device")
    if write:
        save(path, text)
    return fleet
