"""`farwatch console`: the operator's web page."""

import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.urls import public_url
from farwatch.edge.delivery.broker import check_secrets
from farwatch.tools import options
from farwatch.tools.console.server import DEFAULT_QUOTA_MB, serving, wait_until_stopped
from farwatch.tools.fleet import load_fleet


def main(
    broker_url: options.BrokerUrl,
    port: options.Port = options.CONSOLE_PORT,
    fleet: Annotated[Path | None, typer.Option(metavar="FLEET.toml", help="The file that Tuning edits.")] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Where the history is kept, if not ~/.local/state.")] = None,
    quota_mb: Annotated[int, typer.Option(min=1, max=1_000_000, help="The history's size.")] = DEFAULT_QUOTA_MB,
    username: options.Username = None,
    password_file: options.PasswordFile = None,
    ca_file: options.CaFile = None,
    cert_file: options.CertFile = None,
    key_file: options.KeyFile = None,
) -> None:
    """Serve a page on this machine that shows the cameras and their alerts, and tunes them, until Ctrl-C.

    With no login given, it uses the fleet file's [mqtt] if that names the same broker. See docs/reference/console.md.
    """
    broker = options.parse_broker(broker_url, username, password_file, ca_file, cert_file, key_file)
    has_login = username or urlsplit(broker.url).username or ca_file or cert_file
    own = load_fleet(fleet).mqtt if fleet else None
    if own and _address(own) == _address(broker) and not has_login:
        broker = own
    check_secrets(broker)
    with serving(broker, state_dir or _default_state_dir(broker), port=port, fleet=fleet, quota_mb=quota_mb) as url:
        print(f"The console for {public_url(broker.url)} is at {url}", flush=True)
        wait_until_stopped()


def _address(broker: MqttSettings) -> tuple[str, str, int]:
    parts = urlsplit(broker.url)
    return parts.scheme, parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883)


def _default_state_dir(broker: MqttSettings) -> Path:
    """The dot keeps it apart from every device's folder."""
    _, host, port = _address(broker)
    name = re.sub(r"[^\w.-]", "_", f"console.{host}-{port}")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "farwatch", name)
