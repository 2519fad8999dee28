import itertools
import types
from datetime import datetime

import pytest

from farwatch.edge.config.device import load_device
from farwatch.edge.daemon import loop
from farwatch.edge.errors import InputError
from farwatch.edge.system.clock import WallClock, WallTime
from farwatch.tools.bench.loopback import MjpegCamera
from farwatch.tools.synthetic.walk import walk
from support.broker import eventually
from support.cameras import jpeg, paced
from support.daemon import running, write_config
from support.fleet import Operator
from support.video import write_video

NIGHTS = {"schedule": ["sunset-sunrise"], "time_zone": "Africa/Nairobi"}
SITE = {"latitude": -1.29, "longitude": 36.82}
NOON, SUNSET, MIDNIGHT = (datetime.fromisoformat(f"2026-06-21T{at}+03:00") for at in ("12:00", "18:35:50", "23:59"))


@pytest.fixture
def wall(monkeypatch):
    wall = types.SimpleNamespace(time=NOON, trusted=True)
    monkeypatch.setattr(WallClock, "at", lambda *_: WallTime(wall.time, wall.trusted))
    monkeypatch.setattr(loop, "_CHORES_EVERY_S", 0.02)
    return wall


@pytest.fixture
def camera():
    pictures = [jpeg(picture) for picture in walk(20, (), (128, 96))]

    def stream():
        camera.viewers += 1
        camera.visits += 1
        try:
            yield from paced(itertools.cycle(pictures), 50)
        finally:
            camera.viewers -= 1

    with MjpegCamera(stream) as camera:
        camera.viewers = camera.visits = 0
        yield camera


def health_in(heard, state):
    return eventually(lambda: next((one for one in heard.json("health")[-1:] if one["state"] == state), None))


def test_the_camera_is_closed_outside_its_hours_and_has_learned_when_they_begin(tmp_path, broker, heard, wall, camera):
    with running(write_config(tmp_path, camera.url, broker.url, source=NIGHTS, site=SITE)):
        asleep = health_in(heard, "asleep")
        wakes_at = datetime.fromisoformat(asleep["asleep_until"].replace("Z", "+00:00"))
        assert 20 < (SUNSET - wakes_at).total_seconds() < 120
        assert (asleep["problems"], asleep["reason"], camera.visits) == ([], None, 0)
        wall.time = wakes_at
        assert "asleep_until" not in health_in(heard, "watching")
        wall.time = NOON.replace(day=22)
        assert health_in(heard, "asleep")["asleep_until"].startswith("2026-06-22T15:3")
        eventually(lambda: camera.viewers == 0)
        wall.trusted = False
        health_in(heard, "watching")
    assert {one["state"] for one in heard.json("health")} == {"asleep", "learning", "watching"}
    assert camera.visits == 2


def test_an_open_event_ends_when_the_camera_goes_to_sleep(tmp_path, broker, heard, wall):
    wall.time = MIDNIGHT
    video = write_video(tmp_path / "walk.mkv", walk(90, range(20, 90)))
    source = NIGHTS | {"realtime": True, "loop": True}
    with running(write_config(tmp_path, video, broker.url, source=source, site=SITE)):
        eventually(lambda: heard.json("event"))
        wall.time = NOON
        health_in(heard, "asleep")
        assert eventually(lambda: [one["reason"] for one in heard.json("event") if one["type"] == "end"]) == [
            "interrupted"
        ]


@pytest.mark.slow
def test_a_sleeping_camera_wakes_to_try_a_config(tmp_path, capsys, broker, heard, wall, camera):
    operator = Operator(tmp_path / "desk", capsys, broker.url)
    fleet = {"public_keys": [operator.public_key], "probation_s": 3}
    with running(write_config(tmp_path, camera.url, broker.url, source=NIGHTS, site=SITE, fleet=fleet)):
        health_in(heard, "asleep")
        assert operator.run("status") == 0
        assert "asleep: until 2026-06-21" in " ".join(operator.out.split())
        wrong = {"source": {"url": "/dev/video250"}}
        assert operator.results("apply", "--timeout", 60, defaults=wrong) == (1, {"cam": "failed"})
        health_in(heard, "asleep")
        assert operator.results("apply", defaults={"events": {"lost_s": 7.0}}) == (0, {"cam": "confirmed"})
        assert health_in(heard, "asleep")["frames"] > 0


@pytest.mark.parametrize(
    ("tables", "cause"),
    [({"source": NIGHTS}, r"source.schedule names the sun"), ({"source": {"schedule": ["mon"]}}, "needs a time_zone")],
)
def test_a_schedule_that_cannot_be_followed_is_refused(tmp_path, tables, cause):
    with pytest.raises(InputError, match=cause):
        load_device(write_config(tmp_path, "rtsp://camera.test", **tables))
