"""Shake of 2% of the width, which is more than the tiles reach by themselves."""

import cv2
import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.detector.far.shake_meter import ShakeMeter
from farwatch.edge.detector.far.stabiliser import SteadyPlane
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.workers import Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import shake
from farwatch.tools.reference.shake import Meter, Steady


def swaying(width, height, shifts, seed=0):
    random, spare = np.random.default_rng(seed), np.abs(shifts).max()
    size = width + 2 * spare, height + 2 * spare
    layers = (random.standard_normal((size[1] // grain, size[0] // grain), np.float32) for grain in (2, 5, 14))
    ground = 110 + 12 * sum(cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC) for layer in layers)
    ground = ground.clip(0, 250).astype(np.uint8)
    for down, right in shifts:
        yield ground[spare - down :, spare - right :][:height, :width] + random.integers(
            5, size=(height, width), dtype=np.uint8
        )


def swings(amplitude, count, still=0):
    shifts = np.rint(amplitude * np.cos(np.outer(np.arange(count), (2.9, 1.7)))).astype(int)
    return np.vstack([np.zeros((still, 2), int), shifts])


@pytest.mark.parametrize("size", [(640, 192), (1920, 1080), pytest.param((4864, 3248), marks=pytest.mark.slow)])
@pytest.mark.parametrize("still", [0, 3], ids=["from the first frame", "later"])
def test_a_swing_of_2_percent_of_the_width_is_measured_to_the_pixel(size, still):
    meter, shifts = ShakeMeter(size[::-1]), swings(0.02 * size[0], 36, still)
    found = [meter.update(Picture(picture)) for picture in swaying(*size, shifts)]
    np.testing.assert_array_equal(found, shifts - shifts[0])


def test_the_meter_equals_its_reference_also_where_it_loses_the_picture():
    meter, plain, locked = ShakeMeter((200, 642)), Meter(), []
    for picture in swaying(642, 200, np.vstack([swings(18, 40, still=2), swings(60, 30), swings(9, 20)])):
        assert meter.update(Picture(picture)) == plain.update(picture.astype(float))
        locked.append(meter.locked)
    assert all(locked[1:42])
    assert not all(locked[42:72])


def test_a_view_of_sky_is_seldom_searched(monkeypatch):
    searches, profiles = [], shake.profiles
    monkeypatch.setattr(shake, "profiles", lambda *arguments: searches.append(profiles(*arguments)))
    meter, random = ShakeMeter((192, 320)), np.random.default_rng(0)
    for _ in range(320):
        meter.update(Picture(random.integers(195, 205, (192, 320), np.uint8)))
    assert len(searches) < 20


def test_what_has_left_the_view_equals_its_reference_whether_or_not_the_last_frame_was_shifted():
    random, steady, plain = np.random.default_rng(5), SteadyPlane((70, 61), (15, 15), Workers(1)), Steady()
    for index in range(120):
        shift = random.integers(-14, 15, 2) * (index > 40) * random.integers(2, size=2)
        picture = random.integers(random.integers(1, 257), size=(70, 61), dtype=np.uint8)
        np.testing.assert_array_equal(
            steady(Picture(picture), tuple(shift)).whole(), plain(picture.astype(float), shift)
        )


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "layout", [np.s_[:, :-9], np.s_[::-1], np.s_[:, ::2]], ids=["padded", "flipped", "interleaved"]
)
def test_a_cameras_planes_score_as_tidy_ones_do_whether_still_or_shaking(layout, threads):
    tidy = camera = None
    for index, picture in enumerate(swaying(1290, 330, swings(20, 12, still=35))):
        luma = picture[layout]
        luma.flags.writeable = False
        chroma = luma[::2, ::2], luma[1::2, ::2]
        frame = Frame(luma, index / 10, chroma, limited_range=True)
        tidy = tidy or Detector(frame.width, frame.height, 10, colour=True)
        camera = camera or Detector(frame.width, frame.height, 10, colour=True, threads=threads)
        tidy.update(Frame(frame.grey(), frame.time, (chroma[0].copy(), chroma[1].copy())))
        camera.update(frame)
        np.testing.assert_array_equal(camera.model.cells, tidy.model.cells)
    assert camera.shift == tidy.shift != (0, 0)


@pytest.mark.parametrize("gain", [0.6, 1.5])
@pytest.mark.parametrize("amplitude", [3, 13])
def test_shake_with_a_change_of_light_is_not_surprising(amplitude, gain):
    detector, highest = Detector(640, 192, 10), 0
    for index, picture in enumerate(swaying(640, 192, swings(amplitude, 30, still=40))):
        scores = detector.update(cv2.convertScaleAbs(picture, alpha=0.8 * (gain if index > 50 else 1)))
        highest = max(highest, scores.max() * (index >= 40))
    assert highest < detector.threshold / 10
