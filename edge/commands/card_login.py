"""What the unit runs as root before each start: move a flashed login off a card that every user of the board can read.

A Pi's boot partition is FAT, which has no modes. The files stay there, empty, so that `fleet flash` knows of them.
"""

import os
import shutil
import stat
import sys
from pathlib import Path

import tomlkit

from farwatch.edge.config import card
from farwatch.edge.config.device import SERVICE_USER, SYSTEM_CONFIG_DIR
from farwatch.edge.config.loading import read_toml
from farwatch.edge.system import board
from farwatch.edge.system.files import write_whole

_PRIVATE_KEYS = ("password_file", "cert_file", "key_file")  # a certificate's file may hold its key


def exposed_secrets(folder: Path) -> list[Path]:
    files = [*(folder / card.LOGIN_FILES[key] for key in _PRIVATE_KEYS), *folder.glob(f"{card.SECRETS}/*")]
    return [path for path in files if path.is_file() and path.stat().st_size and path.stat().st_mode & stat.S_IROTH]


def move_login(folder: Path, config_dir: Path, group: str) -> None:
    """Each file is copied, and named in its new place, before the card loses it. So a power cut loses nothing."""
    exposed, safe = exposed_secrets(folder), config_dir / "logins" / folder.name
    identity = read_toml(folder / card.IDENTITY)
    mqtt = dict(identity.get("mqtt", {}))
    login = [folder / name for key, name in card.LOGIN_FILES.items() if key in _PRIVATE_KEYS]
    for path in login:
        if path in exposed:
            _copy(path, safe, group)
        is_moved = path in exposed or (path.exists() and not path.stat().st_size and (safe / path.name).exists())
        if is_moved:
            mqtt |= {key: str(safe / path.name) for key in _PRIVATE_KEYS if mqtt.get(key) == path.name}
    if mqtt != identity.get("mqtt", {}):
        write_whole(folder / card.IDENTITY, tomlkit.dumps(identity | {"mqtt": mqtt}).encode(), 0o644)
    is_only_camera = len([*config_dir.glob("*.toml")]) == 1  # or another may use the same name for another secret
    for path in exposed:
        if path in login:
            os.truncate(path, 0)
        elif is_only_camera:
            _copy(path, config_dir / card.SECRETS, group)
            path.unlink()


def _copy(path: Path, folder: Path, group: str) -> None:
    for missing in [place for place in (folder.parent, folder) if not place.exists()]:
        missing.mkdir()
        shutil.chown(missing, group=group)
        missing.chmod(0o750)
    write_whole(folder / path.name, path.read_bytes(), 0o640, group)


def main(name: str) -> None:
    """`name` is the camera's folder on the boot partition."""
    for folder in filter(card.is_card, (boot / name for boot in card.BOOT_PARTITIONS)):
        would_be_lost = board.ram_backing(SYSTEM_CONFIG_DIR) and not board.ram_backing(folder)  # at the next boot
        if not would_be_lost:
            move_login(folder, SYSTEM_CONFIG_DIR, SERVICE_USER)


if __name__ == "__main__":
    main(sys.argv[1])
