import gc
import itertools
import sys
import tracemalloc
from datetime import datetime, timezone

import numpy as np
import pytest

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline, clock_from
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.walk import walk, walker_in

FPS = 10


def watching(**settings):
    clock = clock_from(datetime(2026, 6, 1, tzinfo=timezone.utc))
    return Pipeline(WatchSettings.model_validate(settings), fps=FPS, clock=clock)


def play(pipeline, pictures, start=0):
    return [pipeline.process(Frame(picture, (start + index) / FPS)) for index, picture in enumerate(pictures)]


def messages(steps):
    return [message for step in steps for message in step.events]


def states(steps):
    return [sight for sight, _ in itertools.groupby(tuple(step.sight) for step in steps)]


def test_a_crossing_is_one_event():
    zone = {"polygon": [[0, 0.3], [1, 0.3], [1, 0.7], [0, 0.7]]}
    pipeline = watching(detector={"chip": [64, 64]}, zones={"../<b>#": zone}, events={"update_s": 0.5})
    steps = [*play(pipeline, walk(visible=range(70, 110))), pipeline.close()]
    start, *updates, end = sent = messages(steps)
    assert [message.type for message in sent] == ["start", *["update"] * len(updates), "end"]
    assert [message.seq for message in sent] == [*range(1, len(sent) + 1)]
    assert ({message.event for message in sent}, len({message.id for message in sent})) == ({start.event}, len(sent))
    assert (end.reason, end.zones, len(updates) > 3) == ("shutdown", ("../<b>#",), True)

    assert 71 < start.frame <= 71 + 2 * FPS
    assert start.time.timestamp() % 60 == pytest.approx((start.frame - 1) / FPS)
    assert start.score > 0
    assert start.threshold == pytest.approx(pipeline.settings.threshold, abs=1e-5)
    assert walker_in(range(70, 110)).box((start.frame - 1) / FPS).gap_to(Box(*start.box)) < 0
    assert Box(*start.box).size <= 44
    assert start.chips[0].score == pytest.approx(steps[start.frame - 1].scores.max(), abs=1e-5)


def test_no_event_starts_while_the_scene_is_learned():
    steps = play(watching(), walk(frames=70, visible=range(40)))
    assert states(steps) == [("learning", None), ("watching", None)]
    assert not messages(step for step in steps if step.sight.state == "learning")


@pytest.mark.parametrize(
    ("picture", "time", "state"),
    [
        ((240, 320), 30.0, "watching"),
        ((240, 320), 0.0, "watching"),
        ((240, 320), 500.0, "learning"),
        ((96, 128), 9.0, "learning"),
    ],
    ids=["gap", "time runs back", "long gap", "new size"],
)
def test_a_break_in_the_stream_ends_open_events(picture, time, state):
    pipeline = watching()
    play(pipeline, walk(frames=88))
    step = pipeline.process(Frame(np.full(picture, 80, np.uint8), time))
    assert [(message.type, message.reason) for message in step.events] == [("end", "interrupted")]
    assert step.sight.state == state


def test_a_new_threshold_and_thread_count_keep_the_scene_and_the_open_event():
    pipeline, pictures = watching(), walk()
    (start,) = messages(play(pipeline, itertools.islice(pictures, 84)))
    pipeline.reconfigure(
        WatchSettings.model_validate({"detector": {"threshold": 1.01 * start.threshold, "threads": 2}})
    )
    steps = [*play(pipeline, pictures, start=84), pipeline.close()]
    assert states(steps) == [("watching", None)]
    assert {message.event for message in messages(steps)} == {start.event}


def test_a_car_that_parks_ends_its_event_and_becomes_background():
    def pictures():
        for index, picture in enumerate(walk(frames=500, visible=(), size=(192, 96))):
            picture[40:56, max(0, min(3 * (index - 70), 120) - 30) : max(0, min(3 * (index - 70), 120))] = 220
            yield picture

    pipeline = watching(events={"still_s": 15})
    steps = play(pipeline, pictures())
    news = [(message.type, message.reason) for message in messages(steps) if message.type != "update"]
    assert news == [("start", None), ("end", "still")]
    assert steps[-1].scores.max() < pipeline.settings.threshold


def desert(seed, count):
    return (frame.pixels for frame in Desert(320, 240, fps=FPS, seed=seed, walker_frames=range(0)).frames(count))


def test_a_turned_camera_is_one_notice_and_then_watches_the_new_view():
    turned = (np.roll(picture, (30, 90), (0, 1)) for picture in desert(1, 130))
    steps = play(watching(), itertools.chain(desert(0, 100), turned))
    assert [notice.type for step in steps for notice in step.notices if notice.type == "turned"] == ["turned"]
    assert states(steps)[-2:] == [("learning", "turned"), ("watching", None)]
    assert not messages(steps)


def test_a_cover_is_blindness_and_no_event():
    cover = np.random.default_rng(0).integers(2, 6, (80, 240, 320), np.uint8)
    steps = play(watching(), itertools.chain(desert(0, 100), cover, desert(0, 120)))
    assert tuple(steps[179].sight) == ("blind", "covered")
    assert tuple(steps[-1].sight) == ("watching", None)
    assert not messages(steps)


def traced_bytes():
    gc.collect()
    # Python keeps some thousands of attribute names that Numba's calls look up.
    (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
    return tracemalloc.get_traced_memory()[0]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_events():
    pipeline, pictures = watching(events={"lost_s": 1}), list(walk(frames=130))

    def events_in(rounds):
        return sum(m.type == "end" for n in rounds for m in messages(play(pipeline, pictures, n * len(pictures))))

    events_in(range(2))
    tracemalloc.start()
    try:
        pipeline = watching(events={"lost_s": 1})  # so that all that it will ever replace is traced
        events, sizes = 0, []
        for number in range(36):
            events += events_in([number])
            sizes.append(traced_bytes())
        assert events >= 18
        # The view's first keyframe comes after a minute, and its clearest copy at times shares its arrays.
        assert max(sizes[28:]) - max(sizes[8:16]) < 50_000, sizes
    finally:
        tracemalloc.stop()
