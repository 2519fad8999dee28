"""That the benchmark runs and adds up. Its targets are for an idle machine, so no test checks them."""

import json
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from farwatch.tools.bench import ntfy, timing
from farwatch.tools.bench.report import against
from farwatch.tools.bench.timing import Entrant, race
from farwatch.tools.cli import main
from farwatch.tools.parity.table import KERNELS
from farwatch.tools.synthetic import integer_scene
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.walk import walk
from support import needs
from support.video import write_video

SMALL = ["--size", "320x240", "--rounds", "2", "--profile", "far"]


def results(capsys, *suites):
    assert main(["bench", *suites, *SMALL, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    return [{row["what"]: row for row in report[suite]} for suite in suites]


def figures(capsys, command):
    assert main(["bench", *command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_ratios_come_from_the_times_of_the_same_run(capsys, monkeypatch):
    """On a clock that only the entrants move, by known amounts."""
    now_ms = [0]

    def costing(*milliseconds):
        costs = iter([900] * 3 + list(milliseconds))  # the first three are the warm-up
        return lambda frames, *_, **__: Entrant(frames, lambda _: now_ms.append(now_ms[-1] + next(costs)))

    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: now_ms[-1] / 1000))
    monkeypatch.setattr(timing, "frame_copy", costing(2, 2, 2))
    monkeypatch.setattr(timing, "running_average", costing(30, 30, 30))
    monkeypatch.setattr(timing, "mog2", costing(100, 5000, 90))
    monkeypatch.setattr(timing, "detector", costing(7, 8, 70))
    report = figures(capsys, "speed --size 64x64 --rounds 3 --profile flicker")
    row = next(row for row in report["speed"] if row["what"] == "flicker")
    assert (row["ms"], row["frame copies"], row["times as fast as MOG2"]) == pytest.approx((8, 4, 12.5))


def test_the_timed_suites_run_and_set_no_target_for_another_size(capsys):
    speed, threads, scaling = results(capsys, "speed", "threads", "scaling")
    assert speed["far"]["met"] is None
    assert threads["far"]["same bits"]
    assert {"0.0768 MP", "0.307 MP"} < scaling["far"].keys()


def test_the_headline_is_the_whole_pipeline_on_frames_as_cameras_give_them(capsys):
    assert next(iter(results(capsys, "speed")[0])) == "far, from raw frame to events"
    frame = timing.scene_frames((128, 64))[0]
    assert (frame.limited_range, frame.pixels.flags.c_contiguous) == (True, False)
    assert np.abs(frame.grey().astype(int) - Desert(128, 64, walker_frames=range(1, 11)).frame(1).pixels).max() <= 1


def test_footage_is_split_by_stage_at_any_rate(capsys, tmp_path):
    for index, frame in enumerate(Desert(160, 120).frames(64)):
        cv2.imwrite(str(tmp_path / f"{index:03}.png"), frame.bgr())
    (every,) = figures(capsys, f"{tmp_path} --fps 10")
    slower, _, median, _ = figures(capsys, f"--rate 5 {tmp_path} {tmp_path} --fps 10")
    assert (every["frames"], slower["frames"], median["input"]) == (64 - 16, 32 - 16, "median")
    stages = [every[stage] for stage in ("detector", "sight", "second look", "tracks", "other")]
    assert min(*stages, every["decoding"], every["pictures"]) > 0
    assert every["times as fast as MOG2"] == pytest.approx(every["MOG2"] / sum(stages))
    assert main(["bench", str(tmp_path), "--fps", "10", "--seconds", "1"]) == 2
    assert "too short" in capsys.readouterr().err


def test_scan_is_timed_beside_the_decoder(capsys, tmp_path):
    video = write_video(tmp_path / "a.mp4", walk(12), 10, "libx264", "yuv420p")
    wall, cpu = figures(capsys, f"scan {video} --rounds 3")  # a garbage collection can outweigh one
    assert (wall["clock"], 0 < cpu["FFmpeg, ms"] < cpu["scan, ms"]) == ("wall", True)


def test_entrants_take_turns_after_their_own_warm_up():
    frames, calls = list(integer_scene.frames(3)), []
    race(
        {"a": Entrant(frames, lambda _: calls.append("a"), 3), "b": Entrant(frames, lambda _: calls.append("b"), 1)},
        2,
        "",
    )
    assert "".join(calls) == "aaababab"


def test_a_missed_target_is_reported_as_missed():
    assert [against(9.9, least=10)["met"], against(10, least=10)["met"], against(1.4, most=1.3)["met"]] == [0, 1, 0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_and_every_kernel_are_measured(capsys):
    memory, kernels = results(capsys, "memory", "kernels")
    assert memory["far"]["MB after 40"] > 50
    assert list(kernels) == list(KERNELS)


@pytest.mark.slow
def test_a_walker_is_the_one_event_in_a_desert(capsys):
    (row,) = figures(capsys, "full-size --frames 300 --size 1920x1080")
    assert (row["false events"], row["events on the walker"]) == (0, 1)


@pytest.mark.slow
def test_the_event_stage_is_timed_on_the_loads_that_its_scenes_claim(capsys):
    rows = figures(capsys, "event-cost --size 1024x810")
    assert [(row["chips firing"], row["events"]) for row in rows] == [(0, 0), (1, 12), (1, 12), (1, 0)]


@pytest.mark.slow
def test_the_footprint_is_of_a_daemon_that_sends_events(capsys):
    needs.program("mosquitto", "apt-get install mosquitto")
    (row,) = figures(capsys, "footprint --size 640x480 --events 1")
    assert (row["peak MB"] > 50, row["median ms"] > 0) == (True, True)


@pytest.mark.slow
def test_more_devices_confirm_than_fit_a_brokers_queue(capsys):
    needs.program("mosquitto", "apt-get install mosquitto")
    assert [row["confirmed"] for row in figures(capsys, "fleet 400")] == [400]


@pytest.mark.slow
def test_the_relay_is_timed_with_its_pictures(capsys):
    needs.program("ntfy", ntfy.INSTALL)
    main(["bench", "notify", "--cameras", "2", "--json"])
    assert all(row["figure"] > 0 for row in json.loads(capsys.readouterr().out) if row["target"])


def test_help_shows_every_measurement(capsys):
    assert main(["bench", "--help"]) == 0
    intro, _, commands = capsys.readouterr().out.partition("Commands:")
    assert {"soak", "footprint", "event-cost", "full-size", "fleet"} < {*commands.split()}
    assert ("kernels" in intro, "--rounds" in intro, "..." in commands) == (True, True, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sped"], "no suite 'sped'"),
        (["yard.mp4"], "no such file"),
        (["yard.mp4", "--rate", "0"], "above 0"),
        (["--profile", "x"], "no profile"),
        (["--size", "9x9"], "small"),
        (["footprint", "--profile", "x"], "no profile"),
        (["fleet", "0"], "sizes"),
    ],
)
def test_bad_options_are_named(arguments, cause, capsys):
    assert main(["bench", *arguments]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_every_page_of_the_console_is_timed(capsys):
    needs.program("mosquitto", "apt-get install mosquitto")
    main(["bench", "console", "--cameras=3", "--alerts=50", "--rounds=1", "--json"])
    timed = {row["page"] for row in json.loads(capsys.readouterr().out) if row["slowest_ms"] > 0}
    assert timed > {"Fleet", "Alerts", "One alert", "Live", "Tuning", "Plan"}
