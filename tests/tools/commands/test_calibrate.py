import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from farwatch.edge.config import load_config
from farwatch.edge.config.watch import WatchSettings
from farwatch.tools.calibration import limits
from farwatch.tools.cli import main
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.synthetic.crossing import Crossing
from farwatch.tools.synthetic.walk import walk
from support.video import write_video

FPS, SIZE = 4, (256, 96)


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    for name, value in {"SIZES_PX": (3, 12), "CONTRASTS": (3, 100), "TRIES": 1, "LEAST_FOUND": 1}.items():
        monkeypatch.setattr(limits, name, value)


def pollen(seed, frames, contrast=24):
    """A scene where faint specks drift by, one every few seconds. Its owner does not want to hear of them."""
    random, specks = np.random.default_rng(seed), []
    for second in range(10, frames // FPS, 4):
        start = complex(random.uniform(20, 180), random.uniform(15, 80))
        specks.append(Crossing(6, contrast * random.uniform(0.7, 1), start, start + 40, second, second + 2.5))
    for index, picture in enumerate(walk(frames, (), SIZE)):
        for speck in specks:
            speck.paint(picture, index / FPS)
        yield picture


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("quiet") / "quiet.mkv", walk(70, (), SIZE), FPS)


def farwatch(capsys, *arguments, status=0):
    assert main([*map(str, arguments)]) == status
    return capsys.readouterr()


def test_the_threshold_holds_on_footage_that_it_did_not_see(tmp_path, capsys):
    seen, unseen = (write_video(tmp_path / f"{seed}.mkv", pollen(seed, 280), FPS) for seed in (1, 2))
    target = write_video(tmp_path / "target.mkv", pollen(3, 56, contrast=100), FPS)
    config = tmp_path / "camera.toml"
    config.write_text("")

    def events(video):
        found = json.loads(farwatch(capsys, "scan", video, "--config", config, "--json").out)["events"]
        return sum(event["end"]["level"] == "confirmed" for event in found)

    assert events(unseen) >= 5
    printed = farwatch(capsys, "calibrate", seen, "--config", config, "--false-events", "3/min", "--json")
    result = json.loads(printed.out)
    assert not result["extrapolated"]
    assert result["threshold"] == load_config(config).threshold > result["previous_threshold"]
    assert result["limits"][-1] == {"size_px": 12, "contrast": 100}
    assert result["previous_confirmed_limits"][-1]["contrast"] <= result["confirmed_limits"][-1]["contrast"]
    assert events(unseen) <= 3
    assert events(target) == 1


@pytest.mark.parametrize(
    "before",
    [
        "# The north gate\n[detector]  # by hand\nthreshold = 9  # too many birds\n\n[events]\nlost_s = 3\n",
        "\ufeff# The north gate\r\n[events]\r\nlost_s = 3 # short",
        "detector.threads = 1  # dotted\nevents.lost_s = 3\n",
        "detector = { threshold = 9 }  # inline\nevents = { lost_s = 3 }\n",
    ],
    ids=["table", "windows", "dotted", "inline"],
)
def test_the_config_keeps_its_comments_and_short_footage_is_called_so(tmp_path, capsys, quiet, before):
    config = tmp_path / "camera.toml"
    config.write_bytes(before.encode())
    config.chmod(0o640)
    said = " ".join(farwatch(capsys, "calibrate", quiet, "--config", config, "--false-events", "2/day").out.split())
    assert "too short for a budget of 2/day" in said
    assert "extrapolated" in said
    assert "smallest target still found is" in said
    after, written = config.read_bytes().decode(), load_config(config)
    assert all(line[line.index("#") :] in after for line in before.splitlines() if "#" in line)
    assert (written.detector.threshold, written.events.lost_s) == (WatchSettings().threshold, 3)
    assert (after[0], config.stat().st_mode & 0o777) == (before[0], 0o640)


def test_one_device_of_a_fleet(tmp_path, capsys, quiet):
    fleet, before = tmp_path / "fleet.toml", "[devices.gate]  # north\n[devices.pond]\n"
    fleet.write_text(before)
    command = "calibrate", quiet, "--fleet", fleet, "--device", "gate", "--false-events", "1/s"
    assert "Nothing was written" in farwatch(capsys, *command, "--dry-run").out
    assert fleet.read_text() == before
    threshold = json.loads(farwatch(capsys, *command, "--json").out)["threshold"]
    assert [d.config().detector.threshold for d in load_fleet(fleet).devices.values()] == [threshold, None]
    assert "# north" in fleet.read_text()


@pytest.mark.slow
def test_a_live_camera(tmp_path, capsys):
    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            try:
                for picture in walk(10_000, (), SIZE):
                    jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg + b"\r\n")
                    time.sleep(0.04)
            except ConnectionError:
                pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = tmp_path / "camera.toml"
        config.write_text(f'[source]\nurl = "http://127.0.0.1:{server.server_port}/video"\n')
        try:
            printed = farwatch(
                capsys, "calibrate", "--config", config, "--false-events=2/day", "--seconds=10", "--json"
            )
        finally:
            server.shutdown()
    result = json.loads(printed.out)
    assert 0 < result["seconds"] < 10
    assert result["threshold"] == load_config(config).detector.threshold


def test_footage_with_a_real_target_changes_nothing(tmp_path, capsys):
    video, config = write_video(tmp_path / "walker.mkv", walk()), tmp_path / "camera.toml"
    config.write_text("# kept")
    printed = farwatch(capsys, "calibrate", video, "--config", config, "--false-events", "2/day", status=1)
    assert "first at 0:07" in printed.err
    assert config.read_text() == "# kept"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("VIDEO --false-events often", "--false-events"),
        ("VIDEO", "--false-events"),
        ("--false-events 2/day", "source.url"),
        ("missing.mkv --false-events 2/day", "no such file"),
        ("VIDEO --false-events 2/day --seconds 2", "too short"),
        ("VIDEO --false-events 2/day --seconds nan", "--seconds"),
        ("VIDEO --false-events 2/day --device gate", "--fleet"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, capsys, quiet, arguments, cause):
    config = tmp_path / "camera.toml"
    config.write_text("# kept")
    words = [quiet if word == "VIDEO" else word for word in arguments.split()]
    assert cause in farwatch(capsys, "calibrate", *words, "--config", config, status=2).err.splitlines()[-1]
    assert config.read_text() == "# kept"


def test_a_rate_that_would_have_no_effect_is_refused(tmp_path, capsys, quiet):
    (config := tmp_path / "camera.toml").write_text(f"source.url = '{quiet}'")
    arguments = "calibrate", "--false-events", "2/day", "--config", config, "--fps", "2"
    assert "set source.fps" in farwatch(capsys, *arguments, status=2).err
