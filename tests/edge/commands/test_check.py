import json
import time

import pytest

from farwatch.edge.pipeline import Pipeline
from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually, mosquitto
from support.daemon import write_config
from support.video import write_video


@pytest.fixture
def check(capsys):
    def check(config, *options):
        status = main(["check", "-c", str(config), "--seconds", "0.2", "--json", *options])
        return status, {
            row["check"]: f"{row['result']}: {row['detail']}" for row in json.loads(capsys.readouterr().out)
        }

    return check


def test_a_good_set_up_passes_and_its_test_event_arrives(tmp_path, check):
    video = write_video(tmp_path / "a.mkv", walk(20))
    with mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        status, found = check(write_config(tmp_path, video, broker.url), "--send-test")
        eventually(lambda: heard.payloads("snapshot"))
        heard.catch_up()  # the events come on another connection
    assert status == 0
    assert [found[name][:2] for name in ("config", "camera", "speed", "broker", "test")] == ["ok"] * 5
    assert [(event["type"], event["test"]) for event in heard.json("event")] == [("start", True), ("end", True)]


def test_a_site_is_told_how_far_it_sees_a_person_and_when_its_landmarks_do_not_fit(tmp_path, check):
    video = write_video(tmp_path / "a.mkv", walk(5))
    site = {"latitude": 0, "longitude": 0, "height_m": 12, "fov_deg": 10}
    marks = [{"pixel": [x, 120], "latitude": north, "longitude": 0.009} for x, north in ((140, 1e-4), (180, -1e-4))]
    status, found = check(write_config(tmp_path, video, site=site | {"landmarks": marks}))
    assert found["site"].startswith("ok: heading 90.00°, tilt -0.69°, which fit 2 landmarks to within 0.")
    assert (status, found["site"].partition("; ")[2]) == (0, "a person (1.7 m) is still 10 pixels tall at 310 m")
    marks[0]["pixel"] = [1400, 120]
    status, found = check(write_config(tmp_path, video, site=site | {"landmarks": marks}))
    assert (status, found["site"].endswith("outside this 320x240 frame")) == (1, True)


@pytest.mark.usefixtures("pi")
def test_each_fault_is_named_with_its_fix(tmp_path, check):
    tables = {"source": {"buffers": 20}, "device": {"state_dir": "/dev/shm/farwatch-test"}}
    status, found = check(write_config(tmp_path, "picamera2://0", f"mqtt://me:hunter2@{HOST}:{free_port()}", **tables))
    assert status == 1
    assert found["camera"].startswith("failed: cannot allocate the camera's buffers: lower source.buffers")
    assert found["broker"].startswith("failed: cannot reach")
    assert found["state"].startswith("warning: /dev/shm/farwatch-test is on tmpfs")
    assert "hunter2" not in str(found)


def test_a_board_that_cannot_keep_up_is_told_what_rate_to_set(tmp_path, check, monkeypatch):
    monkeypatch.setattr(Pipeline, "process", lambda *_: time.sleep(0.1))
    video = write_video(tmp_path / "a.mkv", walk(30), fps=30)
    status, found = check(write_config(tmp_path, video, source={"realtime": True}))
    assert (status, "the camera gives 30.0: set source.fps = " in found["speed"]) == (0, True)


def test_a_privacy_zone_with_a_schedule_is_said_to_hold_at_all_hours(tmp_path, check):
    garden = {"polygon": [[0, 0], [0.2, 0], [0, 0.2]], "privacy": True, "schedule": ["sun"], "time_zone": "UTC"}
    status, found = check(write_config(tmp_path, write_video(tmp_path / "a.mkv", walk(5)), zones={"garden": garden}))
    assert status == 0
    assert found["zones"].startswith("warning: 'garden' is a privacy zone, so it holds at all hours")
