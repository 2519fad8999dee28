"""What is told, by the events' own times. No broker is needed."""

import itertools
from datetime import datetime, timezone
from pathlib import Path

import pytest

from farwatch.edge.protocol.events import MarkedEvent
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.history import History
from farwatch.tools.hub.incidents import Incidents
from support.messages import event

START = 1_800_000_000
SIDE = 1000


class Scene:
    """Places are in shares of the view, and times in seconds."""

    def __init__(self, quiet_s=120, path=Path(":memory:")):
        self.database = Database(path, durable=False)
        self.history, self.incidents = History(self.database), Incidents(self.database, "route", quiet_s)
        self.alerts, self._seq, self._paths = [], itertools.count(1), {}

    def see(self, name, at_s, x=0.5, y=0.5, *, kind=None, label=None, heard_s=None, device="cam", **fields):
        kind = kind or ("update" if name in self._paths else "start")
        path = self._paths.setdefault(name, [])
        path.append((round(x * SIDE), round(y * SIDE)))
        fields |= {"box": (*path[-1], 10, 10), "path": path[-32:], "frame_size": (SIDE, SIDE), "seq": next(self._seq)}
        message = event(kind, device=device, event=name, time=datetime.fromtimestamp(START + at_s, timezone.utc))
        now = START + (at_s if heard_s is None else heard_s)
        self.wait_until(now - START)
        filed = self.history.add_event(MarkedEvent.model_validate(message.model_dump() | fields), now)
        filed = (label and self.history.set_label(device, name, label)) or filed
        self.alerts += self.incidents.add(filed, now)
        return filed

    def wait_until(self, at_s):
        self.alerts += self.incidents.end_quiet(START + at_s)

    def drive(self, name, at_s, **fields):
        """A car, along a road near the top."""
        for step in range(5):
            self.see(name, at_s + step, step / 4, 0.2, **fields)

    @property
    def told(self):
        return [(alert.event, *alert.news) for alert in self.alerts if alert.news]

    @property
    def types(self):
        return [alert.type for alert in self.alerts]


def test_a_walker_in_pieces_is_told_once_however_far_they_go():
    scene = Scene()
    for piece in "abc":
        scene.see(piece, 0, 0.05)
    for step in range(1, 90):
        scene.see("b" if step < 40 else f"later-{step // 10}", 2 * step, 0.05 + step / 100)
    scene.wait_until(178 + 119)
    assert (scene.told, "end" in scene.types) == ([("a", "new")], False)
    scene.wait_until(178 + 120)
    last = scene.alerts[-1]
    assert (last.type, last.started, last.time) == ("end", START, START + 178)
    assert last.events == ("a", "b", "c", *(f"later-{number}" for number in range(4, 9)))
    assert len({alert.incident for alert in scene.alerts}) == 1
    assert len({alert.id for alert in scene.alerts}) == len(scene.alerts) == 9


def test_a_quiet_spell_or_another_part_of_the_view_is_a_new_incident():
    scene = Scene()
    for name, at_s, x in [("a", 0, 0.2), ("near", 100, 0.3), ("far", 101, 0.8), ("soon", 219, 0.3), ("late", 340, 0.3)]:
        scene.see(name, at_s, x)
    assert scene.told == [("a", "new"), ("far", "new"), ("late", "new")]


def test_a_person_a_vehicle_and_a_new_zone_are_news_once_each():
    scene = Scene()
    scene.see("a", 0, zones=["field"])
    scene.see("deer", 1, label="animal", zones=["field"])
    scene.see("a", 2, label="person")
    scene.see("b", 3, label="person")
    scene.see("car", 4, label="vehicle")
    scene.see("b", 5, zones=["yard"])
    scene.see("a", 6, zones=["Yard"])
    assert scene.told == [("a", "new"), ("a", "label"), ("car", "label"), ("b", "zone")]
    assert [alert.label for alert in scene.alerts if alert.news] == ["unknown", "person", "vehicle", "person"]


def test_a_busy_road_is_told_every_quarter_of_an_hour_and_hides_nobody():
    scene = Scene()
    for at_s in range(0, 1900, 20):
        scene.drive(f"car-{at_s}", at_s, label="vehicle")
        if at_s in (300, 600):
            scene.see(f"person-{at_s}", at_s + 9, 0.5, 0.2, label="person")
        if at_s == 1200:
            scene.see("in-the-field", at_s + 9, 0.5, 0.5)
    assert scene.told == [
        ("car-0", "new"),
        ("person-300", "label"),
        ("person-600", "label"),
        ("in-the-field", "new"),
        ("car-1520", "continues"),
    ]


@pytest.mark.parametrize("steps_in_a_piece", [100, 2])
def test_someone_who_leaves_a_busy_road_is_told(steps_in_a_piece):
    scene = Scene()
    for step in range(20):
        scene.drive(f"car-{step}", 10 * step)
        scene.see(f"walker-{step // steps_in_a_piece}", 10 * step + 6, 0.5, 0.2 + step / 50)
        if len(scene.told) > 1:
            break
    (name, reason) = scene.told[1]
    assert (name.startswith("walker"), reason, scene.alerts[-1].type) == (True, "new", "start")
    assert 10 <= step <= 12  # about a fifth of the view from the road


def test_an_event_that_a_route_no_longer_takes_hides_nobody():
    scene = Scene()
    scene.incidents.withdraw(scene.see("deer", 0))
    scene.see("who", 5)
    assert scene.told == [("deer", "new"), ("who", "new")]


def test_an_unknown_is_told_once_those_that_were_told_in_its_place_prove_to_be_ignored():
    scene = Scene()
    deer, elk = scene.see("deer", 0), scene.see("elk", 1)
    scene.see("who", 2)
    scene.incidents.withdraw(elk)
    scene.see("who", 3)
    assert scene.told == [("deer", "new")]
    scene.incidents.withdraw(deer)
    scene.see("who", 4)
    scene.see("who", 5)
    assert scene.told == [("deer", "new"), ("who", "new")]


def test_possible_events_do_not_prolong_an_incident_or_hide_a_confirmed_one():
    scene = Scene()
    for at_s in range(0, 200, 50):
        scene.see(f"leaf-{at_s}", at_s, level="possible")
    scene.see("leaf-150", 160, level="confirmed")
    scene.see("walker", 400, level="possible")
    scene.see("intruder", 410)
    assert scene.told == [("leaf-0", "new"), ("leaf-150", "new"), ("walker", "new"), ("intruder", "confirmed")]


@pytest.mark.parametrize(("longitude", "incidents"), [(-179.9996, 1), (179.99, 2), (None, 2)])
def test_cameras_share_an_incident_where_their_sites_put_it_together(longitude, incidents):
    scene, place = Scene(), {"bearing_deg": 0, "range_m": 500, "latitude": 10}
    for step in range(4):
        scene.see(f"a{step}", step, 0.1, device="east", position=place | {"longitude": 179.9999})
        scene.see(f"b{step}", step, 0.9, device="west", position=place | {"longitude": longitude})
    scene.wait_until(999)
    assert len(scene.told) == scene.types.count("end") == incidents
    assert next(alert.device for alert in scene.alerts if alert.type == "end") == "east"


def test_a_backlog_is_divided_by_the_cameras_own_times():
    scene = Scene()
    for at_s in (0, 60, 3600, 3660):
        scene.see(f"e{at_s}", at_s, heard_s=9000)
    assert scene.types == ["start", "update", "end", "start", "update"]


def test_a_late_message_is_told_only_if_it_has_news():
    scene = Scene()
    scene.see("a", 0)
    scene.see("a", 200)
    assert scene.types == ["start", "end"]
    scene.see("a", 300, kind="end", zones=["yard"])
    assert (scene.told[1:], scene.alerts[-1].type) == ([("a", "zone")], "start")
    assert scene.alerts[-1].incident != scene.alerts[0].incident


def test_with_no_quiet_each_event_is_told_once_and_ends_by_itself():
    scene = Scene(quiet_s=0)
    scene.see("a", 0)
    scene.see("b", 0)
    scene.see("a", 1, label="person", zones=["yard"])
    scene.see("a", 2, kind="end")
    scene.see("a", 1.5)
    assert (scene.told, scene.types) == ([("a", "new"), ("b", "new")], ["start", "start", "update", "end"])


def test_a_test_event_is_always_told_and_hides_nothing():
    scene = Scene()
    for name in ("test-1", "real", "test-2"):
        scene.see(name, 0, test=name != "real")
    assert len(scene.told) == 3


def test_an_incident_outlasts_a_restart(tmp_path):
    first = Scene(path=tmp_path / "history")
    first.see("a", 0)
    first.database.close()
    second = Scene(path=tmp_path / "history")
    second.see("b", 60)
    assert [(alert.incident, alert.news, alert.events) for alert in second.alerts] == [
        (first.alerts[0].incident, (), ("a", "b"))
    ]
