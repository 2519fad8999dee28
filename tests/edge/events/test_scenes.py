"""Everyday scenes through the default detector and the event code together."""

import cv2
import numpy as np
import pytest

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.synthetic import outlines
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.sprites import paste, plain_sprite

SIZE = (480, 240)
RANDOM = np.random.default_rng(0)
GROUND = cv2.GaussianBlur(RANDOM.uniform(30, 230, SIZE[::-1]), (0, 0), 1.5)
NOISE = RANDOM.normal(0, 3, (2 * SIZE[1], SIZE[0]))

each_rate = pytest.mark.parametrize("fps", [3, pytest.param(25, marks=pytest.mark.slow)])


def film(fps, seconds, draw, lead_frames=60, **settings):
    """`draw` gets each picture after the lead, with the seconds since then. Return timed messages, and notices."""
    pipeline, random, messages, notices = Pipeline(WatchSettings(**settings), fps=fps), np.random.default_rng(1), [], []
    for index in range(-lead_frames, round(seconds * fps)):
        picture = GROUND + NOISE[random.integers(SIZE[1]) :][: SIZE[1]]
        if index >= 0:
            draw(picture, index / fps)
        step = pipeline.process(Frame(picture.clip(0, 255).astype(np.uint8), (index + lead_frames) / fps))
        messages += [(index / fps, message) for message in step.events]
        notices += [notice.type for notice in step.notices]
    return messages, notices


def watch(fps, seconds, draw, **settings):
    messages, notices = film(fps, seconds, draw, **settings)
    return [time for time, message in messages if message.type == "start"], notices


def confirmations(messages):
    return [
        time
        for time, message in messages
        if message.confirms or (message.type, message.level) == ("start", "confirmed")
    ]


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
    assert not starts


def person(picture, place, height=18):
    paste(picture, plain_sprite(outlines.walker(round(height), 0.2), 45), place)


@each_rate
@pytest.mark.parametrize("growth", [0, 0.05], ids=["stands", "comes head-on"])
def test_a_person_who_does_not_travel_is_one_event_within_four_seconds(fps, growth):
    def draw(picture, time):
        person(picture, 240 + 120j, 18 / (1 - growth * time))

    (start,), _ = watch(fps, 10, draw)
    assert start <= 4
    assert watch(fps, 10, draw, events={"min_travel_px": 12})[0] == []


@each_rate
@pytest.mark.parametrize("blinks", [False, True])
def test_a_lamp_is_no_event_unless_any_change_is_asked_for(fps, blinks):
    def draw(picture, time):
        if not blinks or time % 4 < 2:
            cv2.circle(picture, (240, 120), 6, 255, -1)

    assert watch(fps, 8, draw)[0] == []
    assert len(watch(fps, 8, draw, events={"min_travel_px": 0})[0]) == 1


@pytest.mark.parametrize(("fps", "stride"), [(5, 37), (1, 25), (0.1, 50)])
def test_a_target_that_jumps_is_one_event_within_five_frames(fps, stride):
    (start,), _ = watch(fps, 8 / fps, lambda picture, time: person(picture, 40 + stride * fps * time + 120j))
    assert start <= 4 / fps


@each_rate
@pytest.mark.parametrize("height", [12, 45, 110, 230])
def test_a_person_of_any_size_is_one_event_that_is_confirmed_in_time_and_has_a_whole_box(fps, height):
    def place(time):
        return 70 + (10 + height / 4) * time + 120j

    messages, _ = film(fps, 5, lambda picture, time: person(picture, place(time), height), lead_frames=31)
    (confirmed_at,) = confirmations(messages)
    assert confirmed_at <= max(3, 7 / fps)
    assert len({message.event for _, message in messages}) == 1
    time, last = messages[-1]
    assert 0.75 * height <= last.box[3] <= 1.25 * height + 2
    assert abs(Box(*last.box).centre - place(time)) <= 3 + height / 6


def test_a_walker_who_is_on_the_move_from_the_first_frame_is_confirmed():
    messages, _ = film(5, 6, lambda picture, time: person(picture, 60 + 20 * time + 120j, 40), lead_frames=0)
    assert len(confirmations(messages)) == len({message.event for _, message in messages}) == 1


def test_a_small_bird_that_darts_through_in_under_a_second_is_found():
    def draw(picture, time):
        paste(picture, plain_sprite(outlines.oval(6).T, 10), 600 * time + 1j * (60 + 50 * time))

    assert len(watch(20, 1, draw, lead_frames=31)[0]) == 1


def test_a_crowd_gives_events_or_a_flood_notice():
    random = np.random.default_rng(0)
    starts, paces = random.uniform(0, SIZE, (25, 2)), random.uniform(10, 25, 25) * random.choice([-1, 1], 25)

    def draw(picture, time):
        for (x, y), pace in zip(starts, paces, strict=True):
            person(picture, (x + pace * time) % SIZE[0] + 1j * y, 24)

    assert any(watch(5, 8, draw, lead_frames=0))


def test_people_who_come_down_the_picture_together_are_not_snow():
    def draw(picture, time):
        for x in range(40, 480, 100):
            person(picture, x + 1j * (20 + 60 * time))

    starts, notices = watch(10, 3, draw)
    assert (len(starts), notices) == (5, [])


def test_a_strobe_is_found_though_its_flashes_fall_between_rounds():
    pipeline, starts = Pipeline(WatchSettings(), fps=10), []
    for index in range(110):
        picture = 30 + NOISE[7 * index % SIZE[1] :][: SIZE[1]] / 2
        if index > 30 and index % 12 == 1:
            picture[80:83, 2 * index : 2 * index + 3] = 230
        starts += [m for m in pipeline.process(Frame(picture.astype(np.uint8), index / 10)).events if m.type == "start"]
    assert len(starts) == 1


def test_the_looks_of_a_round_keep_to_their_budget_and_the_rest_are_counted():
    pipeline, random = Pipeline(WatchSettings(), fps=5), np.random.default_rng(0)
    for index in range(17):
        picture = GROUND.astype(np.uint8)
        for x, y in random.integers(0, SIZE, (120 * (index >= 15), 2)):
            walker(picture, x, y)
        step = pipeline.process(Frame(picture, index / 5))
        assert index >= 15 or not pipeline.skipped_looks
    assert pipeline.skipped_looks >= step.round.skipped > 0
    assert len(step.round.peaks.places) - step.round.skipped <= 40
    assert len(step.round.tracks) <= len(step.round.samples[1]) <= 40 + 8, "a fifth as many at the second zoom"


def test_with_colour_a_target_that_differs_in_hue_alone_is_found():
    def starts(colour):
        pipeline, found = Pipeline(WatchSettings(detector={"colour": colour}), fps=5), 0
        for index in range(30):
            u, v = np.full((2, SIZE[1] // 2, SIZE[0] // 2), 128, np.uint8)
            v[56:66, 2 * index : 2 * index + 5] += 50 * (index > 15)
            step = pipeline.process(Frame(GROUND.astype(np.uint8), index / 5, (u, v)))
            found += sum(message.type == "start" for message in step.events)
        return found

    assert (starts(colour=False), starts(colour=True)) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_finds_the_demos_walker_and_nothing_else(profile):
    scene = Desert(960, 600)
    pipeline = Pipeline(WatchSettings(detector={"profile": profile}), fps=scene.fps)
    (start,) = (m for frame in scene.frames(85) for m in pipeline.process(frame).events if m.type == "start")
    assert scene.is_on_walker(Box(*start.box), start.frame)
