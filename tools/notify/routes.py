"""The routes file: which cameras, zones and hours go to which people."""

import functools
from collections.abc import Collection, Iterator
from datetime import datetime, time, tzinfo
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.loading import Layer, read_text, read_toml, validate
from farwatch.edge.config.login import check_url
from farwatch.edge.config.schedule import Schedule, TimeZoneName, holds
from farwatch.edge.config.section import ConfigPath, Section
from farwatch.edge.config.zones import ZoneName
from farwatch.edge.errors import InputError
from farwatch.tools.notify.news import RELAY, Alert, News

MAX_ROUTES = 256
COMMAND_LINE = "--to"
"""The name of the route that the options make."""

_INHERITED = ("time_zone", "daily")
_WEEK_MINUTES = 7 * 24 * 60


def _time_of_day(value: object) -> time:
    try:
        return value if isinstance(value, time) else datetime.strptime(str(value).strip(), "%H:%M").time()
    except ValueError:
        raise ValueError('give a time of day, such as "08:00"') from None


def _console_address(url: str) -> str:
    check_url(url, ("http", "https"))
    return url.partition("#")[0].rstrip("/")


TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]


class Route(Section):
    """Some people, and what they are told."""

    to: tuple[str, ...] = Field(default=(), repr=False)
    """Apprise URLs."""
    to_file: ConfigPath | None = None
    """A file of Apprise URLs, one to a line."""
    cameras: tuple[str, ...] = Field(default=("*",), min_length=1)
    """Ids, in which * stands for any characters."""
    zones: tuple[ZoneName, ...] | None = Field(default=None, min_length=1)
    """Only events that start in one of these, or enter it. The default is the whole view."""
    schedule: Schedule | None = None
    """Only events in these hours, such as ["mon-fri 18:00-06:00"]. News of faults waits for them."""
    time_zone: TimeZoneName | None = None
    """Of the schedule, the daily line and the times in notifications. The default is the file's."""
    faults: bool = True
    """Also tell of the cameras' faults and notices, and of a lost broker."""
    daily: TimeOfDay | None = None
    """When to send a line about the cameras' health, such as "08:00". The default is the file's."""

    @model_validator(mode="after")
    def _check_people(self) -> "Route":
        if not (self.to or self.to_file):
            raise ValueError("give Apprise URLs in to, or a file of them in to_file")
        return self

    @property
    def zone(self) -> tzinfo | None:
        """None for this machine's."""
        return ZoneInfo(self.time_zone) if self.time_zone else None

    def urls(self) -> Iterator[tuple[str, str]]:
        """Each URL, after words that say where it stands without showing it."""
        for number, url in enumerate(self.to, 1):
            yield f"URL {number}", url.strip()
        if self.to_file:
            for number, line in enumerate(map(str.strip, read_text(self.to_file).splitlines()), 1):
                if line and not line.startswith("#"):
                    yield f"{self.to_file.name} line {number}", line

    def covers(self, device: str) -> bool:
        return device == RELAY or any(_matches(device, camera) for camera in self.cameras)

    def unmatched(self, devices: Collection[str]) -> list[str]:
        """Those of `cameras` that name none of these."""
        return [name for name in self.cameras if name != "*" and not any(_matches(device, name) for device in devices)]

    def earliest(self, news: News) -> float | None:
        """The Unix time before which this must not be told, or None if it is not for this route."""
        if not self.covers(news.device):
            return None
        if not isinstance(news, Alert):
            return _next_opening(self.schedule, self.zone, int(news.time // 60)) if self.faults else None
        if self.zones and not news.test and _folded(self.zones).isdisjoint(_folded(news.zones)):
            return None
        return 0 if holds(self.schedule, datetime.fromtimestamp(news.time, self.zone)) else None


class RoutesFile(Section):
    """What `farwatch notify` sends to whom."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    mqtt: MqttSettings | None = None
    """The broker, where the command line names none."""
    console: Annotated[str, AfterValidator(_console_address)] | None = None
    """The address at which people reach the console. With it, each alert has a link there."""
    time_zone: TimeZoneName | None = None
    """The default is this machine's."""
    daily: TimeOfDay | None = None
    """When routes that name no time of their own get a line about the cameras' health."""
    routes: dict[str, Route] = Field(default={}, max_length=MAX_ROUTES)
    """By a name of your own, as in [routes.night-guard]."""


def load_routes(path: Path | None, options: Layer, people: Layer) -> RoutesFile:
    """The file under the options that are given, with one more route for `people`, and every route's defaults set."""
    file = RoutesFile()
    if path:
        file = validate(RoutesFile, read_toml(path), str(path), path.absolute().parent)
    given = {key: value for key, value in options.items() if value}
    given["routes"] = file.routes | ({COMMAND_LINE: people} if any(people.values()) else {})
    if not given["routes"]:
        raise InputError("there is nobody to tell: give --to, --to-file, or --routes with a [routes.NAME] table")
    file = validate(
        RoutesFile, {key: getattr(file, key) for key in ("mqtt", "console", *_INHERITED)} | given, "the options"
    )
    routes = {
        name: route.model_copy(update={key: getattr(route, key) or getattr(file, key) for key in _INHERITED})
        for name, route in file.routes.items()
    }
    return file.model_copy(update={"routes": routes})


def _matches(device: str, camera: str) -> bool:
    return fnmatchcase(device.lower(), camera.lower())


def _folded(names: tuple[str, ...]) -> set[str]:
    return {name.casefold() for name in names}


@functools.lru_cache(MAX_ROUTES)
def _next_opening(schedule: tuple[str, ...] | None, zone: tzinfo | None, minute: int) -> float:
    later = (m for m in range(minute, minute + _WEEK_MINUTES) if holds(schedule, datetime.fromtimestamp(60 * m, zone)))
    opening = next(later, minute)
    return 0 if opening == minute else 60 * opening
