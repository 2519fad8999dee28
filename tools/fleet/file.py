"""The fleet file: its layers, and each device's share of them."""

import difflib
import functools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.events import MAX_MODEL_BYTES
from farwatch.edge.config.loading import Layer, merge, preset, read_toml, validate
from farwatch.edge.config.remote import check_remote, logins, model_reference, overlay, signed_model, with_model
from farwatch.edge.config.section import NAME_PATTERN, ConfigPath, Section
from farwatch.edge.config.spelling import chosen, respelt
from farwatch.edge.config.tables import BOARDS, MAX_PUBLIC_KEYS, Config, PublicKey
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.documents import hash_of
from farwatch.tools.fleet.feeding import read_signed_file
from farwatch.tools.fleet.toml_layout import Key

MAX_FLEET_BYTES = 16 << 20

# Stand in for what only the device's own file may know.
_UNKNOWN_LOGINS = {
    "source": {"url": "rtsp://unknown", "username": "unknown"},
    "mqtt": {"url": "mqtts://unknown", "username": "unknown"},
}


class RolloutSettings(Section):
    """Who may change the fleet, and how fast a change spreads."""

    public_keys: tuple[PublicKey, ...] = Field(default=(), max_length=MAX_PUBLIC_KEYS)
    """Every operator's key. `flash` and `keys` give them to devices, and `rollback` trusts only what they signed."""
    canaries: tuple[str, ...] = ()
    """The devices that get a change first. The default is the first one that is online and sees well."""
    wave_size: int = Field(default=100, ge=1, le=250)
    """Each wave is twice the last, up to this many devices."""


class FleetFile(Section):
    """A fleet file. `defaults`, each group and each device hold tables of a config, and may name a `board`."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    mqtt: MqttSettings | None = None
    """The operator's own connection."""
    broker_dir: ConfigPath | None = None
    """What `fleet broker` wrote. `flash` takes each device's login from there."""
    rollout: RolloutSettings = RolloutSettings()
    defaults: dict[str, Any] = Field(default_factory=dict)
    groups: dict[str, dict[str, Any]] = Field(default_factory=dict)
    devices: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By id. A device lists its groups in `groups`, and later ones win."""


@dataclass(frozen=True)
class Device:
    id: str
    groups: tuple[str, ...]
    board: str | None
    layers: dict[str, Layer]
    """Lowest first, by name: "defaults", "groups.NAME" and "devices.ID"."""
    model: Path | None = None
    """The second look that travels with its config, which names it by its hash."""

    @functools.cached_property
    def layer(self) -> Layer:
        """What is signed and sent."""
        merged: Layer = functools.reduce(overlay, self.layers.values(), {})
        return {table: values for table, values in merged.items() if values != {}}

    @functools.cached_property
    def hash(self) -> str:
        return hash_of(self.layer)

    def layers_beneath(self, local: Layer | None = None) -> dict[str, Layer]:
        """The board's preset and the device's own file, if it has reported that."""
        local = local or {}
        board = local.get("device", {}).get("board") or self.board
        return ({f"board {board}": preset(board)} if board else {}) | {"local": local}

    def origins(self, local: Layer | None = None) -> dict[Key, str]:
        """The name of the layer that each value comes from. A key that is absent has its built-in default."""
        layers = self.layers_beneath(local) | self.layers
        return {key: name for name, layer in layers.items() for key, _ in flatten(layer)}

    def config(self, local: Layer | None = None) -> Config:
        """What the device would run, or `InputError`. A URL that no known layer gives has the host "unknown"."""
        config = resolve(self, self.layer, local)
        return with_model(config, self.model) if self.model else config


@dataclass(frozen=True, slots=True)
class Fleet:
    path: Path
    mqtt: MqttSettings | None
    rollout: RolloutSettings
    devices: dict[str, Device]
    broker_dir: Path | None = None
    models: dict[str, bytes] = field(default_factory=dict)
    """By SHA-256."""

    def device(self, name: str) -> Device:
        if name not in self.devices:
            raise InputError(f"{self.path}: there is no device {name!r}{nearest(name, list(self.devices))}")
        return self.devices[name]

    def select(
        self, devices: Collection[str] = (), groups: Collection[str] = (), skip: Collection[str] = ()
    ) -> list[str]:
        """The ids of these devices and of these groups' members. With neither, all."""
        named = {self.device(name).id for name in devices}
        in_use = {group for device in self.devices.values() for group in device.groups}
        for group in set(groups) - in_use:
            raise InputError(f"{self.path}: no device is in a group {group!r}{nearest(group, list(in_use))}")
        chosen = [d.id for d in self.devices.values() if d.id in named or not set(d.groups).isdisjoint(groups)]
        skipped = {self.device(name).id for name in skip}
        return [name for name in chosen or self.devices if name not in skipped]


def load_fleet(path: Path | str) -> Fleet:
    """Read a fleet file and check every device's result, or raise `InputError` with the device and the key."""
    return parse_fleet(read_toml(Path(path), MAX_FLEET_BYTES), Path(path))


def parse_fleet(values: Layer, path: Path) -> Fleet:
    file = validate(FleetFile, values, str(path), path.absolute().parent)
    if not file.devices:
        raise InputError(f"{path}: there is no device: add a table such as [devices.north-gate]")
    models = _Models(path.absolute().parent)
    try:
        devices = {name: _device(name, file, models) for name in file.devices}
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name in file.rollout.canaries:
        if name not in devices:
            raise InputError(f"{path}: rollout.canaries: there is no device {name!r}{nearest(name, list(devices))}")
    return Fleet(path, file.mqtt, file.rollout, devices, file.broker_dir, models.contents)


def resolve(device: Device, layer: Layer, local: Layer | None) -> Config:
    """Check `layer` as the device would, over what is known to lie beneath it."""
    values = overlay(functools.reduce(merge, device.layers_beneath(local).values(), {}), layer)
    for table, login in logins(values):
        unknown = _UNKNOWN_LOGINS[table]  # a reported URL has lost its user name
        needed = {"url", "username"} if "password_credential" in login or "password_file" in login else {"url"}
        values[table] = {key: unknown[key] for key in needed} | {k: v for k, v in login.items() if v is not None}
    try:
        return validate(Config, values, f"device {device.id}")
    except InputError as error:
        named = {name for key, name in device.origins(local).items() if re.search(_whole(key), str(error))}
        raise InputError(f"{error}{f' (set in {named.pop()})' if len(named) == 1 else ''}") from None


def flatten(layer: Layer, table: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in layer.items():
        if isinstance(value, dict):
            yield from flatten(value, (*table, name))
        else:
            yield (*table, name), value


def nearest(name: str, known: list[str]) -> str:
    """The end of an error message that suggests a name."""
    return "".join(f"; the nearest is {match}" for match in difflib.get_close_matches(name, known, n=1, cutoff=0.3))


class _Models:
    """Reads each second look that the file names, once."""

    def __init__(self, folder: Path) -> None:
        self.contents: dict[str, bytes] = {}
        self._folder, self._references = folder, dict[Path, str]()

    def refer(self, layer: Layer, origin: str) -> Path | None:
        """Put the model's hash in place of its name. An absolute path that is not on this machine is the device's."""
        if not (isinstance(events := layer.get("events"), dict) and isinstance(name := events.get("model"), str)):
            return None
        path = self._folder / os.path.expanduser(name)  # noqa: PTH111 (Path's can raise)
        if signed_model(layer) or (name.startswith("/") and not os.path.exists(path)) or "\0" in name:  # noqa: PTH110
            return None
        if path not in self._references:
            try:
                file, content = read_signed_file(path, MAX_MODEL_BYTES)
            except InputError as error:
                raise InputError(f"{origin}: events.model: {error}") from None
            self._references[path], self.contents[file.sha256] = model_reference(file.sha256, file.size), content
        layer["events"] = events | {"model": self._references[path]}
        return path


def _device(name: str, file: FleetFile, models: _Models) -> Device:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"device {name!r}: an id has up to 64 letters, digits, _ and -")
    own = dict(file.devices[name])
    groups = own.pop("groups", [])
    if not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
        raise InputError(f'device {name}: groups must be a list of names, as in groups = ["masts"]')
    for misspelt in difflib.get_close_matches("groups", [key for key in own if key not in Config.model_fields], 1):
        raise InputError(f"device {name}: unknown key {misspelt}; the nearest valid key is groups")
    layers = {"defaults": dict(file.defaults)}
    for group in groups:
        if group not in file.groups:
            raise InputError(f"device {name}: groups: there is no group {group!r}{nearest(group, list(file.groups))}")
        layers[f"groups.{group}"] = dict(file.groups[group])
    layers[f"devices.{name}"] = own
    layers = {origin: respelt(Config, layer) for origin, layer in layers.items()}
    board = model = None
    for origin, layer in layers.items():
        board = chosen(layer.pop("board", board), BOARDS)
        check_remote(layer, f"device {name}: {origin}")
        if isinstance(layer.get("events"), dict) and "model" in layer["events"]:
            model = models.refer(layer, f"device {name}: {origin}")
    if board is not None:
        preset(board, f"device {name}: board")
    device = Device(name, tuple(groups), board, layers, model)
    resolve(device, functools.reduce(overlay, layers.values(), {}), None)  # with its empty tables, which may be typos
    return device


def _whole(key: Key) -> str:
    return rf"(?<!valid key is) {re.escape('.'.join(key))}\b"
