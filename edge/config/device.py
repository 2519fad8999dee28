"""A config as the board's commands need it: with a source, an id and a state directory."""

import contextlib
import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path

from farwatch.edge.config import card
from farwatch.edge.config.loading import MAX_CONFIG_BYTES, Layer, layered, merge, preset, read_toml, validate
from farwatch.edge.config.login import SECRET_NAME
from farwatch.edge.config.remote import check_remote, logins, overlay, signed_model, with_model
from farwatch.edge.config.source import UNSET_URL, SourceSettings
from farwatch.edge.config.spelling import respelt
from farwatch.edge.config.tables import BOARDS, Config, FleetSettings
from farwatch.edge.errors import InputError

SYSTEM_CONFIG_DIR = Path("/etc/farwatch")
SYSTEM_CONFIG = SYSTEM_CONFIG_DIR / "farwatch.toml"
SERVICE_USER = "farwatch"
_SIGNED = "the signed config"


@dataclass(frozen=True, slots=True)
class DeviceConfig:
    config: Config
    source: SourceSettings
    id: str
    state_dir: Path
    path: Path
    local: Layer = field(repr=False)
    """The values of the file at `path`, and of the card over it."""
    card: Path | None

    @property
    def can_end(self) -> bool:
        return self.source.kind == "footage" and not self.source.loop

    def document_on_card(self) -> bytes | None:
        if self.card:
            with contextlib.suppress(OSError), (self.card / card.DOCUMENT).open("rb") as file:
                return file.read(MAX_CONFIG_BYTES)  # more than a document may have, so it is refused
        return None

    def under(self, layer: Layer) -> "DeviceConfig":
        """This camera with a signed document's config over its own, or `InputError`."""
        check_remote(layer, _SIGNED)
        device = _device(self.path, self.local, self.card, layer)
        if device.can_end and not _device(self.path, self.local, self.card).can_end:
            raise InputError(
                f"{_SIGNED}: source.loop must be true, or the service would stop at the end of the footage"
            )
        return device


def load_device(path: Path) -> DeviceConfig:
    """The local config: the file, under the identity on the boot partition if there is one."""
    return device_at(path, read_toml(path))


def device_at(path: Path, local: Layer) -> DeviceConfig:
    """What `load_device` would give if the file held these values."""
    folder = next(filter(card.is_card, card_places(path, local)), None)
    return _device(path, card.with_identity(local, folder) if folder else local, folder)


def card_places(path: Path, local: Layer) -> list[Path]:
    given = validate(FleetSettings, _card_setting(local), f"{path}: fleet", path.absolute().parent).card_dir
    is_service = path.absolute().parent == SYSTEM_CONFIG_DIR
    return [given] if given else [boot / service_folder(path) for boot in card.BOOT_PARTITIONS if is_service]


def _card_setting(local: Layer) -> Layer:
    fleet = local.get("fleet")
    return {"card_dir": fleet.get("card_dir")} if isinstance(fleet, dict) else {}


def _device(path: Path, local: Layer, folder: Path | None, signed: Layer | None = None) -> DeviceConfig:
    local = respelt(Config, local)
    values = overlay(local, signed or {})
    if _awaits_url(values):
        values = merge(values, {"source": {"url": UNSET_URL}})
    places = [place / card.SECRETS for place in (folder, path.absolute().parent) if place]
    for table, login in logins(values):
        name = str(login.get("password_credential", ""))
        if re.fullmatch(SECRET_NAME, name) and "password_file" not in login:
            for secret in filter(os.path.isfile, (place / name for place in reversed(places))):
                values[table] = login | {"password_credential": None, "password_file": secret}
    origin = _SIGNED if signed is not None else f"{path} with {folder / card.IDENTITY}" if folder else str(path)
    config = layered(values, path, origin)
    if (source := config.source) is None:
        raise InputError(f"{path}: source.url is missing")
    device = config.device.id or _default_id(path)
    state_dir = config.device.state_dir or _default_state_dir(path, device)
    if model := signed_model(signed or {}):
        config = with_model(config, card.find_model(model[0], folder, state_dir) or state_dir / card.MODELS / model[0])
    return DeviceConfig(config, source, device, state_dir, path, local, folder)


def _awaits_url(values: Layer) -> bool:
    """Whether no layer names a source, though a signed config could."""
    device, source, fleet = (values.get(table, {}) for table in ("device", "source", "fleet"))
    if not all(isinstance(table, dict) for table in (device, source, fleet)):
        return False
    of_board = preset(device["board"])["source"] if device.get("board") in BOARDS else {}
    return bool(fleet.get("public_keys")) and "url" not in of_board | source


def service_folder(path: Path) -> str:
    """The name of a config's folder under /var/lib and /var/cache, as the unit files spell it."""
    return "farwatch" if path.stem == SYSTEM_CONFIG.stem else f"farwatch-{path.stem}"


def _default_id(path: Path) -> str:
    machine_id = Path("/etc/machine-id")  # tells apart boards that kept their image's host name
    parts = [socket.gethostname().partition(".")[0][:24], machine_id.read_text()[:6] if machine_id.exists() else ""]
    if path.stem != SYSTEM_CONFIG.stem:
        parts.append(path.stem)
    return re.sub(r"[^A-Za-z0-9_-]", "_", "-".join(filter(None, parts)))[:64]


def _default_state_dir(path: Path, device: str) -> Path:
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.partition(":")[0])
    if path.absolute().parent == SYSTEM_CONFIG_DIR:
        return Path("/var/lib", service_folder(path))
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "farwatch", device)
