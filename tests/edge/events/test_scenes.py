"""Everyday scenes through the default detector and the event code together."""

import cv2
import numpy as np
import pytest

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline

SIZE = (480, 240)
RANDOM = np.random.default_rng(0)
GROUND = cv2.GaussianBlur(RANDOM.uniform(30, 230, SIZE[::-1]), (0, 0), 1.5)
NOISE = RANDOM.normal(0, 3, (2 * SIZE[1], SIZE[0]))

each_rate = pytest.mark.parametrize("fps", [3, pytest.param(25, marks=pytest.mark.slow)])


def watch(fps, seconds, draw):
    """`draw` gets each picture after the scene is learned, with the seconds since then. Return starts and notices."""
    pipeline, random, starts, notices = Pipeline(WatchSettings(), fps=fps), np.random.default_rng(1), [], []
    for index in range(-60, round(seconds * fps)):
        picture = GROUND + NOISE[random.integers(SIZE[1]) :][: SIZE[1]]
        if index >= 0:
            draw(picture, index / fps)
        step = pipeline.process(Frame(picture.clip(0, 255).astype(np.uint8), (index + 60) / fps))
        starts += [index / fps for message in step.events if message.type == "start"]
        notices += [notice.type for notice in step.notices]
    return starts, notices


def walker(picture, x, y=120):
    picture[round(y) : round(y) + 14, round(x) : round(x) + 7] = 40


@each_rate
def test_a_walker_who_pauses_and_passes_behind_a_bush_is_one_prompt_event(fps):
    def draw(picture, time):
        walker(picture, 30 + 20 * (time - np.clip(time - 4, 0, 5)))
        picture[:, 200:250] = GROUND[:, 200:250]

    (start,), _ = watch(fps, 22, draw)
    assert start <= max(2, 4 / fps)


@each_rate
def test_two_walkers_far_apart_are_two_events(fps):
    def draw(picture, time):
        walker(picture, 30 + 15 * time, 40)
        walker(picture, 440 - 25 * time, 190)

    assert len(watch(fps, 6, draw)[0]) == 2


@each_rate
def test_a_large_near_target_is_one_event(fps):
    def draw(picture, time):
        picture[60:200, max(0, round(70 * time) - 160) : round(70 * time)] = 220

    assert len(watch(fps, 9, draw)[0]) == 1


@each_rate
@pytest.mark.parametrize("cause", ["static", "swarm"])
def test_an_eruption_is_one_notice_and_no_flood_of_events(fps, cause):
    random = np.random.default_rng(2)
    places, velocities = random.uniform(0, SIZE, (150, 2)), random.normal(0, 20, (150, 2))

    def draw(picture, time):
        if cause == "static":
            picture[:] = np.kron(random.integers(0, 256, (SIZE[1] // 8, SIZE[0] // 8)), np.ones((8, 8)))
        for x, y in (places + velocities * time) % SIZE if cause == "swarm" else ():
            walker(picture, x, y)

    starts, notices = watch(fps, 8, draw)
    assert notices == ["flood"]
    assert len(starts) <= (0 if cause == "static" else 16)
