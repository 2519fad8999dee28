"""The options that `hub` shares with `notify` and `console`."""

from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from typer import Argument, Option

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.login import scheme_of
from farwatch.edge.delivery.broker import check_secrets
from farwatch.tools.hub.hub import Hub
from farwatch.tools.identify.labeller import load_labeller
from farwatch.tools.options import parse_broker

OptionalBrokerUrl = Annotated[
    str | None, Argument(metavar="BROKER_URL", help="mqtt://HOST:PORT or mqtts://, if no file names the broker.")
]
StateDir = Annotated[Path | None, Option(help="Where the history and what is owed are kept, if not ~/.local/state.")]
QuotaMb = Annotated[int, Option(min=1, max=1_000_000, help="The history's size.")]
NoIdentify = Annotated[bool, Option("--no-identify", help="Give events no labels.")]

FurtherUrls = Annotated[list[str] | None, Argument(metavar="", hidden=True)]  # --to A B
To = Annotated[list[str] | None, Option(metavar="APPRISE_URL...", help="Tell these of every incident and fault.")]
ToFile = Annotated[Path | None, Option(help="The same, from a file with one URL to a line.")]
Routes = Annotated[Path | None, Option(metavar="ROUTES.toml", help="Who is told what, and when.")]
Daily = Annotated[str | None, Option(metavar="HH:MM", help="Say each day whether all is well.")]
TimeZone = Annotated[str | None, Option(help="Such as Europe/Oslo. The default is this machine's.")]
ConsoleUrl = Annotated[str | None, Option("--console", metavar="URL", help="Link each alert to the console here.")]
Test = Annotated[bool, Option("--test", help="Send each destination a test, and exit.")]

Fleet = Annotated[Path | None, Option(metavar="FLEET.toml", help="The file that Tuning edits.")]
SigningKey = Annotated[
    Path | None, Option(envvar="FARWATCH_KEY", help="Named in the command that Tuning shows, and never read.")
]
Listen = Annotated[str, Option(metavar="IP", help="Another needs a password, and TLS or a proxy.")]
Url = Annotated[str | None, Option(metavar="https://HOST", help="The address that people type.")]
TlsCert = Annotated[Path | None, Option(help="The page's certificate, with its chain.")]
TlsKey = Annotated[Path | None, Option(help="That certificate's key.")]
Proxy = Annotated[str | None, Option(metavar="IP", help="Answer only this proxy, which ends TLS.")]
NewPassword = Annotated[bool, Option("--set-password", help="Set the page's password, and exit.")]

LoginOptions = tuple[str | None, Path | None, Path | None, Path | None, Path | None]


def choose_broker(url: str | None, login: LoginOptions, *in_files: MqttSettings | None) -> MqttSettings | None:
    """The command line's. Where that has no login, the first of the files' that is for the same broker, if any."""
    known = [settings for settings in in_files if settings]
    if url is None:
        return known[0] if known and not any(login) else None
    given = parse_broker(url, *login)
    if any(login) or urlsplit(given.url).username:
        return given
    same = (own for own in known if (own.address, scheme_of(own.url)) == (given.address, scheme_of(given.url)))
    return next(same, given)


def open_hub(broker: MqttSettings, folder: Path, quota_mb: int, identify_model: Path | None, no_identify: bool) -> Hub:
    check_secrets(broker)
    load = None if no_identify else partial(load_labeller, identify_model)
    return Hub(broker, folder, quota_mb=quota_mb, load_labeller=load)
