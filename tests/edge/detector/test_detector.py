"""What `Detector` promises for every profile. FRAIM's four have tests of their own."""

import weakref
from functools import partial
from random import Random

import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.detector import workers
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.tools.synthetic import integer_scene

every_profile = pytest.mark.parametrize("profile", ["far", "flicker", "surprise"])


def noisy(shape, count, seed=0):
    random = np.random.default_rng(seed)
    ground = random.integers(90, 110, shape)
    return [(ground + random.integers(-2, 3, shape)).astype(np.uint8) for _ in range(count)]


@pytest.mark.parametrize(
    "settings", [{"profile": "flicker"}, {"profile": "surprise"}, {}, {"colour": True, "fine": True}], ids=str
)
@pytest.mark.parametrize(("width", "height"), [(60, 60), (171, 139)])
def test_scores_do_not_depend_on_threads(settings, width, height, monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_SHARED_VALUES", 0)
    detectors = [Detector(width, height, threads=count, **settings) for count in (1, 2, 7)]
    for frame in list(integer_scene.frames(width=width, height=height))[45 :: 1 if "profile" not in settings else 5]:
        for detector in detectors:
            detector.update(frame)
        assert all(np.array_equal(detector.cells, detectors[0].cells) for detector in detectors)
    assert detectors[0].cells.max() > detectors[0].resting + 0.1


@pytest.mark.parametrize("profile", ["far", "flicker", "fraim"])
def test_threads_can_change_without_changing_a_score(profile, monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_SHARED_VALUES", 0)
    steady, changing = (Detector(171, 139, profile=profile) for _ in range(2))
    jobs, run = {}, changing._workers.run
    monkeypatch.setattr(
        changing._workers, "run", lambda some, *shared: (jobs[count].append(len(some)), run(some, *shared))
    )
    for frame, count in zip(integer_scene.frames(8, 171, 139), (1, 1, 3, 3, 2, 2, 1, 1), strict=True):
        jobs[count] = []
        assert changing.adopt(changing.settings.model_copy(update={"threads": count}))
        np.testing.assert_array_equal(changing.update(frame), steady.update(frame))
    assert sum(jobs[3]) > sum(jobs[1])
    assert not changing.adopt(changing.settings.model_copy(update={"chip": (32, 32)}))


@pytest.mark.parametrize("profile", ["far", "surprise", "fraim"])
def test_a_forgotten_scene_frees_its_memory_without_the_garbage_collector(profile):
    detector = Detector(64, 64, profile=profile)
    detector.compile()  # the compiler leaves cycles that reach its callers
    for frame in integer_scene.frames(2, 64, 64):
        detector.update(frame)
    parts = [weakref.ref(part) for part in (detector.model, detector.model.front)]
    detector.reset()
    assert [part() for part in parts] == [None, None]


def run_in_any_legal_order(chooser, jobs, *shared):
    """Prefers late jobs, which is what shows up a stage that reads further than it waits."""
    done = set()
    while ready := [index for index, job in enumerate(jobs) if index not in done and done.issuperset(job.needs)]:
        index = chooser.choice([ready[-1], chooser.choice(ready)])
        jobs[index].function(*shared, *jobs[index].arguments)
        done.add(index)


@pytest.mark.parametrize(
    "settings",
    [*({"profile": name} for name in ("flicker", "surprise", "fraim")), {"colour": True, "fine": True}],
    ids=str,
)
def test_scores_do_not_depend_on_the_order_of_strips(settings, monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_SHARED_VALUES", 0)
    plain, shuffled = (Detector(131, 1101, threads=count, **settings) for count in (1, 16))
    monkeypatch.setattr(shuffled._workers, "run", partial(run_in_any_legal_order, Random(0)))
    random = np.random.default_rng(0)
    ground = random.integers(60, 200, (1101, 131, 3), np.uint8)
    for down in (0, 0, 0, 3, -2, 0):
        glare = random.integers(0, 50, (37, 5, 3), np.uint8).repeat(30, 0).repeat(30, 1)[:1101, :131]
        frame = np.roll(ground, down, 0) + glare * (glare > 44)
        plain.update(frame)
        shuffled.update(frame)
        np.testing.assert_array_equal(shuffled.model.cells, plain.model.cells)
    assert plain.model.cells.any()


@every_profile
@pytest.mark.parametrize(("width", "height", "chips"), [(80, 60, (2, 2)), (101, 67, (2, 3)), (65, 301, (8, 2))])
def test_a_target_in_the_last_partial_chip_is_scored_there(profile, width, height, chips):
    detector = Detector(width, height, profile=profile, chip=(48, 40))
    for index, picture in enumerate(noisy((height, width), 46)):
        if index >= 40:
            picture[-12:, -5:] = 255 * (index % 2)
        scores = detector.update(picture)
    assert scores.shape == chips
    assert detector.cells.shape == (-(-height // detector.cell_px), -(-width // detector.cell_px))
    assert scores[-1, -1] == scores.max() > scores[0, 0]


@every_profile
def test_a_target_on_a_seam_scores_in_both_chips_as_it_would_in_one(profile):
    split, whole = (Detector(128, 64, profile=profile, chip=(width, 64)) for width in (62, 128))
    for index, picture in enumerate(noisy((64, 128), 46)):
        if index >= 40:
            picture[26:38, 59:65] = 255 * (index % 2)
        halves, single = split.update(picture), whole.update(picture)
    assert halves.max() == single.max()
    assert halves[0, :2].min() - split.resting > 0.8 * (single.max() - split.resting)


@every_profile
@pytest.mark.parametrize("pattern", ["black", "white", "flashing", "flashing checks"])
def test_extreme_input_gives_finite_scores(profile, pattern):
    detector, checks = Detector(96, 80, profile=profile), np.indices((80, 96, 3))[:2] // 8
    for index in range(40):
        value = {"black": 0, "white": 1, "flashing": index, "flashing checks": checks.sum(0) + index}[pattern]
        scores = detector.update(np.full((80, 96, 3), value % 2 * 255, np.uint8))
        assert np.isfinite(scores).all()
        assert scores.min() >= 0
    if pattern in ("black", "white"):
        assert scores.max() == pytest.approx(detector.resting, abs=0.005)


@every_profile
def test_learning_ends_within_60_frames_with_a_quiet_scene_below_the_threshold(profile):
    detector, trusted = Detector(160, 120, profile=profile), []
    for picture in noisy((120, 160, 3), 61):
        scores = detector.update(picture)
        trusted += [] if detector.learning else [scores.max()]
    assert 0 < len(trusted) < 61
    assert max(trusted) < detector.threshold
    detector.reset()
    assert detector.learning


@every_profile
def test_grey_scores_the_same_as_an_array_a_padded_view_or_limited_range_planes(profile):
    plain, padded, limited = (Detector(96, 80, profile=profile) for _ in range(3))
    for index, video in enumerate(noisy((80, 96), 6)):
        full = np.rint((video - 16.0) * 255 / 219).astype(np.uint8)
        view = np.pad(full, 5)[5:-5, 5:-5]
        view.flags.writeable = False
        scores = plain.update(full)
        assert np.array_equal(scores, padded.update(view))
        assert np.array_equal(scores, limited.update(Frame(video, (index + 1) / 30, limited_range=True)))


@pytest.mark.parametrize(
    "view_of",
    [
        lambda bgr: bgr[..., ::-1].copy()[..., ::-1],
        lambda bgr: np.dstack([bgr, bgr[..., 0]])[..., :3],
        lambda bgr: bgr.transpose(2, 0, 1).copy().transpose(1, 2, 0),
        lambda bgr: np.hstack([bgr, bgr])[:, :96],
    ],
    ids=["rgb", "bgra", "planar", "cropped"],
)
def test_colour_scores_the_same_in_any_layout(view_of):
    plain, viewed = (Detector(96, 80, profile="surprise") for _ in range(2))
    for bgr in noisy((80, 96, 3), 4):
        assert np.array_equal(viewed.update(view_of(bgr)), plain.update(bgr))


@every_profile
def test_neither_the_frame_nor_the_scores_are_kept(profile):
    fresh, reusing, buffer = (
        Detector(96, 80, profile=profile),
        Detector(96, 80, profile=profile),
        np.empty((80, 96), "B"),
    )
    for picture in noisy((80, 96), 6):
        buffer[:] = picture
        scores = reusing.update(buffer)
        assert np.array_equal(buffer, picture)
        assert np.array_equal(scores, fresh.update(picture))
        buffer[:], scores[:] = 0, -1


@every_profile
def test_cells_above_agrees_with_cells(profile):
    detector = Detector(171, 139, profile=profile)
    for frame in integer_scene.frames(8, width=171, height=139):
        detector.update(frame)
    for score in (-1, 0, np.median(detector.cells), detector.cells.max(), 1e300):
        assert np.array_equal(detector.cells_above(score), detector.cells > score)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"width": 59}, "too small"),
        ({"width": 10_000, "height": 10_000}, "too large"),
        ({"fps": 0}, "fps"),
        ({"fps": float("nan")}, "fps"),
        ({"profile": "near"}, "no profile 'near'"),
        ({"chip": (0, 16)}, "chip"),
        ({"threads": 0}, "threads"),
        ({"color": True}, "color"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Detector(**{"width": 64, "height": 64} | arguments)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (np.zeros((96, 64), np.uint8), r"not \(96, 64\)"),
        (np.zeros((64, 96, 4), np.uint8), r"not \(64, 96, 4\)"),
        (np.zeros((64, 96), np.float32), "not float32"),
        (None, "not NoneType"),
        (Frame(np.zeros((64, 96), np.uint8), 0, (np.zeros((32, 47), np.uint8),) * 2), r"not \(32, 47\)"),
        (Frame(np.zeros((64, 96), np.uint8), float("inf")), "finite"),
    ],
)
def test_a_bad_frame_is_named_and_does_no_harm(frame, cause):
    detector = Detector(96, 64)
    with pytest.raises(InputError, match=cause):
        detector.update(frame)
    assert detector.update(np.zeros((64, 96), np.uint8)).shape == (1, 1)
