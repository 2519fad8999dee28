import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.sources.arrivals import ArrivalClock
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
    pipeline = Pipeline(WatchSettings().without_pictures(), fps=15)
    frames = map(Frame, walk(110), times_of(bunched(110, 15, bunch)))
    assert [event.type for frame in frames for event in pipeline.process(frame).events].count("start") == 1
