import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.sources import open_footage
from farwatch.edge.sources.depth import ToneMapper

WALKER = np.s_[100:116, 60:66]
GROUND = np.s_[64:]


def thermal(seed=0):
    """Yield pictures in kelvin: ground that varies by 4 K, under noise of 0.05 K."""
    random = np.random.default_rng(seed)
    ground = cv2.resize(random.uniform(281, 285, (9, 17)), (256, 128))
    while True:
        yield ground + random.normal(0, 0.05, ground.shape)


def centikelvin(kelvin):
    return np.rint(100 * kelvin).astype(np.uint16)


def warmed(kelvin, by=2):
    kelvin = kelvin.copy()
    kelvin[WALKER] += by
    return kelvin


def contrast(before, after):
    return float(np.mean(after[WALKER].astype(float) - before[WALKER]))


def write_deep_video(path, pictures, layout):
    """The values go into every plane of RGB, or into luma, exactly as they are."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=256, height=128, pix_fmt=layout)
        for values in pictures:
            picture = av.VideoFrame(256, 128, layout)
            for number, plane in enumerate(picture.planes):
                neutral = 1 << (picture.format.components[0].bits - 1)
                rows = np.frombuffer(plane, np.uint16).reshape(plane.height, -1)[:, : plane.width]
                rows[:] = neutral if number and not picture.format.is_rgb else values
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def assert_shows_the_walker(path):
    with open_footage(path) as source:
        before, after = (frame.grey() for frame in source)
    assert 30 < contrast(before, after) < 120
    assert abs(after[:64].astype(int) - before[:64]).mean() < 4
    assert 10 < before.min() < before.max() < 245


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [
        *((suffix, centikelvin) for suffix in (".tif", ".png", ".pgm")),
        (".png", lambda kelvin: np.dstack([centikelvin(kelvin)] * 3)),
        (".tif", lambda kelvin: np.dstack([centikelvin(kelvin)] * 3)),
        (".tif", lambda kelvin: np.rint(100 * (kelvin - 283)).astype(np.int16)),  # on both sides of 0
        (".tif", lambda kelvin: np.rint(1000 * kelvin).astype(np.int32)),
        (".tif", np.float32),
        (".tif", lambda kelvin: (kelvin - 283) * 1e-6),
        (".pfm", np.float32),
    ],
)
def test_a_walker_2_k_above_the_ground_shows_in_any_picture_format(tmp_path, suffix, stored):
    scene = thermal()
    for number, kelvin in enumerate([next(scene), warmed(next(scene))]):
        cv2.imwrite(str(tmp_path / f"{number}{suffix}"), stored(kelvin))
    assert_shows_the_walker(tmp_path)


@pytest.mark.parametrize(
    "layout", ["gray10le", "gray12le", "gray14le", "gray16le", "yuv420p10le", "yuv444p16le", "gbrp12le"]
)
def test_it_shows_in_deep_video(tmp_path, layout):
    scene = thermal()
    counts = [np.rint(20 * (kelvin - 260)) for kelvin in (next(scene), warmed(next(scene)))]
    assert_shows_the_walker(write_deep_video(tmp_path / "a.mkv", counts, layout))


def test_ordinary_10_bit_video_keeps_its_levels(tmp_path):
    ramp = np.tile(np.arange(256) * 4, (128, 1))
    with open_footage(write_deep_video(tmp_path / "a.mkv", [ramp], "yuv420p10le")) as source:
        np.testing.assert_allclose(next(iter(source)).pixels, ramp / 4, atol=1)


@pytest.mark.parametrize("rows", [1, 13, 50])
def test_a_hot_object_that_passes_leaves_the_rest_as_it_was(rows):
    calm, upset = ToneMapper(), ToneMapper()
    for frame, kelvin in zip(range(120), thermal(), strict=False):
        fire = kelvin.copy()
        fire[:rows] = 600 if 20 <= frame < 70 else fire[:rows]
        expected, got = calm.map(centikelvin(kelvin), frame / 2), upset.map(centikelvin(fire), frame / 2)
        np.testing.assert_allclose(got[GROUND], expected[GROUND], atol=1)


@pytest.mark.parametrize(("rows", "kelvin"), [(3, 600), (40, 600), (64, 230), (98, 230)])
@pytest.mark.parametrize("walker_k", [-2, 2, 8])
def test_a_fire_or_a_cold_sky_that_stays_leaves_contrast_on_the_ground(rows, kelvin, walker_k):
    picture, mapper = next(thermal()), ToneMapper()
    picture[:rows] += kelvin - 283
    before, after = mapper.map(centikelvin(picture), 0), mapper.map(centikelvin(warmed(picture, walker_k)), 0.1)
    assert contrast(before, after) * np.sign(walker_k) > 15


def test_a_night_that_cools_and_flattens_the_ground_is_followed_by_small_steps():
    ground, mapper, last = next(thermal()) - 283, ToneMapper(), None
    for second in range(900):
        kelvin = 283 - second / 45 + ground * (1 - second / 1800)
        picture = mapper.map(centikelvin(kelvin), second).astype(int)
        assert last is None or abs(picture - last).max() <= 2
        last = picture
    assert 10 < last.min() < last.max() < 245
    assert contrast(last, mapper.map(centikelvin(warmed(kelvin)), 900)) > 60


@pytest.mark.parametrize("first", [np.zeros((128, 256)), next(thermal(1)) - 40, next(thermal(1))[:64]])
def test_it_starts_afresh_after_a_blank_picture_a_leap_or_another_size(first):
    mapper, picture = ToneMapper(), centikelvin(next(thermal()))
    mapper.map(centikelvin(first), 0)
    np.testing.assert_array_equal(mapper.map(picture, 0.1), ToneMapper().map(picture, 0))


def test_the_noise_of_a_plain_sky_is_not_stretched_over_the_range():
    sky = np.random.default_rng(0).normal(230, 0.05, (128, 256))
    assert 2 < ToneMapper().map(np.float32(sky), 0).std() < 8


def test_dead_pixels_and_missing_values_change_nothing_else():
    picture = np.float32(next(thermal()))
    clean = ToneMapper().map(picture, 0)
    picture[1, :3], picture[3, 1:4] = np.nan, [np.inf, -np.inf, 1e30]
    np.testing.assert_allclose(ToneMapper().map(picture, 0)[4:], clean[4:], atol=1)


@given(st.sampled_from(["u2", "i2", "i4", "f4", "f8"]).flatmap(lambda kind: st.lists(arrays(kind, (8, 8)), max_size=3)))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_values_keep_their_order(pictures):
    mapper = ToneMapper()
    for time, values in enumerate(pictures):
        known = abs(values) < 1e30
        levels = mapper.map(values, 10 * time)[known]
        assert np.diff(levels[values[known].argsort()].astype(int)).min(initial=0) >= 0


def test_a_warm_walker_is_an_event(tmp_path):
    for frame, kelvin in zip(range(110), thermal(), strict=False):
        kelvin[70:86, 2 * frame - 100 : 2 * frame - 94] += 2 * (frame >= 70)
        cv2.imwrite(str(tmp_path / f"{frame}.tif"), centikelvin(kelvin))
    pipeline = Pipeline(WatchSettings(), fps=10)
    with open_footage(tmp_path) as source:
        assert [event.type for frame in source for event in pipeline.process(frame).events].count("start") == 1
