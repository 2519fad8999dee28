import itertools
import os
import signal
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.sources import SourceError, open_source
from farwatch.edge.sources.buffers import BufferPool
from support import fake_picamera2
from support.cameras import jetson_path
from support.video import write_video


def opened(url, **settings):
    return open_source(SourceSettings(url=str(url), **settings))


def take(frames, count):
    return list(itertools.islice(frames, count))


@pytest.fixture
def pi(monkeypatch):
    return fake_picamera2.install(monkeypatch)


def test_a_pi_defaults_to_the_full_sensor_with_focus_locked(pi):
    with opened("picamera2://0") as source:
        frames = take(source, 9)  # more than there are buffers
        in_force = source.in_force()
    for frame in frames:
        assert [plane.shape for plane in (frame.pixels, *frame.chroma)] == [(490, 650), (245, 325), (245, 325)]
        assert [set(np.unique(plane)) for plane in (frame.pixels, *frame.chroma)] == [{120}, {90}, {200}]
    assert [frame.time for frame in frames[:3]] == pytest.approx([0, 1 / 3, 2 / 3], abs=1e-5)
    assert (pi[0].controls["AfMode"], pi[0].controls["NoiseReductionMode"], pi[0].closed) == ("Manual", "Off", True)
    assert (frames[0].limited_range, pi[0].config["colour_space"]) == (False, "sYCC")
    assert in_force.items() >= {"sensor_mode": 1, "focus": 0, "exposure_ms": 5, "gain": 1, "buffers": 3}.items()


@pytest.mark.parametrize(("rotation", "shape"), [(90, (200, 100)), (180, (100, 200))])
def test_pi_settings_reach_the_sensor(pi, rotation, shape):
    settings = {"size": (201, 101), "sensor_mode": 0, "fps": 10, "gain": 2, "focus": "auto", "denoise": "fast"}
    with opened("picamera2://0", rotation=rotation, **settings) as source:
        assert next(iter(source)).pixels.shape == shape
    asked = {"FrameDurationLimits": (100000, 100000), "NoiseReductionMode": "Fast", "AfMode": "Continuous"}
    assert pi[0].controls == asked | {"AnalogueGain": 2}
    assert pi[0].config["sensor"]["output_size"] == (320, 240)
    assert pi[0].config["transform"] == {"hflip": rotation == 180, "vflip": rotation == 180}


def test_a_pi_camera_with_a_fixed_lens_opens(monkeypatch):
    fake_picamera2.install(monkeypatch, lens=())
    with opened("picamera2://0") as source:
        take(source, 1)
        assert "focus" not in source.in_force()


@pytest.mark.parametrize("gain", [None, 1])
def test_a_pi_holds_its_longest_exposure_through_the_night(pi, gain):
    with opened("picamera2://0", max_exposure_ms=20, gain=gain) as source:
        frames, exposures = iter(source), []
        for pi[0].lux in (1000, 50, 40, 1000):
            take(frames, 6)
            exposures.append(source.in_force()["exposure_ms"])
    assert exposures == [5, 20, 20, 5]


def test_a_pi_counts_gaps_and_reports_a_stall(pi):
    with opened("picamera2://0") as source:
        frames = iter(source)
        next(frames)
        pi[0].skip = 4
        next(frames)
        assert source.lost_frames == 4
        pi[0].stalled = True
        with pytest.raises(SourceError, match="stalled"):
            next(frames)
    assert pi[0].closed


@pytest.mark.parametrize(
    ("url", "settings", "fix"),
    [
        ("picamera2://0", {"buffers": 12}, "lower source.buffers .*cma-512"),
        ("picamera2://0", {"sensor_mode": 5}, r"modes 0 \(320x240\), 1 \(650x490\)"),
        ("picamera2://1", {}, "rpicam-hello"),
    ],
)
def test_a_pi_failure_names_its_fix_and_frees_the_camera(pi, url, settings, fix):
    with pytest.raises(SourceError, match=fix):
        opened(url, **settings)
    assert all(camera.closed for camera in pi)


def test_missing_picamera2_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "libcamera", None)
    with pytest.raises(SourceError, match="apt install python3-picamera2"):
        opened("picamera2://0")


def children():
    return set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())


def test_a_jetson_gives_its_largest_mode_without_row_padding(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", jetson_path(tmp_path))
    before = children()
    with opened("jetson://0", fps=20, max_exposure_ms=10, gain=2) as source:
        frames = take(source, 3)
    np.testing.assert_allclose(frames[2].bgr(), np.broadcast_to([0, 0, 255], (482, 642, 3)), atol=3)
    for word in ("'sensor-mode=1'", "'exposuretimerange=13000 10000000'", "'gainrange=2 2'", "framerate=20/1"):
        assert word in (tmp_path / "gst.log").read_text()
    assert children() == before


@pytest.mark.parametrize(("fault", "report"), [(signal.SIGSTOP, "stalled"), (signal.SIGKILL, "GStreamer ended")])
def test_a_jetson_reports_a_child_that_hangs_or_dies(tmp_path, monkeypatch, fault, report):
    monkeypatch.setenv("PATH", jetson_path(tmp_path))
    before = children()
    with opened("jetson://0", fps=20, size=(160, 120), rotation=90, timeout_s=2) as source:
        frames = iter(source)
        assert next(frames).pixels.shape == (160, 120)
        os.kill(int((children() - before).pop()), fault)
        with pytest.raises(SourceError, match=report):
            list(frames)
    assert children() == before
    with pytest.raises(SourceError, match="Invalid camera device"):
        opened("jetson://3")


def test_v4l2_asks_for_the_full_sensor_and_reports_what_it_got(monkeypatch):
    class Webcam(dict):
        """Has a lens but no gain, and is unplugged after one frame."""

        def __init__(self, path, backend):
            self.pictures = [np.zeros((480, 640, 3), np.uint8)]
            webcams.append(self)

        def isOpened(self):  # noqa: N802
            return True

        def set(self, control, value):
            self[control] = value

        def get(self, control):
            return (self | {cv2.CAP_PROP_GAIN: -1, cv2.CAP_PROP_FPS: 15})[control]

        def read(self):
            return (True, self.pictures.pop()) if self.pictures else (False, None)

        def release(self):
            self["released"] = True

    with pytest.raises(SourceError, match="/dev/video250: no such device"):
        opened("/dev/video250")
    webcams = []
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    monkeypatch.setattr(os, "access", lambda *_: True)
    with opened("/dev/video250", gain=4) as source:
        assert source.in_force() == {"fps": 15, "rotation": 0, "buffers": 3, "focus": 0}
        with pytest.raises(SourceError, match="unplugged"):
            list(source)
    assert webcams[0].items() >= {cv2.CAP_PROP_FRAME_WIDTH: 8192, cv2.CAP_PROP_AUTOFOCUS: 0, "released": True}.items()


@pytest.mark.parametrize(("limit", "count"), [(None, 60), (30, 60), (20, 40), (10, 20), (7, 14), (100, 60)])
def test_fps_thins_a_faster_source_and_rotation_turns_it(tmp_path, limit, count):
    picture = np.arange(64 * 96, dtype=np.uint8).reshape(64, 96)
    with opened(write_video(tmp_path / "a.mkv", [picture] * 60, fps=30), fps=limit, rotation=90) as source:
        frames = list(source)
    assert len(frames) == count
    np.testing.assert_array_equal(frames[0].pixels, np.rot90(picture, -1))


def test_a_buffer_is_used_again_only_when_no_view_of_it_is_left():
    pool = BufferPool(100)
    view = pool.take().reshape(10, 10)[2:, :5]
    view[:] = 7
    assert not np.shares_memory(other := pool.take(), view)
    del view
    assert (pool.take().max(), other.max()) == (7, 0)
