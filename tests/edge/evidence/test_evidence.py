import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.zones import Zone
from farwatch.edge.evidence.pictures import Photographer
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.frame import Box, Frame


def event_id(number):
    return f"{number:032x}"


def kept(root):
    return [int(folder.name[-32:], 16) for folder in sorted(root.glob("v1-*"))]


def test_the_oldest_events_make_way_across_restarts(tmp_path):
    (tmp_path / "notes.txt").write_text("the owner's")
    for numbers in (range(9, 5, -1), range(5, 0, -1)):
        store = EvidenceStore(tmp_path, quota_mb=0.1)
        for number in numbers:
            store.keep(event_id(number), "snapshot.jpg", bytes(25_000))
            assert sum(path.stat().st_size for path in tmp_path.rglob("*.jpg")) <= 100_000
    assert kept(tmp_path) == [3, 2, 1]
    assert (tmp_path / "notes.txt").exists()


def test_a_file_larger_than_the_quota_deletes_nothing(tmp_path):
    store = EvidenceStore(tmp_path, quota_mb=0.1)
    store.keep(event_id(1), "snapshot.jpg", b"small")
    store.keep(event_id(2), "snapshot.jpg", bytes(200_000))
    assert kept(tmp_path) == [1]


def test_a_disk_fault_is_reported_and_passes(tmp_path):
    (tmp_path / "evidence").touch()
    store = EvidenceStore(tmp_path / "evidence", quota_mb=1)
    store.keep(event_id(1), "snapshot.jpg", b"lost")
    assert store.fault
    (tmp_path / "evidence").unlink()
    store.keep(event_id(2), "snapshot.jpg", b"kept")
    assert (store.fault, kept(tmp_path / "evidence")) == (None, [2])


@pytest.mark.parametrize("corner", [(0, 0), (4852, 0), (2400, 1600), (4852, 3236)])
def test_a_tiny_target_is_enlarged_in_a_picture_that_suits_a_phone(corner):
    pixels, (x, y) = np.full((3248, 4864), 100, np.uint8), corner
    pixels[y : y + 12, x : x + 12] = 255
    snapshot = Photographer(Frame(pixels, 0), {}).snapshot(Box(x, y, 12, 12), [complex(x, y)])
    assert snapshot.shape[1] == 960
    assert cv2.boundingRect(cv2.erode((snapshot.min(axis=2) > 200).astype(np.uint8), np.ones((9, 9))))[2] >= 50


@given(st.integers(64, 2200), st.integers(64, 1200), st.randoms(use_true_random=False))
def test_no_pixel_of_a_privacy_zone_shows_in_any_picture(width, height, random):
    polygon = [(0.1 * random.random(), 0.4 * random.random()), (1, 0.5 * random.random()), (random.random(), 1)]
    pixels = np.zeros((height, width, 3), np.uint8)
    cv2.fillPoly(pixels, [np.rint(np.array(polygon) * (width, height)).astype(np.int32)], (255, 0, 0))
    photographer = Photographer(Frame(pixels, 0), {"garden": Zone(polygon=polygon, privacy=True)})
    x, y = random.randrange(width), random.randrange(height)
    box = Box(x, y, random.randint(1, width - x), random.randint(1, height - y))
    for picture in (photographer.view, photographer.crop(box), photographer.snapshot(box, [])):
        assert not picture[..., 0].any()  # only the zone has any blue
