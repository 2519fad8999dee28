"""Weekly spans of local time, such as "mon-fri 18:00-06:00"."""

import re
from datetime import datetime
from functools import cache, lru_cache
from typing import Annotated, NamedTuple
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_NUMBERS = {spelling: number for number, name in enumerate(_DAY_NAMES) for spelling in (name, name[:3])}
_DAY_MINUTES = 24 * 60
_FORM = re.compile(r"(?P<days>[a-z][a-z, -]*)?(?:(?P<start>\d\d?:\d\d) *- *(?P<stop>\d\d?:\d\d))?")
_time_zones = cache(available_timezones)  # each call walks the disk, and a fleet has many zones


class Span(NamedTuple):
    days: frozenset[int]
    """The days on which it starts; Monday is 0."""
    start_minute: int
    minutes: int

    def holds(self, local: datetime) -> bool:
        """Go by the clock on the wall, so that 06:00 stays 06:00 on the nights when daylight saving changes."""
        minute = local.weekday() * _DAY_MINUTES + local.hour * 60 + local.minute
        return any(
            (minute - day * _DAY_MINUTES - self.start_minute) % (7 * _DAY_MINUTES) < self.minutes for day in self.days
        )


@lru_cache(maxsize=1024)
def parse_span(text: str) -> Span:
    """Read days, hours or both. Hours that stop before they start run into the next day."""
    form = _FORM.fullmatch(" ".join(text.lower().replace("\N{EN DASH}", "-").split()))
    if form is None or not form[0]:
        raise ValueError(f'{text!r} is not like "mon-fri 18:00-06:00", "sat,sun" or "22:00-05:00"')
    days = _parse_days(form["days"]) if form["days"] else frozenset(range(7))
    if not form["start"]:
        return Span(days, 0, _DAY_MINUTES)
    start, stop = _parse_minute(form["start"]), _parse_minute(form["stop"])
    if start in (stop, _DAY_MINUTES):
        raise ValueError(f"{text!r} starts when it stops, or at 24:00; for whole days, give the days alone")
    return Span(days, start, stop - start if stop > start else stop - start + _DAY_MINUTES)


def _checked_span(text: str) -> str:
    parse_span(text)
    return text


def _checked_time_zone(name: str) -> str:
    if name not in _time_zones():
        raise ValueError(f'{name!r} is not a time zone: use an IANA name such as "Europe/Oslo" or "UTC"')
    return name


Schedule = Annotated[tuple[Annotated[str, AfterValidator(_checked_span)], ...], Field(min_length=1, max_length=64)]
TimeZoneName = Annotated[str, AfterValidator(_checked_time_zone)]


def holds(schedule: Schedule | None, local: datetime) -> bool:
    """Without a schedule, every hour counts."""
    return not schedule or any(parse_span(text).holds(local) for text in schedule)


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
