"""`farwatch fleet`: one file of configs for many cameras."""

import getpass
import logging
import re
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config import card
from farwatch.edge.config.device import SYSTEM_CONFIG, service_folder
from farwatch.edge.config.login import SECRET_NAME
from farwatch.edge.delivery.broker import BrokerError, RefusedError
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.documents import MAX_NOTE, MAX_REVISION, public_key_of
from farwatch.tools import options
from farwatch.tools.fleet import display, flashing
from farwatch.tools.fleet.file import Fleet, load_fleet
from farwatch.tools.fleet.issuing import DueDocuments, Issuer
from farwatch.tools.fleet.keys import generate_key, load_key
from farwatch.tools.fleet.planning import plan_device
from farwatch.tools.fleet.rollout import Outcome, Rollout
from farwatch.tools.fleet.survey import DeviceView, Survey
from farwatch.tools.terminal import print_json

log = logging.getLogger(__name__)

main = typer.Typer(help="Plan, sign and roll out the configs of a fleet.")

FleetPath = Annotated[Path, typer.Argument(metavar="FLEET.toml", help="The fleet file.")]
KeyPath = Annotated[Path, typer.Option("--key", envvar="FARWATCH_KEY", help="Your private key, from `keygen`.")]
UnusedKey = Annotated[Path | None, typer.Option("--key", hidden=True)]
Devices = Annotated[list[str] | None, typer.Option("--device", metavar="ID", help="Only this device. May be repeated.")]
Groups = Annotated[list[str] | None, typer.Option("--group", metavar="NAME", help="Only this group. May be repeated.")]
Note = Annotated[str, typer.Option("--message", "-m", help="Why. It is recorded with the revision.")]
Author = Annotated[str | None, typer.Option(envvar="FARWATCH_AUTHOR", help="Who. The default is user@host.")]
Timeout = Annotated[float | None, typer.Option(min=0.1, help="Seconds to wait for each wave to confirm.")]


@main.command()
def keygen(out: Annotated[Path, typer.Option(help="Where to write the private key.")]) -> None:
    """Make an operator's key. The public key, for fleet.public_keys on the devices, goes to stdout."""
    print(public_key_of(generate_key(out)))


@main.command()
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
            views = _views(fleet, names)
        except BrokerError as error:
            raise BrokerError(f"{error}; to check the file alone, give --offline") from None
    plans = [plan_device(fleet, name, views.get(name), everything=everything) for name in names]
    if as_json:
        print_json([display.plan_fields(planned) for planned in plans])
    else:
        display.print_plans(plans)


@main.command()
def status(
    path: FleetPath,
    devices: Devices = None,
    groups: Groups = None,
    as_json: options.AsJson = False,
    _key: UnusedKey = None,
) -> None:
    """Show each device's health, revision and drift from the file."""
    fleet = load_fleet(path)
    views = _views(fleet, fleet.select(devices or (), groups or ()))
    rows = [display.status_fields(fleet, view) for view in views.values()]
    (print_json if as_json else display.print_status)(rows)


@main.command()
def apply(
    path: FleetPath,
    key: KeyPath,
    note: Note = "",
    author: Author = None,
    devices: Devices = None,
    groups: Groups = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Leave this device out. May be repeated.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Send a config that was rolled back.")] = False,
    timeout: Timeout = None,
    as_json: options.AsJson = False,
) -> int:
    """Send what has changed, to canaries first and then in waves. Exit 0 only if every online device confirmed."""
    fleet = load_fleet(path)
    names, signer = fleet.select(devices or (), groups or (), skip or ()), _signer(fleet, key, author, note)
    return _roll_out(fleet, lambda views: signer(views).apply(names, force=force), Rollout.staged, timeout, as_json)


@main.command()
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
    signer = _signer(fleet, key, author, note)
    return _roll_out(fleet, lambda views: signer(views).rollback(names), Rollout.at_once, timeout, as_json)


@main.command()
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
    names, signer = fleet.select(devices or (), groups or ()), _signer(fleet, key, author, note)
    return _roll_out(fleet, lambda views: signer(views).keys(names), Rollout.at_once, timeout, as_json)


@main.command()
def flash(
    path: FleetPath,
    key: KeyPath,
    device: Annotated[str, typer.Option(help="The device's id.")],
    to: Annotated[Path, typer.Option(help="Where the card's boot partition is mounted.")],
    name: Annotated[str, typer.Option(help="For the unit farwatch@NAME.", show_default=False)] = SYSTEM_CONFIG.stem,
    broker: Annotated[str | None, typer.Option(help="The broker's URL, if not the operator's or the config's.")] = None,
    username: Annotated[str | None, typer.Option(help="The device's login. The default is its id.")] = None,
    password_file: Annotated[Path | None, typer.Option(help="The device's password for the broker.")] = None,
    ca_file: Annotated[Path | None, typer.Option(help="The broker's authority. The default is the operator's.")] = None,
    cert_file: Annotated[Path | None, typer.Option(help="The device's client certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(help="That certificate's key.")] = None,
    secret: Annotated[list[str] | None, typer.Option(metavar="NAME=FILE", help="For a password_credential.")] = None,
    revision: Annotated[int | None, typer.Option(min=1, max=MAX_REVISION, help="In place of the next one.")] = None,
    note: Note = "",
    author: Author = None,
) -> None:
    """Prepare a device's SD card. It gets an id, a broker, a login, the public keys and a signed config."""
    fleet = load_fleet(path)
    fleet.device(device)
    if not to.is_dir():
        raise InputError(f"{to}: no such folder; mount the card's boot partition first")
    options.check_name("--name", name)
    given = {"password_file": password_file, "ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
    files = {flashing.LOGIN_FILES[option]: file for option, file in given.items() if file}
    for pair in secret or ():
        if not (match := re.fullmatch(f"({SECRET_NAME})=(.+)", pair)):
            raise InputError("--secret takes NAME=FILE")
        files[f"{card.SECRETS}/{match[1]}"] = Path(match[2])
    signer, folder = _signer(fleet, key, author, note), to / service_folder(Path(name))
    caveat = "so if this device has had configs through it, give a --revision above theirs"
    views = {} if revision else _views_if_reachable(fleet, [device], caveat)
    issuer = signer(views or {device: DeviceView(device)})
    revision = revision or max(issuer.next_revision([device]), flashing.revision_on(folder, device) + 1)
    login = {option: value for option, value in {"url": broker, "username": username}.items() if value}
    written = flashing.flash(fleet, issuer.config(device, revision), folder, login, files)
    print(f"Wrote revision {revision} for {device} to {folder}: {', '.join(written)}")


def _signer(fleet: Fleet, path: Path, author: str | None, note: str) -> Callable[[dict[str, DeviceView]], Issuer]:
    """Find a mistake in the options before the broker is called."""
    key, who = load_key(path), author or _user_at_host()
    if not all(len(text) <= MAX_NOTE and text.isprintable() for text in (who, note)):
        raise InputError(f"--message and --author each take one line of up to {MAX_NOTE} characters")
    return lambda views: Issuer(fleet, views, key, who, note)


def _user_at_host() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # as in a container that runs under a bare user id
        raise InputError("this user has no name to record: give --author") from None


def _roll_out(
    fleet: Fleet,
    prepare: Callable[[dict[str, DeviceView]], DueDocuments],
    pace: Callable[[Rollout], list[Outcome]],
    timeout_s: float | None,
    as_json: bool,
) -> int:
    with _survey(fleet, list(fleet.devices)) as survey:
        views = dict(survey.views)
        outcomes = pace(Rollout(fleet, survey, views, prepare(views), timeout_s))
    if as_json:
        print_json([outcome._asdict() for outcome in outcomes])
    else:
        display.print_outcomes(outcomes)
    return int(any(outcome.result in ("failed", "deferred", "not sent") for outcome in outcomes))


def _survey(fleet: Fleet, names: list[str]) -> Survey:
    if fleet.mqtt is None:
        raise InputError(f"{fleet.path}: mqtt.url is missing, so there is no broker to ask")
    return Survey(fleet.mqtt, names)


def _views(fleet: Fleet, names: list[str]) -> dict[str, DeviceView]:
    with _survey(fleet, names) as survey:
        return dict(survey.views)


def _views_if_reachable(fleet: Fleet, names: list[str], caveat: str) -> dict[str, DeviceView]:
    try:
        return _views(fleet, names)
    except RefusedError:  # the broker is there, so a guess would hide a mistake in the login
        raise
    except FarwatchError as error:
        log.warning("%s, %s", error, caveat)
        return {}
