"""Compare the fleet file with what the devices run. Nothing here touches the network."""

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from farwatch.edge.config.loading import Layer
from farwatch.edge.config.remote import overlay
from farwatch.edge.config.tables import Config
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.documents import Signed, hash_of
from farwatch.edge.protocol.software import Package, Software, UpgradeDocument
from farwatch.edge.upgrade.exchange import NOT_ALLOWED
from farwatch.tools.fleet.file import Device, Fleet, flatten, resolve
from farwatch.tools.fleet.survey import DeviceView
from farwatch.tools.fleet.toml_layout import Key

Action = Literal["none", "wait", "send", "blocked"]

# For a device that has no zone to spell them out.
_ZONE_KEYS_OF_0_1 = (
    "polygon",
    "ignore",
    "privacy",
    "sensitivity",
    "min_size_px",
    "max_size_px",
    "min_travel_px",
    "schedule",
    "time_zone",
)


class SettingChange(NamedTuple):
    key: str
    old: Any
    """None where the key has no value, or its profile's own."""
    new: Any
    layer: str
    """Where the new value comes from: "built-in", "board NAME", "local", "defaults", "groups.NAME" or "devices.ID"."""


@dataclass(frozen=True, slots=True)
class DevicePlan:
    device: str
    action: Action
    """Nothing to do; wait for a config that is on its way; send one; or send one only with `--force`."""
    changes: tuple[SettingChange, ...]
    """Against the last config that the device confirmed."""
    warnings: tuple[str, ...]
    reason: str | None = None
    """Why it is blocked, or why a config with no changes is sent."""


def plan(fleet: Fleet, views: Mapping[str, DeviceView] | None = None) -> list[DevicePlan]:
    """What `apply` would do. A device without a view is taken to run its own file alone."""
    return [plan_device(fleet, name, (views or {}).get(name)) for name in fleet.devices]


def plan_device(fleet: Fleet, name: str, view: DeviceView | None = None, *, everything: bool = False) -> DevicePlan:
    """With `everything`, `changes` also holds the values that stay.

    Raises `InputError` if the device's share of the file does not fit the local file that it reports.
    """
    device, view = fleet.device(name), view or DeviceView(name)
    local = local_of(device, view)
    try:
        device.config(local)
    except InputError as error:
        raise InputError(f"{fleet.path}: {error}") from None
    action, reason = _action(fleet, device, view)
    rows = _compared(device, local, view.confirmed.document.config if view.confirmed else {})
    changes = tuple(row for row in rows if everything or row.old != row.new)
    return DevicePlan(name, action, changes, tuple(_warnings(device, view)), reason)


def software_of(view: DeviceView) -> Software:
    """Or a `FarwatchError` that says why the device cannot be upgraded."""
    if (report := view.report) is None:
        raise FarwatchError("the broker has never heard from it, so it is not known what it runs")
    if "upgrades" not in report.abilities:
        raise FarwatchError(f"it runs farwatch {report.version}, which can only be upgraded by hand")
    if not (isinstance(fleet := report.config.get("fleet"), dict) and fleet.get("allow_upgrade")):
        raise FarwatchError(NOT_ALLOWED)
    if report.software is None:
        raise FarwatchError("its installer has not answered: it needs the units that `farwatch install` writes")
    return report.software


def plan_upgrade(
    view: DeviceView, held: Signed[UpgradeDocument] | None, software: Software, packages: Sequence[Package]
) -> tuple[Action, str | None]:
    """`held` is the upgrade that the broker has for the device, if the device would trust it."""
    running, wanted, progress = software.packages[0], packages[0], view.progress
    is_over = progress is not None and progress.phase in ("confirmed", "failed", "refused")
    is_coming = held is not None and not is_over and held.document.replaces == running.contents
    if held and is_coming and held.document.packages == tuple(packages):
        return "wait", None
    if running.contents == wanted.contents:
        return ("send", "the broker holds another upgrade for it") if is_coming else ("none", None)
    if held and progress and progress.phase == "failed" and held.document.packages[0].contents == wanted.contents:
        return "blocked", f"this wheel has failed there: {progress.reason}"
    if _numbers(wanted.version) < _numbers(running.version):
        return "blocked", f"it runs {running.version}, which is later than {wanted.version}"
    return "send", None


def local_of(device: Device, view: DeviceView) -> Layer | None:
    """The device's own file as it reports it, unless this farwatch cannot read that."""
    if view.report:
        with contextlib.suppress(InputError, AttributeError):
            resolve(device, {}, view.report.local)
            return view.report.local
    return None


def _values_of(device: Device, local: Layer | None, layer: Layer) -> dict[Key, Any]:
    """Every value that the device would have with this document."""
    return dict(flatten(functools.reduce(overlay, [*device.layers_beneath(local).values(), layer], _built_in())))


def _compared(device: Device, local: Layer | None, old: Layer) -> list[SettingChange]:
    before, after = _values_of(device, local, old), _values_of(device, local, device.layer)
    origins = {key: name for key, name in device.origins(local).items() if key in after}
    return [
        SettingChange(".".join(key), before.get(key), after.get(key), origins.get(key, "built-in"))
        for key in sorted(before | after)
    ]


def is_on_its_way(view: DeviceView, wanted_hash: str) -> bool:
    """Whether the device is trying this config, or will when it sees `config/desired`."""
    report, desired = view.report, view.desired
    if desired is None or desired.document.hash != wanted_hash or not view.would_trust(desired.key):
        return False
    if report is None:
        return True
    if report.trial and (report.trial.revision, report.trial.hash) == (desired.document.revision, wanted_hash):
        return True
    was_refused = report.refused and report.refused.digest == desired.digest
    return desired.document.revision > report.highest_revision and not was_refused


def _action(fleet: Fleet, device: Device, view: DeviceView) -> tuple[Action, str | None]:
    report, operators = view.report, fleet.rollout.public_keys
    by_stranger = bool(operators and view.documents and view.documents[0].key not in operators)
    if report and report.trial and report.trial.hash == device.hash and not view.online:
        return "blocked", "it went offline while it was trying this config"
    if is_on_its_way(view, device.hash) and not by_stranger:
        return "wait", None
    if (report.hash if report else hash_of({})) == device.hash and not (report and report.trial):
        if by_stranger:
            return "send", "its config is signed by a key that is not in rollout.public_keys"
        desired, refused = view.desired, report and report.refused  # as when a card has overtaken the broker
        is_stale = desired and (desired.document.hash != device.hash or (refused and refused.digest == desired.digest))
        if view.desired_is_junk or is_stale:
            return "send", "the broker holds another config for it"
        return "none", None
    if view.documents and device.hash in view.documents[0].document.rolled_back:
        return "blocked", "this config was rolled back"
    if report and report.failed and report.failed.hash == device.hash:
        return "blocked", f"this config was rolled back by the device: {report.failed.reason}"
    return "send", None


def _warnings(device: Device, view: DeviceView) -> list[str]:
    found, report = [], view.report
    if view.version and _numbers(view.version) < _numbers(_own_version()):
        known = report.config if report else {}
        unknown = [".".join(key) for key, _ in flatten(device.layer) if known and _lacks(known, key)]
        verdict = f"too old for {', '.join(unknown)}" if unknown else f"older than {_own_version()}, which checked this"
        found.append(f"it runs farwatch {view.version}, {verdict}: upgrade it, or it may refuse the config")
    if report and not report.public_keys:
        found.append("it has no fleet.public_keys, so it takes no remote config")
    if report and local_of(device, view) is None:
        found.append("its own file has keys that this farwatch does not know, so the plan leaves that file out")
    return found


def _lacks(config: Layer, key: Key) -> bool:
    """A report spells out every key of each table in use."""
    table, *rest = key
    inner = config.get(table)
    if table == "zones" and isinstance(inner, dict):
        known = next((zone for zone in inner.values() if isinstance(zone, dict)), _ZONE_KEYS_OF_0_1)
        return len(rest) > 1 and rest[1] not in known
    return table not in config or (isinstance(inner, dict) and bool(rest) and rest[0] not in inner)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", text)[:3]]


@functools.cache
def _own_version() -> str:
    return version("farwatch")


@functools.cache
def _built_in() -> Layer:
    defaults = Config.model_validate({"source": {"url": "-"}, "mqtt": {"url": "mqtt://-"}})
    stand_ins = {"source": {"url"}, "mqtt": {"url"}}
    return defaults.model_dump(mode="json", by_alias=True, exclude=stand_ins, exclude_none=True)
