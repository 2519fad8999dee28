"""Write all that a camera needs at its first boot onto its SD card."""

import contextlib
import logging
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from farwatch.edge.config import card
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.loading import Layer, read_toml, validate
from farwatch.edge.config.login import public_url, scheme_of
from farwatch.edge.config.remote import logins, signed_model
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.documents import ConfigDocument, Signed, public_key_of, unseal
from farwatch.edge.system.files import read_whole, write_whole
from farwatch.tools.fleet.file import Device, Fleet
from farwatch.tools.fleet.keys import parse_key

log = logging.getLogger(__name__)

# Any other key on the card would outlive its removal from the fleet file.
_WAY_IN = ("url", "username", "password_credential", "ca_file", "ca_pem", "version")
_MAX_FILE_BYTES = 1 << 20
_MODE = 0o640  # where the card has modes, the unit gives these files to the service's group
_PRIVATE_KEY = re.compile(rb"-----BEGIN PRIVATE KEY-----[^-]*-----END PRIVATE KEY-----")


def revision_on(folder: Path, device: str) -> int:
    """Of the config that an earlier flash left for this device."""
    with contextlib.suppress(OSError, InputError):
        return unseal((folder / card.DOCUMENT).read_bytes(), ConfigDocument, device).document.revision
    return 0


def flash(
    fleet: Fleet,
    signed: Signed[ConfigDocument],
    folder: Path,
    broker: Layer,
    files: Mapping[str, Path],
    *,
    allow_upgrade: bool,
) -> list[str]:
    """Copy `files` to their names in `folder`, and return all that was written. The device's earlier login stays."""
    device, public_keys = fleet.devices[signed.document.device], fleet.rollout.public_keys or (signed.key,)
    contents = {name: _read_secret(path, public_keys) for name, path in files.items()}
    if "url" in broker and urlsplit(broker["url"]).password:  # the camera can move a file off the card, but not a URL
        settings = validate(MqttSettings, broker, "--broker")
        name, password = settings.login()
        broker = {"url": public_url(settings.url), "username": name}
        contents.setdefault(card.LOGIN_FILES["password_file"], f"{password}\n".encode())
    is_its_own = _on_card(folder, "device", "id") == device.id
    kept = [str(path.relative_to(folder)) for path in folder.rglob("*")] if is_its_own else []
    if card.LOGIN_FILES["password_file"] in {*kept} - {*contents} and (
        username := _on_card(folder, "mqtt", "username")
    ):
        broker = {"username": username} | broker
    mqtt = _broker_table(fleet, device, broker, {*contents, *kept})
    if mqtt and "ca_file" not in mqtt and scheme_of(mqtt["url"].strip()) == "mqtts" and fleet.mqtt:
        if fleet.mqtt.ca_pem:
            mqtt.setdefault("ca_pem", fleet.mqtt.ca_pem)
        if fleet.mqtt.ca_file:
            mqtt["ca_file"] = card.LOGIN_FILES["ca_file"]
            contents[mqtt["ca_file"]] = _read_secret(fleet.mqtt.ca_file, public_keys)
    for _, login in logins(device.layer):
        if (name := login.get("password_credential")) and f"{card.SECRETS}/{name}" not in (*contents, *kept):
            log.warning("the config names the secret %s: unless the device has it, give --secret %s=FILE", name, name)
    identity = {"device": {"id": device.id} | ({"board": device.board} if device.board else {})}
    trust = {"public_keys": list(public_keys)} | ({"allow_upgrade": True} if allow_upgrade else {})
    tables = identity | ({"mqtt": mqtt} if mqtt else {}) | {"fleet": trust}
    if (model := signed_model(device.layer)) and model[0] in fleet.models:
        contents[f"{card.MODELS}/{model[0]}"] = fleet.models[model[0]]
    contents[card.DOCUMENT] = signed.text.encode()
    heading = "# Written by `farwatch fleet flash`. It lies over the camera's own config.\n"
    contents[card.IDENTITY] = (heading + tomlkit.dumps(tables)).encode()  # last, since it makes the folder count
    if not is_its_own:
        _clear(folder)
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_whole(folder / name, content, _MODE)
    return list(contents)


def _broker_table(fleet: Fleet, device: Device, given: Layer, on_card: set[str]) -> dict[str, Any]:
    """Of the operator's own connection, a device gets only the address and the authority."""
    way_in = {key: value for key, value in device.layer.get("mqtt", {}).items() if key in _WAY_IN}
    table: Layer = ({"url": public_url(fleet.mqtt.url)} if fleet.mqtt else {}) | given | way_in
    files = {key: name for key, name in card.LOGIN_FILES.items() if name in on_card}
    if "password_credential" in table:
        files.pop("password_file", None)
    table = table | files
    if not table:
        log.warning("the card names no broker: give --broker, or the camera keeps its own")
        return table
    url = validate(MqttSettings, {"url": table.get("url", "")}, f"device {device.id}: its broker").url
    if ("password_file" in table or "password_credential" in table) and not urlsplit(url).username:
        table.setdefault("username", device.id)
    settings = validate(MqttSettings, table, f"device {device.id}: its broker")
    if urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"):
        log.warning("the broker is %s, which to a camera means itself: give --broker", public_url(url))
    if fleet.mqtt and _has_login(fleet.mqtt) and not _has_login(settings):
        log.warning("the card has no login for the broker: give --password-file, or --cert-file and --key-file")
    return table


def _has_login(settings: MqttSettings) -> bool:
    secrets = settings.password_file, settings.password_credential, settings.cert_file, urlsplit(settings.url).password
    return any(secrets)


def _read_secret(path: Path, public_keys: tuple[str, ...]) -> bytes:
    content = read_whole(path, _MAX_FILE_BYTES)
    if any(public_key_of(key) in public_keys for key in map(parse_key, _PRIVATE_KEY.findall(content)) if key):
        raise InputError(f"{path} holds a key that signs configs, which must never be on a device")
    return content


def _on_card(folder: Path, table: str, key: str) -> object:
    with contextlib.suppress(InputError, LookupError, TypeError):
        return read_toml(folder / card.IDENTITY)[table][key]
    return None


def _clear(folder: Path) -> None:
    """Another camera's login must not stay on the card. A folder that `flash` did not write is not ours to empty."""
    if card.is_card(folder):
        for name in (card.IDENTITY, card.DOCUMENT, *card.LOGIN_FILES.values()):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / card.SECRETS, ignore_errors=True)
    folder.mkdir(exist_ok=True)
