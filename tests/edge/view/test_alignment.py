import cv2
import numpy as np
import pytest

from farwatch.edge.frame import Frame
from farwatch.edge.view.alignment import Alignment
from farwatch.edge.view.landmarks import placed
from farwatch.edge.view.sketch import Sketch
from farwatch.tools.synthetic.ground import add_noise, texture

SIZE = 480, 360  # so that a pixel of the frame is a pixel of its relief
PLACES = np.array([(150.0, 120.0), (330.0, 250.0)])
LENS = np.array([[300, 0, 240], [0, 300, 180], [0, 0, 1.0]])  # 77 degrees wide


def ground(seed=0):
    return 120 + 8 * texture(SIZE[::-1], np.random.default_rng(seed))


def sketch(picture, seed=0):
    return Sketch.of(Frame(add_noise(np.float32(picture), 2, np.random.default_rng(seed)), 0))


def after(pictures):
    first, *others = (sketch(picture, seed) for seed, picture in enumerate(pictures))
    alignment = Alignment.starting_at(first)
    for other in others:
        alignment = alignment.after(other)
    return alignment


def placements(alignment, picture):
    return alignment.placements(sketch(picture, 99))[0]


def moved(picture, move):
    return cv2.warpPerspective(picture, move, SIZE, borderValue=120)


def slide(across, down=0):
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1.0]])


def error_px(placement, move):
    return np.abs(placed(PLACES, placement) - placed(PLACES, move)).max()


@pytest.mark.parametrize(
    "move",
    [
        slide(0),
        slide(3, -2),
        slide(-100, 30),
        np.vstack([cv2.getRotationMatrix2D((100, 100), 12, 1), [0, 0, 1]]),
        np.vstack([cv2.getRotationMatrix2D((240, 180), 180, 1), [0, 0, 1]]),
        np.vstack([cv2.getRotationMatrix2D((240, 180), 0, 1.5), [0, 0, 1]]),
        LENS @ cv2.Rodrigues(np.array([0, 0.12, 0]))[0] @ np.linalg.inv(LENS),
    ],
    ids=["still", "shake", "knock", "roll", "upside down", "crop", "pan of a wide lens"],
)
def test_the_very_frame_of_a_move_is_placed(move):
    scene = ground()
    assert error_px(placements(after([scene] * 2), moved(scene, move))[0], move) < 2


def test_a_slow_pan_is_followed_beyond_the_first_view():
    scene = 120 + 8 * texture((360, 1200), np.random.default_rng(0))
    alignment = after(scene[:, left : left + 480] for left in range(0, 200, 5))
    assert (alignment.state, error_px(alignment.placement, slide(-195)) < 2) == ("found", True)


def test_another_view_is_lost_until_the_old_one_is_back_whatever_its_caption_says():
    def captioned(picture):
        for row in (18, 352):
            cv2.putText(picture, "2026-06-01 22:00:00 north gate 2026-06-01", (0, row), 0, 0.7, 255, 2)
        return picture

    home, away = (captioned(add_noise(ground(seed), 0, None)) for seed in (0, 1))
    assert placements(after([home] * 2), away) == []
    assert after([home, home, away, away, away]).state == "lost"
    assert after([home, home, away, away, home]).state == "found"


def test_drifting_cloud_does_not_carry_the_scene_along():
    land, cloud = ground(), 120 + 8 * texture((360, 600), np.random.default_rng(1))
    alignment = after(np.vstack([cloud[:250, left : left + 480], land[250:]]) for left in range(0, 40, 2))
    assert (alignment.state, error_px(alignment.placement, slide(0)) < 1) == ("found", True)


@pytest.mark.parametrize("px_a_check", [0.3, 1, 7])
def test_in_a_view_of_cloud_alone_the_first_placement_stays_open(px_a_check):
    clouds = [moved(ground(), slide(px_a_check * check)) for check in range(16)]
    assert min(error_px(one, slide(0)) for one in placements(after(clouds), clouds[-1])) == 0


def test_once_a_knocked_camera_is_at_rest_its_old_placement_is_closed():
    knocked = moved(ground(), slide(60))
    assert max(error_px(one, slide(60)) for one in placements(after([ground()] * 2 + [knocked] * 2), knocked)) < 2


def test_a_scene_that_changes_little_by_little_is_kept_without_drift():
    day, night = ground(), ground(1) / 3
    alignment = after((1 - share) * day + share * night for share in np.linspace(0, 1, 20))
    assert (alignment.state, error_px(alignment.placement, slide(0)) < 1) == ("found", True)
    assert error_px(placements(alignment, moved(day, slide(5)))[0], slide(5)) < 1


@pytest.mark.parametrize(("morning", "state"), [(0, "found"), (1, "lost")])
def test_through_a_black_night_the_camera_is_taken_to_stay_and_is_checked_at_dawn(morning, state):
    dusk = [ground() * 0.8**step for step in range(25)]
    assert error_px(placements(after(dusk), dusk[-1])[0], slide(0)) < 1
    assert after([*dusk, *[ground(morning)] * 3]).state == state


def test_a_sudden_blank_is_not_taken_for_dusk():
    assert after([ground(), ground(), np.full(SIZE[::-1], 120)]).state == "lost"


def test_a_view_that_never_had_a_landmark_is_taken_to_stay():
    bare = np.full(SIZE[::-1], 120, np.uint8)
    passers_by = [cv2.circle(bare.copy(), (100 + 30 * step, 180), 12, 250, -1) for step in range(6)]
    assert error_px(placements(after([bare, *passers_by]), bare)[0], slide(0)) == 0
    assert after([bare, *passers_by]).state == "new"
