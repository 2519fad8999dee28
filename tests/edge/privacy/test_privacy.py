import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.edge.config.privacy import Framing, PrivacyRules, PrivateZone
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.evidence.pictures import Photographer
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.privacy.mask import WithheldError
from farwatch.edge.privacy.privacy import Privacy
from farwatch.tools.synthetic.walk import walk
from support.garden import HEIGHT, MAGENTA, POLYGON, WIDTH, ZONES, magenta, passing

GARDEN = tuple(map(tuple, POLYGON))


def rules(polygon=GARDEN, name="garden", **framing):
    return PrivacyRules((PrivateZone(name, polygon, Framing(**framing)),), Framing(**framing))


def view(aim=(0, 0), seed=0):
    return next(passing(1, (), lambda _: aim, seed))


def elsewhere():
    """Another scene, which has the garden in another place."""
    return view((60, 40), seed=1)


def having_seen(privacy, *pictures):
    for picture in pictures:
        privacy.follow(Frame(picture, 0), 0)
        privacy.follow(Frame(picture, 0), 1)
    return privacy


def shown(privacy, picture):
    masked = privacy.masked(Frame(picture, 0))
    return masked.bgr(masked.whole)


def hidden_share(picture):
    return np.mean(picture.max(axis=2) == 0)


@given(st.integers(64, 2200), st.integers(64, 1200), st.randoms(use_true_random=False))
def test_no_pixel_of_a_zone_shows_at_any_size_or_scale(width, height, random):
    polygon = ((0.1 * random.random(), 0.4 * random.random()), (1, 0.5 * random.random()), (random.random(), 1))
    pixels = np.zeros((height, width, 3), np.uint8)
    cv2.fillPoly(pixels, [np.rint(np.array(polygon) * (width, height)).astype(np.int32)], (255, 0, 0))
    masked = Privacy(rules(polygon)).masked(Frame(pixels, 0))
    x, y = random.randrange(width), random.randrange(height)
    box, photographer = Box(x, y, random.randint(1, width - x), random.randint(1, height - y)), Photographer(masked)
    assert not any(picture.any() for picture in (photographer.view, photographer.crop(box), masked.bgr(box)))
    assert np.all(masked.planes()[1] == 128)


@settings(max_examples=15)
@given(st.integers(-110, 110), st.integers(-60, 60), st.sampled_from([0, 90, 180, 270]), st.sampled_from([0.5, 1, 3]))
def test_the_mask_follows_any_knock_rotation_and_size_and_hides_little_else(across, down, rotation, scale):
    privacy = having_seen(Privacy(rules()), view())
    privacy.obey(rules(rotation=rotation, crop=str(scale)))
    picture = np.rot90(cv2.resize(view((across, down)), None, fx=scale, fy=scale), -rotation // 90)
    assert magenta(picture) > 0 == magenta(shown(privacy, picture))
    assert hidden_share(shown(having_seen(privacy, picture), picture)) < 0.2  # the garden itself is a tenth


def test_a_sensor_mode_that_crops_the_view_moves_the_zone():
    privacy = having_seen(Privacy(rules()), view())
    privacy.obey(rules(crop="the middle"))
    assert magenta(shown(privacy, cv2.resize(view()[70:250, 40:360], (1280, 720)))) == 0


def test_in_a_bare_view_rotation_is_still_undone_and_a_new_crop_withholds():
    bare = np.where((view() == MAGENTA).all(axis=2, keepdims=True), view(), np.uint8(105))
    privacy = having_seen(Privacy(rules()), bare)
    privacy.obey(rules(rotation=180))
    assert magenta(shown(privacy, bare[::-1, ::-1])) == 0
    privacy.obey(rules(crop="the middle"))
    with pytest.raises(WithheldError):
        shown(privacy, cv2.resize(bare[50:250, 70:330], (WIDTH, HEIGHT)))


def test_a_zone_at_the_edge_also_hides_what_a_knock_brings_in_from_beyond_it():
    cut_off = ((0, GARDEN[0][1]), (130 / WIDTH, GARDEN[0][1]), (130 / WIDTH, GARDEN[2][1]), (0, GARDEN[2][1]))
    assert magenta(shown(having_seen(Privacy(rules(cut_off)), view((100, 0))), view())) == 0


def test_a_lost_view_withholds_every_picture_until_the_zone_is_redrawn_and_not_merely_renamed():
    privacy = having_seen(Privacy(rules()), view())
    with pytest.raises(WithheldError, match="redraw"):
        shown(privacy, elsewhere())
    privacy.obey(rules(name="lawn"))
    assert "withheld" in having_seen(privacy, elsewhere()).problems[0]
    privacy.obey(rules(tuple((x - 60 / WIDTH, y - 40 / HEIGHT) for x, y in GARDEN)))
    assert (magenta(shown(having_seen(privacy, elsewhere()), elsewhere())), privacy.problems) == (0, [])


def test_a_zone_drawn_after_a_knock_is_tied_to_the_new_view():
    corner = PrivateZone("corner", ((0.9, 0.1), (0.95, 0.1), (0.95, 0.2)), Framing())
    privacy = having_seen(Privacy(PrivacyRules((corner,), Framing())), view((-80, 0)), view())
    privacy.obey(PrivacyRules((corner, *rules().zones), Framing()))
    assert magenta(shown(having_seen(privacy, view()), view((50, 20)))) == 0


def test_nothing_in_a_zone_is_an_event_after_a_knock():
    def starts(polygon):
        pipeline = Pipeline(WatchSettings(zones={"path": {"polygon": polygon, "privacy": True}}), fps=10)
        pictures = passing(130, range(95, 125), lambda index: (0, 80 * (index >= 20)))
        return [
            m for i, one in enumerate(pictures) for m in pipeline.process(Frame(one, i / 10)).events if m.frame > 95
        ]

    assert not starts([[0.05, 0.4], [0.6, 0.4], [0.6, 0.6], [0.05, 0.6]])
    assert starts([[0.05, 0.13], [0.6, 0.13], [0.6, 0.33], [0.05, 0.33]])  # where the walker now appears


@pytest.fixture
def stored(tmp_path):
    PrivacyFile(tmp_path).save_if_due(having_seen(Privacy(rules()), view()).tied)
    return tmp_path / "privacy.json"


def test_a_camera_that_was_moved_while_it_was_off_does_not_take_that_for_its_view(stored):
    privacy = PrivacyFile(stored.parent).recall(rules())
    assert magenta(shown(privacy, view((90, -30)))) == 0
    with pytest.raises(WithheldError):
        shown(having_seen(privacy, elsewhere()), elsewhere())


def test_the_stored_view_holds_nothing_of_the_zone(stored, tmp_path_factory):
    busy, folder = view(), tmp_path_factory.mktemp("other")
    busy[190:245, 105:215] = view(seed=5)[:55, :110]
    PrivacyFile(folder).save_if_due(having_seen(Privacy(rules()), busy).tied)
    first, second = (json.loads(path.read_text())["alignment"]["keyframes"] for path in (stored, folder / stored.name))
    assert first[0]["relief"] == second[0]["relief"]


@pytest.mark.parametrize("damage", [lambda text: text[:999], lambda text: text.replace('"format":1', '"format":2')])
def test_a_damaged_file_withholds_pictures(stored, damage):
    stored.write_text(damage(stored.read_text()))
    privacy = PrivacyFile(stored.parent).recall(rules())
    with pytest.raises(WithheldError):
        shown(having_seen(privacy, view()), view())


def test_a_still_camera_has_nothing_to_save(tmp_path):
    file, privacy = PrivacyFile(tmp_path), Privacy(PrivacyRules.of(WatchSettings(zones=ZONES)))
    saves = 0
    for index, picture in enumerate(walk(30, range(10, 20))):
        privacy.follow(Frame(picture, 0), index)
        saves += file.save_if_due(privacy.tied, closing=True)
    assert saves == 2  # when the zone is tied, and when the landmarks have proved to stand still
