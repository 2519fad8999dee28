"""`farwatch fleet keygen`, `broker` and `flash`: what a new fleet needs."""

import contextlib
import logging
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from farwatch.edge.config import card
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.device import SYSTEM_CONFIG, service_folder
from farwatch.edge.config.login import SECRET_NAME, scheme_of
from farwatch.edge.delivery.broker import RefusedError
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.documents import MAX_REVISION, public_key_of
from farwatch.tools import options
from farwatch.tools.commands.fleet.common import Author, FleetPath, KeyPath, Note, UnusedKey, read_views, signer_for
from farwatch.tools.fleet import flashing
from farwatch.tools.fleet.broker.certificates import AUTHORITY
from farwatch.tools.fleet.broker.folder import INSTALL_SCRIPT, SERVER, STANDALONE, write_setup
from farwatch.tools.fleet.broker.logins import BrokerLogin, logins_in
from farwatch.tools.fleet.file import MAX_FLEET_BYTES, Fleet, load_fleet
from farwatch.tools.fleet.keys import generate_key
from farwatch.tools.fleet.rollout import listed
from farwatch.tools.fleet.survey import DeviceView
from farwatch.tools.fleet.toml_editing import TomlFile
from farwatch.tools.fleet.toml_layout import Key

log = logging.getLogger(__name__)


def keygen(out: Annotated[Path, typer.Option(help="Where to write the private key.")]) -> None:
    """Make an operator's key. The public key, for fleet.public_keys on the devices, goes to stdout."""
    print(public_key_of(generate_key(out)))


def broker(
    path: FleetPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write, or to bring up to date.")],
    operators: Annotated[
        list[str] | None, typer.Option("--operator", metavar="NAME", help="One more operator. May be repeated.")
    ] = None,
    relays: Annotated[
        list[str] | None, typer.Option("--relay", metavar="NAME", help="One more `farwatch notify`. May be repeated.")
    ] = None,
    hosts: Annotated[
        list[str] | None, typer.Option("--host", metavar="NAME", help="Another name of the broker. May be repeated.")
    ] = None,
    _key: UnusedKey = None,
) -> None:
    """Write a mosquitto set-up with TLS, an ACL and logins. Running it again adds devices, and changes no password."""
    fleet = load_fleet(path)
    if (mqtt := fleet.mqtt) is None or scheme_of(mqtt.url) != "mqtts":
        raise InputError(
            f'{path}: give the new broker\'s address under [mqtt], as in url = "mqtts://broker.example.org"'
        )
    own = BrokerLogin("operator", mqtt.username or urlsplit(mqtt.url).username or "operator")
    wanted: dict[BrokerLogin, str | None] = {own: (own_password := _password_of(mqtt))}
    wanted |= dict.fromkeys(BrokerLogin("operator", name) for name in operators or () if name != own.name)
    wanted |= dict.fromkeys(BrokerLogin("relay", name) for name in ("notify", *(relays or ())))
    wanted |= dict.fromkeys(
        [BrokerLogin("homeassistant", "homeassistant"), *(BrokerLogin("device", name) for name in fleet.devices)]
    )
    if all(login.name.lower() != "hub" for login in [*wanted, *logins_in(out)]):  # another role may have that name
        wanted[BrokerLogin("hub", "hub")] = None
    host, port = mqtt.address
    new = write_setup(out, [host, *(hosts or ())], port, wanted)
    _point_at(out, fleet, mqtt, own, has_password=own_password is not None)
    if own_password not in (None, own.password(out)):
        log.warning("the password in %s is not the one in %s, which this broker wants", path, own.path(out))
    for login in (login for login in logins_in(out) if login.role == "device" and login not in wanted):
        log.warning("%s is no longer in the fleet: to end its login, delete %s", login.name, login.path(out))
    print(f"Wrote {out}. New logins: {listed([login.name for login in new]) or 'none'}.")
    print(f"Copy {out / SERVER} to the broker's machine, and run `sudo sh {SERVER}/{INSTALL_SCRIPT}` there.")
    print(f"To try it here instead: mosquitto -c {out / STANDALONE}")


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
    allow_upgrade: Annotated[bool, typer.Option("--allow-upgrade", help="Let `fleet upgrade` reach it.")] = False,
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
    files = {card.LOGIN_FILES[option]: file for option, file in given.items() if file}
    for pair in secret or ():
        if not (match := re.fullmatch(f"({SECRET_NAME})=(.+)", pair)):
            raise InputError("--secret takes NAME=FILE")
        files[f"{card.SECRETS}/{match[1]}"] = Path(match[2])
    if fleet.broker_dir and not (password_file or cert_file):
        if not (own := BrokerLogin("device", device).path(fleet.broker_dir)).is_file():
            raise InputError(f"{own} is missing: run `farwatch fleet broker` again, or give --password-file")
        files[card.LOGIN_FILES["password_file"]] = own
    signer, folder = signer_for(fleet, key, author, note), to / service_folder(Path(name))
    caveat = "so if this device has had configs through it, give a --revision above theirs"
    views = {} if revision else _views_if_reachable(fleet, [device], caveat)
    issuer = signer(views or {device: DeviceView(device)})
    revision = revision or max(issuer.next_revision([device]), flashing.revision_on(folder, device) + 1)
    login = {option: value for option, value in {"url": broker, "username": username}.items() if value}
    written = flashing.flash(fleet, issuer.config(device, revision), folder, login, files, allow_upgrade=allow_upgrade)
    print(f"Wrote revision {revision} for {device} to {folder}: {', '.join(written)}")


def _password_of(mqtt: MqttSettings) -> str | None:
    with contextlib.suppress(InputError):
        return mqtt.login()[1] or None
    return None


def _point_at(out: Path, fleet: Fleet, mqtt: MqttSettings, own: BrokerLogin, *, has_password: bool) -> None:
    """Fill in what the fleet file lacks to use the new broker. A login or an authority that it has stays."""
    beside, folder = fleet.path.absolute().parent, out.absolute()
    folder = folder.relative_to(beside) if folder.is_relative_to(beside) else folder
    edits: dict[Key, str | None] = {("broker_dir",): str(folder)}
    if not (mqtt.ca_file and mqtt.ca_file.exists()):
        edits["mqtt", "ca_file"] = str(folder / AUTHORITY)
    elif mqtt.ca_file.read_bytes() != (out / AUTHORITY).read_bytes():
        log.warning("mqtt.ca_file is not this broker's authority, which is %s", out / AUTHORITY)
    if not has_password:
        edits |= {("mqtt", "username"): own.name, ("mqtt", "password_file"): str(own.path(folder))}
        edits["mqtt", "password_credential"] = None
    file = TomlFile(fleet.path, MAX_FLEET_BYTES)
    before = file.values
    file.edit((), edits)
    if file.values != before:
        file.save()
        print(f"Set {', '.join('.'.join(key) for key, value in edits.items() if value)} in {fleet.path}.")


def _views_if_reachable(fleet: Fleet, names: list[str], caveat: str) -> dict[str, DeviceView]:
    try:
        return read_views(fleet, names)
    except RefusedError:  # the broker is there, so a guess would hide a mistake in the login
        raise
    except FarwatchError as error:
        log.warning("%s, %s", error, caveat)
        return {}
