import itertools
from functools import cache

import cv2
import numpy as np
import pytest

from farwatch.edge.frame import Frame
from farwatch.edge.sources import open_footage
from farwatch.edge.view import check as check_module
from farwatch.edge.view.check import ViewCheck
from farwatch.edge.view.state import (
    CLEAR,
    COVERED,
    DAZZLED,
    DEFOCUSED,
    FOG,
    FROZEN,
    MOVING,
    NIGHT,
    PARTLY_COVERED,
    TURNED,
)
from farwatch.edge.view.tracker import ViewTracker
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.ground import add_noise, smooth_field, texture
from support.needs import corpus

FPS = 2


@cache
def desert(seed=0):
    scene = Desert(480, 320, fps=FPS, seed=seed, noise=0)
    return [frame.pixels for frame in scene.frames(12)]


@cache
def footage(name):
    with open_footage(corpus("backgrounds", name, "video.mp4")) as source:
        return [frame.bgr()[..., 1].copy() for frame in itertools.islice(source, 0, 300, 15)]


BACKGROUNDS = ["bg_field_treeline", "bg_trees_fall", "bg_turbulence_building", "bg_twigs_wind", "bg_water_canoe"]


@pytest.fixture(params=["desert", *(pytest.param(name, marks=pytest.mark.slow) for name in BACKGROUNDS)])
def camera(request):
    camera = Camera(desert() if request.param == "desert" else footage(request.param))
    assert camera.watch(10) == [CLEAR]
    return camera


class Camera:
    def __init__(self, pictures):
        self.pictures = itertools.cycle(pictures + pictures[-2:0:-1])
        self.noise = np.random.default_rng(0).normal(0, 1.5, (7, *pictures[0].shape)).astype(np.float32)
        self.now, self.check = 0.0, ViewCheck(ViewTracker(), Frame(pictures[0], 0), 0)

    def watch(self, seconds, lens=lambda picture: picture, noise=1):
        """Return the states that follow each other in this time."""
        sights = []
        for _ in range(round(seconds * FPS)):
            self.now += 1 / FPS
            seen = lens(next(self.pictures).astype(np.float32)) + noise * self.noise[round(self.now * FPS) % 7]
            self.latest = seen.clip(0, 255).astype(np.uint8)
            sights.append(self.check.update(Frame(self.latest, self.now), self.now))
        return [sight for sight, _ in itertools.groupby(sights)]


def with_clock(picture):
    return cv2.putText(picture.astype(np.uint8), "2026-06-01 12:00", (8, 20), 0, 0.6, (255,), 2)


def glare(picture):
    rows, columns = np.ogrid[-1 : 1 : picture.shape[0] * 1j, -1 : 1 : picture.shape[1] * 1j]
    return picture + 500 * np.exp(-(rows**2) - columns**2)


TROUBLES = {
    "black cap": (lambda picture: picture * 0 + 4, COVERED),
    "grey tape": (lambda picture: picture * 0 + 120, COVERED),
    "lit cloth": (lambda picture: picture * 0 + np.linspace(40, 110, picture.shape[1]), COVERED),
    "cap and clock": (lambda picture: with_clock(picture * 0 + 4), COVERED),
    "defocus": (lambda picture: cv2.GaussianBlur(picture, (0, 0), 4), DEFOCUSED),
    "torch": (glare, DAZZLED),
    "white": (lambda picture: picture * 0 + 255, DAZZLED),
    "night": (lambda picture: picture * 0.1, NIGHT),
    "fog": (lambda picture: picture * 0.25 + 140, FOG),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_trouble_is_named_within_ten_seconds_and_passes_by_itself(camera, trouble):
    lens, sight = TROUBLES[trouble]
    assert camera.watch(9, lens) == [CLEAR, sight]
    assert camera.watch(20, lens) == [sight]
    assert camera.watch(9) == [sight, CLEAR]


SIDES = {
    "left": lambda x, y: x,
    "right": lambda x, y: -x,
    "top": lambda x, y: y,
    "bottom": lambda x, y: -y,
    "corner": lambda x, y: x + y,
    "middle": lambda x, y: np.hypot(x - 0.5, y - 0.5),
}


def hiding(share, side="left", grey=25, weave=0):
    @cache
    def cover(height, width):
        depth = SIDES[side](*np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height)))
        threads = cv2.resize(np.random.default_rng(0).standard_normal((height // 8, width // 8)), (width, height))
        mask = np.clip(0.5 + 50 * (np.quantile(depth, share) - depth), 0, 1)
        return (1 - mask).astype(np.float32), (mask * (grey + weave * threads)).astype(np.float32)

    return lambda picture: picture * cover(*picture.shape)[0] + cover(*picture.shape)[1]


@pytest.mark.parametrize(("share", "sight"), [(0.5, PARTLY_COVERED), (0.75, COVERED)])
@pytest.mark.parametrize("grey", [25, *(pytest.param(grey, marks=pytest.mark.slow) for grey in (100, 240))])
@pytest.mark.parametrize("side", SIDES)
def test_half_a_cover_is_degraded_and_three_quarters_are_blind(side, grey, share, sight):
    camera = Camera(desert())
    camera.watch(5)
    assert camera.watch(5, hiding(share, side, grey)) == [CLEAR, sight]
    assert camera.watch(5) == [sight, CLEAR]


@pytest.mark.parametrize("weave", [0, 20])
def test_half_a_cover_is_never_learned_whatever_the_exposure_does(camera, weave):
    lens = hiding(0.5, grey=40, weave=weave)
    assert camera.watch(60, lambda picture: 1.2 * lens(picture)) == [CLEAR, PARTLY_COVERED]


def test_a_cover_that_creeps_in_is_noticed():
    camera = Camera(desert())
    camera.watch(5)
    sights = [sight for tenths in range(1, 6) for sight in camera.watch(20, hiding(tenths / 10))]
    assert (sights[0], sights[-1]) == (CLEAR, PARTLY_COVERED)


def test_a_cover_that_knocks_the_camera_is_not_taken_for_its_new_view():
    camera, lens = Camera(desert()), hiding(0.5)
    camera.watch(5)
    assert camera.watch(20, lambda picture: lens(np.roll(picture, 16, 1)))[-1] == PARTLY_COVERED


def test_neither_a_hard_shadow_nor_a_change_to_infrared_is_a_cover():
    camera, (rows, columns) = Camera(desert()), np.ogrid[:320, :480]
    camera.watch(5)
    assert camera.watch(10, lambda picture: picture * np.where(columns < 240, 0.5, 1)) == [CLEAR]
    lamp = np.where(rows < 150, 0.05, 0.5 + np.exp(-(((columns - 240) / 150) ** 2)))
    assert camera.watch(60, lambda picture: picture * lamp) == [CLEAR]


def test_a_cover_is_never_learned_as_the_view():
    camera = Camera(desert())
    camera.watch(10)
    assert camera.watch(300, TROUBLES["grey tape"][0]) == [CLEAR, COVERED]


def test_a_camera_that_starts_covered_says_so_and_then_learns_the_view():
    camera = Camera([np.full((320, 480), 3, np.uint8)] * 2)
    assert camera.watch(9)[-1].state != "watching"
    camera.pictures = itertools.cycle(desert())
    assert camera.watch(20)[-1] == CLEAR
    assert camera.watch(9, TROUBLES["grey tape"][0]) == [CLEAR, COVERED]


def test_a_moment_of_cover_and_a_step_of_exposure_are_no_trouble(camera):
    assert camera.watch(1.5, lambda picture: picture * 0) == [CLEAR]
    assert camera.watch(8) == [CLEAR]
    assert camera.watch(8, lambda picture: picture * 0.55) == [CLEAR]


def test_dusk_is_night_and_not_tampering():
    camera = Camera(desert())
    camera.watch(10)
    assert camera.watch(120, lambda picture: picture * 0.96 ** (camera.now - 10)) == [CLEAR, NIGHT]


def slowly(spoil, hours=10, looks=120):
    """The states that follow each other as `spoil(picture, share)` grows. A look stands for several minutes."""
    picture, random = desert()[0].astype(np.float32), np.random.default_rng(0)
    check, states = None, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(check_module, "_USUAL_S", 3600 * 6 / (hours * 3600 / looks))  # a check counts for 6 s at most
        for look in range(-10, looks):
            frame = Frame(add_noise(spoil(picture, max(look, 0) / looks), 1.5, random), 6.0 * (look + 10))
            check = check or ViewCheck(ViewTracker(), frame, frame.time)
            states.append(check.update(frame, frame.time))
    return [state for state, _ in itertools.groupby(states)]


def blurred(picture, sigma):
    return cv2.GaussianBlur(picture, (0, 0), 0.3 + sigma)


@pytest.mark.parametrize(
    ("spoil", "states"),
    [
        (lambda picture, share: blurred(picture, 4 * share), [CLEAR, DEFOCUSED]),
        (lambda picture, share: picture + 0.88 * share * (190 - picture), [CLEAR, FOG]),
        (lambda picture, share: blurred(picture, 1.5 * share) * 0.1**share, [CLEAR, NIGHT]),
        (lambda picture, share: picture + 0.5 * share * (picture.mean() - picture), [CLEAR]),
    ],
    ids=["dew", "fog", "dusk with noise reduction", "an overcast sky"],
)
def test_what_comes_over_ten_hours_is_judged_against_the_best_in_like_light(spoil, states):
    assert slowly(spoil) == states


@pytest.mark.parametrize(("px_a_look", "land_px"), [(0.5, 0), (2, 0), (7, 50)])
def test_drifting_cumulus_is_no_cover(px_a_look, land_px):
    density = texture((192, 1000), np.random.default_rng(0)) + 4 * smooth_field(
        (192, 1000), 48, np.random.default_rng(1)
    )

    def sky(look):
        move = np.float32([[1, 0, -px_a_look * look], [0, 1, 0]])
        picture = 130 + 110 * (cv2.GaussianBlur(cv2.warpAffine(density, move, (480, 192)), (0, 0), 2) / 2 - 1).clip(
            0, 1
        )
        picture[192 - land_px :] = desert()[0][320 - land_px :]
        return picture

    camera = Camera([sky(look).astype(np.uint8) for look in range(70)])
    assert camera.watch(34) == [CLEAR]


@pytest.mark.parametrize("stays_s", [0.5, 6])
def test_bare_ground_that_an_animal_has_left_is_neither_blurred_nor_covered(stays_s):
    bare = np.full((120, 160), 60, np.uint8)
    camera = Camera([cv2.ellipse(bare.copy(), (55, 75), (7, 3), 0, 0, 360, 255, -1)] * 2)
    assert camera.watch(stays_s) + camera.watch(10, lambda _: bare) == [CLEAR, CLEAR]


def test_the_deep_blue_of_a_thermal_palette_is_not_night():
    frames = [Frame(cv2.applyColorMap(picture // 9, cv2.COLORMAP_JET), i / FPS) for i, picture in enumerate(desert())]
    check = ViewCheck(ViewTracker(), frames[0], 0)
    assert frames[0].grey().mean() < 25
    assert {check.update(frame, frame.time) for frame in frames} == {CLEAR}


def test_an_encoder_that_follows_the_light_and_then_has_nothing_to_send_is_not_frozen():
    camera = Camera(desert()[:1] * 2)
    assert camera.watch(6, lambda picture: picture + 2 * camera.now, noise=0) == [CLEAR]
    assert camera.watch(14, lambda _: camera.latest, noise=0) == [CLEAR]


def test_a_turned_camera_says_so_once_and_adopts_the_view(camera):
    def turned(picture):
        return np.roll(picture, (picture.shape[0] // 10, picture.shape[1] // 4), (0, 1))

    assert camera.watch(9, turned) == [CLEAR, MOVING, TURNED, CLEAR]
    assert camera.watch(20, turned) == [CLEAR]


def test_a_frozen_stream_is_reported_within_ten_seconds(camera):
    assert camera.watch(9, lambda _: camera.latest, noise=0) == [CLEAR, FROZEN]
    assert camera.watch(9) == [FROZEN, CLEAR]


def test_an_encoder_that_repeats_a_still_scene_is_frozen_only_when_its_keyframes_stop():
    camera = Camera(desert())
    for _ in range(5):
        assert camera.watch(1 / FPS) == camera.watch(12, lambda _: camera.latest, noise=0) == [CLEAR]
    assert camera.watch(160, lambda _: camera.latest, noise=0) == [CLEAR, FROZEN]


@pytest.mark.parametrize("noise", [0, 1])
def test_a_clear_sky_is_neither_frozen_nor_covered(noise):
    sky = np.repeat(np.linspace(150, 190, 320).astype(np.uint8)[:, None], 480, axis=1)
    assert Camera([sky, sky]).watch(160, noise=noise) == [CLEAR]


def test_a_faint_view_is_not_covered_by_a_step_of_exposure():
    camera = Camera([cv2.convertScaleAbs(picture, alpha=0.04, beta=170) for picture in desert()])
    assert camera.watch(5, noise=0.1) == [CLEAR]
    assert COVERED not in camera.watch(9, lambda picture: 0.6 * picture, noise=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "clip",
    [
        *(f"weather/{name}" for name in ("snow_heavy", "snow_sunlit", "rain_streaks", "lightning_bay", "wheat_wind")),
        *("weather/moon_cloud", "weather/river_rapids", "timelapse/cloud_cumulus", "timelapse/cloud_layer"),
    ],
)
def test_a_healthy_camera_in_real_weather_stays_watching(clip):
    with open_footage(corpus(clip, "video.mp4")) as source:
        check = None
        for frame in source:
            check = check or ViewCheck(ViewTracker(), frame, frame.time)
            assert (check.update(frame, frame.time), check.adrift) == (CLEAR, False)
