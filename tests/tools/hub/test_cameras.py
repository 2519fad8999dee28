import contextlib
import json

import pytest

from farwatch.tools.hub.cameras import Cameras
from farwatch.tools.hub.database import Database

NOW = 1_800_000_000


def health(**fields):
    return json.dumps({"state": "watching", "time": NOW, "time_trusted": True} | fields).encode()


@pytest.mark.parametrize(("config", "fresh_s", "stale_s"), [({}, 300, 340), ({"health": {"interval_s": 10}}, 10, 20)])
@pytest.mark.parametrize("clock", [{}, {"time": 5, "time_trusted": False}, {"time": NOW + 10**6}])
def test_retained_health_ages_through_restarts_whatever_the_clock(tmp_path, config, fresh_s, stale_s, clock):
    for now, state in [(NOW, "watching"), (NOW + fresh_s, "watching"), (NOW + stale_s, "stale")]:
        with contextlib.closing(Cameras(Database(tmp_path / "cameras"))) as cameras:
            cameras.hear("cam", "availability", b"online", now, retained=True)
            cameras.hear("cam", "health", health(**clock), now, retained=True)
            cameras.hear(
                "cam", "config/reported", json.dumps({"revision": 0, "config": config}).encode(), now, retained=True
            )
            row = cameras["cam"].row(now)
            assert (row["state"], row["heard"], "fps" in row) == (state, NOW, state == "watching")


def test_a_camera_is_kept_without_the_broker_and_only_news_undoes_forgetting(tmp_path):
    with contextlib.closing(Cameras(Database(tmp_path / "cameras"))) as cameras:
        cameras.hear("cam", "health", health(), NOW, retained=False)
        cameras.hear("cam", "availability", b"offline", NOW, retained=False)
        cameras.forget("cam", NOW)
    with contextlib.closing(Cameras(Database(tmp_path / "cameras"))) as cameras:
        assert [state.row(NOW)["state"] for state in cameras.states.values()] == ["offline"]
        cameras.hear("cam", "health", health(), NOW + 9, retained=True)
        assert cameras["cam"].forgotten
        cameras.hear("cam", "health", health(time=NOW + 8), NOW + 9, retained=True)
        assert not cameras["cam"].forgotten


def test_a_camera_that_drops_pictures_is_not_shown_as_well_for_a_day(tmp_path):
    def after(seconds, **dropped):
        now = NOW + seconds
        cameras.hear("cam", "health", health(time=now, outbox={"dropped": dropped}), now, retained=False)
        row = cameras["cam"].row(now)
        return row["condition"], row["warnings"]

    with contextlib.closing(Cameras(Database(tmp_path / "cameras"))) as cameras:
        assert after(0, picture=0) == after(10, picture=0, update=9) == ("watching", [])
        assert after(20, picture=3) == after(80_000, picture=3) == ("faulty", ["it has dropped 3 pictures"])
        assert after(90_000, picture=3) == ("watching", [])
