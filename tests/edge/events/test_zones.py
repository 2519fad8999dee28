import pytest

from farwatch.edge.config import load_config
from farwatch.edge.errors import InputError
from support.cells import PaintedCells

LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
CORNER = [[0, 0], [0.25, 0], [0.25, 0.5], [0, 0.5]]


def sides_with_events(view, **looks):
    view.walk(view.width * 0.1 + 100j, view.width * 0.7 + 100j, **looks)
    return sorted("left" if event.path.points[0].real < view.width / 2 else "right" for event in view.events)


@pytest.mark.parametrize("size", [(640, 360), (1921, 1083)])
@pytest.mark.parametrize("key", ["ignore", "privacy"])
def test_a_zone_covers_the_same_area_at_any_resolution(size, key):
    assert sides_with_events(PaintedCells(size, zones={"road": {"polygon": LEFT, key: True}})) == ["right"]


@pytest.mark.parametrize(
    ("rules", "looks", "sides", "objection"),
    [
        ({"sensitivity": 4}, {"strength": 0.04}, ["left"], None),
        ({"sensitivity": 0.1}, {}, ["right"], "score"),
        ({"min_size_px": 30}, {}, ["right"], "size"),
        ({"min_size_px": 30}, {"size": 40}, ["left", "right"], None),
        ({"max_size_px": 30}, {"size": 40}, ["right"], "size"),
        ({"min_travel_px": 100}, {}, ["right"], "travel"),
        ({"min_travel_px": 100}, {"seconds": 6}, ["left", "right"], None),
        ({"schedule": ["mon 13:00-15:00"], "time_zone": "UTC"}, {}, ["right"], "schedule"),
        ({"schedule": ["mon 13:00-15:00"], "time_zone": "Europe/Oslo"}, {}, ["left", "right"], None),
        ({"ignore": True}, {}, ["right"], "zone"),
    ],
)
def test_a_zone_has_its_own_rules(rules, looks, sides, objection):
    view = PaintedCells(explain=True, zones={"yard": {"polygon": LEFT, **rules}})
    assert sides_with_events(view, **looks) == sides
    assert objection is None or objection in view.objections


def test_a_privacy_zone_is_not_even_explained():
    view = PaintedCells(explain=True, zones={"neighbour": {"polygon": LEFT, "privacy": True}})
    view.walk(100 + 100j)
    assert not view.objections


def test_a_schedule_gives_way_when_the_clock_is_not_set():
    view = PaintedCells(zones={"yard": {"polygon": LEFT, "schedule": ["sun"], "time_zone": "UTC"}})
    view.trusted = False
    assert sides_with_events(view) == ["left", "right"]


def test_the_smallest_zone_rules_but_ignore_wins():
    inner = {"polygon": CORNER, "sensitivity": 2}
    strict = PaintedCells(zones={"inner": inner, "outer": {"polygon": LEFT, "min_size_px": 99, "sensitivity": 0.01}})
    assert sides_with_events(strict) == ["left", "right"]
    ignored = PaintedCells(zones={"inner": inner, "outer": {"polygon": LEFT, "ignore": True}})
    assert sides_with_events(ignored) == ["right"]


def test_an_event_names_every_zone_that_it_passed():
    far_right = [[0.9, 0], [1, 0], [1, 1]]
    zones = {"corner": {"polygon": CORNER}, "left": {"polygon": LEFT}, "right": {"polygon": far_right}}
    view = PaintedCells(zones=zones)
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
