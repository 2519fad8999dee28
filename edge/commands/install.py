"""`farwatch install`: the systemd service and its config."""

import contextlib
import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import tomlkit
import typer
from tomlkit.exceptions import TOMLKitError

from farwatch.edge.commands.service import Service, require_systemd, verified_config
from farwatch.edge.config import card, load_config
from farwatch.edge.config.device import SYSTEM_CONFIG, device_at
from farwatch.edge.config.loading import layered, parse_toml, read_text, validate, with_plain_newlines
from farwatch.edge.config.remote import logins
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.config.source import SourceSettings
from farwatch.edge.errors import InputError
from farwatch.edge.system import board as this_board


def main(
    config: Annotated[Path | None, typer.Option("--config", "-c", help="A config to copy into /etc/farwatch.")] = None,
    source: Annotated[str | None, typer.Option(help="Set source.url.")] = None,
    broker: Annotated[str | None, typer.Option(help="Set mqtt.url.")] = None,
    board: Annotated[str | None, typer.Option(help="Set device.board. A new config gets the one detected.")] = None,
    name: Annotated[str | None, typer.Option(help="One of several cameras: the unit is farwatch@NAME.")] = None,
    start: Annotated[bool, typer.Option(help="Start or restart the service now.")] = True,
    uninstall: Annotated[bool, typer.Option("--uninstall", help="Stop and remove the service.")] = False,
    purge: Annotated[bool, typer.Option("--purge", help="With --uninstall, delete config and state too.")] = False,
) -> None:
    """Set up farwatch as a hardened systemd service. Running it again keeps the config and waiting alerts."""
    if name is not None and (not re.fullmatch(NAME_PATTERN, name) or name == SYSTEM_CONFIG.stem):
        raise InputError("--name takes up to 64 letters, digits, _ and -, and cannot be farwatch")
    if purge and not uninstall:
        raise InputError("--purge goes with --uninstall")
    require_systemd()
    service = Service(name)
    if uninstall:
        service.uninstall(purge=purge)
        print(f"Removed {service.unit}." + ("" if purge else f" Its state and {service.config} are kept."))
        return
    text = compose_config(service.config, config, source=source, broker=broker, board=board)
    device = device_at(service.config, tomlkit.parse(text).unwrap())
    if start:  # an image that is not started may still be waiting for its card's secrets
        from farwatch.edge.daemon.loop import check_inputs  # loads Numba

        verified_config(device).prepared(check_inputs)
    service.install(text, device, start=start)
    print(f"Installed {service.unit}. Next: sudo farwatch check --config {service.config}")


def compose_config(
    target: Path, given: Path | None, *, source: str | None, broker: str | None, board: str | None
) -> str:
    """The checked text for `target`: the given file, else the one in place, else the example, with the options set."""
    if given:
        document = _with_absolute_paths(given)
    elif target.exists():
        document = _read_with_comments(target)
    else:
        document = tomlkit.parse((files("farwatch.firmware_config") / "example.toml").read_text("utf-8"))
        board = board or this_board.preset()
        source = source or (None if board else "/dev/video0")
    if source:
        source = validate(SourceSettings, {"url": source}, "--source", Path.cwd()).url
    for table, key, value in [("source", "url", source), ("mqtt", "url", broker), ("device", "board", board)]:
        if value:
            document.setdefault(table, {})[key] = value
    if not _has_fleet(target, document) and layered(document.unwrap(), given or target).source is None:
        raise InputError("the config needs a source.url: give --source")
    return tomlkit.dumps(document)


def _read_with_comments(path: Path) -> tomlkit.TOMLDocument:
    parse_toml(text := read_text(path), path)  # refuses it in the daemon's words
    try:
        return tomlkit.parse(with_plain_newlines(text))
    except TOMLKitError as error:
        raise InputError(f"{path}: this file cannot be edited as it is laid out: {error}") from None


def _has_fleet(target: Path, document: tomlkit.TOMLDocument) -> bool:
    """A camera that trusts a key, in its file or on its card, may get its source from the fleet."""
    with contextlib.suppress(InputError):
        return bool(device_at(target, document.unwrap()).config.fleet.public_keys)
    return False


def _with_absolute_paths(path: Path) -> tomlkit.TOMLDocument:
    """Relative paths would mean something else once the file is in /etc/farwatch."""
    config = load_config(path)
    document: Any = _read_with_comments(path)
    for table in ("device", "source", "mqtt", "fleet", "events"):
        for key in list(document.get(table, ())):
            value = getattr(getattr(config, table), key, None)
            if (isinstance(value, Path) or (table, key) == ("source", "url")) and str(value) != document[table][key]:
                document[table][key] = str(value)
    for table, login in logins(document.unwrap()):
        secret = path.absolute().parent / card.SECRETS / login.get("password_credential", "")
        if secret.is_file() and path.absolute().parent != SYSTEM_CONFIG.parent:
            del document[table]["password_credential"]
            document[table]["password_file"] = str(secret)
    return document  # type: ignore[no-any-return]
