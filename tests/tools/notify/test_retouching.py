from datetime import datetime, timezone
from zoneinfo import ZoneInfo

import cv2
import numpy as np
import pytest

from farwatch.edge.evidence import pictures
from farwatch.edge.frame import Box
from farwatch.tools.hub.history import Snapshot
from farwatch.tools.hub.records import SnapshotFacts
from farwatch.tools.notify.retouching import retouched
from support.messages import event

NOON = datetime(2026, 6, 1, 12, tzinfo=timezone.utc)
FRAME = 1920, 1080


def drawn(ground, box=(100, 100, 20, 40)):
    """A target that is half as bright again as the ground."""
    view, crop = np.full((540, 960, 3), ground, np.uint8), np.full((320, 320, 3), ground, np.uint8)
    crop[100:220, 140:180] = ground * 3 // 2
    picture = pictures.snapshot(view, crop, event(box=box, frame_size=FRAME, time=NOON))
    return Snapshot(pictures.to_jpeg(picture), SnapshotFacts(pictures.inset_place(Box(*box), FRAME), NOON.timestamp()))


def grey(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).astype(int)


def test_a_dark_inset_is_brightened_and_the_view_is_not():
    snapshot = drawn(16)
    picture, (x, y, *_) = grey(retouched(snapshot, timezone.utc)), snapshot.facts.inset
    target, ground = picture[y + 160, x + 160], picture[y + 160, x + 60]
    assert (ground > 90, target - ground > 40, abs(picture[300, 200] - 16) < 3) == (True, True, True)


@pytest.mark.parametrize("box", [(100, 100, 20, 40), (1800, 1000, 20, 40)])
def test_the_caption_takes_the_readers_time_zone_and_leaves_nothing_of_the_cameras(box):
    zone, snapshot = ZoneInfo("Asia/Tokyo"), drawn(120, box)
    wanted = np.full((540, 960, 3), 120, np.uint8)
    pictures.redraw_time(wanted, Box(*snapshot.facts.inset), NOON.astimezone(zone))
    line = wanted[..., 0] != 120
    before, after = grey(snapshot.jpeg), grey(retouched(snapshot, zone))
    assert np.abs(after - wanted[..., 0])[line].max() < 60 < np.abs(before - wanted[..., 0])[line].max()
    rows = line.any(axis=1)
    assert after[rows][~line[rows]].max() < 170  # no white of the old text stands beside it


def test_a_bright_picture_in_utc_and_an_odd_one_go_as_they_came():
    bright = drawn(120)
    huge = bright.jpeg.replace(b"\x02\x1c\x03\xc0", b"\xff\x00\xff\x00", 1)
    assert huge != bright.jpeg
    assert retouched(bright, timezone.utc) == bright.jpeg
    for odd in (
        b"",
        b"\xff\xd8",
        b"\xff\xd8\xff\xc0\x00",
        bright.jpeg[:200],
        huge,
        pictures.to_jpeg(np.zeros((9, 9), np.uint8)),
    ):
        assert retouched(bright._replace(jpeg=odd), ZoneInfo("Asia/Tokyo")) == odd
