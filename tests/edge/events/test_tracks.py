"""Tracks from a few detections, with no pixels."""

import numpy as np
import pytest

from farwatch.edge.events.detections import Detection, detections_of, to_outputs
from farwatch.edge.events.peaks import Peaks
from farwatch.edge.events.tracks import FEATURES, Tracker


def seen(place, logit=5.0, size=12, shade=50):
    return Detection(place, size * (1 + 1j), 0j, logit, shade)


def follow(rounds, interval=0.2):
    tracker = Tracker()
    return tracker, [tracker.update(detections, interval * index) for index, detections in enumerate(rounds)]


@pytest.mark.parametrize("stride", [0, 3, 37, 81 + 30j])
@pytest.mark.parametrize("interval", [0.2, 10])
def test_a_target_is_one_track_however_far_it_jumps(stride, interval):
    _, tracks = follow([[seen(100j + stride * index)] for index in range(6)], interval)
    assert tracks[-1][0].detections == 6


def test_a_track_does_not_jump_to_what_looks_different():
    _, tracks = follow([[seen(100j)], [seen(60 + 100j, shade=-80, size=30)]])
    assert tracks[-1][0].detections == 1


@pytest.mark.parametrize(("logit", "detections"), [(2, 3), (-2.5, 1)])
def test_only_a_likely_track_waits_for_the_next_flash(logit, detections):
    _, tracks = follow([[seen(100j + index, logit)] * (index % 8 == 0) for index in range(17)])
    assert tracks[-1][0].detections == detections


def test_a_crowd_counts_only_for_its_neighbours():
    random, targets = np.random.default_rng(0), [100 + 100j, 3000 + 100j]
    leaves = 180 + 40 * (random.standard_normal((20, 5, 2)) @ [1, 1j]) + 200j
    tracker, tracks = follow([[*map(seen, targets), *(seen(leaf, -2) for leaf in each)] for each in leaves])
    alone, lone_tracks = follow([[*map(seen, targets)]] * 20)
    (near, far), (_, quiet) = tracker.describe(tracks[-1][:2])[1], alone.describe(lone_tracks[-1])[1]
    assert far.shape == (FEATURES,)
    np.testing.assert_array_equal(far, quiet)
    assert (near - quiet).max() > 1


def test_there_are_never_more_than_512_tracks():
    tracker, _ = follow([[seen(complex(400 * x, 400 * y)) for x in range(192)] for y in range(8)])
    assert len(tracker.tracks) == 512


def test_the_peaks_of_one_thing_are_one_detection():
    peaks = Peaks(np.array([100 + 90j, 100 + 110j, 200 + 100j, 300 + 100j]), np.array([9.0, 1, 1, 1]))
    offsets, extents = np.array([10j, -10j, 0, 0]), np.full(4, 10 + 30j)
    outputs = np.column_stack([[2, 4, 0, -6], *map(to_outputs, (offsets, extents, 0 * offsets))])
    first, second = detections_of(peaks, outputs, np.zeros(4))
    assert (first.place, first.extent, first.logit, first.score) == pytest.approx((100 + 100j, 10 + 30j, 4, 9))
    assert second.place == 200 + 100j


def test_an_expected_target_gets_its_look_first_with_or_without_a_peak():
    peaks = Peaks(np.array([10, 50, 90 + 0j]), np.array([9.0, 5, 1]))
    places, scores = peaks.expected_first(np.array([88 + 0j, 200]), 0.1)
    assert (places.tolist(), scores.tolist()) == ([200, 90, 10, 50], [0.1, 1, 9, 5])
