import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.events.attention import Attention
from farwatch.edge.events.crops import SCALES, History
from farwatch.edge.frame import Box, Frame
from farwatch.kernels.history import SIDE

RANDOM = np.random.default_rng(0)
PLACE = np.array([160 + 96j])


def planes_of(crops, scale):
    return crops[0, scale.first : scale.first + scale.planes].astype(int)


def test_crops_hold_the_pictures_of_each_age():
    history = History(320, 192)
    for look in range(20):
        crops = history.advance(np.full((192, 320), 10 * look, np.uint8), 1, 0j, PLACE)
    for scale in SCALES:
        assert planes_of(crops, scale)[:-2, 8, 8].tolist() == [10 * (19 - age) for age in scale.ages]


@pytest.mark.parametrize("shift", [0j, 7 - 3j, -12 + 9j])
def test_a_crop_is_the_steady_picture_averaged_in_squares(shift):
    picture, history = RANDOM.integers(0, 256, (193, 321), np.uint8), History(321, 193)
    shaken = np.roll(picture, (int(shift.imag), int(shift.real)), (0, 1))
    for each, moved in ((picture, 0j), (shaken, shift)):
        crops = history.advance(each, 1, moved, PLACE)
    for scale in SCALES[:2]:
        step, half = scale.step_px, scale.step_px * SIDE // 2
        expected = picture[96 - half : 96 + half, 160 - half : 160 + half].reshape(SIDE, step, SIDE, step).mean((1, 3))
        np.testing.assert_allclose(planes_of(crops, scale)[0], expected, atol=1)


def test_a_colour_frame_gives_the_crops_of_its_luma():
    grey = RANDOM.integers(0, 256, (192, 320), np.uint8)
    bgr = np.dstack([np.full_like(grey, 255), grey, np.zeros_like(grey)])
    luma = np.rint(bgr @ [0.114, 0.587, 0.299]).astype(np.uint8)
    found, expected = (Attention(Detector(320, 192, 5)).crops(Frame(each, 0), PLACE)[0] for each in (bgr, luma))
    np.testing.assert_allclose(found.astype(int), expected, atol=1)


def test_eight_bits_learn_a_small_change_and_a_small_deviation():
    history = History(320, 192)
    for look in range(400):
        level = 100 if look < 100 else 105 + 2 * (-1) ** look
        crops = history.advance(np.full((192, 320), level, np.uint8), 1, 0j, PLACE)
    *_, mean, deviation = planes_of(crops, SCALES[0])[:, 8, 8]
    assert abs(mean - 105) <= 1
    assert abs(deviation / 4 - 2) <= 0.75


def test_places_and_boxes_beyond_the_frame_are_harmless():
    history = History(64, 64)
    crops = history.advance(np.full((64, 64), 9, np.uint8), 1, 0j, np.array([-50 - 50j, 500 + 500j]))
    assert crops[:, 0].max(axis=(1, 2)).tolist() == [9, 9]
    assert history.patches(Box(-40, -40, 10, 10))[0].size == 0


@pytest.mark.parametrize("width", [64, 70, 101])
def test_what_lies_beyond_the_frame_stays_black_in_every_plane(width):
    history = History(width, 66)
    for _ in range(12):
        crops = history.advance(RANDOM.integers(100, 256, (66, width), np.uint8), 1, 0j, np.array([999 + 32j]))
    assert crops[0, :-1, 8, 6].all()
    assert not crops[0, :-1, :, 10:].any()
