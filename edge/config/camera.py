"""A config as the board's commands need it: with a source, an id and a state directory."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from farwatch.edge.config.loading import load_config
from farwatch.edge.config.sections import Config, SourceSettings
from farwatch.edge.errors import InputError

SYSTEM_CONFIG_DIR = Path("/etc/farwatch")
SYSTEM_CONFIG = SYSTEM_CONFIG_DIR / "farwatch.toml"


@dataclass(frozen=True, slots=True)
class Camera:
    config: Config
    source: SourceSettings
    id: str
    state_dir: Path


def load_camera(path: Path) -> Camera:
    config = load_config(path)
    if config.source is None:
        raise InputError(f"{path}: source.url is missing")
    device = config.device.id or _default_id(path)
    return Camera(config, config.source, device, config.device.state_dir or _default_state_dir(path, device))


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
