"""The options and steps that the commands of `farwatch fleet` share."""

import getpass
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.documents import MAX_NOTE
from farwatch.tools.fleet import display
from farwatch.tools.fleet.file import Fleet
from farwatch.tools.fleet.issuing import DueDocuments, Issuer
from farwatch.tools.fleet.keys import load_key
from farwatch.tools.fleet.rollout import DeviceOutcome, Rollout
from farwatch.tools.fleet.survey import DeviceView, Survey
from farwatch.tools.terminal import print_json

FleetPath = Annotated[Path, typer.Argument(metavar="FLEET.toml", help="The fleet file.")]
KeyPath = Annotated[Path, typer.Option("--key", envvar="FARWATCH_KEY", help="Your private key, from `keygen`.")]
UnusedKey = Annotated[Path | None, typer.Option("--key", hidden=True)]
Devices = Annotated[list[str] | None, typer.Option("--device", metavar="ID", help="Only this device. May be repeated.")]
Groups = Annotated[list[str] | None, typer.Option("--group", metavar="NAME", help="Only this group. May be repeated.")]
Skip = Annotated[list[str] | None, typer.Option("--skip", metavar="ID", help="Leave this device out. May be repeated.")]
Note = Annotated[str, typer.Option("--message", "-m", help="Why. It is recorded with the revision.")]
Author = Annotated[str | None, typer.Option(envvar="FARWATCH_AUTHOR", help="Who. The default is user@host.")]
Timeout = Annotated[float | None, typer.Option(min=0.1, help="Seconds to wait for each wave to confirm.")]


def signer_for(fleet: Fleet, path: Path, author: str | None, note: str) -> Callable[[dict[str, DeviceView]], Issuer]:
    """Find a mistake in the options before the broker is called."""
    key, who = load_key(path), author or _user_at_host()
    if not all(len(text) <= MAX_NOTE and text.isprintable() for text in (who, note)):
        raise InputError(f"--message and --author each take one line of up to {MAX_NOTE} characters")
    return lambda views: Issuer(fleet, views, key, who, note)


def _user_at_host() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # as in a container that runs under a bare user id
        raise InputError("this user has no name to record: give --author") from None


def roll_out(
    fleet: Fleet,
    prepare: Callable[[dict[str, DeviceView]], DueDocuments],
    pace: Callable[[Rollout], list[DeviceOutcome]],
    timeout_s: float | None,
    as_json: bool,
) -> int:
    with Survey(broker_of(fleet), list(fleet.devices)) as survey:
        views = dict(survey.views)
        outcomes = pace(Rollout(fleet, survey, views, prepare(views), timeout_s))
    if as_json:
        print_json([outcome._asdict() for outcome in outcomes])
    else:
        display.print_outcomes(outcomes)
    return int(any(outcome.result in ("failed", "deferred", "not sent") for outcome in outcomes))


def broker_of(fleet: Fleet) -> MqttSettings:
    if fleet.mqtt is None:
        raise InputError(f"{fleet.path}: mqtt.url is missing, so there is no broker to ask")
    return fleet.mqtt


def read_views(fleet: Fleet, names: list[str]) -> dict[str, DeviceView]:
    with Survey(broker_of(fleet), names) as survey:
        return dict(survey.views)
