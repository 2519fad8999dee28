import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import FRAIM_PROFILES, PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.detector import workers
from farwatch.edge.detector.fraim import bands
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.events import watch_clip
from farwatch.tools.parity import fraim
from farwatch.tools.parity.stages import Comparison
from farwatch.tools.parity.twin import FloatDetector
from farwatch.tools.synthetic import integer_scene
from support.needs import corpus

every_variant = pytest.mark.parametrize("profile", FRAIM_PROFILES)


def field(count, *, noise=2, walker_from=np.inf):
    """A noisy view of a fence above open ground, which a small figure may cross at y = 100."""
    random = np.random.default_rng(0)
    ground = np.full((144, 256), 110.0)
    ground[20:50] += 60 * (np.arange(256) // 3 % 2)
    for index in range(count):
        picture = ground + random.normal(0, noise, ground.shape)
        if index >= walker_from:
            x = 20 + 3 * (index - walker_from)
            picture[96:108, x : x + 5] = 30
        yield Frame(picture.round().clip(0, 255).astype(np.uint8), index / 10)


def compare(frames, **settings):
    comparison = None
    for frame in frames:
        comparison = comparison or Comparison(frame.width, frame.height, 10, DetectorSettings(**settings))
        comparison.update(frame)
    return comparison


@every_variant
def test_matches_the_float_reference(profile):
    comparison = compare(integer_scene.frames(40, 101, 77), profile=profile, chip=(32, 32))
    assert comparison.passed, comparison.stages
    assert fraim.SCORES[profile].absolute <= 0.05 * (PROFILES[profile].threshold - PROFILES[profile].resting)


@pytest.mark.parametrize("profile", ["fraim", "fraim-spatial-feedforward"])
@pytest.mark.parametrize("tuning", [{"dorsal_level": 0}, {"dorsal_level": 1}, {"max_megapixels": 0.001}])
def test_settings_match_the_float_reference(profile, tuning):
    comparison = compare(integer_scene.frames(6, 267, 257), profile=profile, fraim=tuning)
    assert comparison.passed, comparison.stages
    assert comparison.detector.cell_px == (8 if "max_megapixels" in tuning else 2)


def test_parity_fails_when_a_tap_is_corrupted(monkeypatch):
    corrupted = bands.QUADRANT_TAPS_Q15.copy()
    corrupted[0, 1, 1, 2, 2] += 64
    monkeypatch.setattr(bands, "QUADRANT_TAPS_Q15", corrupted)
    assert not compare(integer_scene.frames(2, 64, 64), profile="fraim").stages["oriented energy"].passed


@every_variant
def test_threads_do_not_change_a_bit(profile, monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_SHARED_VALUES", 0)
    detectors = [Detector(65, 67, profile=profile, threads=threads) for threads in (1, 2, 7)]
    for frame in integer_scene.frames(5, 65, 67):
        for detector in detectors:
            detector.update(frame)
        for other in detectors[1:]:
            np.testing.assert_array_equal(other.model.cells, detectors[0].model.cells)
    assert detectors[0].model.cells.any()


@every_variant
def test_black_white_and_flashing_frames_stay_in_range(profile):
    squares = (np.indices((64, 64)) // 2).sum(axis=0) % 2 * 255
    pictures = [np.zeros((64, 64)), np.full((64, 64), 255)] * 4 + [squares, squares, 255 - squares, 255 - squares] * 4
    detector = Detector(64, 64, profile=profile)
    scores = np.array([detector.update(picture.astype(np.uint8)) for picture in pictures])
    assert not scores[:8].any()
    assert 0 <= scores.min() < scores.max() < np.log2(32 * 32 + 256)


@every_variant
@pytest.mark.parametrize("noise", [0, 8])
def test_an_empty_scene_stays_quiet_though_its_saliency_has_a_peak(profile, noise):
    detector = Detector(256, 144, profile=profile)
    scores = [detector.update(frame).max() for frame in field(60, noise=noise)]
    assert not detector.learning
    assert max(scores[40:]) < detector.threshold / 2
    assert np.ptp(detector.model.saliency_q15) > 1 << 15


@every_variant
def test_a_walker_is_one_event_in_the_right_place(profile):
    pipeline = Pipeline(WatchSettings.model_validate({"detector": {"profile": profile}}), fps=10)
    events = [event for frame in field(80, walker_from=55) for event in pipeline.process(frame).events]
    (start,) = (event for event in events if event.type == "start")
    x, y, width, height = start.box
    assert x <= 22 + 3 * (start.frame - 56) <= x + width
    assert y <= 102 <= y + height


def test_feedback_favours_what_moves():
    detector = Detector(256, 144, profile="fraim")
    for frame in field(20, walker_from=0):
        detector.update(frame)
    gains = detector.model.front.gains_q15.max(axis=0) / 2**15
    assert gains[102 // 16, 79 // 16] > 0.7
    assert gains[35 // 16, 200 // 16] < 0.2


@pytest.mark.parametrize(
    ("size", "cell_px"), [((1920, 1080), 2), ((3840, 2160), 4), ((4864, 3248), 8), ((9248, 6944), 16), ((32768, 99), 2)]
)
def test_a_large_frame_starts_from_a_coarser_level(size, cell_px):
    assert Detector(*size, profile="fraim").cell_px == cell_px


def test_a_bad_setting_is_named():
    with pytest.raises(InputError, match="fraim"):
        Detector(64, 64, profile="fraim", fraim={"dorsal_level": 3})


@pytest.mark.slow
def test_no_drift_over_ten_thousand_frames():
    """The reference forgets its start within 500 frames, so it joins late and has nothing that could have built up."""
    detector, reference = Detector(64, 64, profile="fraim"), FloatDetector(10, DetectorSettings(profile="fraim"))
    for number, frame in enumerate(integer_scene.frames(10_000, 64, 64)):
        detector.update(frame)
        if number >= 9400:
            reference.update(frame)
        if number >= 9900:
            np.testing.assert_allclose(detector.cells, reference.cells, rtol=0, atol=fraim.SCORES["fraim"].absolute)


@pytest.mark.slow
@every_variant
def test_parity_on_real_footage(profile):
    clip = load_clip(corpus("far", "ir_bird_016")).shortened(10)
    comparison = compare((frame for _, frame in clip.frames()), profile=profile, chip=clip.grid.chip)
    assert comparison.passed, comparison.stages


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "bg_clouds_overcast",
        "bg_field_treeline",
        "bg_trees_fall",
        "bg_turbulence_building",
        "bg_twigs_wind",
        "bg_water_canoe",
    ],
)
def test_real_empty_scenes_give_no_event(name):
    assert watch_clip(load_clip(corpus("backgrounds", name)), "fraim").false_events == 0
