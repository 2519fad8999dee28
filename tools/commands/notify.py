"""`farwatch notify`: alerts and camera faults, relayed to people."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import check_secrets
from farwatch.edge.delivery.test_event import make_test_card
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.system import state
from farwatch.edge.system.watchdog import Watchdog
from farwatch.tools import options
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.destination import Destination, Notification
from farwatch.tools.notify.relay import Relay
from farwatch.tools.notify.routes import load_routes
from farwatch.tools.subscriber.progress import state_dir_for
from farwatch.tools.terminal import printable

_TURN_S = 1.0


def main(
    broker_url: Annotated[
        str | None,
        typer.Argument(metavar="BROKER_URL", help="mqtt://HOST:PORT or mqtts://, if the routes file has none."),
    ] = None,
    further_urls: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,  # --to A B
    to: Annotated[list[str] | None, typer.Option(metavar="APPRISE_URL...", help="Tell these everything.")] = None,
    to_file: Annotated[Path | None, typer.Option(help="The same, from a file with one URL to a line.")] = None,
    routes: Annotated[Path | None, typer.Option(metavar="ROUTES.toml", help="Who is told what, and when.")] = None,
    daily: Annotated[str | None, typer.Option(metavar="HH:MM", help="Say each day whether all is well.")] = None,
    time_zone: Annotated[str | None, typer.Option(help="Such as Europe/Oslo. The default is this machine's.")] = None,
    console: Annotated[str | None, typer.Option(metavar="URL", help="Link each alert to the console here.")] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Where what is owed is kept, if not ~/.local/state.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Send each destination a test, and exit.")] = False,
    username: options.Username = None,
    password_file: options.PasswordFile = None,
    ca_file: options.CaFile = None,
    cert_file: options.CertFile = None,
    key_file: options.KeyFile = None,
) -> int:
    """Relay alerts, with their pictures, and camera faults to ntfy, Telegram, e-mail or whatever Apprise reaches.

    It runs until Ctrl-C. docs/reference/notify.md has the details.
    """
    people = {"to": [*(to or ()), *(further_urls or ())], "to_file": to_file}
    file = load_routes(routes, {"console": console, "time_zone": time_zone, "daily": daily}, people)
    login = username, password_file, ca_file, cert_file, key_file
    broker = options.parse_broker(broker_url, *login) if broker_url else file.mqtt
    audience = Audience(file)
    if test:
        return _try_each(list(audience.destinations))
    if broker is None or (any(login) and not broker_url):
        raise InputError("give BROKER_URL and its login, or put both under [mqtt] in the routes file")
    check_secrets(broker)
    _relay(broker, audience, state_dir or state_dir_for("notify", broker))
    return 0


def _relay(broker: MqttSettings, audience: Audience, folder: Path) -> None:
    if holder := state.holder(folder):
        raise FarwatchError(f"process {holder} is using {folder}: give each relay its own --state-dir")
    state.claim(folder)
    watchdog, stopping = Watchdog(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with Relay(broker, audience, folder) as relay:
        watchdog.ready()
        tended_at = time.monotonic()
        while not stopping.wait(_TURN_S):
            before, tended_at = tended_at, time.monotonic()
            relay.tend(tended_at - before)
            watchdog.show("; ".join(relay.faults) or "relaying")
            watchdog.feed()
        watchdog.stopping()


def _try_each(destinations: list[Destination]) -> int:
    plain = Notification("Test from farwatch", "Alerts will reach you here.")
    pictured = plain._replace(picture_name="test.jpg", jpeg=make_test_card())

    def outcome(destination: Destination) -> tuple[str, str]:
        if (failure := destination.send(pictured)) is None:
            return "ok", destination.name
        if failure.asks_for_a_pause or destination.send(plain):
            return "failed", f"{destination.name}: {failure.reason}"
        return "warning", f"{destination.name} took the text, but not its picture: {failure.reason}"

    with ThreadPoolExecutor(len(destinations)) as pool:
        outcomes = list(pool.map(outcome, destinations))
    for result, detail in outcomes:
        print(f"{result:8}{printable(detail)}")
    return int(any(result == "failed" for result, _ in outcomes))
