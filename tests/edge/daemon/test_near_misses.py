from types import SimpleNamespace

import numpy as np
import pytest

from farwatch.edge.daemon import near_misses
from farwatch.edge.daemon.near_misses import NearMissRing
from farwatch.edge.events.finder import Rejection, Standing
from farwatch.edge.frame import Box, Frame
from farwatch.edge.privacy.mask import MaskedFrame

FRAME = MaskedFrame(Frame(np.random.default_rng(0).integers(0, 256, (96, 128), np.uint8), 0))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(near_misses, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def ring(clock):
    return NearMissRing(SimpleNamespace(put=lambda job: job()))


def rejection(score, objection="clutter"):
    track = SimpleNamespace(detection=SimpleNamespace(score=score))
    return Rejection(track, objection, Box(40, 40, 8, 16), Standing())


def test_the_closest_few_are_kept_once_each_unless_they_become_events(ring, clock):
    later_event, scheduled = rejection(50), rejection(1, "schedule")
    for clock.now in (1, 2):
        ring.add([*map(rejection, (2, 9, 4)), scheduled, later_event], FRAME)
    clock.now = 40
    ring.add([], FRAME)
    later_event.standing.is_reported = True
    assert [(miss.objection, miss.score) for miss in ring.around(0, 60)] == [("schedule", 1), ("clutter", 9)]
    assert ring.around(500, 60) == []


def test_the_ring_is_bounded_and_the_oldest_lose_their_pictures_first(ring, clock, monkeypatch):
    monkeypatch.setattr(near_misses, "_MOST_MISSES", 30)
    monkeypatch.setattr(near_misses, "_MOST_PICTURE_BYTES", 20_000)
    for clock.now in range(0, 3000, 30):
        ring.add([rejection(5) for _ in range(9)], FRAME)
    pictured = [miss.jpeg is not None for miss in ring.around(3000, 3000)]
    assert (len(pictured), all(pictured[:9]), any(pictured[-9:])) == (36, True, False)
    assert ring.since > 2500
