"""`farwatch console`: the hub's web pages, with nobody told."""

import sys
from pathlib import Path

import typer

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.login import public_url
from farwatch.tools import options
from farwatch.tools.console.credentials import set_password
from farwatch.tools.console.listening import LOOPBACK, Listener
from farwatch.tools.console.server import web_pages
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.hub import options as hub_options
from farwatch.tools.hub.history import DEFAULT_QUOTA_MB
from farwatch.tools.subscriber.progress import state_dir_for


def main(
    broker_url: options.BrokerUrl,
    port: options.Port = options.CONSOLE_PORT,
    fleet: hub_options.Fleet = None,
    signing_key: hub_options.SigningKey = None,
    listen: hub_options.Listen = LOOPBACK,
    url: hub_options.Url = None,
    tls_cert: hub_options.TlsCert = None,
    tls_key: hub_options.TlsKey = None,
    proxy: hub_options.Proxy = None,
    new_password: hub_options.NewPassword = False,
    state_dir: hub_options.StateDir = None,
    quota_mb: hub_options.QuotaMb = DEFAULT_QUOTA_MB,
    identify_model: options.IdentifyModel = None,
    no_identify: hub_options.NoIdentify = False,
    username: options.Username = None,
    password_file: options.PasswordFile = None,
    ca_file: options.CaFile = None,
    cert_file: options.CertFile = None,
    key_file: options.KeyFile = None,
) -> int:
    """Serve a page that shows the cameras and their alerts, and tunes them, until Ctrl-C.

    With no login given, it uses the fleet file's [mqtt] if that names the same broker. See docs/reference/console.md.
    """
    login = username, password_file, ca_file, cert_file, key_file
    broker = hub_options.choose_broker(broker_url, login, load_fleet(fleet).mqtt if fleet else None)
    assert broker
    folder = state_dir or state_dir_for("console", broker)
    if new_password:
        return ask_for_password(folder)
    listener = Listener(port, listen, url, tls_cert, tls_key, proxy)
    with (
        hub_options.open_hub(broker, folder, quota_mb, identify_model, no_identify) as hub,
        web_pages(hub, listener, fleet, signing_key) as address,
    ):
        hub.run(lambda: announce(broker, address))
    return 0


def announce(broker: MqttSettings, address: str) -> None:
    print(f"The console for {public_url(broker.url)} is at {address}", flush=True)


def ask_for_password(folder: Path) -> int:
    if sys.stdin.isatty():
        set_password(folder, str(typer.prompt("New password", hide_input=True, confirmation_prompt=True)))
    else:
        set_password(folder, sys.stdin.readline().rstrip("\r\n"))
    print("The password is set. It counts from the console's next start.")
    return 0
