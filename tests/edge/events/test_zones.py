from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config import load_config
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.errors import InputError
from farwatch.edge.events.zones import ZoneMap
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline, clock_from
from farwatch.edge.system.clock import WallTime
from farwatch.tools.synthetic.walk import walk
from support.staged import MONDAY_NOON, StagedView

LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
CORNER = [[0, 0], [0.25, 0], [0.25, 0.5], [0, 0.5]]


def sides_with_events(view, **looks):
    view.walk(view.width * 0.1 + 100j, view.width * 0.7 + 100j, **looks)
    return sorted("left" if event.trail.points[0].real < view.width / 2 else "right" for event in view.events)


def sides_watched(size, zones):
    """Through the whole pipeline, since the second look keeps out of these zones. Return the objections too."""
    pipeline = Pipeline(WatchSettings(zones=zones), fps=10, clock=clock_from(MONDAY_NOON), explain=True)
    sides, objections = [], set()
    for index, picture in enumerate(walk(35, range(20, 35), (size[0] // 2, size[1]))):
        step = pipeline.process(Frame(np.hstack([picture, picture]), index / 10))
        sides += ["left" if event.box[0] < size[0] / 2 else "right" for event in step.events if event.type == "start"]
        objections |= {rejection.objection for rejection in step.rejections if rejection.box.x < size[0] / 2}
    return sides, objections


@pytest.mark.parametrize("size", [(400, 200), (1002, 363)])
@pytest.mark.parametrize(("key", "objections"), [("ignore", {"zone"}), ("privacy", set())])
def test_a_zone_covers_the_same_area_at_any_resolution_and_privacy_is_not_even_explained(size, key, objections):
    assert sides_watched(size, {"road": {"polygon": LEFT, key: True}}) == (["right"], objections)


@pytest.mark.parametrize(
    ("rules", "looks", "sides", "objection"),
    [
        ({"sensitivity": 4}, {"logit": -1}, ["left"], None),
        ({"sensitivity": 0.05}, {}, ["right"], "score"),
        ({"min_size_px": 30}, {}, ["right"], "size"),
        ({"min_size_px": 30}, {"size": 40}, ["left", "right"], None),
        ({"max_size_px": 30}, {"size": 40}, ["right"], "size"),
        ({"min_travel_px": 100}, {}, ["right"], "travel"),
        ({"min_travel_px": 100}, {"seconds": 6}, ["left", "right"], None),
        ({"schedule": ["mon 13:00-15:00"], "time_zone": "UTC"}, {}, ["right"], "schedule"),
        ({"schedule": ["mon 13:00-15:00"], "time_zone": "Europe/Oslo"}, {}, ["left", "right"], None),
    ],
)
def test_a_zone_has_its_own_rules(rules, looks, sides, objection):
    view = StagedView(zones={"yard": {"polygon": LEFT, **rules}})
    assert sides_with_events(view, **looks) == sides
    assert objection is None or objection in view.objections


def scheduled(span, **rules):
    return {"polygon": LEFT, "schedule": [span], "time_zone": "UTC", **rules}


@pytest.mark.parametrize("zone", [scheduled("sun"), scheduled("mon", ignore=True)])
def test_a_schedule_gives_way_when_the_clock_is_not_set(zone):
    view = StagedView(zones={"yard": zone})
    view.trusted = False
    assert sides_with_events(view) == ["left", "right"]


@pytest.mark.parametrize(
    ("zone", "sides"),
    [
        (scheduled("mon", ignore=True), ["right"]),
        (scheduled("sun", ignore=True), ["left", "right"]),
        (scheduled("sun", privacy=True), ["right"]),
    ],
)
def test_a_zone_is_ignored_only_in_its_hours_and_private_at_all_hours(zone, sides):
    assert sorted(sides_watched((400, 200), {"work": zone})[0]) == sides


def test_an_event_starts_when_the_ignored_hours_end():
    view = StagedView(zones={"work": scheduled("06:00-12:00", ignore=True)}, start=MONDAY_NOON - timedelta(seconds=3))
    view.walk(100 + 100j, seconds=5)
    assert view.times("start") == [3.0]


@pytest.mark.parametrize(("day", "night"), ["ab", "ba"])
def test_of_a_day_zone_and_a_night_zone_the_one_in_its_hours_rules(day, night):
    zones = {day: scheduled("06:00-18:00"), night: scheduled("18:00-06:00", polygon=LEFT[::-1], sensitivity=0.01)}
    assert sides_with_events(StagedView(zones=zones)) == ["left", "right"]


@pytest.mark.parametrize("rules", [scheduled("sun"), {"min_size_px": 60}, {"max_size_px": 30}])
def test_a_target_that_leaves_the_frame_is_still_in_its_zone_and_as_large(rules):
    view = StagedView(zones={"yard": {"polygon": LEFT, **rules}})
    view.walk(55 + 40j, velocity=-20 - 16j, size=40, seconds=3.4)
    assert view.events == []


SIDE_PX, STEP_PX = 64, 16
SPANS = st.lists(st.integers(0, SIDE_PX // STEP_PX), min_size=2, max_size=2, unique=True).map(sorted)
HOURS = st.lists(st.integers(0, 23), min_size=2, max_size=2, unique=True)
SQUARE_ZONES = st.fixed_dictionaries(
    {
        "across": st.just([0, 4]) | SPANS,
        "down": st.just([0, 4]) | SPANS,
        "hours": st.none() | HOURS,
        "kind": st.sampled_from(["plain", "plain", "plain", "ignore", "privacy"]),
        "sensitivity": st.sampled_from([0.5, 1, 2, 4]),
    }
)


def as_zone(plan):
    left, right = (step * STEP_PX / SIDE_PX for step in plan["across"])
    top, bottom = (step * STEP_PX / SIDE_PX for step in plan["down"])
    return Zone(
        polygon=[[left, top], [right, top], [right, bottom], [left, bottom]],
        ignore=plan["kind"] == "ignore",
        privacy=plan["kind"] == "privacy",
        sensitivity=plan["sensitivity"],
        schedule=plan["hours"] and ["{}:00-{}:00".format(*plan["hours"])],
        time_zone="UTC",
    )


def by_the_manual(plans, column, row, hour):
    """Return the objection and the sensitivity in a square of the view. `hour` is None if the clock is not set."""

    def is_in_hours(plan):
        if plan["hours"] is None:
            return True
        if hour is None:
            return plan["kind"] == "plain"
        start, stop = plan["hours"]
        return start <= hour < stop if start < stop else not stop <= hour < start

    def area(plan):
        return len(range(*plan["across"])) * len(range(*plan["down"]))

    column, row = np.clip([column, row], 0, SIDE_PX // STEP_PX - 1)
    here = [plan for plan in plans if column in range(*plan["across"]) and row in range(*plan["down"])]
    if any(plan["kind"] == "privacy" or (plan["kind"] == "ignore" and is_in_hours(plan)) for plan in here):
        return "zone", 0
    plain = [plan for plan in here if plan["kind"] == "plain"]
    if not plain:
        return None, 1
    smallest = [plan for plan in plain if area(plan) == min(map(area, plain))]
    armed = [plan for plan in smallest if is_in_hours(plan)]
    return (None, armed[-1]["sensitivity"]) if armed else ("schedule", smallest[-1]["sensitivity"])


@given(st.lists(SQUARE_ZONES, max_size=5), st.lists(st.none() | st.integers(0, 23), min_size=1, max_size=3))
def test_the_rules_at_any_place_and_hour_are_those_of_the_manual(plans, hours):
    zone_map = ZoneMap({str(index): as_zone(plan) for index, plan in enumerate(plans)}, SIDE_PX, SIDE_PX, cell_px=4)
    for hour in hours:
        zone_map.set_time(WallTime(MONDAY_NOON.replace(hour=hour or 0), trusted=hour is not None))
        for column, row in [(-1, 1), (0, 0), (1, 2), (2, 1), (3, 3), (2, 4), (4, -1)]:
            point = STEP_PX * complex(column + 0.5, row + 0.5)
            objection, sensitivity = by_the_manual(plans, column, row, hour)
            assert zone_map.objection_at(point) == objection
            assert zone_map.sensitivity_at(np.array([point])) == [sensitivity]
            assert objection == "zone" or zone_map.rules_at(point).sensitivity == sensitivity


def test_the_smallest_zone_rules_but_ignore_wins():
    inner = {"polygon": CORNER, "sensitivity": 2}
    strict = StagedView(zones={"inner": inner, "outer": {"polygon": LEFT, "min_size_px": 99, "sensitivity": 0.01}})
    assert sides_with_events(strict) == ["left", "right"]
    inner = {"polygon": [[0, 0.2], [0.4, 0.2], [0.4, 0.8], [0, 0.8]], "sensitivity": 2}
    assert sides_watched((400, 200), {"inner": inner, "outer": {"polygon": LEFT, "ignore": True}})[0] == ["right"]


def test_an_event_names_every_zone_that_it_passed():
    far_right = [[0.9, 0], [1, 0], [1, 1]]
    zones = {"corner": {"polygon": CORNER}, "left": {"polygon": LEFT}, "right": {"polygon": far_right}}
    view = StagedView(zones=zones)
    view.walk(400 + 100j, velocity=-40)
    assert [*view.events[0].zones] == ["left", "corner"]


TRIANGLE = "polygon = [[0, 0], [1, 0], [1, 1]]\n"


@pytest.mark.parametrize(
    ("table", "key", "cause"),
    [
        ("polygon = [[0, 0], [1, 1]]", "polygon", "at least 3"),
        ("polygon = [[0, 0], [640, 0], [640, 480]]", "polygon", "not pixels"),
        ("polygon = [[0, 0], [0.5, 0.5], [1, 1]]", "polygon", "one line"),
        ("polygon = [[0, 0], [1, 1], [1, 0], [0, 1]]", "polygon", "cross"),
        ("polygon = [[0, 0], [1, nan], [1, 0]]", "polygon", "finite"),
        ("polygon = [[0, 0, 0], [1, 1], [1, 0]]", "polygon", "at most 2"),
        (f"polygon = {[[0, n / 999] for n in range(999)]}", "polygon", "at most 256"),
        ("ignore = true", "polygon", "missing"),
        (TRIANGLE + 'schedule = ["someday"]\ntime_zone = "UTC"', "schedule", "not a day"),
        (TRIANGLE + 'schedule = ["mon 25:00-26:00"]\ntime_zone = "UTC"', "schedule", "not a time"),
        (TRIANGLE + 'schedule = ["mon"]', "", "time_zone"),
        (TRIANGLE + 'time_zone = "../Oslo"', "time_zone", "IANA"),
        (TRIANGLE + "min_size_px = 9\nmax_size_px = 3", "", "max_size_px"),
        (TRIANGLE + "sensitivity = 0", "sensitivity", "0.01"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_zone_names_its_key(tmp_path, table, key, cause):
    (tmp_path / "camera.toml").write_text(f"[zones.gate]\n{table}\n")
    with pytest.raises(InputError, match=f"camera.toml: zones.gate.?{key}.*{cause}"):
        load_config(tmp_path / "camera.toml")


def test_a_polygon_may_repeat_its_first_corner(tmp_path):
    (tmp_path / "camera.toml").write_text("[zones.gate]\npolygon = [[0, 0], [1, 0], [1, 1], [0, 0]]")
    assert len(load_config(tmp_path / "camera.toml").zones["gate"].polygon) == 4
