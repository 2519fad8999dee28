"""`farwatch console`: the operator's web page."""

import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from farwatch.edge.config.login import public_url, scheme_of
from farwatch.edge.delivery.broker import check_secrets
from farwatch.tools import options
from farwatch.tools.console.credentials import set_password
from farwatch.tools.console.listening import LOOPBACK, Listener
from farwatch.tools.console.server import DEFAULT_QUOTA_MB, serving, wait_until_stopped
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.subscriber.progress import state_dir_for


def main(
    broker_url: options.BrokerUrl,
    port: options.Port = options.CONSOLE_PORT,
    fleet: Annotated[Path | None, typer.Option(metavar="FLEET.toml", help="The file that Tuning edits.")] = None,
    signing_key: Annotated[
        Path | None, typer.Option(envvar="FARWATCH_KEY", help="Named in the command that Tuning shows, and never read.")
    ] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Where the history is kept, if not ~/.local/state.")] = None,
    quota_mb: Annotated[int, typer.Option(min=1, max=1_000_000, help="The history's size.")] = DEFAULT_QUOTA_MB,
    listen: Annotated[str, typer.Option(metavar="IP", help="Another needs a password, and TLS or a proxy.")] = LOOPBACK,
    url: Annotated[str | None, typer.Option(metavar="https://HOST", help="The address that people type.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="The page's certificate, with its chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="That certificate's key.")] = None,
    proxy: Annotated[str | None, typer.Option(metavar="IP", help="Answer only this proxy, which ends TLS.")] = None,
    new_password: Annotated[bool, typer.Option("--set-password", help="Set the page's password, and exit.")] = False,
    username: options.Username = None,
    password_file: options.PasswordFile = None,
    ca_file: options.CaFile = None,
    cert_file: options.CertFile = None,
    key_file: options.KeyFile = None,
) -> None:
    """Serve a page that shows the cameras and their alerts, and tunes them, until Ctrl-C.

    With no login given, it uses the fleet file's [mqtt] if that names the same broker. See docs/reference/console.md.
    """
    broker = options.parse_broker(broker_url, username, password_file, ca_file, cert_file, key_file)
    folder = state_dir or state_dir_for("console", broker)
    if new_password:
        set_password(folder, _ask_for_password())
        print("The password is set. It counts from the console's next start.")
        return
    has_login = username or urlsplit(broker.url).username or ca_file or cert_file
    own = load_fleet(fleet).mqtt if fleet else None
    if own and (own.address, scheme_of(own.url)) == (broker.address, scheme_of(broker.url)) and not has_login:
        broker = own
    check_secrets(broker)
    listener = Listener(port, listen, url, tls_cert, tls_key, proxy)
    with serving(broker, folder, listener, fleet=fleet, signing_key=signing_key, quota_mb=quota_mb) as address:
        print(f"The console for {public_url(broker.url)} is at {address}", flush=True)
        wait_until_stopped()


def _ask_for_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("New password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
