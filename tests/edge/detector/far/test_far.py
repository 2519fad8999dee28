"""Each mechanism of `far`, on a generated scene that needs it."""

import cv2
import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.detector.far.shake_meter import ShakeMeter
from farwatch.edge.detector.picture import Picture

HEIGHT, WIDTH, SPARE = 192, 320, 16
ARRIVAL = 60


def ground(contrast=6.0, seed=0):
    random, size = np.random.default_rng(seed), (WIDTH + 2 * SPARE, HEIGHT + 2 * SPARE)
    layers = (random.standard_normal((size[1] // grain, size[0] // grain)) for grain in (2, 5, 14))
    return 110 + contrast * sum(cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC) for layer in layers)


def view(picture, down=0, right=0):
    return picture[SPARE - down :, SPARE - right :][:HEIGHT, :WIDTH]


def captured(picture, random, noise=1.5):
    return np.rint(picture + noise * random.standard_normal(picture.shape)).clip(0, 255).astype(np.uint8)


def watch(detector, *, size=(10, 5), change=-40, step=2, noise=1.5, colour=False):
    """The highest score before a target comes, and the lowest on it once it has been there 5 frames and 0.3 s."""
    random, scene, quiet, found = np.random.default_rng(1), view(ground()), 0, np.inf
    for index in range(ARRIVAL + min(16, (WIDTH - 30) // step)):
        picture = np.dstack([scene] * 3) if colour else scene.copy()
        left = 20 + step * (index - ARRIVAL)
        if index >= ARRIVAL:
            picture[90 : 90 + size[0], left : left + size[1]] += change
        scores = detector.update(captured(picture, random, noise))
        if 35 < index < ARRIVAL:
            quiet = max(quiet, scores.max())
        if index >= ARRIVAL + max(4, 0.3 * detector.fps):
            found = min(found, detector.cells[21:27, left // 4 - 1 : (left + size[1]) // 4 + 2].max())
    return quiet, found


@pytest.mark.parametrize("fps", [1, 3, 10, 30])
@pytest.mark.parametrize("pixels_per_s", [8, 30])
def test_a_10_pixel_target_is_found_at_any_frame_rate(fps, pixels_per_s):
    detector = Detector(WIDTH, HEIGHT, fps)
    quiet, found = watch(detector, step=max(pixels_per_s // fps, 1))
    assert quiet < 0.2
    assert found > 3


@pytest.mark.parametrize("noise", [6, 12, 20])
def test_night_time_noise_is_learned_and_a_target_stands_out_from_it(noise):
    detector = Detector(WIDTH, HEIGHT, 10)
    quiet, found = watch(detector, noise=noise, change=-5 * noise)
    assert quiet < 0.2
    assert found > 1


def test_a_target_of_another_hue_and_the_same_luma_needs_the_colour_setting():
    reddish = np.array([0, -40 * 0.299 / 0.587, 40])
    plain, coloured = (Detector(WIDTH, HEIGHT, 10, colour=colour) for colour in (False, True))
    assert watch(plain, size=(12, 8), change=reddish, colour=True)[1] < plain.threshold / 10
    quiet, found = watch(coloured, size=(12, 8), change=reddish, colour=True)
    assert quiet < coloured.threshold < found


def test_a_single_pixel_scores_higher_with_the_fine_setting():
    plain, fine = (watch(Detector(WIDTH, HEIGHT, 10, fine=fine), size=(1, 1), change=-70) for fine in (False, True))
    assert fine[1] > 2 * plain[1]
    assert fine[1] > 10 * fine[0]


def highest_during(disturb, contrast=12.0):
    detector, random, scene = Detector(WIDTH, HEIGHT, 10), np.random.default_rng(2), ground(contrast)
    for _ in range(ARRIVAL):
        detector.update(captured(view(scene), random))
    highest = max(detector.update(captured(disturb(scene, index), random)).max() for index in range(25))
    return highest / detector.threshold


def test_a_bright_square_in_one_frame_alone_stays_below_the_threshold():
    square = np.pad(np.full((10, 10), 60), [(90, HEIGHT - 100), (90, WIDTH - 100)])
    assert highest_during(lambda scene, index: view(scene) + square * (index == 0)) < 1
    assert highest_during(lambda scene, index: view(scene) + square) > 1


@pytest.mark.parametrize("gain", [0.4, 1.5])
def test_a_step_of_exposure_is_not_surprising(gain):
    assert highest_during(lambda scene, index: gain * view(scene)) < 0.25


def test_a_soft_shadow_is_not_surprising():
    across = np.arange(WIDTH)
    assert (
        highest_during(lambda scene, index: view(scene) * (0.75 + np.tanh((across - 10 * index + 60) / 40) / 4)) < 0.5
    )


def test_shake_is_not_surprising_because_it_is_compensated(monkeypatch):
    def shaken(scene, index):
        return view(scene, (3, -4, 1, 5)[index % 4], (-6, 2, 4)[index % 3])

    compensated = highest_during(shaken)
    monkeypatch.setattr(ShakeMeter, "update", lambda self, luma: (0, 0))
    assert compensated < min(0.05, highest_during(shaken) / 3)


def test_scores_stay_on_the_target_after_the_camera_is_knocked():
    detector, random, scene = Detector(WIDTH, HEIGHT, 10), np.random.default_rng(3), ground(12)
    for index in range(ARRIVAL + 8):
        picture = view(scene, *((8, -8) if index > 45 else (0, 0))).copy()
        picture[100:104, 200:204] += 90 * (index >= ARRIVAL)
        detector.update(captured(picture, random))
    assert detector.shift == (8, -8)
    assert np.unravel_index(detector.cells.argmax(), detector.cells.shape) == (25, 50)


@pytest.mark.parametrize(("fps", "frames"), [(0.5, 7), (3, 7), (8, 12), (30, 30)])
def test_learning_is_short_at_any_rate_and_what_follows_is_quiet(fps, frames):
    detector, random, scene = Detector(WIDTH, HEIGHT, fps), np.random.default_rng(0), view(ground())
    seen = [(detector.update(captured(scene, random, 20)).max(), detector.learning) for _ in range(40)]
    assert sum(learning for _, learning in seen) == frames
    assert max(score for score, learning in seen if not learning) < detector.threshold / 10


def test_neither_a_blank_sky_nor_a_passing_object_is_taken_for_shake():
    random, scene, lorry = np.random.default_rng(4), view(ground()), ground(20, seed=5)[:70, :110]
    sky, road = ShakeMeter((HEIGHT, WIDTH)), ShakeMeter((HEIGHT, WIDTH))
    for index in range(40):
        picture = scene.copy()
        picture[60:130, 3 * index : 3 * index + 110] = lorry
        assert road.update(Picture(captured(picture, random))) == (0, 0)
        assert sky.update(Picture(captured(np.full((HEIGHT, WIDTH), 200.0), random, noise=5))) == (0, 0)
