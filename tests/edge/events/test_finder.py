import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.edge.events.strictness import CONFIRMING_LOG_ODDS
from support.staged import StagedView


def test_a_walker_who_crosses_the_view_is_one_event_with_a_bounded_path():
    view = StagedView()
    end = view.walk(20 + 300j, velocity=40, seconds=30)
    view.wait(10)
    (event,) = view.events
    assert view.endings == ["lost"]
    assert 16 <= len(event.trail.points) <= 32
    assert abs(event.trail.points[0] - (28 + 300j)) < 2
    assert abs(event.trail.points[-1] - end) < 2


@pytest.mark.parametrize(("fps", "lost_s", "wait_s"), [(50, 0.2, 0.2), (50, 1, 1), (50, 8, 8), (1, 0.2, 3)])
def test_an_event_ends_once_its_target_is_gone_for_lost_s_and_three_frames(fps, lost_s, wait_s):
    view = StagedView(size=(320, 240), fps=fps, events={"lost_s": lost_s})
    view.walk(100 + 100j, seconds=4)
    view.wait(wait_s + 1)
    assert view.times("end") == pytest.approx([4 + wait_s], abs=0.03)


def test_updates_are_rate_limited():
    view = StagedView(fps=25, events={"update_s": 3})
    view.walk(20 + 300j, seconds=10)
    assert np.diff(view.times("start") + view.times("update")) == pytest.approx([3, 3, 3], abs=0.05)


@pytest.mark.parametrize("fps", [0.5, 1, 3, 10, 30])
@pytest.mark.parametrize("speed", [4, 12, 25])
def test_an_event_starts_within_two_seconds_or_five_frames(fps, speed):
    view = StagedView(size=(640, 360), fps=fps)
    view.walk(100 + 100j, velocity=speed * (0.8 + 0.6j), seconds=max(2, 5 / fps))
    assert len(view.events) == 1


def test_two_walkers_far_apart_are_two_events():
    view = StagedView()
    view.walk(100 + 100j, 100 + 300j)
    assert sorted(round(event.trail.points[-1].imag) for event in view.events) == [100, 300]


def test_two_walkers_who_pass_each_other_stay_two_events():
    view = StagedView()
    for step in range(60):
        view.show(200 + 4 * step + 300j, 440 - 4 * step + 304j)
    assert len(view.events) == 2


def test_the_head_and_feet_of_one_target_are_one_event():
    view = StagedView()
    view.walk(100 + 100j, 100 + 136j, seconds=10)
    assert len(view.events) == 1


@pytest.mark.parametrize(("hidden_speed", "seconds"), [(0, 6), (20, 1), (20, 5), (35, 3)])
def test_a_pause_or_a_bush_does_not_split_an_event(hidden_speed, seconds):
    view = StagedView()
    place = view.walk(100 + 300j)
    view.wait(seconds)
    end = view.walk(place + hidden_speed * seconds)
    (event,) = view.events
    assert abs(event.trail.points[-1] - end) < 2


def test_another_walker_elsewhere_does_not_continue_a_lost_one():
    view = StagedView()
    view.walk(100 + 300j)
    view.wait(2)
    view.walk(200 + 500j)
    assert len(view.events) == 2


@pytest.mark.parametrize("fps", [0.2, 3, 30])
def test_one_frame_alone_is_never_an_event(fps):
    view = StagedView(fps=fps, events={"min_frames": 2, "min_duration_s": 0, "min_travel_px": 0})
    for _ in range(3):
        view.show(300 + 300j, strength=1e6)
        view.wait(max(5 / fps, 3))  # any sooner, and it would be a strobe
    assert not view.events


def test_a_target_need_not_travel_unless_the_user_says_so():
    view, strict = StagedView(), StagedView(events={"min_travel_px": 6})
    for each in (view, strict):
        each.walk(300 + 300j, velocity=1)
    assert (len(view.events), strict.events, strict.objections) == (1, [], {"travel"})


def test_what_the_network_rejects_is_a_near_miss_if_it_is_surprising():
    view, faint = StagedView(), StagedView()
    view.walk(300 + 300j, logit=-8)
    faint.walk(300 + 300j, logit=-8, strength=0.5)
    assert (view.events, view.objections, faint.objections) == ([], {"clutter"}, set())


@pytest.mark.parametrize(("strength", "endings"), [(1.1, ["still"]), (0.9, [])])
def test_any_change_over_the_threshold_is_one_event_if_no_travel_is_asked_for(strength, endings):
    view = StagedView(events={"min_travel_px": 0, "still_s": 15})
    view.walk(300 + 300j, velocity=0, seconds=40, logit=-8, strength=strength)
    assert (len(view.events), view.endings) == (len(endings), endings)


@pytest.mark.parametrize(
    ("threshold", "logit", "strength", "is_event"),
    [
        (3, 0.1, 0.01, True),
        (3, -0.1, 100, False),
        (1.5, -1.3, 0.01, True),
        (6, 1.3, 100, False),
        (6, 1.5, 0.01, True),
        (30, 8, 7.9, False),
        (30, 8, 8.1, True),
    ],
)
def test_the_threshold_asks_for_confidence_and_then_for_surprise(threshold, logit, strength, is_event):
    view = StagedView(detector={"threshold": threshold})
    view.walk(100 + 300j, logit=logit, strength=strength)
    assert len(view.events) == is_event
    assert view.objections - {"possible"} == (set() if is_event else {"score" if logit > 0 else "clutter"})


@pytest.mark.parametrize(("stays", "events"), [(True, 1), (False, 4)])
def test_an_animal_that_stands_between_steps_keeps_its_event(stays, events):
    view, place = StagedView(fps=3), 200 + 300j
    for _ in range(4):
        place = view.walk(place, velocity=7)
        view.standing = [place] * stays
        view.wait(27)
    assert len(view.events) == events


def test_the_likeliest_paths_are_candidates_until_they_are_events():
    view = StagedView()
    view.show(100 + 300j)
    assert view.finder.candidates == [(94, 294, 12, 12)]
    view.walk(100 + 300j)
    assert view.finder.candidates == []


def test_the_box_of_an_end_holds_the_whole_target_and_not_its_last_trace():
    view = StagedView()
    place = view.walk(100 + 300j, size=30)
    view.walk(place, velocity=0, seconds=4, size=5)
    view.wait(10)
    assert view.events[0].box[2:] == (30, 30)


def test_a_car_that_parks_ends_its_event_and_starts_another_when_it_leaves():
    view = StagedView()
    place = view.walk(100 + 300j, size=30)
    view.walk(place, velocity=0, seconds=150, size=30)
    assert (len(view.events), view.endings) == (1, ["still"])
    view.walk(place, size=30)
    assert len(view.events) == 2


def test_an_event_has_a_longest_duration():
    view = StagedView(events={"max_duration_s": 10})
    view.walk(100 + 300j, seconds=15)
    assert view.endings == ["max_duration"]
    assert view.times("end")[0] - view.times("start")[0] == pytest.approx(10, abs=0.21)
    assert len(view.events) == 2


def test_a_target_that_leaves_the_view_ends_its_event_promptly():
    view = StagedView()
    view.walk(1200 + 300j, velocity=40, seconds=2)
    view.wait(1.2)
    assert view.endings == ["left"]


def test_a_target_in_view_starts_an_event_as_soon_as_the_camera_is_armed():
    view = StagedView()
    view.armed = False
    place = view.walk(100 + 300j)
    assert (view.events, view.objections) == ([], {"disarmed"})
    view.armed = True
    view.walk(place, seconds=0.2)
    assert len(view.events) == 1


def levels(view):
    return [(round(now, 1), change.type) for now, change in view.changes if change.type == "start" or change.confirms]


def test_a_clear_target_starts_as_confirmed_and_a_doubtful_one_stays_possible():
    clear, doubtful = StagedView(), StagedView()
    clear.walk(100 + 300j, logit=CONFIRMING_LOG_ODDS + 0.1, seconds=10)
    doubtful.walk(100 + 300j, logit=CONFIRMING_LOG_ODDS - 0.1, seconds=10)
    assert levels(clear) == levels(doubtful) == [(0.6, "start")]
    assert (clear.events[0].is_confirmed, doubtful.events[0].is_confirmed) == (True, False)
    assert (clear.objections, doubtful.objections) == (set(), {"possible"})


def test_a_rise_is_told_at_once_and_only_once_and_the_level_never_falls():
    view, place = StagedView(events={"update_s": 60}), 100 + 300j
    for logit in (1, 8, 1, 8, 1):
        place = view.walk(place, logit=logit, seconds=2)
    assert levels(view) == [(0.6, "start"), (2.2, "update")]
    assert (view.times("update"), view.events[0].is_confirmed) == ([2.2], True)


WHOLE_VIEW = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]}


@pytest.mark.parametrize(
    ("settings", "spare", "is_confirmed"),
    [
        ({"detector": {"threshold": 6}}, 1.3, False),
        ({"detector": {"threshold": 6}}, 1.5, True),
        ({"zones": {"all": WHOLE_VIEW | {"sensitivity": 2}}}, -1.5, False),
        ({"zones": {"all": WHOLE_VIEW | {"sensitivity": 2}}}, -1.3, True),
        ({"detector": {"threshold": 24}}, 2.7, False),
        ({"detector": {"threshold": 24}}, 2.9, True),
        ({"events": {"min_travel_px": 0}}, -12, True),
    ],
)
def test_a_threshold_or_a_sensitivity_moves_both_levels(settings, spare, is_confirmed):
    view = StagedView(**settings)
    view.walk(100 + 300j, logit=CONFIRMING_LOG_ODDS + spare)
    assert [event.is_confirmed for event in view.events] == [is_confirmed]


def test_a_clear_target_beside_a_doubtful_one_takes_over_its_event():
    view = StagedView()
    for step in range(20):
        view.show(*[300 + 300j, 320 + 300j][: 1 + (step >= 10)], logit=[1, 8][: 1 + (step >= 10)])
    assert levels(view) == [(0.6, "start"), (2.6, "update")]
    assert view.events[0].box.centre == 320 + 300j


@pytest.mark.parametrize("limit", ["max_open", "max_per_minute"])
def test_possible_events_leave_room_for_a_confirmed_one(limit):
    view = StagedView(events={limit: 2})
    view.walk(100 + 100j, 100 + 300j, 100 + 500j, logit=1)
    view.walk(900 + 300j)
    assert [event.is_confirmed for event in view.events] == [False, False, True]


CROWD = [complex(x, y) for x in range(50, 1100, 150) for y in range(50, 700, 130)]


def test_a_flood_is_one_notice_and_counts_what_it_held_back():
    view = StagedView()
    view.walk(*CROWD, seconds=4)
    view.wait(12)
    assert [news.type for news in view.news] == ["flood", "flood_over"]
    assert len(view.events) <= 16
    assert len(view.events) + view.news[-1].held_back == len(CROWD)
    assert "flood" in view.objections


EVERYWHERE = [complex(x, y) for x in range(0, 1280, 20) for y in range(0, 720, 20)]


def test_an_eruption_of_the_whole_view_is_one_notice_and_no_event():
    view = StagedView()
    view.walk(100 + 100j, seconds=5, strength=3, clutter=EVERYWHERE)
    assert (view.events, [news.type for news in view.news]) == ([], ["flood"])
    view.walk(100 + 300j, seconds=1, strength=3)
    assert len(view.events) == 1, "it must not stay blind after an eruption"


@pytest.mark.parametrize(("size", "width_px"), [((640, 192), 320), ((640, 360), 192)])
def test_cloud_over_part_of_a_small_view_is_no_eruption(size, width_px):
    view, cloud = StagedView(size), [complex(x, y) for x in range(16, width_px, 32) for y in range(16, size[1], 32)]
    view.walk(400 + 100j, seconds=5, strength=3, clutter=cloud)
    assert (len(view.events), view.news) == (1, [])


def test_a_clear_target_stands_out_of_an_eruption():
    view = StagedView()
    view.walk(100 + 300j, strength=60, clutter=EVERYWHERE)
    assert len(view.events) == 1


def test_events_are_limited_by_the_minute():
    view = StagedView(events={"max_per_minute": 2})
    for row in range(4):
        view.walk(100 + 150j * (row + 1), seconds=2)
    view.wait(12)
    assert (len(view.events), view.news[-1]) == (2, ("flood_over", 2))


@settings(max_examples=15)
@given(st.integers(0, 1 << 30), st.integers(64, 200), st.integers(64, 200))
def test_any_scores_give_well_formed_events(seed, width, height):
    view, random = StagedView(size=(width, height), events={"lost_s": 1}), np.random.default_rng(seed)
    for _ in range(6):
        places = random.uniform(0, width, 3) + 1j * random.uniform(0, height, 3)
        velocity, size = complex(*random.normal(0, 20, 2)), random.uniform(2, 40)
        view.walk(*places, velocity=velocity, seconds=1.2, size=size, strength=10 ** random.uniform(-1, 3, 3))
    changes = [change for _, change in view.changes] + view.finder.end_all("shutdown").changes
    for event in view.events:
        kinds = [change.type for change in changes if change.event is event]
        assert kinds == ["start", *["update"] * (len(kinds) - 2), "end"]
        x, y, box_width, box_height = event.box
        assert 0 <= x < x + box_width <= width
        assert 0 <= y < y + box_height <= height
