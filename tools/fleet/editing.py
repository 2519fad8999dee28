"""Change a device's own section of a fleet file, and keep every other byte."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from farwatch.edge.errors import InputError
from farwatch.tools.fleet.file import MAX_FLEET_BYTES, Fleet, parse_fleet
from farwatch.tools.fleet.toml_editing import TomlFile
from farwatch.tools.fleet.toml_layout import Key


class DeviceEditor:
    """Reads the file once, so that an edit can be judged against the very text that it changes."""

    def __init__(self, path: Path, device: str) -> None:
        self._file, self._device = TomlFile(path, MAX_FLEET_BYTES), device
        self.fleet = parse_fleet(self._file.values, path)
        self.fleet.device(device)

    def edit(self, values: Mapping[Key, Any], renames: Mapping[Key, str] | None = None) -> None:
        path, layers = self.fleet.path, self.fleet.device(self._device).layers
        going = [*(key for key, value in values.items() if value is None), *(renames or ())]
        for name in (key[1] for key in going if key[0] == "zones" and len(key) == 2):
            for origin in (origin for origin in [*layers][:-1] if name in layers[origin].get("zones", {})):
                raise InputError(
                    f"{path}: zone {name!r} is set in {origin}, so it cannot be removed or renamed for one device"
                )
        self._file.edit(("devices", self._device), values, renames)
        self.fleet = parse_fleet(self._file.values, path)

    def save(self) -> None:
        self._file.save()


def edit_device(path: Path | str, device: str, values: Mapping[Key, Any], *, write: bool = True) -> Fleet:
    """Set values under `[devices.ID]`, and return the new fleet. On `InputError` the file is as it was.

    None removes a key or a table, and a dict replaces a table:

        edit_device(path, "north-gate", {("detector", "threshold"): 0.6, ("zones", "road"): None})
    """
    editor = DeviceEditor(Path(path), device)
    editor.edit(values)
    if write:
        editor.save()
    return editor.fleet
