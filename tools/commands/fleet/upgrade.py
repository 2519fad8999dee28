"""`farwatch fleet upgrade`."""

from pathlib import Path
from typing import Annotated

import typer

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
    roll_out,
    signer_for,
)
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.locking import Locker
from farwatch.tools.fleet.rollout import Rollout


def upgrade(
    path: FleetPath,
    wheel: Annotated[Path, typer.Option(metavar="FILE", help="The wheel of farwatch to install.")],
    key: KeyPath,
    note: Note = "",
    author: Author = None,
    devices: Devices = None,
    groups: Groups = None,
    skip: Skip = None,
    force: Annotated[bool, typer.Option("--force", help="Send a lower version, or a wheel that has failed.")] = False,
    timeout: Timeout = None,
    as_json: options.AsJson = False,
) -> int:
    """Roll a wheel out in waves. A camera goes back by itself if the new version fails its probation."""
    fleet = load_fleet(path)
    names, signer = fleet.select(devices or (), groups or (), skip or ()), signer_for(fleet, key, author, note)
    locker = Locker(wheel)
    return roll_out(
        fleet, lambda views: signer(views).upgrade(names, locker, force=force), Rollout.staged, timeout, as_json
    )
