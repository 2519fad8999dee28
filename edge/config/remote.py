"""What may cross the broker: the keys that a signed config can set, and configs and logs without secrets."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from farwatch.edge.config.loading import Layer, merge
from farwatch.edge.config.login import public_url
from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.edge.config.tables import Config
from farwatch.edge.errors import InputError

LOCAL_TABLES = ("device", "fleet", "hook")
LOGIN_TABLES = ("source", "mqtt")
_LOCAL_LOGIN_KEYS = ("password_file", "cert_file", "key_file")
# Cameras take a password before the host, in the query, and even in the path.
SECRET_IN_URL = re.compile(r"^\s*\w+://[^/:]*:[^/]*@|(pass(word|wd)?|pwd|pas|token|secret|key|auth)=", re.IGNORECASE)
_URL = re.compile(r"(?P<scheme>\w{2,16}://)(?:\S*@)?(?P<host>[\w.\[\]:-]*)(?:[/?#]\S*)?")
_BY_NAME = "a secret stays on the device: name it with password_credential"


def check_remote(layer: Layer, origin: str) -> None:
    """Raise `InputError` if a layer holds a key that only the device's own file may set."""
    for table in LOCAL_TABLES:
        if table in layer:
            inner = layer[table] if isinstance(layer[table], dict) else ()
            key = ".".join([table, *inner][:2])
            raise InputError(f"{origin}: {key} is local only: set it in the device's own file")
    for table, login in logins(layer):
        for key in _LOCAL_LOGIN_KEYS:
            if key in login:
                raise InputError(f"{origin}: {table}.{key} is local only; {_BY_NAME}")
        if SECRET_IN_URL.search(str(login.get("url", ""))):
            raise InputError(f"{origin}: {table}.url holds a password; {_BY_NAME}")


def model_reference(sha256: str, size: int) -> str:
    """How a signed config names a second look that travels with it, in `events.model`."""
    return f"sha256:{sha256}:{size}"


def signed_model(layer: Layer) -> tuple[str, int] | None:
    events = layer.get("events")
    found = isinstance(events, dict) and re.fullmatch(r"sha256:([0-9a-f]{64}):([1-9]\d{0,7})", str(events.get("model")))
    return (found[1], int(found[2])) if found else None


def with_model(config: Config, path: Path | None) -> Config:
    return config.model_copy(update={"events": config.events.model_copy(update={"model": path})})


def overlay(local: Layer, upper: Layer) -> Layer:
    """As `merge`, but what the upper layer makes meaningless is dropped.

    Its way to find a password replaces the lower's, and another profile drops a threshold on the old one's scale.
    """
    merged, below, above = merge(local, upper), local.get("detector"), upper.get("detector")
    if isinstance(below, dict) and isinstance(above, dict):
        profile = below.get("profile", DEFAULT_PROFILE)
        if above.get("profile", profile) != profile:
            merged["detector"] = merge({key: below[key] for key in below if key != "threshold"}, above)
    for table, login in logins(upper):
        if "password_credential" in login:
            merged[table] = {key: value for key, value in merged[table].items() if key != "password_file"}
    return merged


def without_secrets(values: Layer) -> Layer:
    """Of a checked config: its URLs keep only scheme, host and port, and its hook only the program's name."""
    shown = merge(values, {table: {"url": public_url(login["url"].strip())} for table, login in _with_urls(values)})
    if hook := values.get("hook"):
        shown["hook"] = hook | {"command": hook["command"][:1]}
    return shown


def redactor(config: Config) -> Callable[[str], str]:
    """No message is meant to hold a secret. This is for the one that does, as from a camera's library."""
    secrets = set()
    for table in filter(None, (config.source, config.mqtt)):
        with contextlib.suppress(InputError):
            if password := table.login()[1]:
                secrets |= {password, quote(password, safe="")}

    def redact(text: str) -> str:
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return _URL.sub(r"\g<scheme>\g<host>", text)

    return redact


def logins(layer: Layer) -> list[tuple[str, dict[str, Any]]]:
    """The tables of a layer that may hold a URL and a password, with their names."""
    return [(table, layer[table]) for table in LOGIN_TABLES if isinstance(layer.get(table), dict)]


def _with_urls(layer: Layer) -> list[tuple[str, dict[str, Any]]]:
    return [(table, login) for table, login in logins(layer) if "url" in login]
