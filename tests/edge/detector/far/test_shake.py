"""Shake of 2% of the width, which is more than the tiles reach by themselves."""

import cv2
import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.detector.far.shake_meter import ShakeMeter
from farwatch.edge.detector.far.stabiliser import Stabiliser, SteadyPlane
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.workers import Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import shake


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


def test_a_swing_beyond_its_reach_is_never_given_a_wrong_shift_and_the_right_one_is_found_again():
    meter, claimed = ShakeMeter((200, 642)), []
    shifts = np.vstack([swings(18, 40, still=2), swings(60, 8), swings(9, 20)])
    for shift, picture in zip(shifts, swaying(642, 200, shifts), strict=True):
        found = meter.update(Picture(picture))
        claimed.append(meter.locked)
        assert not meter.locked or found == tuple(shift)
    assert (all(claimed[1:42]), all(claimed[42:50]), all(claimed[-10:])) == (True, False, True)


def test_a_view_of_sky_is_seldom_searched(monkeypatch):
    searches, profiles = [], shake.profiles
    monkeypatch.setattr(shake, "profiles", lambda *arguments: searches.append(profiles(*arguments)))
    meter, random = ShakeMeter((192, 320)), np.random.default_rng(0)
    for _ in range(320):
        meter.update(Picture(random.integers(195, 205, (192, 320), np.uint8)))
    assert len(searches) < 20


@pytest.mark.parametrize(("axes", "gain"), [((1, 1), 1), ((1, 0), 0.5), ((0, 1), 0.5)])
def test_the_steady_picture_is_the_ground_itself_also_in_the_strip_that_has_left_the_view(axes, gain):
    shifts = np.vstack([swings(14, 10, still=2), swings(3, 3, still=1)]) * axes
    steady, pictures = SteadyPlane((70, 61), (15, 15), Workers(1)), list(swaying(61, 70, shifts))
    for index, (shift, picture) in enumerate(zip(shifts, pictures, strict=True)):
        light = gain if index > 4 else 1
        held = steady(Picture(cv2.convertScaleAbs(picture, alpha=light)), tuple(shift)).whole()
        assert np.abs(held - light * pictures[0].astype(float)).max() <= (6 if gain == 1 else 12)  # noise is up to 4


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


def test_the_front_of_a_still_camera_is_the_first_job_or_it_would_run_on_one_thread(monkeypatch):
    stabiliser, done = Stabiliser({"luma": (70, 61)}, Workers(1)), []
    monkeypatch.setattr(stabiliser.meter, "update", lambda _: done.append("meter") or (0, 0))
    stabiliser.feed(lambda _: done.append("front"), {"luma": Picture(np.zeros((70, 61), np.uint8))})
    assert done == ["front", "meter"]
