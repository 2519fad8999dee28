import contextlib
import json

import cv2
import numpy as np
import pytest

from farwatch.edge.config.privacy import Framing, PrivateZone
from farwatch.edge.evidence.labels import PictureLabel, label_of
from farwatch.edge.evidence.pictures import to_jpeg
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import MarkedEvent
from farwatch.tools.hub.cameras import Cameras
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.history import History
from farwatch.tools.hub.masking import Masker
from support.console import FRAME, snapshot_of
from support.messages import event

GARDEN = ((0.0, 0.0), (0.25, 0.0), (0.25, 0.25), (0.0, 0.25))
KEY = PrivateZone("garden", GARDEN, Framing()).key
INSIDE, OUTSIDE = (200, 150, 20, 20), (600, 500, 20, 20)


class Site:
    def __init__(self, database, cameras):
        self.database, self.history, self._cameras = database, History(database), cameras
        self.masker = Masker(database, self.history, cameras, lambda: True)

    def add(self, name, box, *, masked=(), described=True):
        """Return the numbers of an event's snapshot and close-up."""
        message = event(event=name, box=box, frame_size=FRAME)
        self.history.add_event(MarkedEvent(**dict(message)), 0)
        label = PictureLabel(frame_size=FRAME, rotation=0, close_up=Box(*box), masked=masked)
        pictures = {"snapshot": snapshot_of(message, masked), "crop": label.on_jpeg(to_jpeg(np.ones((40, 40), "u1")))}
        return [
            self.history.add_picture("cam", name, kind, 1, jpeg if described else jpeg.replace(b"farwatch ", b"x" * 9))
            for kind, jpeg in pictures.items()
        ]

    def report(self, *polygons, source=None, **fields):
        zones = {f"zone {index}": {"polygon": polygon, "privacy": True} for index, polygon in enumerate(polygons)}
        report = {"revision": 1, "state": "applied", "config": {"zones": zones, "source": source}} | fields
        self._cameras.hear("cam", "config/reported", json.dumps(report).encode(), 0, retained=False)
        self.masker.bring_up_to_date("cam")

    def pixels(self, number):
        return cv2.imdecode(np.frombuffer(self.history.picture(number), np.uint8), cv2.IMREAD_GRAYSCALE)

    def contents(self):
        return dict(self.database.run("SELECT number, content FROM pictures"))


@pytest.fixture
def site(tmp_path):
    with (
        contextlib.closing(Database(tmp_path / "history.sqlite", durable=False)) as database,
        contextlib.closing(Cameras(database)) as cameras,
    ):
        yield Site(database, cameras)


@pytest.mark.parametrize("described", [True, False])
def test_a_confirmed_zone_masks_snapshots_and_deletes_only_the_close_ups_that_may_show_it(site, tmp_path, described):
    near, near_crop = site.add("near", INSIDE, described=described)
    far, far_crop = site.add("far", OUTSIDE, described=described)
    later = site.add("later", OUTSIDE, masked=[KEY])
    site.report()
    before = site.contents()
    assert site.masker.foresee("cam", [GARDEN]) == {"masked": 2, "deleted": 1}
    site.report(GARDEN, state="probation", trial={"revision": 1, "hash": ""})
    assert site.contents() == before

    site.report(GARDEN)
    after = site.contents()
    assert before.keys() - after.keys() == {near_crop}
    assert all(after[number] == before[number] for number in (far_crop, *later))
    for number, inset in [(near, 0), (far, 255)]:
        pixels = site.pixels(number)
        assert pixels[:180, :240].max() < 10
        assert (pixels[100, 400], pixels[550, 790]) == pytest.approx((130, inset), abs=10)
        assert KEY in label_of(after[number]).masked
    assert site.database.value("SELECT picture_bytes FROM totals") == sum(map(len, after.values()))
    assert not any(before[near][2000:2200] in file.read_bytes() for file in tmp_path.glob("*-wal"))


def test_a_picture_that_comes_late_is_masked_too_and_follows_a_change_of_rotation(site):
    site.add("first", OUTSIDE, masked=[KEY])
    site.report(GARDEN, source={"rotation": 180})
    late, _ = site.add("late", (1000, 900, 20, 20))
    site.masker.bring_up_to_date("cam")
    assert site.pixels(late)[540:, 720:].max() < 10


def test_pictures_of_0_1_stay_as_they_are_under_a_zone_that_the_camera_already_had(site):
    site.add("old", INSIDE, described=False)
    before = site.contents()
    site.report(GARDEN)
    site.report(GARDEN, revision=2)
    assert site.contents() == before


def test_what_cannot_be_read_is_deleted(site):
    nonsense = PictureLabel(frame_size=(0, 0), rotation=7, close_up=None, masked=())
    damaged = snapshot_of(event(box=OUTSIDE, frame_size=FRAME))[:400]
    for number, content in enumerate([damaged, nonsense.on_jpeg(damaged), b"\xff\xd8 of no known event"]):
        site.history.add_picture("cam", f"e{number}", "snapshot", 1, content)
    site.report()
    site.report(GARDEN)
    assert site.contents() == {}
