"""Turns the sources of a command line into the devices of a fleet file, and their passwords into secrets."""

import ipaddress
import itertools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import tomlkit

from farwatch.edge.config import card
from farwatch.edge.config.loading import Layer, read_text, read_toml, validate
from farwatch.edge.config.remote import SECRET_IN_URL
from farwatch.edge.config.source import SourceSettings
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import write_whole
from farwatch.tools.fleet.file import MAX_FLEET_BYTES
from farwatch.tools.fleet.toml_editing import TomlFile
from farwatch.tools.fleet.toml_layout import Key
from farwatch.tools.up.broker import OPERATOR
from farwatch.tools.up.folder import StateFolder, secret_url_file

log = logging.getLogger(__name__)

_NAMED = re.compile(r"([A-Za-z0-9][A-Za-z0-9_-]{0,59})=(.+)", re.DOTALL)
_NEW_FLEET = """\
# `farwatch up` runs these cameras. A change that you save, here or in the console, takes effect by itself.
schema = 1

[defaults.commands]
allow_pictures = true    # lets the console look through a camera
"""


@dataclass(frozen=True)
class GivenSource:
    name: str | None
    """The id that the command line gives it, if any."""
    url: str
    """Without a login before its host."""
    username: str | None = None
    password: str | None = None

    @property
    def has_secret_url(self) -> bool:
        return "://" in self.url and bool(SECRET_IN_URL.search(self.url))

    def likely_names(self) -> Iterator[str]:
        """Of a URL only the host is used, since its path may be a secret."""
        parts = urlsplit(self.url if "://" in self.url else "")
        if not parts.hostname:
            word = Path(self.url).stem
        elif parts.scheme in ("picamera2", "jetson"):
            word = f"{parts.scheme}-{parts.hostname}"
        else:
            word = parts.hostname if _is_ip_address(parts.hostname) else parts.hostname.partition(".")[0]
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", word)[:50].strip("-") or "camera"
        return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def parse_sources(texts: Sequence[str]) -> list[GivenSource]:
    """Each is a URL or a path, perhaps after `NAME=`. No error repeats a URL."""
    sources = [_parse_source(text, f"source {number}") for number, text in enumerate(texts, 1)]
    names = [OPERATOR.name, *(source.name.lower() for source in sources if source.name)]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the name {name} is taken: give each source another")
    return sources


def write_fleet(folder: StateFolder, sources: Sequence[GivenSource]) -> None:
    """Make the fleet file hold exactly these cameras. One that is left out keeps its settings until it comes back."""
    if not folder.fleet_file.exists():
        write_whole(folder.fleet_file, _NEW_FLEET.encode())
    file = TomlFile(folder.fleet_file, MAX_FLEET_BYTES)
    present = _devices_in(file.values, folder.fleet_file)
    known = dict(present)
    if folder.removed_file.exists():
        known = _devices_in(read_toml(folder.removed_file, MAX_FLEET_BYTES), folder.removed_file) | present
    named = _name_each(sources, known, folder)
    removed = {name: table for name, table in known.items() if name not in named}
    if present.keys() - named.keys():
        _write_removed(folder, known)  # first, so that a crash loses no zones
    for name in present.keys() - named.keys():
        log.warning("%s is not among the sources, so its settings wait in %s", name, folder.removed_file)
        file.edit(("devices",), {(name,): None})
    for name, source in named.items():
        if name in known and name not in present:
            file.edit(("devices",), {(name,): known[name]})
        file.edit(("devices", name), _store_login(folder, name, source))
    file.save()
    _write_removed(folder, removed)


def _parse_source(text: str, origin: str) -> GivenSource:
    named = None if os.path.exists(text) else _NAMED.fullmatch(text)  # noqa: PTH110 (Path's can raise)
    name, url = named.groups() if named else (None, text)
    settings = validate(SourceSettings, {"url": url}, origin, Path.cwd())
    if settings.kind == "footage" and not os.path.exists(settings.url):  # noqa: PTH110
        raise InputError(f"{origin}: there is no file {settings.url}; a camera's URL starts with rtsp:// or http://")
    if settings.kind != "network":
        return GivenSource(name, settings.url)
    username, password = settings.login()
    if password and not password.isprintable():
        raise InputError(f"{origin}: its password holds a line break or another control character")
    parts = urlsplit(settings.url)
    return GivenSource(name, parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), username, password)


def _devices_in(values: Layer, path: Path) -> dict[str, Layer]:
    devices = values.get("devices", {})
    tables = list(devices.values()) if isinstance(devices, dict) else [None]
    if not all(isinstance(table, dict) and isinstance(table.get("source", {}), dict) for table in tables):
        raise InputError(f"{path}: each device and its source must be a table, as in [devices.gate.source]")
    return dict(devices)


def _name_each(sources: Sequence[GivenSource], known: dict[str, Layer], folder: StateFolder) -> dict[str, GivenSource]:
    """A source keeps the id that it had, in whatever order it is given. A new one never gets another's zones."""
    named = {source.name: source for source in sources if source.name}
    urls = {name: _without_password(_url_of(name, table, folder)) for name, table in known.items()}
    new = []
    for source in (source for source in sources if not source.name):
        its_own = [name for name, url in urls.items() if url == _without_password(source.url) and name not in named]
        if its_own:
            named[its_own[0]] = source
        else:
            new.append(source)
    tuned = [name for name, table in known.items() if set(table) - {"source"}]
    for source in new:
        taken = {name.lower() for name in (OPERATOR.name, *named, *tuned)}
        named[next(name for name in source.likely_names() if name.lower() not in taken)] = source
    return named


def _url_of(name: str, table: Layer, folder: StateFolder) -> str:
    secret = secret_url_file(folder.fleet_file, name)
    return str(table.get("source", {}).get("url") or (read_text(secret).strip() if secret.exists() else ""))


def _without_password(url: str) -> str:
    return re.sub(r"(?i)(pass\w*|pwd|pas|token|secret|key|auth)=[^&_/]*", r"\1=", url)


def _store_login(folder: StateFolder, name: str, source: GivenSource) -> dict[Key, str | None]:
    """Write the secrets, and return the edits to the device's table. A URL with no login keeps the one it had."""
    secret_url = secret_url_file(folder.fleet_file, name)
    secret_url.parent.mkdir(mode=0o700, exist_ok=True)
    edits: dict[Key, str | None] = {("source", "url"): None if source.has_secret_url else source.url}
    if source.has_secret_url:
        write_whole(secret_url, f"{source.url}\n".encode())
    else:
        secret_url.unlink(missing_ok=True)
    if source.username:
        edits["source", "username"] = source.username
    if source.password is not None:
        write_whole(folder.path / card.SECRETS / name, f"{source.password}\n".encode())
        edits["source", "password_credential"] = name
    return edits


def _write_removed(folder: StateFolder, devices: dict[str, Layer]) -> None:
    if devices:
        write_whole(folder.removed_file, tomlkit.dumps({"schema": 1, "devices": devices}).encode())
    else:
        folder.removed_file.unlink(missing_ok=True)


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
