"""The folder that `farwatch fleet flash` leaves on a boot partition."""

import os
from pathlib import Path

from farwatch.edge.config.loading import Layer, merge, read_toml

BOOT_PARTITIONS = (Path("/boot/firmware"), Path("/boot"))
IDENTITY = "device.toml"
DOCUMENT = "config.json"
LOGIN_FILES = {"password_file": "password", "ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
SECRETS = "secrets"
MODELS = "model"
"""By their SHA-256. The state directory has such a folder too."""


def is_card(folder: Path) -> bool:
    return os.path.isfile(folder / IDENTITY)  # noqa: PTH113 (Path's raises where a folder cannot be entered)


def find_model(sha256: str, *folders: Path | None) -> Path | None:
    """The first copy of a signed model in these folders."""
    copies = (folder / MODELS / sha256 for folder in folders if folder)
    return next(filter(os.path.isfile, copies), None)


def with_identity(own: Layer, card: Path) -> Layer:
    """The card wins, so that one image serves every camera. Its broker replaces the image's, login and all."""
    identity = read_toml(card / IDENTITY)
    if isinstance(mqtt := identity.get("mqtt"), dict):
        identity["mqtt"] = mqtt | {key: str(card / str(mqtt[key])) for key in mqtt if key.endswith("_file")}
        own = {table: values for table, values in own.items() if table != "mqtt"}
    return merge(own, identity)
