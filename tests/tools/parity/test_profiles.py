"""Whole profiles beside their references. FRAIM's are with its other tests."""

import json
from itertools import islice

import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.frame import Frame
from farwatch.edge.sources import open_footage
from farwatch.kernels import colour, evidence
from farwatch.tools.cli import main
from farwatch.tools.parity.stages import DECLARED, Comparison
from farwatch.tools.parity.tolerance import Tolerance, Worst
from farwatch.tools.parity.twin import FloatDetector
from farwatch.tools.synthetic import integer_scene
from support import needs
from support.clips import pictures
from support.video import write_video


def compared(frames, fps=integer_scene.FPS, **settings):
    comparison = None
    for frame in frames:
        comparison = comparison or Comparison(frame.width, frame.height, fps, DetectorSettings(**settings))
        comparison.update(frame)
    return comparison


def failures(comparison):
    return [stage for stage in comparison.stages.values() if not stage.passed]


@pytest.mark.parametrize("name", PROFILES)
def test_the_tolerance_is_small_beside_the_way_from_rest_to_the_threshold(name):
    profile, tolerance = PROFILES[name], DECLARED[name].scores
    assert tolerance.absolute <= 0.05 * (profile.threshold - profile.resting)
    assert tolerance.relative <= 0.01


@pytest.mark.parametrize(
    "settings",
    [
        {"profile": "far"},
        {"profile": "far", "colour": True, "fine": True},
        {"profile": "flicker"},
        {"profile": "surprise"},
    ],
    ids=str,
)
@pytest.mark.parametrize("size", [(171, 139), pytest.param((60, 60), marks=pytest.mark.slow)], ids=str)
def test_every_stage_agrees_on_the_built_in_scene(settings, size):
    assert not failures(compared(integer_scene.frames(width=size[0], height=size[1]), **settings))


@pytest.mark.parametrize("fps", [0.2, 3, 120])
def test_far_agrees_at_any_frame_rate_on_planar_frames(fps):
    frames = (
        Frame(f.pixels[..., 1], index / fps, (f.pixels[::2, ::2, 0], f.pixels[::2, ::2, 2]), limited_range=True)
        for index, f in enumerate(integer_scene.frames(width=131, height=125))
    )
    assert not failures(compared(frames, fps, colour=True))


@pytest.mark.parametrize(
    ("profile", "table"),
    [("far", evidence.SURPRISE_Q20), ("surprise", colour.OPPONENT_GAIN_Q22)],
    ids=["far", "surprise"],
)
def test_parity_fails_when_a_table_is_corrupted(profile, table, capsys):
    intact, middle = table.copy(), slice(len(table) // 50, len(table) // 2)
    table[middle] = table[middle][::-1]
    try:
        assert main(["parity", "--profile", profile, "--frames", "10"]) == 1
    finally:
        table[:] = intact
    assert f"{profile} chip scores" in capsys.readouterr().err
    assert main(["parity", "--profile", profile, "--frames", "10"]) == 0


@pytest.mark.parametrize("up_to", [0.02, 0.2])
def test_parity_fails_when_only_the_faintest_scores_are_wrong(up_to, monkeypatch):
    table = evidence.SURPRISE_Q20
    monkeypatch.setattr(evidence, "SURPRISE_Q20", np.where(table < up_to * 2**evidence.SCORE_BITS, table // 2, table))
    assert "faint cell scores" in [stage.name for stage in failures(compared(integer_scene.frames(20, 171, 139)))]


@pytest.mark.parametrize("wrong", [1.02, np.nan, np.inf])
def test_a_comparison_notices_one_wrong_value(wrong):
    worst = Worst("stage", Tolerance(0.001, 0.01))
    worst.compare([1.0, 1.009], [1, 1])
    assert worst.passed
    worst.compare([1.0, wrong], [1, 1])
    assert not worst.passed


def test_the_command_takes_footage_and_its_digest_follows_the_pixels(tmp_path, capsys):
    digests = []
    for seed in (0, 0, 1):
        write_video(tmp_path / "clip.mkv", pictures(seed))
        assert main(["parity", str(tmp_path / "clip.mkv"), "--profile", "far", "--frames", "50", "--json"]) == 0
        report = json.loads(capsys.readouterr().out)["profiles"]["far"]
        assert report["frames"] == 50
        digests.append(report["digest"])
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
@pytest.mark.parametrize(("profile", "frames"), [("far", 300), ("flicker", 120), ("surprise", 50)])
@pytest.mark.parametrize("clip", ["far/ir_bird_016", "clutter/cdnet_highway", "clutter/cdnet_traffic"])
def test_every_stage_agrees_on_real_footage(clip, profile, frames):
    with open_footage(needs.corpus(clip, "video.mp4"), None) as source:
        assert not failures(compared(islice(source, frames), source.fps, profile=profile))


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["far", "flicker"])
def test_nothing_drifts_in_10_000_frames(profile):
    settings, worst = DetectorSettings(profile=profile, chip=(16, 16)), Worst("chips", DECLARED[profile].scores)
    detector, twin = (
        Detector.from_settings(64, 64, integer_scene.FPS, settings),
        FloatDetector(integer_scene.FPS, settings),
    )
    for frame in integer_scene.frames(10_000, width=64, height=64):
        worst.compare(detector.update(frame), twin.update(frame))
    assert 0 < worst.share <= 1
