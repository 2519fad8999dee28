import cv2
import numpy as np
import pytest

from farwatch.edge.frame import Frame
from farwatch.edge.view.reduced import ReducedFrame, placed, slide
from farwatch.edge.view.tracker import ViewTracker
from farwatch.tools.synthetic.ground import add_noise, smooth_field, texture

SIZE = 480, 270  # so that a pixel of the frame is a pixel of its edge map
PLACES = np.array([(150.0, 90.0), (330.0, 200.0)])
LENS = np.array([[300, 0, 240], [0, 300, 135], [0, 0, 1.0]])  # 77 degrees wide


def ground(seed=0, width=480):
    return 120 + 8 * texture((270, width), np.random.default_rng(seed))


def frame(picture, seed=0):
    return Frame(add_noise(np.float32(picture), 2, np.random.default_rng(seed)), 0)


def after(pictures, every_s=0.5):
    tracker = ViewTracker()
    for index, picture in enumerate(pictures):
        tracker.look(frame(picture, index), index * every_s)
    return tracker.pose


def placements(pose, picture):
    return [placement for placement, _ in pose.open_placements(ReducedFrame.of(frame(picture, 99)))]


def is_open_or_lost(pose, picture, move):
    """Whether a mask would cover a zone that has moved so, or the picture would be withheld."""
    found = pose.open_placements(ReducedFrame.of(frame(picture, 99)))
    return not found or any(error_px(placement, move) <= 2 + doubt_px for placement, doubt_px in found)


def moved(picture, move):
    return cv2.warpPerspective(picture, move, SIZE, borderValue=120)


def roll(degrees, centre=(240, 135), zoom=1):
    return np.vstack([cv2.getRotationMatrix2D(centre, degrees, zoom), [0, 0, 1]])


def error_px(placement, move):
    return np.abs(placed(PLACES, placement) - placed(PLACES, move)).max()


@pytest.mark.parametrize(
    "move",
    [
        slide(0, 0),
        slide(3, -2),
        slide(-100, 30),
        roll(12, (100, 100)),
        roll(180),
        roll(0, zoom=1.5),
        LENS @ cv2.Rodrigues(np.array([0, 0.12, 0]))[0] @ np.linalg.inv(LENS),
    ],
    ids=["still", "shake", "knock", "roll", "upside down", "crop", "pan of a wide lens"],
)
def test_the_very_frame_of_a_move_is_placed(move):
    scene = ground()
    assert error_px(placements(after([scene] * 2), moved(scene, move))[0], move) < 2


def test_a_slow_pan_is_followed_beyond_the_first_view_and_is_the_cameras_once_it_ends():
    scene = ground(width=700)
    pose = after(scene[:, left : left + 480] for left in [0, *range(0, 200, 7), 196])
    assert (pose.grounds, error_px(pose.rest, slide(-196, 0)) < 2) == ("found", True)


def test_another_view_is_lost_until_the_old_one_is_back_whatever_its_caption_says():
    def captioned(picture):
        for row in (16, 265):
            cv2.putText(picture, "2026-06-01 22:00:00 north gate 2026-06-01", (0, row), 0, 0.6, 255, 2)
        return picture

    home, away = (captioned(add_noise(ground(seed), 0, None)) for seed in (0, 1))
    assert placements(after([home] * 2), away) == []
    assert after([home, home, away, away, away]).grounds == "lost"
    assert after([home, home, away, away, home]).grounds == "found"


def test_drifting_cloud_does_not_carry_the_scene_along():
    land, cloud = ground(), ground(1, 600)
    pose = after(np.vstack([cloud[:170, left : left + 480], land[170:]]) for left in range(0, 40, 2))
    assert (pose.grounds, error_px(pose.placement, np.eye(3)) < 1) == ("found", True)


@pytest.mark.parametrize("px_a_look", [0.3, 1, 7, 20])
@pytest.mark.parametrize(
    "knock", [np.eye(3), slide(4, -4), slide(-30, 50), roll(8)], ids=["still", "shake", "knock", "roll"]
)
def test_in_a_view_of_cloud_alone_the_cameras_own_move_stays_open(px_a_look, knock):
    sky = ground(width=800)
    clouds = [moved(sky, slide(-px_a_look * look, 0)) for look in range(11)]
    seen = [*clouds[:5], *(moved(cloud, knock) for cloud in clouds[5:])]
    pose = after(seen[:-1])
    assert placements(pose, seen[-1])
    assert is_open_or_lost(pose, seen[-1], knock)


def test_cloud_alone_does_not_move_the_rest_position():
    assert error_px(after(moved(ground(), slide(0.5 * look, 0)) for look in range(12)).rest, np.eye(3)) == 0


@pytest.mark.parametrize(
    "move", [np.eye(3), slide(5, 4), slide(70, -20), roll(8)], ids=["still", "shake", "knock", "roll"]
)
def test_in_foam_with_no_landmark_the_broad_shapes_bound_the_move(move):
    banks = 14 * smooth_field(SIZE[::-1], 30, np.random.default_rng(0))
    foam = [120 + banks + 9 * smooth_field(SIZE[::-1], 4, np.random.default_rng(look + 1)) for look in range(7)]
    seen = [*foam[:4], *(moved(picture, move) for picture in foam[4:])]
    pose = after(seen[:-1])
    assert (pose.grounds, is_open_or_lost(pose, seen[-1], move)) == ("obscured", True)


def test_once_a_knocked_camera_is_at_rest_its_old_placement_is_closed():
    knocked = moved(ground(), slide(60, 0))
    assert max(error_px(one, slide(60, 0)) for one in placements(after([ground()] * 2 + [knocked] * 2), knocked)) < 2


def test_a_mast_that_settles_a_little_has_a_new_rest_position_once_it_has_held():
    settled = moved(ground(), slide(2.5, -1.25))
    assert error_px(after([ground()] * 2 + [settled] * 3, every_s=5).rest, np.eye(3)) == 0
    assert error_px(after([ground()] * 2 + [settled] * 7, every_s=5).rest, slide(2.5, -1.25)) < 0.3


def test_a_scene_that_changes_little_by_little_is_kept_without_drift():
    day, night = ground(), ground(1) / 3
    pose = after((1 - share) * day + share * night for share in np.linspace(0, 1, 20))
    assert (pose.grounds, error_px(pose.placement, np.eye(3)) < 1) == ("found", True)
    assert error_px(placements(pose, moved(day, slide(5, 0)))[0], slide(5, 0)) < 1


@pytest.mark.parametrize(("morning", "grounds"), [(0, "found"), (1, "lost")])
def test_through_a_black_night_the_camera_is_taken_to_stay_and_is_checked_at_dawn(morning, grounds):
    dusk = [ground() * 0.7**step for step in range(16)]
    assert error_px(placements(after(dusk), dusk[-1])[0], np.eye(3)) < 1
    assert after([*dusk, *[ground(morning)] * 3]).grounds == grounds


@pytest.mark.parametrize("grain_px", [1, 3], ids=["fixed pattern", "dirt on the lens"])
def test_what_is_fixed_to_the_camera_does_not_hide_a_knock_in_the_dark(grain_px):
    pattern, knock = 3 * smooth_field(SIZE[::-1], grain_px, np.random.default_rng(5)), slide(45, 0)
    gains = 0.6 ** np.arange(11)
    dusk = [ground() * gain + 8 + pattern for gain in gains]
    dawn = [moved(ground(), knock) * gain + 8 + pattern for gain in gains[::-1]]
    for hour in (7, 10):  # from when the scene stands out from the pattern
        assert is_open_or_lost(after([*dusk, *dawn[:hour]]), dawn[hour], knock)
    assert error_px(after([*dusk, *dawn]).placement, knock) < 2


def test_headlights_on_an_unknown_view_are_withheld_and_the_night_then_goes_on():
    night = [ground(), ground(), ground() * 0.01, ground() * 0.01]
    assert after([*night, ground(1)]).grounds == "lost"
    assert after([*night, ground(1), night[-1]]).grounds == "faded"
    assert after([ground(), ground(), ground(1), night[-1]]).grounds == "lost"


def test_a_first_view_that_bursts_out_of_the_dark_is_accepted_only_once_it_has_lasted():
    black = np.full(SIZE[::-1], 2)
    assert after([black, ground(), ground()]).grounds != "lost"  # as when a camera sets its exposure
    assert after([black, black, ground(), ground()]).grounds == "lost"
    assert after([black, black, *[ground()] * 11]).grounds == "found"


def test_a_lit_window_gives_away_a_knock_in_the_dark():
    window = cv2.rectangle(np.full(SIZE[::-1], 5, np.float32), (200, 100), (240, 130), 200, -1)
    night = [np.maximum(ground() * 0.5**step, window) for step in range(10)]
    knocked = cv2.warpPerspective(window, slide(60, 10), SIZE, borderValue=5)
    assert is_open_or_lost(after([*night, knocked, knocked]), knocked, slide(60, 10))


@pytest.mark.parametrize(("grey", "grounds"), [(120, "lost"), (3, "faded")], ids=["a wall", "the lights go off"])
def test_a_sudden_blank_is_taken_for_night_only_if_it_is_dark(grey, grounds):
    assert after([ground(), ground(), np.full(SIZE[::-1], grey)]).grounds == grounds


def test_a_view_that_never_had_a_landmark_is_taken_to_stay():
    bare = np.full(SIZE[::-1], 120, np.uint8)
    passers_by = [cv2.circle(bare.copy(), (100 + 30 * step, 180), 12, 250, -1) for step in range(6)]
    assert error_px(placements(after([bare, *passers_by]), bare)[0], np.eye(3)) == 0
    assert after([bare, *passers_by]).grounds == "new"


def settlings(shifts, may_wait=False):
    """The seconds at which the detector is told to learn anew, from a shift for each second."""
    tracker = ViewTracker()
    return [now for now, shift in enumerate(shifts) if tracker.has_settled(shift, now, may_wait=may_wait)]


def test_a_shift_that_holds_is_a_new_rest_position_and_shake_is_not():
    assert settlings([(0, 0)] * 5 + [(0, 5)] * 12) == [15]
    assert settlings([(0, 0)] * 5 + [(11, 0), (9, 1), None] * 4) == [15]
    assert settlings([(0, 5), (0, -5)] * 30) == settlings([(1, 1)] * 60) == []


def test_learning_anew_waits_for_a_target_to_pass_and_slow_cloud_cannot_keep_it_learning():
    assert settlings([(0, 5)] * 320, may_wait=True) == [310]
    assert settlings([(0, 5)] * 200) == [10, 30, 70, 150]
