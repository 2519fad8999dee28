from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.schedule import parse_span
from farwatch.edge.config.zones import Zone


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
    assert parse_span(text) == ({0, 1, 2}, 8 * 60, 9 * 60)


@pytest.mark.parametrize("text", ["", "8-17", "mon 08:00", "mon,", "mon-", "08:00-08:00", "24:00-01:00", "08:60-09:00"])
def test_a_bad_span_is_refused(text):
    with pytest.raises(ValueError, match=r"is not|starts when"):
        parse_span(text)


@given(st.integers(0, 23), st.integers(1, 23))
def test_a_span_holds_for_its_length_each_week(start, hours):
    span = parse_span(f"sun {start}:00-{(start + hours) % 24}:00")
    assert sum(span.holds(datetime(2026, 6, 1) + timedelta(hours=hour)) for hour in range(7 * 24)) == hours
