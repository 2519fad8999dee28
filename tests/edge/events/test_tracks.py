"""Tracks from a few detections, with no pixels."""

import numpy as np
import pytest

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.events.conditions import Conditions
from farwatch.edge.events.detections import Detection, Looks, detections_of, to_outputs
from farwatch.edge.events.peaks import Peaks
from farwatch.edge.events.tracks import Tracker
from farwatch.kernels.detections import DETECTION
from farwatch.kernels.looks import choose
from farwatch.kernels.track_features import FEATURES, LIFE


def seen(place, logit=5.0, size=12, shade=50):
    return Detection(place, size * (1 + 1j), 0j, logit, shade)


def follow(rounds, interval=0.2):
    tracker, rounds = Tracker(PROFILES["far"]), [np.array(detections, DETECTION) for detections in rounds]
    return tracker, [tracker.update(detections, interval * index) for index, detections in enumerate(rounds)]


@pytest.mark.parametrize("stride", [0, 3, 37, 81 + 30j])
@pytest.mark.parametrize("interval", [0.2, 10])
def test_a_target_is_one_track_however_far_it_jumps(stride, interval):
    _, tracks = follow([[seen(100j + stride * index)] for index in range(6)], interval)
    assert tracks[-1][0].detections == 6


def test_a_track_does_not_jump_to_what_looks_different():
    _, tracks = follow([[seen(100j)], [seen(60 + 100j, shade=-80, size=30)]])
    assert tracks[-1][0].detections == 1


@pytest.mark.parametrize(("size", "detections"), [(4, 2), (14, 1)])
def test_only_what_is_as_small_as_a_strobe_may_turn_up_elsewhere_after_a_gap(size, detections):
    _, tracks = follow([[seen(100j, size=size)], [], [], [seen(30 + 100j, size=size)]])
    assert tracks[-1][0].detections == detections


@pytest.mark.parametrize(("size", "detections"), [(12, 1), (120, 4)])
def test_what_is_far_smaller_does_not_continue_a_track(size, detections):
    _, tracks = follow([*[[seen(300 + 100j, size=350)]] * 3, [seen(300 + 100j, size=size)]])
    assert tracks[-1][0].detections == detections


@pytest.mark.parametrize(("logit", "detections"), [(2, 3), (-1.8, 1)])
def test_only_a_likely_track_waits_for_the_next_flash(logit, detections):
    _, tracks = follow([[seen(100j + index, logit)] * (index % 8 == 0) for index in range(17)])
    assert tracks[-1][0].detections == detections


def test_a_crowd_counts_only_for_its_neighbours():
    random, targets = np.random.default_rng(0), [100 + 100j, 3000 + 100j]
    leaves = 180 + 40 * (random.standard_normal((20, 5, 2)) @ [1, 1j]) + 200j
    tracker, tracks = follow([[*map(seen, targets), *(seen(leaf, -1.8) for leaf in each)] for each in leaves])
    alone, lone_tracks = follow([[*map(seen, targets)]] * 20)
    near, far = tracker.describe(tracks[-1][:2], Conditions().view)
    quiet = alone.describe(lone_tracks[-1], Conditions().view)[1]
    assert far.shape == (FEATURES,)
    np.testing.assert_array_equal(far, quiet)
    assert (near - quiet)[:LIFE].max() > 1


def test_there_are_never_more_than_512_tracks_and_the_least_likely_give_way():
    rounds = [[seen(complex(400 * x, 400 * y), logit=5 - y / 2) for x in range(192)] for y in range(8)]
    _, tracks = follow(rounds)
    assert [sum(not track.is_lost for track in each) for each in tracks] == [192, 128, 0, 0, 0, 0, 0, 192]


def detected(*looks, last_zoom=16):
    """Each look is its place, zoom, logit, and the middle and extent that it sees, all in the frame's pixels."""
    places, zooms, logits, middles, extents = map(np.array, zip(*looks, strict=True))
    lengths = (middles - places) / zooms, extents / zooms, 0j * zooms
    outputs = np.column_stack([logits, *map(to_outputs, lengths)]).astype(np.float32)
    peaks = Peaks(places, 9 / (1 + np.arange(len(looks))), zooms)
    found = detections_of(Looks(0, peaks, outputs, np.zeros(len(looks), np.float32), last_zoom, PROFILES["far"]))
    return [Detection(*fields) for fields in found.tolist()]


def test_the_peaks_of_one_thing_are_one_detection():
    head, feet = (100 + 90j, 1, 2, 100 + 100j, 10 + 30j), (100 + 110j, 1, 4, 100 + 100j, 10 + 30j)
    others = [(place, 1, logit, place, 10 + 30j) for place, logit in ((200 + 100j, 0), (300 + 100j, -6))]
    first, second = detected(head, feet, *others)
    assert (first.place, first.extent, first.logit, first.score) == pytest.approx((100 + 100j, 10 + 30j, 4, 9))
    assert second.place == 200 + 100j


@pytest.mark.parametrize(("whole_logit", "sizes"), [(3, [160]), (1, [30, 160]), (-1, [30, 160])])
def test_a_likely_whole_takes_in_its_parts_and_a_doubtful_one_hides_nothing(whole_logit, sizes):
    leg, whole = (300 + 360j, 1, 6, 300 + 360j, 12 + 30j), (310 + 290j, 4, whole_logit, 300 + 300j, 60 + 160j)
    assert [round(detection.size) for detection in detected(leg, whole)] == sizes


@pytest.mark.parametrize(
    ("zoom", "last_zoom", "size", "counts"), [(1, 4, 100, 0), (1, 1, 100, 1), (4, 4, 20, 0), (4, 4, 900, 1)]
)
def test_a_look_speaks_only_for_the_sizes_of_its_zoom(zoom, last_zoom, size, counts):
    assert len(detected((300 + 300j, zoom, 5, 300 + 300j, size * (1 + 1j)), last_zoom=last_zoom)) == counts


def test_one_track_follows_a_target_from_zoom_to_zoom():
    sizes = np.geomspace(20, 500, 30)
    rounds = [
        [seen(400 + 300j + size / 4, size=size)._replace(zoom=1 if size < 48 else 4 if size < 192 else 16)]
        for size in sizes
    ]
    assert follow(rounds)[1][-1][0].detections == 30


@pytest.mark.parametrize(("rivals", "detections"), [(0, 3), (6, 1)])
def test_a_dart_across_the_view_is_followed_only_where_little_else_moves(rivals, detections):
    others = [seen(5000j + 2000 * number) for number in range(rivals)]
    _, tracks = follow([[seen(100j + 300 * index), *others] for index in range(3)])
    assert tracks[-1][0].detections == detections


def test_an_expected_target_gets_its_look_first_with_or_without_a_peak():
    peaks = np.array([10, 50, 90, 420, 20], complex), np.ones(5), np.array([1, 1, 1, 4, 4])
    awaited, budgets = (np.array([88, 200, 400, 70], complex), np.array([9.0, 9, 99, 9])), np.array([[1, 4], [4, 2]])
    places, _, zooms = choose(peaks, awaited, (0j, 999 + 9j), 0.0, budgets)
    assert (places.tolist(), zooms.tolist()) == ([200, 90, 10, 50, 420, 20], [1, 1, 1, 1, 4, 4])
