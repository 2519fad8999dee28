import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.sources.times import ArrivalClock, LiveClock, Timeline
from farwatch.tools.synthetic.walk import walk


def times_of(arrivals):
    return np.array(list(map(ArrivalClock().time_of, arrivals)))


def bunched(frames, fps, bunch):
    number = np.arange(frames)
    return number // bunch * bunch / fps + number % bunch * 0.002


@pytest.mark.parametrize("fps", [0.2, 1, 3, 30])
def test_even_arrivals_are_kept(fps):
    assert times_of(500 + np.arange(100) / fps) == pytest.approx(np.arange(100) / fps)


@pytest.mark.parametrize("bunch", [2, 5, 9])
def test_bunches_are_evened_out(bunch):
    assert np.diff(times_of(bunched(200, 15, bunch)))[64:] == pytest.approx(1 / 15, rel=0.2)


def test_a_long_gap_shows_at_once():
    assert np.diff(times_of([*np.arange(50) / 10, 24.9]))[-1] == pytest.approx(19.1, abs=0.05)


@given(st.lists(st.floats(1e-4, 100), max_size=200))
def test_times_rise_and_come_back_to_the_arrivals(intervals):
    steady = [0.1] * 400
    arrivals = np.array(list(itertools.accumulate(steady + intervals + steady, initial=0)))
    times = times_of(arrivals)
    assert np.diff(times).min() > 0
    assert times[-1] == pytest.approx(arrivals[-1], abs=1e-3)


@pytest.mark.parametrize("bunch", [2, 5, 9])
def test_a_walker_in_bunched_frames_is_one_event(bunch):
    pipeline = Pipeline(WatchSettings(), fps=15)
    frames = map(Frame, walk(110), times_of(bunched(110, 15, bunch)))
    assert [event.type for frame in frames for event in pipeline.process(frame).events].count("start") == 1


def timeline_of(stamps, fps=10):
    return np.array(list(map(Timeline(fps).time_of, stamps)))


@given(st.lists(st.none() | st.floats(-1e9, 1e9) | st.floats(0, 0.1) | st.integers(0, 9), min_size=1))
def test_times_start_at_zero_and_rise_whatever_the_stamps(stamps):
    times = timeline_of(stamps)
    assert times[0] == 0
    assert np.diff(times).min(initial=1) > 0


@given(st.lists(st.floats(0.016, 86400), max_size=80), st.sampled_from([0.1, 10, 30]))
def test_good_stamps_are_kept_however_their_rate_varies(steps, fps):
    stamps = np.cumsum([0, *steps])
    assert timeline_of(stamps + 77, fps) == pytest.approx(stamps, abs=1e-6)


@pytest.mark.parametrize(("fps", "bunch"), [(10, 2), (10, 5), (15, 9), (1, 3), (30, 4)])
@pytest.mark.parametrize("apart_s", [0, 0.001, 0.008])
def test_bunched_stamps_become_the_true_times(fps, bunch, apart_s):
    number = np.arange(200)
    true = number / fps + 3600 * (number >= 10 * bunch)
    assert timeline_of(true - number % bunch * (1 / fps - apart_s), fps) == pytest.approx(true, abs=0.002)


def test_a_pause_after_the_first_bunch_is_not_taken_for_the_rate():
    assert timeline_of([0, 0, 60, 60, 60.2, 60.2]) == pytest.approx([0, 0.1, 60, 60.1, 60.2, 60.3])


@pytest.mark.parametrize("stated_fps", [4, 10, 25])
def test_uneven_bunches_become_steady_whatever_rate_is_stated(stated_fps):
    sizes = np.random.default_rng(0).integers(1, 6, 200)
    stamps = np.concatenate([np.arange(size) / 1000 for size in sizes]) + np.repeat(sizes.cumsum(), sizes) / 10
    times = timeline_of(stamps, stated_fps)
    assert np.percentile(np.diff(times)[40:], [5, 95]) == pytest.approx(0.1, rel=0.15)
    assert times[-1] == pytest.approx(len(stamps) / 10, abs=0.7)


@pytest.mark.parametrize("leap_s", [-3600, 56 * 365 * 86400])
def test_a_clock_that_is_set_in_a_recording_is_no_pause(leap_s):
    number = np.arange(20)
    assert timeline_of(number / 10 + leap_s * (number >= 5)) == pytest.approx(number / 10, abs=1e-5)


TAKEN = np.arange(1200) / 10
LATE = TAKEN > 50


def live(stamps, sent=TAKEN, decoding_s=0.01):
    """The times that a reader finds, and the furthest that it thinks it is behind."""
    clock, times, behind_s, now = LiveClock(10), [], 0, 0
    for stamp, arrival in zip(stamps, sent, strict=True):
        waited_s = max(0, arrival - now)
        now += waited_s + decoding_s
        times.append(clock.time_of(stamp, now, waited_s))
        behind_s = max(behind_s, clock.behind_s)
    return np.array(times), behind_s


@pytest.mark.parametrize("held_s", [0, 0.09, 0.5])
def test_a_live_stream_keeps_its_stamps_through_jitter_and_a_stall(held_s):
    sent = np.maximum.accumulate(TAKEN + held_s * np.random.default_rng(0).random(TAKEN.size) ** 4)
    sent[300:] = np.maximum(sent[300:], 36)
    times, behind_s = live(TAKEN, sent)
    assert times == pytest.approx(TAKEN)
    assert behind_s < 1


@pytest.mark.parametrize(
    "stamps",
    [TAKEN * 0.4, TAKEN * 0.9, TAKEN * 3, TAKEN * 0, TAKEN + np.resize([0, 0.07], 1200), [None] * 1200],
    ids=["slow", "a little slow", "fast", "frozen", "uneven", "missing"],
)
def test_arrivals_time_a_stream_whose_stamps_are_wrong(stamps):
    times, behind_s = live(stamps)
    assert np.diff(times)[70:] == pytest.approx(0.1, rel=0.02)
    assert behind_s == 0


@pytest.mark.parametrize("leap_s", [-3600, 30, 3600])
def test_a_camera_that_sets_its_clock_leaves_no_gap(leap_s):
    assert live(TAKEN + leap_s * LATE)[0] == pytest.approx(TAKEN, abs=0.01)


def test_a_live_stream_s_real_gap_is_kept():
    sent = TAKEN + 8 * LATE
    assert live(sent, sent)[0] == pytest.approx(sent)


def test_a_reader_that_cannot_keep_up_knows_how_far_behind_it_is():
    times, behind_s = live(TAKEN, decoding_s=0.12)
    assert times == pytest.approx(TAKEN)
    assert behind_s == pytest.approx(0.02 * 1200, abs=1)
