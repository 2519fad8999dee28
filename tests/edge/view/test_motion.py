"""A camera that pans or shakes, through the whole pipeline."""

import itertools
from functools import cache, partial

import cv2
import numpy as np
import pytest

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.view.state import CLEAR, LEARNING, TURNED
from farwatch.tools.synthetic.desert import Desert

WIDTH, HEIGHT, ONSET_S = 480, 200, 5
slow = partial(pytest.param, marks=pytest.mark.slow)
RATES = [3, slow(10)]


@cache
def landscape():
    return next(iter(Desert(2 * WIDTH, 2 * HEIGHT, seed=3, noise=0, walker_frames=range(0)).frames(1))).grey()


def watch(course, fps, seconds, profile="far", light=lambda time: 1):
    """`course` gives the slide across and down, as shares of the width, and the roll, in degrees."""
    pipeline = Pipeline(WatchSettings.model_validate({"detector": {"profile": profile}}), fps=fps)
    random, steps = np.random.default_rng(0), []
    for index in range(seconds * fps):
        time = index / fps
        across, down, roll = course(time) if time >= ONSET_S else (0, 0, 0)
        move = cv2.getRotationMatrix2D((WIDTH, HEIGHT), roll, 1)
        move[:, 2] += (across - 0.5) * WIDTH, down * WIDTH - HEIGHT / 2
        picture = cv2.warpAffine(landscape(), move, (WIDTH, HEIGHT)) * np.float32(light(time))
        picture += random.integers(4, size=picture.shape, dtype=np.uint8)
        steps.append(pipeline.process(Frame(picture.clip(0, 255).astype(np.uint8), time)))
    assert not [message for step in steps for message in step.events]
    return [sight for sight, _ in itertools.groupby(step.sight for step in steps)]


def patrol(across, down, pan_s, stay_s):
    times = ONSET_S + np.cumsum([0, pan_s, stay_s, pan_s])
    return lambda time: np.interp(time, times, (0, 1, 1, 0)) * np.array([across, down, 0])


def gale(share, roll=0):
    return lambda time: (share * np.sin(17 * time), share * np.sin(29 * time + 1), roll * np.sin(17 * time))


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize(
    "course", [patrol(0.3, 0, 2, 7), patrol(-0.4, 0, 0.01, 5), patrol(0.05, -0.1, 1, 7)], ids=["pan", "jump", "tilt"]
)
def test_a_patrol_is_no_event_and_each_preset_is_learned(course, fps):
    sights = watch(course, fps, 24)
    assert (sights.count(TURNED), sights[-1]) == (2, CLEAR)


@pytest.mark.parametrize("px", [2, slow(6)])
def test_cloud_that_the_stabiliser_follows_is_no_turn(px):
    pipeline = Pipeline(WatchSettings(), fps=2)
    steps = [pipeline.process(Frame(landscape()[:HEIGHT, px * i : px * i + WIDTH].copy(), i / 2)) for i in range(30)]
    assert {step.sight for step in steps} == {LEARNING, CLEAR}


def test_a_glance_aside_is_no_event_and_no_new_view():
    sights = watch(patrol(0.2, 0, 1, 0.5), 10, 15)
    assert [sight.reason for sight in sights] == [None, None, "moving", None]


def test_a_camera_that_never_stops_panning_is_blind():
    assert watch(lambda time: (0.03 * (time - ONSET_S), 0, 0), 5, 16)[-1] == ("blind", "moving")


@pytest.mark.parametrize("fps", [3, pytest.param(10, marks=pytest.mark.slow)])
def test_shake_of_2_percent_in_changing_light_is_watched_through(fps):
    assert watch(gale(0.02), fps, 12, light=lambda time: 0.6 if 7 < time < 9 else 1) == [LEARNING, CLEAR]


@pytest.mark.parametrize(
    ("course", "fps", "profile"),
    [
        (gale(0.032), 3, "far"),
        slow(gale(0.032), 10, "far"),
        slow(gale(0.06), 10, "far"),
        slow(gale(0, roll=3), 10, "far"),
        slow(gale(0.02), 10, "flicker"),
    ],
)
def test_shake_that_is_not_compensated_is_reported_until_it_ends(course, fps, profile):
    sights = watch(lambda time: course(time) if time < 15 else (0, 0, 0), fps, 27, profile)
    assert "shaking" in [sight.reason for sight in sights]
    assert sights[-1] == CLEAR
