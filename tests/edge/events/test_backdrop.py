import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.events import EventSettings
from farwatch.edge.events.backdrop import Backdrop, Comparison
from farwatch.edge.events.sightings import Sighting
from farwatch.edge.frame import Box, Frame

LEAST = EventSettings().min_sharpness
GROUND = cv2.GaussianBlur(np.random.default_rng(0).uniform(20, 200, (200, 300)), (0, 0), 1)
SHADOW = 1 - 0.4 * cv2.GaussianBlur((np.indices(GROUND.shape)[1] > 150).astype(float), (0, 0), 10)


def compared(picture, before=GROUND):
    backdrop, frame = Backdrop(), Frame(picture.astype(np.uint8), 3)
    for second in range(3):
        backdrop.remember(Frame(before.astype(np.uint8), second), second)
    backdrop.remember(frame, 3)
    return backdrop.beside(frame)


def with_thing(size, shade=20):
    picture = GROUND.copy()
    picture[100 : 100 + size, 150 : 150 + size] = shade
    return picture


@pytest.mark.parametrize("size", [2, 12, 90])
@pytest.mark.parametrize("light", [1, 1.4, SHADOW], ids=["plain", "brighter", "shadow"])
def test_a_thing_has_an_outline_in_any_light(size, light):
    assert compared(with_thing(size, 0) * light).sharpness(151 + 101j) > LEAST


def test_a_shadow_has_none_however_sharp_the_ground():
    assert compared(GROUND * SHADOW).sharpness(150 + 100j) < LEAST / 2


def test_a_thing_is_picked_out_of_a_shadow_but_a_large_one_stays_whole():
    patch = Sighting(150 + 100j, Box(120, 0, 100, 200), 9, 3, 150 + 20j)
    (thing,) = compared(with_thing(12) * SHADOW).unwrapped([patch])
    assert abs(thing.position - (156 + 106j)) < 2
    assert thing.box.size <= 20
    assert compared(with_thing(60)).unwrapped([patch]) == compared(GROUND * SHADOW).unwrapped([patch]) == [patch]


def test_leaves_are_restless_and_ground_that_a_thing_crossed_is_not():
    now = Frame(GROUND.astype(np.uint8), 3)
    for before, restless in ((np.roll(GROUND, 3, axis=1), True), (with_thing(12), False)):
        earlier = [compared(GROUND, picture).earlier[0] for picture in (GROUND, before)]
        assert Comparison(now, earlier).was_restless(155 + 105j) is restless


@given(st.integers(64, 99), st.integers(64, 99), st.booleans(), st.data())
def test_any_place_in_any_frame_can_be_compared(width, height, colour, data):
    pictures = np.random.default_rng(width).integers(0, 256, (2, height, width, *[3] * colour))
    x, y = (data.draw(st.sampled_from([0, 31, side - 2, side - 1])) for side in (width, height))
    patch = Sighting(complex(x, y), Box(x, y, width - x, height - y), 9, 3, complex(x + 8, y + 8))
    comparison = compared(*pictures)
    assert np.isfinite(comparison.sharpness(patch.peak))
    assert not comparison.was_restless(patch.position)
    assert len(comparison.unwrapped([patch])) == 1
