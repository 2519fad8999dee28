"""The view across a restart: each `watch` is a new start on the same state directory."""

import itertools
from functools import cache

import cv2
import numpy as np
import pytest

from farwatch.edge.config.device import load_device
from farwatch.edge.daemon.loop import Daemon
from farwatch.edge.view import memory
from farwatch.edge.view.state import CLEAR, COVERED, LEARNING, NIGHT, PARTLY_COVERED, TURNED
from farwatch.tools.synthetic.desert import Desert
from support.daemon import write_config

FPS = 3
GARDEN = {"garden": {"polygon": [[0.6, 0.55], [0.9, 0.55], [0.9, 0.9], [0.6, 0.9]], "privacy": True}}


@cache
def desert():
    return [frame.grey() for frame in Desert(320, 240, fps=FPS, walker_frames=range(0)).frames(10 * FPS)]


def covered(columns):
    return lambda picture: np.where(np.arange(320) < columns, 40 + picture % 2, picture)


def turned(picture):
    return np.roll(picture, 50, 1)


def watch(folder, lens=lambda picture: picture, **tables):
    """Run the daemon over ten seconds of footage, and return the states that follow each other."""
    write_pictures(folder / "clip", [lens(picture).astype(np.uint8) for picture in desert()])
    daemon, sights = Daemon(load_device(write_config(folder, folder / "clip", source={"fps": FPS}, **tables))), []
    deliver = daemon._frames._deliver
    daemon._frames._deliver = lambda step, *frame: (sights.append(step.sight), deliver(step, *frame))
    daemon.run()
    return [(sight, len(list(run))) for sight, run in itertools.groupby(sights)]


def write_pictures(folder, pictures):
    folder.mkdir(exist_ok=True)
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{index:03}.bmp"), picture)


def states(folder, *lens, **tables):
    return [sight for sight, _ in watch(folder, *lens, **tables)]


@pytest.fixture
def stored(tmp_path):
    assert states(tmp_path) == [LEARNING, CLEAR]
    return tmp_path / "state/view.npz"


def test_a_restart_at_3_frames_a_second_is_watching_within_3_seconds_and_writes_nothing(tmp_path, stored):
    written = stored.stat().st_ino, stored.stat().st_mtime_ns
    (learning, frames), (watching, _) = watch(tmp_path)
    assert (learning, watching, frames <= 3 * FPS) == (LEARNING, CLEAR, True)
    assert (stored.stat().st_ino, stored.stat().st_mtime_ns) == written


@pytest.mark.parametrize(("columns", "sight"), [(240, COVERED), (160, PARTLY_COVERED)])
def test_a_cover_put_on_while_off_is_reported_at_every_start_until_it_is_accepted(tmp_path, stored, columns, sight):
    for _ in range(2):
        assert states(tmp_path, covered(columns)) == [LEARNING, sight]
    assert states(tmp_path, covered(columns), view={"revision": 1}) == [LEARNING, CLEAR]


def test_a_turn_while_off_is_reported_once(tmp_path, stored):
    assert states(tmp_path, turned) == [LEARNING, TURNED, CLEAR]
    assert states(tmp_path, turned) == [LEARNING, CLEAR]
    assert states(tmp_path) == [LEARNING, TURNED, CLEAR]


@pytest.mark.slow
def test_a_turn_of_a_25th_of_the_width_while_off_is_reported_and_a_nudge_is_not(tmp_path, stored):
    assert states(tmp_path, lambda picture: np.roll(picture, 4, 1)) == [LEARNING, CLEAR]
    assert states(tmp_path, lambda picture: np.roll(picture, 13, 1)) == [LEARNING, TURNED, CLEAR]


def test_another_light_is_the_same_view(tmp_path, stored):
    sky = np.arange(240)[:, None] < 90
    assert states(tmp_path, lambda picture: picture * np.where(sky, 0.9, 0.55)) == [LEARNING, CLEAR]
    assert states(tmp_path, lambda picture: picture * 0.12) == [LEARNING, NIGHT]


@pytest.mark.slow
@pytest.mark.parametrize("zone_came", ["first", "later"])
def test_nothing_is_stored_of_a_privacy_zone(tmp_path, zone_came):
    if zone_came == "later":
        watch(tmp_path)
    watch(tmp_path, zones=GARDEN)
    with np.load(tmp_path / "state/view.npz") as file:
        planes = [plane for name in file if file[name].ndim == 3 for plane in file[name]]
    assert len(planes) == 8
    for plane in planes:
        height, width = plane.shape
        assert np.isnan(plane[int(0.5 * height) :, int(0.55 * width) :]).all()
        assert np.isfinite(plane[:, : width // 3]).all()
    assert states(tmp_path, covered(320), zones=GARDEN) == [LEARNING, COVERED]


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:999],
        lambda data: b"\0" * 99,
        lambda data: data[:9000] + b"?" * 9 + data[9009:],
    ],
)
def test_a_damaged_file_is_named_and_replaced(tmp_path, stored, damage, caplog):
    stored.write_bytes(damage(stored.read_bytes()))
    assert states(tmp_path) == [LEARNING, CLEAR]
    assert "view.npz cannot be used" in caplog.text
    assert states(tmp_path, covered(320)) == [LEARNING, COVERED]


def test_a_file_of_a_later_version_is_not_misread(tmp_path, stored, monkeypatch, caplog):
    monkeypatch.setattr(memory, "_VERSION", 0)
    assert states(tmp_path, turned) == [LEARNING, CLEAR]
    assert "it has version 1" in caplog.text
