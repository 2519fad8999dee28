"""`farwatch notify`: the hub without its web pages."""

from concurrent.futures import ThreadPoolExecutor

from farwatch.edge.errors import InputError
from farwatch.edge.evidence.pictures import make_test_card
from farwatch.tools import options
from farwatch.tools.hub import options as hub_options
from farwatch.tools.hub.history import DEFAULT_QUOTA_MB
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.destination import Attachment, Destination, Notification, PartsTaken
from farwatch.tools.notify.machines import Frigate, Webhook
from farwatch.tools.notify.relay import Relay
from farwatch.tools.notify.routes import load_routes
from farwatch.tools.subscriber.progress import state_dir_for
from farwatch.tools.terminal import printable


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
    """Tell of incidents, with their pictures, and of camera faults on ntfy, Telegram, e-mail and other services.

    It runs until Ctrl-C. docs/reference/notify.md has the details.
    """
    people = {"to": [*(to or ()), *(further_urls or ())], "to_file": to_file}
    file = load_routes(routes, {"console": console_url, "time_zone": time_zone, "daily": daily}, people)
    broker = hub_options.choose_broker(broker_url, (username, password_file, ca_file, cert_file, key_file), file.mqtt)
    audience = Audience(file)
    if test:
        return try_each(audience)
    _check_not_empty(audience)
    if broker is None:
        raise InputError("give BROKER_URL and its login, or put both under [mqtt] in the routes file")
    folder = state_dir or state_dir_for("notify", broker)
    with (
        hub_options.open_hub(broker, folder, quota_mb, identify_model, no_identify) as hub,
        Relay(hub, audience),
    ):
        hub.run()
    return 0


def try_each(audience: Audience) -> int:
    _check_not_empty(audience)
    with ThreadPoolExecutor(len(audience.destinations) + len(audience.machines)) as pool:
        of_people = pool.map(_try_person, audience.destinations)
        of_machines = pool.map(_try_machine, audience.machines.values())
        outcomes = [*of_people, *of_machines]
    for result, detail in outcomes:
        print(f"{result:8}{printable(detail)}")
    return int(any(result == "failed" for result, _ in outcomes))


def _check_not_empty(audience: Audience) -> None:
    if not audience.routes:
        raise InputError("there is nobody to tell: give --to, --to-file, or --routes with a [routes.NAME] table")


def _try_person(destination: Destination) -> tuple[str, str]:
    plain = Notification("Test from farwatch", "Alerts will reach you here.")
    pictured = plain._replace(attachments=(Attachment(make_test_card(), "test.jpg", "image/jpeg"),))
    progress = PartsTaken()
    if (failure := destination.send(pictured, progress)) is None:
        return "ok", destination.name
    if failure.cause in ("busy", "address") or destination.send(plain, progress):
        return "failed", f"{destination.name}: {failure.reason}"
    return "warning", f"{destination.name} took the text, but not its picture: {failure.reason}"


def _try_machine(machine: Webhook | Frigate) -> tuple[str, str]:
    failure = machine.check()
    return ("failed", f"{machine.name}: {failure.reason}") if failure else ("ok", machine.name)
