import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.cells import PaintedCells


def test_a_walker_who_crosses_the_view_is_one_event_with_a_bounded_path():
    view = PaintedCells()
    end = view.walk(20 + 300j, velocity=40, seconds=30)
    view.wait(10)
    (event,) = view.events
    assert view.endings == ["lost"]
    assert 16 <= len(event.path.points) <= 32
    assert abs(event.path.points[0] - (28 + 300j)) < 2
    assert abs(event.path.points[-1] - end) < 2


@pytest.mark.parametrize(("fps", "lost_s", "wait_s"), [(50, 0.2, 0.2), (50, 1, 1), (50, 8, 8), (1, 0.2, 3)])
def test_an_event_ends_once_its_target_is_gone_for_lost_s_and_three_frames(fps, lost_s, wait_s):
    view = PaintedCells(size=(320, 240), fps=fps, events={"lost_s": lost_s})
    view.walk(100 + 100j, seconds=4)
    view.wait(wait_s + 1)
    assert view.times("end") == pytest.approx([4 + wait_s], abs=0.03)


def test_updates_are_rate_limited():
    view = PaintedCells(fps=25, events={"update_s": 3})
    view.walk(20 + 300j, seconds=10)
    assert np.diff(view.times("start") + view.times("update")) == pytest.approx([3, 3, 3], abs=0.05)


@pytest.mark.parametrize("fps", [0.5, 1, 3, 10, 30])
@pytest.mark.parametrize("speed", [4, 12, 25])
def test_an_event_starts_within_two_seconds_or_five_frames(fps, speed):
    view = PaintedCells(size=(640, 360), fps=fps)
    view.walk(100 + 100j, velocity=speed * (0.8 + 0.6j), seconds=max(2, 5 / fps))
    assert len(view.events) == 1


def test_two_walkers_far_apart_are_two_events():
    view = PaintedCells()
    view.walk(100 + 100j, 100 + 300j)
    assert sorted(round(event.path.points[-1].imag) for event in view.events) == [100, 300]


def test_two_walkers_who_pass_each_other_stay_two_events():
    view = PaintedCells()
    for step in range(60):
        view.show(200 + 4 * step + 300j, 440 - 4 * step + 304j)
    assert len(view.events) == 2


def test_the_head_and_feet_of_one_target_are_one_event():
    view = PaintedCells()
    view.walk(100 + 100j, 100 + 136j, seconds=10)
    assert len(view.events) == 1


@pytest.mark.parametrize(("hidden_speed", "seconds"), [(0, 6), (20, 1), (20, 5), (35, 3)])
def test_a_pause_or_a_bush_does_not_split_an_event(hidden_speed, seconds):
    view = PaintedCells()
    place = view.walk(100 + 300j)
    view.wait(seconds)
    end = view.walk(place + hidden_speed * seconds)
    (event,) = view.events
    assert abs(event.path.points[-1] - end) < 2


def test_another_walker_elsewhere_does_not_continue_a_lost_one():
    view = PaintedCells()
    view.walk(100 + 300j)
    view.wait(2)
    view.walk(200 + 500j)
    assert len(view.events) == 2


@pytest.mark.parametrize("fps", [0.2, 3, 30])
def test_one_frame_alone_is_never_an_event(fps):
    view = PaintedCells(fps=fps, events={"min_frames": 2, "min_duration_s": 0, "min_travel_px": 0})
    for _ in range(3):
        view.show(300 + 300j, strength=1e6)
        view.wait(5 / fps)
    assert not view.events


def test_what_sways_or_blinks_in_place_is_no_event():
    view = PaintedCells(fps=10)
    for step in range(100):
        view.show(300 + 2.5 * math.sin(step / 3) + 300j, 600 + 14 * (step % 20 > 9) + 300j)
    assert not view.events
    assert view.objections == {"travel"}


def test_a_change_in_place_is_one_event_if_no_travel_is_asked_for():
    view = PaintedCells(events={"min_travel_px": 0})
    view.walk(300 + 300j, velocity=0, seconds=40)
    assert (len(view.events), view.endings) == (1, ["still"])


def test_a_faint_target_is_a_near_miss_for_its_score():
    view = PaintedCells()
    view.walk(100 + 300j, strength=0.06)
    assert (view.events, view.objections) == ([], {"score"})


def test_a_long_straight_course_makes_up_for_a_low_score_but_not_for_a_raised_threshold():
    view = PaintedCells(fps=10)
    place = view.walk(100 + 300j, strength=0.2, seconds=1)
    assert not view.events
    view.walk(place, strength=0.2, seconds=1)
    assert len(view.events) == 1
    strict = PaintedCells(fps=10, detector={"threshold": 100})
    strict.walk(100 + 300j, strength=0.9)
    assert (strict.events, strict.objections) == ([], {"score"})


def test_what_has_no_outline_is_light():
    view = PaintedCells()
    view.outline = 0.03
    view.walk(100 + 300j, size=60, velocity=50)
    assert (view.events, view.objections) == ([], {"light"})


def test_among_leaves_a_gust_is_no_event_and_a_walker_is():
    view, random = PaintedCells(size=(640, 360), fps=10), np.random.default_rng(0)

    def stir(*places):
        view.show(*places, complex(random.uniform(200, 400), random.choice([130, 230])), strength=3)

    for _ in range(30):
        stir()
    for step in range(8):
        stir(300 + 3 * step + 180j)
    assert not view.events
    assert "clutter" in view.objections
    for step in range(20):
        stir(220 + 3 * step + 180j)
    assert [round(event.path.points[-1].imag) for event in view.events] == [180]


def test_snow_is_a_flood_but_one_falling_thing_and_a_walker_in_snow_are_events():
    view = PaintedCells(fps=10)
    for step in range(30):
        view.show(*(x + 12j * step for x in range(100, 1000, 150)), 1100 + 2 * step + 600j)
    assert [round(event.path.points[-1].imag) for event in view.events] == [600]
    assert [news.type for news in view.news] == ["flood"]
    alone = PaintedCells(fps=10)
    alone.walk(300 + 50j, velocity=120j)
    assert len(alone.events) == 1


def test_a_car_that_parks_ends_its_event_and_starts_another_when_it_leaves():
    view = PaintedCells()
    place = view.walk(100 + 300j, size=30)
    view.walk(place, velocity=0, seconds=40, size=30)
    assert (len(view.events), view.endings) == (1, ["still"])
    view.walk(place, size=30)
    assert len(view.events) == 2


def test_an_event_has_a_longest_duration():
    view = PaintedCells(events={"max_duration_s": 10})
    view.walk(100 + 300j, seconds=15)
    assert view.endings == ["max_duration"]
    assert view.times("end")[0] - view.times("start")[0] == pytest.approx(10, abs=0.21)
    assert len(view.events) == 2


def test_a_target_that_leaves_the_view_ends_its_event_promptly():
    view = PaintedCells()
    view.walk(1200 + 300j, velocity=40, seconds=4)
    assert view.endings == ["left"]


def test_a_target_in_view_starts_an_event_as_soon_as_the_camera_is_armed():
    view = PaintedCells()
    view.armed = False
    place = view.walk(100 + 300j)
    assert (view.events, view.objections) == ([], {"disarmed"})
    view.armed = True
    view.walk(place, seconds=0.2)
    assert len(view.events) == 1


CROWD = [complex(x, y) for x in range(50, 1100, 150) for y in range(50, 700, 130)]


def test_a_flood_is_one_notice_and_counts_what_it_held_back():
    view = PaintedCells()
    view.walk(*CROWD, seconds=4)
    view.wait(12)
    assert [news.type for news in view.news] == ["flood", "flood_over"]
    assert len(view.events) <= 16
    assert len(view.events) + view.news[-1].held_back == len(CROWD)
    assert "flood" in view.objections


def test_an_eruption_of_the_whole_view_is_one_notice_and_no_event():
    view, random = PaintedCells(), np.random.default_rng(0)
    for _ in range(25):
        view.show(floor=random.uniform(0, 3, (180, 320)))
    assert (view.events, [news.type for news in view.news]) == ([], ["flood"])
    view.walk(100 + 300j, seconds=1)
    assert len(view.events) == 1, "it must not stay blind after an eruption"


def test_a_clear_target_stands_out_of_an_eruption():
    view = PaintedCells()
    view.walk(100 + 300j, strength=60, floor=2.5)
    assert len(view.events) == 1


def test_events_are_limited_by_the_minute():
    view = PaintedCells(events={"max_per_minute": 2})
    for row in range(4):
        view.walk(100 + 150j * (row + 1), seconds=2)
    view.wait(12)
    assert (len(view.events), view.news[-1]) == (2, ("flood_over", 2))


@settings(max_examples=15)
@given(st.integers(0, 1 << 30), st.integers(64, 200), st.integers(64, 200))
def test_any_scores_give_well_formed_events(seed, width, height):
    view, random = PaintedCells(size=(width, height), events={"lost_s": 1}), np.random.default_rng(seed)
    for _ in range(6):
        places = random.uniform(0, width, 3) + 1j * random.uniform(0, height, 3)
        velocity, size = complex(*random.normal(0, 20, 2)), random.uniform(2, 40)
        view.walk(*places, velocity=velocity, seconds=1.2, size=size, strength=10 ** random.uniform(-1, 3, 3))
    changes = [change for _, change in view.changes] + view.finder.end_all("shutdown").changes
    for event in view.events:
        kinds = [change.type for change in changes if change.event is event]
        assert kinds == ["start", *["update"] * (len(kinds) - 2), "end"]
        x, y, box_width, box_height = event.track.sighting.box
        assert 0 <= x < x + box_width <= width
        assert 0 <= y < y + box_height <= height
