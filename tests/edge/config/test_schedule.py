from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from astral import Observer, sun
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.loading import validate
from farwatch.edge.config.schedule import Moment, holds, next_start, parse_span
from farwatch.edge.config.site import Location
from farwatch.edge.config.tables import Config
from farwatch.edge.config.zones import Zone
from farwatch.edge.errors import InputError


def is_armed(schedule, utc):
    zone = Zone(polygon=[[0, 0], [1, 0], [1, 1]], schedule=[schedule], time_zone="Europe/Oslo")
    return zone.is_in_hours(datetime.fromisoformat(f"{utc}+00:00"))


@pytest.mark.parametrize(
    ("schedule", "utc", "armed"),
    [
        ("mon-fri 18:00-06:00", "2026-06-05T15:59", False),  # Friday 17:59 in Oslo
        ("mon-fri 18:00-06:00", "2026-06-05T16:00", True),
        ("mon-fri 18:00-06:00", "2026-06-06T03:59", True),  # Friday's night runs into Saturday
        ("mon-fri 18:00-06:00", "2026-06-06T04:00", False),
        ("mon-fri 18:00-06:00", "2026-06-08T01:00", False),  # and Sunday's is not watched
        ("sun 22:00-02:00", "2026-06-07T23:00", True),  # over the end of the week
        ("fri-mon", "2026-06-07T12:00", True),
        ("fri-mon", "2026-06-09T12:00", False),
        ("22:00-06:00", "2026-03-29T03:59", True),  # the night when the clocks go forward
        ("22:00-06:00", "2026-03-29T04:00", False),
        ("22:00-06:00", "2026-10-25T04:59", True),  # and back
        ("22:00-06:00", "2026-10-25T05:00", False),
        ("02:00-03:00", "2026-10-25T00:30", True),  # an hour that comes twice
        ("02:00-03:00", "2026-10-25T01:30", True),
        ("18:00-24:00", "2026-06-05T21:59", True),
    ],
)
def test_schedules_follow_the_clock_on_the_wall(schedule, utc, armed):
    assert is_armed(schedule, utc) is armed


@pytest.mark.parametrize(
    "text", ["Mon-Wed 8:00-17:00", " monday - wednesday  08:00 \N{EN DASH} 17:00", "mon, tue,wed 8:00-17:00"]
)
def test_spellings_of_one_span(text):
    assert parse_span(text) == ({0, 1, 2}, Moment(8 * 60), Moment(17 * 60))


@pytest.mark.parametrize("text", ["", "8-17", "mon 08:00", "mon,", "mon-", "08:00-08:00", "24:00-01:00", "08:60-09:00"])
def test_a_bad_span_is_refused(text):
    with pytest.raises(ValueError, match=r"is not|starts when"):
        parse_span(text)


@given(st.integers(0, 23), st.integers(1, 23))
def test_a_span_holds_for_its_length_each_week(start, hours):
    schedule = [f"sun {start}:00-{(start + hours) % 24}:00"]
    assert sum(holds(schedule, datetime(2026, 6, 1) + timedelta(hours=hour)) for hour in range(7 * 24)) == hours


PLACES = {
    "Europe/Oslo": Location(latitude=59.91, longitude=10.75),
    "Africa/Nairobi": Location(latitude=-1.29, longitude=36.82),
    "Pacific/Kiritimati": Location(latitude=1.87, longitude=-157.4),  # its clocks are a day ahead of its longitude
    "Arctic/Longyearbyen": Location(latitude=78.22, longitude=15.65),
    "Antarctica/McMurdo": Location(latitude=-77.85, longitude=166.67),
}


def local(place, text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(place))


def hours_held(text, place, day):
    quarters = (local(place, day) + timedelta(minutes=15 * number) for number in range(96))
    return sum(holds([text], when, PLACES[place]) for when in quarters) / 4


@pytest.mark.parametrize("place", list(PLACES)[:3])
@pytest.mark.parametrize("day", ["2026-03-29", "2026-08-01", "2026-12-21"])
@pytest.mark.parametrize(
    ("name", "stop"), [("dawn", "12:00"), ("sunrise", "12:00"), ("sunset", "03:00"), ("dusk", "03:00")]
)
def test_the_sun_s_times_agree_with_the_library_s_own_formula(place, day, name, stop):
    site, midnight = PLACES[place], local(place, day)
    expected = getattr(sun, name)(Observer(site.latitude, site.longitude), midnight.date(), tzinfo=midnight.tzinfo)
    start = next_start([f"{name}+1h15m - {stop}"], expected - timedelta(hours=1), site)
    assert abs(start - timedelta(minutes=75) - expected) < timedelta(minutes=1.5)


@pytest.mark.parametrize(
    ("text", "place", "day", "hours"),
    [
        ("sunrise-sunset", "Europe/Oslo", "2026-06-21", 18.75),
        ("sunset-sunrise", "Europe/Oslo", "2026-12-21", 18),
        ("sunset-30m-sunrise+30m", "Africa/Nairobi", "2026-06-21", 13),
        ("sunset-22:00", "Europe/Oslo", "2026-06-21", 0),  # the sun sets at 22:44
        ("sunset-17:00", "Europe/Oslo", "2026-12-21", 1.75),
        ("07:00-sunrise", "Europe/Oslo", "2026-06-21", 0),
        ("22:00-sunrise", "Africa/Nairobi", "2026-06-21", 8.5),
        ("sunrise-02:00", "Africa/Nairobi", "2026-06-21", 19.5),
        ("sun sunset-sunrise", "Africa/Nairobi", "2026-06-22", 6.5),  # Monday morning
        ("sunrise-sunset", "Arctic/Longyearbyen", "2026-06-21", 24),
        ("sunset-1h - sunrise+1h", "Arctic/Longyearbyen", "2026-06-21", 0),
        ("sunset+1h - sunrise-1h", "Arctic/Longyearbyen", "2026-12-21", 24),
        ("dawn-dusk", "Arctic/Longyearbyen", "2026-12-21", 0),
        ("dusk-dawn", "Antarctica/McMurdo", "2026-06-21", 24),
    ],
)
def test_spans_that_name_the_sun(text, place, day, hours):
    assert hours_held(text, place, day) == pytest.approx(hours, abs=0.25 if hours % 24 else 0)


@given(st.floats(-90, 90), st.floats(-180, 180), st.sampled_from(list(PLACES)), st.integers(0, 366 * 24 * 60))
def test_anywhere_and_at_any_time_it_is_either_day_or_night(latitude, longitude, place, minutes):
    site = Location(latitude=latitude, longitude=longitude)
    when = local(place, "2026-01-01") + timedelta(minutes=minutes)
    is_day = holds(["sunrise-sunset"], when, site)
    assert is_day != holds(["sunset-sunrise"], when, site)
    elevation = sun.elevation(Observer(latitude, longitude), when, with_refraction=False)
    assert is_day == (elevation > -0.833) or abs(elevation + 0.833) < 0.5


def test_the_next_night_may_be_months_away():
    place = "Arctic/Longyearbyen"
    start = next_start(["sunset-sunrise"], local(place, "2026-05-01"), PLACES[place])
    assert (start.month, start.day) in [(8, 24), (8, 25), (8, 26)]
    assert next_start(["sunset-16:00"], local("Africa/Nairobi", "2026-05-01"), PLACES["Africa/Nairobi"]) is None


@pytest.mark.parametrize("text", ["Sunset - 1h 30min - DAWN", "sunset-90m-dawn", "sunset-01:30 \N{EN DASH} dawn+0m"])
def test_spellings_of_an_offset(text):
    assert parse_span(text) == parse_span("sunset-1h30m-dawn")
    assert parse_span(text).start.minutes == -90


@pytest.mark.parametrize("text", ["sunset", "mon dusk", "sunset+7h-dawn", "sunset+30-dawn", "dawn-dawn", "mon," * 99])
def test_a_bad_span_of_the_sun_is_refused(text):
    with pytest.raises(ValueError, match=r"is not like|starts when|limit is 6 hours|at most 200"):
        parse_span(text)


def test_the_sun_needs_a_site():
    zone = {"polygon": [[0, 0], [1, 0], [1, 1]], "schedule": ["dusk-dawn"], "time_zone": "UTC"}
    with pytest.raises(InputError, match=r"zones.gate.schedule names the sun, so it needs a \[site\]"):
        validate(Config, {"zones": {"gate": zone}}, "a.toml")
    config = validate(Config, {"zones": {"gate": zone}, "site": {"latitude": 1, "longitude": 2}}, "a.toml")
    assert config.model_dump()["site"] == {"latitude": 1, "longitude": 2}
    with pytest.raises(InputError, match=r"a.toml: site.fov_deg is missing"):
        validate(Config, {"site": {"latitude": 1, "longitude": 2, "height_m": 3}}, "a.toml")
