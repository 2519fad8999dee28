"""Turns news into a title and a body."""

import bisect
import itertools
import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from urllib.parse import quote

from farwatch.edge.protocol.events import Position
from farwatch.tools.hub.alert import Alert
from farwatch.tools.hub.history import Snapshot
from farwatch.tools.identify.labels import UNKNOWN
from farwatch.tools.notify.news import News
from farwatch.tools.notify.retouching import retouched
from farwatch.tools.terminal import printable

LATE_S = 60.0
ID_LETTERS = 8

_MOST_LETTERS = 500  # of any one text from a device
_SHARE_OF_LIMIT = 0.9  # the rest is for a picture's caption, and for what Apprise adds
_COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
_MENTION = re.compile(r"@(?=everyone|here|channel|all|room)|<(?=[@!#])")


class Wording:
    def __init__(self, zone: tzinfo | None, console: str | None) -> None:
        self._zone, self._console = zone, console

    def single(self, news: News, now: float) -> tuple[str, str]:
        title = _late(news, now, _title(news))
        if not isinstance(news, Alert):
            return title, _lines(_inert(news.text), self._when(news, now))
        # The id comes early, where a service that cuts texts short keeps it.
        heading = f"{news.device}, {_zones(news)}: event {short_id(news)}"
        return title, _lines(
            heading, self._when(news, now), _why_again(news), _place(news.position), *self._links(news)
        )

    def link(self, news: News) -> str | None:
        """What a tap opens: the alert's page in the console, or else the map."""
        links = self._links(news) if isinstance(news, Alert) else []
        return links[-1] if links else None

    def picture(self, snapshot: Snapshot | None) -> bytes | None:
        return retouched(snapshot, self._zone) if snapshot else None

    def digest(self, batch: Sequence[News], now: float, most_bytes: int) -> tuple[str, str, int]:
        """Also says how many of the batch, from the first, it tells. It gives all the detail that fits."""

        def is_too_long(body: str) -> bool:
            return len((title + body).encode()) > _SHARE_OF_LIMIT * most_bytes

        title = _digest_title(batch, now)
        for links in (True, False):
            if not is_too_long(body := _lines(*(self._entry(news, now, links=links) for news in batch))):
                return title, body, len(batch)
        counts = range(2, len(batch) + 1)
        count = 1 + bisect.bisect(counts, False, key=lambda count: is_too_long(self._list(batch[:count], now)))
        return _digest_title(batch[:count], now), self._list(batch[:count], now), count

    def _entry(self, news: News, now: float, *, links: bool) -> str:
        if not isinstance(news, Alert):
            return f"{_title(news)}. {self._when(news, now)}. {_inert(news.text)}"
        what = "a test" if news.test else news.label * (news.label != UNKNOWN)
        parts = (news.device, what, _zones(news), self._when(news, now), _place(news.position))
        return _lines(f"{short_id(news)}: {', '.join(filter(None, parts))}", *(self._links(news) if links else ()))

    def _list(self, batch: Sequence[News], now: float) -> str:
        """The least that still names each event."""
        ids: dict[str, list[str]] = {}
        for alert in (news for news in batch if isinstance(news, Alert)):
            ids.setdefault(alert.device, []).append(short_id(alert))
        alike = itertools.groupby((news for news in batch if not isinstance(news, Alert)), lambda news: news.text)
        lines = [f"{'; '.join(map(_title, run))}. {_inert(text)}" for text, run in alike]
        lines += [f"{device}: {' '.join(names)}" for device, names in ids.items()]
        return _lines(*lines, f"From {self._when(min(batch, key=lambda news: news.time), now)}")

    def _when(self, news: News, now: float) -> str:
        local = datetime.fromtimestamp(news.time).astimezone(self._zone)
        text = f"{local:%H:%M:%S %Z}, {local:%a} {local.day} {local:%b}"
        if isinstance(news, Alert) and not news.time_trusted:
            text += " or earlier (the camera's clock is not set)"
        return text + (f", late by {duration(now - news.time)}" if now - news.time > LATE_S else "")

    def _links(self, alert: Alert) -> list[str]:
        links = []
        if (place := alert.position) and place.latitude is not None and place.longitude is not None:
            north, east = f"{place.latitude:.6f}", f"{place.longitude:.6f}"
            links.append(f"https://www.openstreetmap.org/?mlat={north}&mlon={east}#map=16/{north}/{east}")
        if self._console:
            links.append(f"{self._console}/#/alerts/{quote(alert.event, safe='')}")
        return links


def short_id(alert: Alert) -> str:
    """Safe in a file's name, too."""
    return re.sub(r"[^\w-]", "_", alert.event[:ID_LETTERS], flags=re.ASCII)


def duration(seconds: float) -> str:
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h" if seconds < 2 * 86400 else f"{seconds / 86400:.0f} days"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _title(news: News) -> str:
    return _inert(news.title)


def _why_again(alert: Alert) -> str:
    if "continues" in alert.news:
        return (
            f"This has gone on for {duration(alert.time - alert.started)}, with {counted(alert.event_count, 'event')}."
        )
    if "zone" in alert.news:
        return "It has reached a new zone."
    return "You have had an alert from this place already." if alert.type == "update" else ""


def _digest_title(batch: Sequence[News], now: float) -> str:
    cameras = [news.device for news in batch if isinstance(news, Alert)]
    if len(batch) == 1:
        return _late(batch[0], now, _title(batch[0]))
    parts = []
    if not cameras:  # a phone may show nothing but the title
        parts += [_title(batch[0]), f"{len(batch) - 1} more"]
    if cameras:
        where = cameras[0] if len(set(cameras)) == 1 else counted(len(set(cameras)), "camera")
        labels = sorted({news.label for news in batch if isinstance(news, Alert)} - {UNKNOWN})
        parts.append(f"{counted(len(cameras), 'alert')} at {where}" + f" ({', '.join(labels)})" * bool(labels))
    if 0 < len(cameras) < len(batch):
        parts.append(counted(len(batch) - len(cameras), "camera report"))
    return _late(max(batch, key=lambda news: news.time), now, ", and ".join(parts))


def _late(news: News, now: float, title: str) -> str:
    return f"Late: {title}" if now - news.time > LATE_S else title


def _zones(alert: Alert) -> str:
    return f"in {_inert(', '.join(alert.zones))}" if alert.zones else "in view"


def _place(place: Position | None) -> str:
    if place is None:
        return ""
    bearing = f"bearing {place.bearing_deg:.1f}° ({_COMPASS[round(place.bearing_deg / 45) % 8]})"
    if place.range_m is None:
        return bearing
    return f"{place.range_m:.0f} m away, {bearing}{_height(place.height_m or 0)}"


def _height(height_m: float) -> str:
    if height_m >= 0.95:
        return f", {height_m:.1f} m tall"
    return f", {100 * height_m:.0f} cm tall" if height_m >= 0.01 else ""


def _inert(text: str) -> str:
    """A device's text must not start a line, which ntfy does at a written \\n, nor call everyone in a chat room."""
    text = printable(text[:_MOST_LETTERS]).replace("\\", "\N{REVERSE SOLIDUS OPERATOR}")
    return _MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
