from datetime import timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.tools.notify.news import Bulletin
from farwatch.tools.notify.wording import Wording
from support import messages

NOW = 1_800_000_000
WORDING = Wording(timezone.utc, "https://console.example.org")


def alert(number=0, **fields):
    return messages.alert(**{"device": f"mast-{number % 7}", "event": f"{number:08x}" * 4, "time": NOW} | fields)


def test_a_late_alert_and_an_unset_clock_are_said():
    title, body = WORDING.single(alert(time=NOW - 720), NOW)
    assert (title, body.splitlines()[1]) == ("Late: Movement at mast-0", "07:48:00 UTC, Fri 15 Jan, late by 12 min")
    assert "clock is not set" in WORDING.single(alert(time_trusted=False), NOW)[1]


def test_a_target_with_no_range_has_a_bearing_and_no_map():
    body = WORDING.single(alert(position={"bearing_deg": 350}), NOW)[1]
    assert ("bearing 350.0° (N)" in body, "openstreetmap" in body) == (True, False)


def test_a_short_digest_keeps_each_alerts_details_and_link():
    blind = Bulletin(device="mast-1", time=NOW, title="mast-1 is blind", text="The reason: covered")
    title, body, count = WORDING.digest([alert(1, zones=["gate"]), blind, alert(2)], NOW, 4096)
    assert (title, count) == ("2 alerts at 2 cameras, and 1 camera report", 3)
    assert body.splitlines()[:3] == [
        "00000001: mast-1, in gate, 08:00:00 UTC, Fri 15 Jan",
        f"https://console.example.org/#/alerts/{'00000001' * 4}",
        "mast-1 is blind. 08:00:00 UTC, Fri 15 Jan. The reason: covered",
    ]


@given(st.integers(2, 150), st.sampled_from([160, 1024]))
def test_digests_keep_to_a_services_limit_and_name_each_event_once(total, most_bytes):
    waiting, bodies = [alert(number) for number in range(total)], ""
    while waiting:
        title, body, count = WORDING.digest(waiting[: most_bytes // 8], NOW, most_bytes)
        assert len((title + body).encode()) <= most_bytes
        waiting, bodies = waiting[count:], f"{bodies}\n{body}"
    words = bodies.replace(":", " ").split()
    assert all(words.count(f"{number:08x}") == 1 for number in range(total))


@given(st.text(), st.text(min_size=1, max_size=128))
def test_no_text_from_a_device_adds_a_line_or_leaves_the_link(zone, event):
    lines = WORDING.single(alert(zones=[zone], event=event), NOW)[1].splitlines()
    assert (len(lines), lines[2].count("/"), " " in lines[2]) == (3, 5, False)


@pytest.mark.parametrize(
    ("fields", "title"),
    [
        ({"label": "person", "position": {"bearing_deg": 91, "range_m": 842}}, "Person at mast-0, 840 m east"),
        ({"label": "boat", "position": {"bearing_deg": 300, "range_m": 2440}}, "Boat at mast-0, 2.4 km north-west"),
        ({"position": {"bearing_deg": 350, "range_m": 41.6}}, "Movement at mast-0, 42 m north"),
        ({"label": "aircraft", "position": {"bearing_deg": 180}}, "Aircraft at mast-0, to the south"),
        ({"label": "vehicle", "news": ["continues"]}, "Vehicle still at mast-0"),
    ],
)
def test_the_title_says_what_and_where(fields, title):
    assert WORDING.single(alert(**fields), NOW)[0] == title


@pytest.mark.parametrize(("height_m", "ending"), [(1.83, "1.8 m tall"), (0.04, "4 cm tall"), (0.002, "(N)")])
def test_nothing_is_said_to_have_no_height(height_m, ending):
    place = {"bearing_deg": 0, "range_m": 9, "height_m": height_m}
    assert WORDING.single(alert(position=place), NOW)[1].splitlines()[2].endswith(ending)


def test_a_tap_opens_the_console_or_else_the_map():
    placed = alert(position={"bearing_deg": 0, "latitude": 1, "longitude": 2})
    assert WORDING.link(placed) == f"https://console.example.org/#/alerts/{placed.event}"
    assert Wording(None, None).link(placed).startswith("https://www.openstreetmap.org/?mlat=1.0")
