"""`farwatch fleet plan`, `status`, `apply`, `rollback` and `keys`."""

import logging
from typing import Annotated

import typer

from farwatch.edge.delivery.broker import BrokerError
from farwatch.tools import options
from farwatch.tools.commands.fleet.common import (
    Author,
    Devices,
    FleetPath,
    Groups,
    KeyPath,
    Note,
    Skip,
    Timeout,
    UnusedKey,
    read_views,
    roll_out,
    signer_for,
)
from farwatch.tools.fleet import display
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.planning import plan_device
from farwatch.tools.fleet.rollout import Rollout
from farwatch.tools.fleet.survey import DeviceView
from farwatch.tools.terminal import print_json

log = logging.getLogger(__name__)


def plan(
    path: FleetPath,
    devices: Devices = None,
    groups: Groups = None,
    everything: Annotated[bool, typer.Option("--all", help="Show the values that stay, too.")] = False,
    offline: Annotated[bool, typer.Option("--offline", help="Only check the file; ask no broker.")] = False,
    as_json: options.AsJson = False,
    _key: UnusedKey = None,
) -> None:
    """Show what `apply` would change. It checks every device's config, and names the layer of each value."""
    fleet = load_fleet(path)
    names = fleet.select(devices or (), groups or ())
    views: dict[str, DeviceView] = {}
    if fleet.mqtt is None and not offline:
        log.warning("%s names no broker, so this compares with devices that have no config", path)
    elif not offline:
        try:
            views = read_views(fleet, names)
        except BrokerError as error:
            raise BrokerError(f"{error}; to check the file alone, give --offline") from None
    plans = [plan_device(fleet, name, views.get(name), everything=everything) for name in names]
    if as_json:
        print_json([display.plan_fields(planned) for planned in plans])
    else:
        display.print_plans(plans)


def status(
    path: FleetPath,
    devices: Devices = None,
    groups: Groups = None,
    as_json: options.AsJson = False,
    _key: UnusedKey = None,
) -> None:
    """Show each device's health, revision and drift from the file."""
    fleet = load_fleet(path)
    views = read_views(fleet, fleet.select(devices or (), groups or ()))
    rows = [display.status_fields(fleet, view) for view in views.values()]
    (print_json if as_json else display.print_status)(rows)


def apply(
    path: FleetPath,
    key: KeyPath,
    note: Note = "",
    author: Author = None,
    devices: Devices = None,
    groups: Groups = None,
    skip: Skip = None,
    force: Annotated[bool, typer.Option("--force", help="Send a config that was rolled back.")] = False,
    timeout: Timeout = None,
    as_json: options.AsJson = False,
) -> int:
    """Send what has changed, to canaries first and then in waves. Exit 0 only if every online device confirmed."""
    fleet = load_fleet(path)
    names, signer = fleet.select(devices or (), groups or (), skip or ()), signer_for(fleet, key, author, note)
    return roll_out(fleet, lambda views: signer(views).apply(names, force=force), Rollout.staged, timeout, as_json)


def rollback(
    path: FleetPath,
    key: KeyPath,
    note: Note = "",
    author: Author = None,
    devices: Devices = None,
    groups: Groups = None,
    timeout: Timeout = None,
    as_json: options.AsJson = False,
) -> int:
    """Undo the last change, of the fleet or the chosen devices. The config before it is sent as a new revision."""
    fleet = load_fleet(path)
    names = fleet.select(devices or (), groups or ()) if devices or groups else None
    signer = signer_for(fleet, key, author, note)
    return roll_out(fleet, lambda views: signer(views).rollback(names), Rollout.at_once, timeout, as_json)


def keys(
    path: FleetPath,
    key: KeyPath,
    note: Note = "",
    author: Author = None,
    devices: Devices = None,
    groups: Groups = None,
    timeout: Timeout = None,
    as_json: options.AsJson = False,
) -> int:
    """Add or revoke operators. The devices then trust exactly the fleet file's rollout.public_keys."""
    fleet = load_fleet(path)
    names, signer = fleet.select(devices or (), groups or ()), signer_for(fleet, key, author, note)
    return roll_out(fleet, lambda views: signer(views).keys(names), Rollout.at_once, timeout, as_json)
