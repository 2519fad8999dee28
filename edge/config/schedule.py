"""Weekly spans of local time, such as "mon-fri 18:00-06:00" or "sunset-30m - sunrise".

Times here are those of the clock on the wall, so that 06:00 stays 06:00 on the nights when daylight saving changes.
"""

import bisect
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import Annotated, NamedTuple
from zoneinfo import available_timezones

from astral import Observer, sun
from pydantic import AfterValidator, Field

from farwatch.edge.config.site import Location


class _SunEvent(NamedTuple):
    elevation_deg: float
    """Of the sun's centre. At sunrise its upper edge shows, lifted by the air."""
    is_rising: bool
    typical_minute: int


_SUN_EVENTS = {
    "dawn": _SunEvent(-6.0, True, 5 * 60 + 30),
    "sunrise": _SunEvent(-0.833, True, 6 * 60),
    "sunset": _SunEvent(-0.833, False, 19 * 60),
    "dusk": _SunEvent(-6.0, False, 19 * 60 + 30),
}
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_NUMBERS = {spelling: number for number, name in enumerate(_DAY_NAMES) for spelling in (name, name[:3])}
_DAY_MINUTES = 24 * 60
_LONGEST_OFFSET_MINUTES = 6 * 60
_SEASONAL_SWING_MINUTES = 4 * 60
_LONGEST_TEXT = 200

_CLOCK = r"\d\d?:\d\d"
_OFFSET = rf"{_CLOCK}|\d\d?h(?: ?\d\d?m(?:in)?)?|\d{{1,3}} ?m(?:in)?"
_MOMENT = rf"{_CLOCK}|(?:{'|'.join(_SUN_EVENTS)})(?: ?[+-] ?(?:{_OFFSET}))?"
_FORM = re.compile(rf"(?P<days>[a-z][a-z, -]*?)??(?:(?P<start>{_MOMENT}) ?- ?(?P<stop>{_MOMENT}))?")
_time_zones = cache(available_timezones)  # each call walks the disk, and a fleet has many zones


class Moment(NamedTuple):
    minutes: int
    """After the sun's event, or else after midnight."""
    event: _SunEvent | None = None

    @property
    def typical_minute(self) -> int:
        return self.minutes + (self.event.typical_minute if self.event else 0)

    def on(self, day: date, zone: tzinfo | None, site: Location | None) -> datetime:
        """Without a site the sun keeps typical hours."""
        if self.event is None or site is None:
            return datetime.combine(day, time()) + timedelta(minutes=self.typical_minute)
        instant, happens = _time_of(self.event, day, zone, site.latitude, site.longitude)
        return datetime.fromtimestamp(instant + (60 * self.minutes if happens else 0), zone).replace(tzinfo=None)


class WeeklySpan(NamedTuple):
    days: frozenset[int]
    """The days on which it starts; Monday is 0."""
    start: Moment
    stop: Moment

    @property
    def names_sun(self) -> bool:
        return bool(self.start.event or self.stop.event)

    @property
    def runs_into_next_day(self) -> bool:
        """At midsummer "sunset-22:00" may stop before it starts, and is then empty."""
        is_mixed = bool(self.start.event) != bool(self.stop.event)
        return self.start.typical_minute - self.stop.typical_minute >= (_SEASONAL_SWING_MINUTES if is_mixed else 0)


@lru_cache(maxsize=1024)
def parse_span(text: str) -> WeeklySpan:
    """Read days, hours or both."""
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"an entry has at most {_LONGEST_TEXT} characters")
    form = _FORM.fullmatch(" ".join(text.lower().replace("\N{EN DASH}", "-").split()))
    if form is None or not form[0] or any(name in (form["days"] or "") for name in _SUN_EVENTS):
        raise ValueError(f'{text!r} is not like "mon-fri 18:00-06:00", "sat,sun" or "sunset-30m - sunrise+1h"')
    days = _parse_days(form["days"]) if form["days"] else frozenset(range(7))
    if not form["start"]:
        return WeeklySpan(days, Moment(0), Moment(_DAY_MINUTES))
    start, stop = _parse_moment(form["start"]), _parse_moment(form["stop"])
    if start in (stop, Moment(_DAY_MINUTES)):
        raise ValueError(f"{text!r} starts when it stops, or at 24:00; for whole days, give the days alone")
    return WeeklySpan(days, start, stop)


def _checked_span(text: str) -> str:
    parse_span(text)
    return text


def _checked_time_zone(name: str) -> str:
    if name not in _time_zones():
        raise ValueError(f'{name!r} is not a time zone: use an IANA name such as "Europe/Oslo" or "UTC"')
    return name


Schedule = Annotated[tuple[Annotated[str, AfterValidator(_checked_span)], ...], Field(min_length=1, max_length=64)]
TimeZoneName = Annotated[str, AfterValidator(_checked_time_zone)]


def check_has_time_zone(schedule: Schedule | None, time_zone: str | None) -> None:
    if schedule and not time_zone:
        raise ValueError('schedule needs a time_zone, such as "Europe/Oslo" or "UTC"')


def names_sun(schedule: Schedule | None) -> bool:
    return any(parse_span(text).names_sun for text in schedule or ())


def holds(schedule: Schedule | None, local: datetime, site: Location | None = None) -> bool:
    """Without a schedule, every hour counts."""
    if not schedule:
        return True
    now = local.replace(tzinfo=None)
    days = (now.date() + timedelta(days=number) for number in range(-2, 2))  # the sun may set after midnight
    return any(start <= now < stop for day in days for start, stop in _hours_of(schedule, day, local.tzinfo, site))


def next_start(schedule: Schedule, local: datetime, site: Location | None = None) -> datetime | None:
    """When one of the spans next begins. None if none does within a year."""
    now, starts = local.replace(tzinfo=None), list[datetime]()
    for number in range(-1, 368):
        day = now.date() + timedelta(days=number)
        if starts and day > min(starts).date() + timedelta(days=1):
            break
        starts += [start for start, _ in _hours_of(schedule, day, local.tzinfo, site) if start > now]
    return min(starts).replace(tzinfo=local.tzinfo) if starts else None


def _hours_of(
    schedule: Schedule, day: date, zone: tzinfo | None, site: Location | None
) -> Iterator[tuple[datetime, datetime]]:
    for span in map(parse_span, schedule):
        if day.weekday() in span.days:
            last_day = day + timedelta(days=span.runs_into_next_day)
            start, stop = span.start.on(day, zone, site), span.stop.on(last_day, zone, site)
            if start < stop:
                yield start, stop


@lru_cache(maxsize=2048)
def _time_of(event: _SunEvent, day: date, zone: tzinfo | None, latitude: float, longitude: float) -> tuple[int, bool]:
    """The Unix time of the event, and whether it happens.

    A sun that stays up is taken to set and rise at once at its lowest, and one that stays down at its highest. So in
    a polar day "sunrise-sunset" always holds, and in a polar night "sunset-sunrise" does.
    """
    observer = Observer(latitude, longitude)
    zone_lead = (
        datetime.combine(day, time(12), timezone.utc).timestamp() - datetime.combine(day, time(12), zone).timestamp()
    )
    day += timedelta(days=round(longitude / 360 - zone_lead / 86400))  # as on the far side of the date line
    noon = int(sun.noon(observer, day).timestamp())
    other_noon = int(sun.noon(observer, day + timedelta(days=-1 if event.is_rising else 1)).timestamp())
    midnight_to_noon = range((noon + other_noon) // 2, noon, 1 if event.is_rising else -1)

    def is_above(instant: int) -> bool:
        when = datetime.fromtimestamp(instant, timezone.utc)
        return sun.elevation(observer, when, with_refraction=False) > event.elevation_deg

    if is_above(midnight_to_noon.start):
        return midnight_to_noon.start, False
    if not is_above(noon):
        return noon, False
    return midnight_to_noon[
        bisect.bisect_left(midnight_to_noon, True, hi=len(midnight_to_noon) - 1, key=is_above)
    ], True


def _parse_moment(text: str) -> Moment:
    if text[0].isdigit():
        return Moment(_parse_minute(text))
    name, *offset = re.split(r" ?([+-]) ?", text)
    if not offset:
        return Moment(0, _SUN_EVENTS[name])
    sign, length = offset
    in_units = sum(int(count) * (60 if unit == "h" else 1) for count, unit in re.findall(r"(\d+) ?([hm])", length))
    minutes = _parse_minute(length) if ":" in length else in_units
    if minutes > _LONGEST_OFFSET_MINUTES:
        raise ValueError(f"{text} is too far from {name}: the limit is {_LONGEST_OFFSET_MINUTES // 60} hours")
    return Moment(minutes if sign == "+" else -minutes, _SUN_EVENTS[name])


def _parse_days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for part in text.split(","):
        first, dash, last = part.partition("-")
        start, stop = _parse_day(first), _parse_day(last if dash else first)
        days.update((start + offset) % 7 for offset in range((stop - start) % 7 + 1))
    return frozenset(days)


def _parse_day(text: str) -> int:
    if text.strip() not in _DAY_NUMBERS:
        raise ValueError(f"{text.strip()!r} is not a day: use mon, tue, wed, thu, fri, sat or sun")
    return _DAY_NUMBERS[text.strip()]


def _parse_minute(text: str) -> int:
    hour, minute = map(int, text.split(":"))
    if minute > 59 or hour * 60 + minute > _DAY_MINUTES:
        raise ValueError(f"{text} is not a time of day")
    return hour * 60 + minute
