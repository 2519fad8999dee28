import numpy as np
import pytest

from farwatch.edge.config import load_config
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.synthetic.walk import walk
from support.staged import StagedView

LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
CORNER = [[0, 0], [0.25, 0], [0.25, 0.5], [0, 0.5]]


def sides_with_events(view, **looks):
    view.walk(view.width * 0.1 + 100j, view.width * 0.7 + 100j, **looks)
    return sorted("left" if event.route.points[0].real < view.width / 2 else "right" for event in view.events)


def sides_watched(size, zones):
    """Through the whole pipeline, since the second look keeps out of these zones. Return the objections too."""
    pipeline, sides, objections = Pipeline(WatchSettings(zones=zones), fps=10, explain=True), [], set()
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


def test_a_schedule_gives_way_when_the_clock_is_not_set():
    view = StagedView(zones={"yard": {"polygon": LEFT, "schedule": ["sun"], "time_zone": "UTC"}})
    view.trusted = False
    assert sides_with_events(view) == ["left", "right"]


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
