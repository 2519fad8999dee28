"""Paths from a few sightings, with no pixels."""

import numpy as np
import pytest

from farwatch.edge.events.paths import FEATURES, Tracker
from farwatch.edge.events.peaks import Peaks
from farwatch.edge.events.sightings import Sighting, sightings_of, to_outputs


def seen(place, logit=5.0, size=12, shade=50):
    return Sighting(place, size * (1 + 1j), 0j, logit, shade)


def follow(rounds, interval=0.2):
    tracker = Tracker()
    return tracker, [tracker.update(sightings, interval * index) for index, sightings in enumerate(rounds)]


@pytest.mark.parametrize("stride", [0, 3, 37, 81 + 30j])
@pytest.mark.parametrize("interval", [0.2, 10])
def test_a_target_is_one_path_however_far_it_jumps(stride, interval):
    _, paths = follow([[seen(100j + stride * index)] for index in range(6)], interval)
    assert paths[-1][0].sightings == 6


def test_a_path_does_not_jump_to_what_looks_different():
    _, paths = follow([[seen(100j)], [seen(60 + 100j, shade=-80, size=30)]])
    assert paths[-1][0].sightings == 1


@pytest.mark.parametrize(("logit", "sightings"), [(2, 3), (-2.5, 1)])
def test_only_a_likely_path_waits_for_the_next_flash(logit, sightings):
    _, paths = follow([[seen(100j + index, logit)] * (index % 8 == 0) for index in range(17)])
    assert paths[-1][0].sightings == sightings


def test_a_crowd_counts_only_for_its_neighbours():
    random, targets = np.random.default_rng(0), [100 + 100j, 3000 + 100j]
    leaves = 180 + 40 * (random.standard_normal((20, 5, 2)) @ [1, 1j]) + 200j
    tracker, paths = follow([[*map(seen, targets), *(seen(leaf, -2) for leaf in each)] for each in leaves])
    alone, lone_paths = follow([[*map(seen, targets)]] * 20)
    (near, far), (_, quiet) = tracker.describe(paths[-1][:2])[1], alone.describe(lone_paths[-1])[1]
    assert far.shape == (FEATURES,)
    np.testing.assert_array_equal(far, quiet)
    assert (near - quiet).max() > 1


def test_there_are_never_more_than_512_paths():
    tracker, _ = follow([[seen(complex(400 * x, 400 * y)) for x in range(192)] for y in range(8)])
    assert len(tracker.paths) == 512


def test_the_peaks_of_one_thing_are_one_sighting():
    peaks = Peaks(np.array([100 + 90j, 100 + 110j, 200 + 100j, 300 + 100j]), np.array([9.0, 1, 1, 1]))
    offsets, extents = np.array([10j, -10j, 0, 0]), np.full(4, 10 + 30j)
    outputs = np.column_stack([[2, 4, 0, -6], *map(to_outputs, (offsets, extents, 0 * offsets))])
    first, second = sightings_of(peaks, outputs, np.zeros(4))
    assert (first.place, first.extent, first.logit, first.score) == pytest.approx((100 + 100j, 10 + 30j, 4, 9))
    assert second.place == 200 + 100j


def test_an_expected_target_gets_its_look_first_with_or_without_a_peak():
    peaks = Peaks(np.array([10, 50, 90 + 0j]), np.array([9.0, 5, 1]))
    places, scores = peaks.expected_first(np.array([88 + 0j, 200]), 0.1)
    assert (places.tolist(), scores.tolist()) == ([200, 90, 10, 50], [0.1, 1, 9, 5])
