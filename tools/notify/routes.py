"""The routes file: which cameras, zones and hours go to which people."""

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
from farwatch.edge.config.schedule import Schedule, TimeZoneName, holds, names_sun, next_start
from farwatch.edge.config.section import ConfigPath, Section
from farwatch.edge.config.site import Location
from farwatch.edge.config.zones import ZoneName
from farwatch.edge.protocol.events import Level
from farwatch.tools.hub.alert import Alert
from farwatch.tools.hub.incidents import DEFAULT_QUIET_S
from farwatch.tools.hub.records import FiledEvent
from farwatch.tools.identify.labels import UNKNOWN, Label
from farwatch.tools.notify.news import RELAY, News

MAX_ROUTES = 256
COMMAND_LINE = "--to"
"""The name of the route that the options make."""

_INHERITED = ("time_zone", "daily")
_WEEK_S = 7 * 86400


def _time_of_day(value: object) -> time:
    try:
        return value if isinstance(value, time) else datetime.strptime(str(value).strip(), "%H:%M").time()
    except ValueError:
        raise ValueError('give a time of day, such as "08:00"') from None


def _web_address(url: str) -> str:
    check_url(url, ("http", "https"))
    return url


def _base_address(url: str) -> str:
    return _web_address(url).partition("#")[0].rstrip("/")


def _check_ignorable(label: Label) -> Label:
    if label == UNKNOWN:
        raise ValueError("unknown cannot be ignored, since it may be anyone")
    return label


TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]
BaseAddress = Annotated[str, AfterValidator(_base_address)]


class Route(Section):
    """Some people or machines, and what they are told."""

    to: tuple[str, ...] = Field(default=(), repr=False)
    """Apprise URLs."""
    to_file: ConfigPath | None = None
    """A file of Apprise URLs, one to a line."""
    webhook: Annotated[str, AfterValidator(_web_address)] | None = Field(default=None, repr=False)
    """A URL to which every alert is posted as JSON."""
    frigate: BaseAddress | None = Field(default=None, repr=False)
    """Frigate's address. Each incident becomes a manual event on its camera of the same name."""
    level: Level = "confirmed"
    """With confirmed, only events that the camera is sure of, or that have a label. With possible, every event."""
    ignore_labels: tuple[Annotated[Label, AfterValidator(_check_ignorable)], ...] = ()
    """Events with these labels are not told."""
    quiet_s: float = Field(default=DEFAULT_QUIET_S, ge=0, le=86400)
    """So long without movement ends an incident. With 0, each event is told."""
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
        if not (self.to or self.to_file or self.webhook or self.frigate):
            raise ValueError("give Apprise URLs in to, a file of them in to_file, a webhook, or frigate")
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

    def takes(self, event: FiledEvent, site: Location | None) -> bool:
        if self.level == "confirmed" and not event.is_certain:
            return False
        is_test = event.record.latest.test
        is_watched = self._watches(event.device, event.zones, is_test) and self._is_in_hours(event.time, site)
        return is_watched and event.label not in self.ignore_labels

    def own_zones(self, zones: tuple[str, ...]) -> tuple[str, ...]:
        """Those of an event's zones that concern this route."""
        wanted = {name.casefold() for name in self.zones or zones}
        return tuple(name for name in zones if name.casefold() in wanted)

    def earliest(self, news: News, site: Location | None = None) -> float | None:
        """The Unix time before which this must not be told, or None if it is not for this route."""
        if isinstance(news, Alert):
            is_watched = self._watches(news.device, news.zones, news.test) and self._is_in_hours(news.time, site)
            return 0 if is_watched and news.label not in self.ignore_labels else None
        if self.faults and self.covers(news.device):
            return self._next_opening(news.time, site)
        return None

    def _watches(self, device: str, zones: tuple[str, ...], is_test: bool) -> bool:
        return self.covers(device) and (is_test or not self.zones or bool(self.own_zones(zones)))

    def _is_in_hours(self, when: float, site: Location | None) -> bool:
        """The sun is the camera's. For one with no site every hour counts: a mistimed alert is better than none."""
        if site is None and names_sun(self.schedule):
            return True
        return holds(self.schedule, datetime.fromtimestamp(when, self.zone), site)

    def _next_opening(self, when: float, site: Location | None) -> float:
        """0 for at once. News of a fault does not wait for the end of a polar day."""
        if not self.schedule or self._is_in_hours(when, site):
            return 0
        start = next_start(self.schedule, datetime.fromtimestamp(when, self.zone), site)
        return start.timestamp() if start and start.timestamp() <= when + _WEEK_S else 0


class RoutesFile(Section):
    """What the hub sends to whom."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    mqtt: MqttSettings | None = None
    """The broker, where the command line names none."""
    console: BaseAddress | None = None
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
