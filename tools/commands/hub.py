"""`farwatch hub`: the relay and the console in one process."""

import logging

from farwatch.edge.errors import InputError
from farwatch.tools import options
from farwatch.tools.commands import console, notify
from farwatch.tools.console.listening import LOOPBACK, Listener
from farwatch.tools.console.server import web_pages
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.hub import options as hub_options
from farwatch.tools.hub.carry_over import take_over_relay
from farwatch.tools.hub.history import DEFAULT_QUOTA_MB
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.relay import Relay
from farwatch.tools.notify.routes import load_routes
from farwatch.tools.subscriber.progress import state_dir_for

log = logging.getLogger(__name__)


def main(
    broker_url: hub_options.OptionalBrokerUrl = None,
    further_urls: hub_options.FurtherUrls = None,
    to: hub_options.To = None,
    to_file: hub_options.ToFile = None,
    routes: hub_options.Routes = None,
    daily: hub_options.Daily = None,
    time_zone: hub_options.TimeZone = None,
    console_url: hub_options.ConsoleUrl = None,
    test: hub_options.Test = False,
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
    """Label the cameras' events, join them into incidents, tell people and machines, and serve the console.

    It runs until Ctrl-C. docs/reference/hub.md has the details.
    """
    if new_password and state_dir:
        return console.ask_for_password(state_dir)
    listener = Listener(port, listen, url, tls_cert, tls_key, proxy)
    people = {"to": [*(to or ()), *(further_urls or ())], "to_file": to_file}
    file = load_routes(routes, {"console": console_url, "time_zone": time_zone, "daily": daily}, people)
    if listener.is_shared and not listener.takes_any_name and not file.console and (url or port):
        file = file.model_copy(update={"console": listener.origin(port)})
    audience = Audience(file)
    if test:
        return notify.try_each(audience)

    logins = file.mqtt, load_fleet(fleet).mqtt if fleet else None
    broker = hub_options.choose_broker(broker_url, (username, password_file, ca_file, cert_file, key_file), *logins)
    if broker is None:
        raise InputError("give BROKER_URL and its login, or put both under [mqtt] in the routes file or the fleet file")
    folder = state_dir or state_dir_for("console", broker)  # it is the console's history, token and password
    if new_password:
        return console.ask_for_password(folder)
    if not audience.routes:
        log.info("there are no routes, so nobody is told: give --to or --routes for that")
    with hub_options.open_hub(broker, folder, quota_mb, identify_model, no_identify) as hub:
        if audience.routes and not state_dir:
            take_over_relay(hub.database, state_dir_for("notify", broker))
        with web_pages(hub, listener, fleet, signing_key) as address, Relay(hub, audience):
            hub.run(lambda: console.announce(broker, address))
    return 0
