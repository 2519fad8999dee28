import os
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest

from farwatch.edge.sources import SourceError
from farwatch.edge.sources.base import BufferPool
from farwatch.edge.sources.decoding import FrameSkipper
from farwatch.tools.synthetic.walk import walk
from support.cameras import jetson_path, opened, shorten_timeout, take
from support.video import write_video


def children():
    return set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())


def test_a_jetson_gives_its_largest_mode_without_row_padding(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", jetson_path(tmp_path))
    before = children()
    with opened("jetson://0", fps=20, max_exposure_ms=10, gain=2) as source:
        frames = take(source, 3)
    np.testing.assert_allclose(frames[2].bgr(), np.broadcast_to([0, 0, 255], (482, 642, 3)), atol=3)
    for word in ("'sensor-mode=1'", "'exposuretimerange=34000 10000000'", "'gainrange=2 2'", "framerate=20/1"):
        assert word in (tmp_path / "gst.log").read_text()
    assert "interpolation" not in (tmp_path / "gst.log").read_text()
    assert not children() - before


@pytest.mark.parametrize(("fps", "asked"), [(0.4, 1), (2.5, 3), (100, 30)])
def test_a_jetson_is_asked_for_a_whole_rate_and_for_filtered_scaling(tmp_path, monkeypatch, fps, asked):
    monkeypatch.setenv("PATH", jetson_path(tmp_path))
    with opened("jetson://0", fps=fps, size=(160, 120)) as source:
        take(source, 1)
        assert source.fps == min(fps, 30)
    for word in (f"framerate={asked}/1'", "'nvvidconv', 'flip-method=0', 'interpolation-method=10-Tap'"):
        assert word in (tmp_path / "gst.log").read_text()


@pytest.mark.parametrize(("fault", "report"), [(signal.SIGSTOP, "stalled"), (signal.SIGKILL, "GStreamer ended")])
def test_a_jetson_reports_a_child_that_hangs_or_dies(tmp_path, monkeypatch, fault, report):
    monkeypatch.setenv("PATH", jetson_path(tmp_path))
    before = children()
    with opened("jetson://0", fps=20, size=(160, 120), rotation=90) as source:
        frames = iter(source)
        assert next(frames).pixels.shape == (160, 120)
        if fault == signal.SIGSTOP:
            shorten_timeout(source, 0.1)
        os.kill(int((children() - before).pop()), fault)
        with pytest.raises(SourceError, match=report):
            list(frames)
    assert not children() - before
    with pytest.raises(SourceError, match="Invalid camera device"):
        opened("jetson://3")


class Webcam(dict):
    """Stands in for OpenCV's capture. It has a lens but no gain, and is unplugged after its pictures."""

    def __init__(self, monkeypatch, formats, pictures):
        self.formats, self.pictures = [cv2.VideoWriter.fourcc(*name) for name in formats], pictures
        self[cv2.CAP_PROP_FOURCC] = self.formats[0]
        monkeypatch.setattr(cv2, "VideoCapture", lambda *_: self)
        monkeypatch.setattr(os, "access", lambda *_: True)

    def isOpened(self):  # noqa: N802
        return True

    def set(self, control, value):
        if control != cv2.CAP_PROP_FOURCC or value in self.formats:
            self[control] = value

    def get(self, control):
        return (self | {cv2.CAP_PROP_GAIN: -1, cv2.CAP_PROP_FPS: 15, cv2.CAP_PROP_FRAME_HEIGHT: 120})[control]

    def read(self):
        return (True, self.pictures.pop()) if self.pictures else (False, None)

    def release(self):
        self["released"] = True


def test_v4l2_asks_for_the_full_sensor_and_reports_what_it_got(monkeypatch):
    with pytest.raises(SourceError, match="/dev/video250: no such device"):
        opened("/dev/video250")
    webcam = Webcam(monkeypatch, ["YUYV", "MJPG", "Y16 "], [np.zeros((120, 160, 3), np.uint8)])
    with opened("/dev/video250", gain=4, fps=2.5) as source:
        assert source.in_force() == {"fps": 2.5, "rotation": 0, "buffers": 3, "focus": 0}
        with pytest.raises(SourceError, match="unplugged"):
            list(source)
    asked = {cv2.CAP_PROP_FRAME_WIDTH: 8192, cv2.CAP_PROP_AUTOFOCUS: 0, cv2.CAP_PROP_FPS: 3, "released": True}
    assert webcam.items() >= (asked | {cv2.CAP_PROP_FOURCC: webcam.formats[1]}).items()


@pytest.mark.parametrize("as_bytes", [False, True])
def test_v4l2_takes_a_thermal_camera_s_16_bits(monkeypatch, as_bytes):
    counts = np.tile(np.arange(28200, 28360, dtype=np.uint16), (120, 1))  # all within one step of the top 8 bits
    webcam = Webcam(monkeypatch, ["UYVY", "Y16 "], [counts.view(np.uint8).reshape(1, -1) if as_bytes else counts])
    with opened("/dev/video250") as source:
        (frame,) = take(source, 1)
    assert (webcam[cv2.CAP_PROP_CONVERT_RGB], frame.pixels.shape) == (0, (120, 160))
    assert np.diff(frame.pixels[0].astype(int)).min() >= 1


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


@pytest.mark.parametrize(
    ("codec", "layout", "most_decoded"),
    [("libx264", "yuv420p", 36), ("libx265", "yuv420p", 36), ("mjpeg", "yuvj420p", 10)],
)
def test_thinning_skips_decoding_and_changes_no_frame(tmp_path, monkeypatch, codec, layout, most_decoded):
    options = {"x264-params": "b-adapt=0", "x265-params": "b-adapt=0:log-level=none"}
    path = write_video(tmp_path / "a.mkv", walk(50), 25, codec, layout, options)
    with opened(path) as source:
        every_fifth = list(source)[::5]
    decoded, decode = [], FrameSkipper.decode

    def counted(*args):
        pictures = decode(*args)
        decoded.extend(pictures)
        return pictures

    monkeypatch.setattr(FrameSkipper, "decode", counted)
    with opened(path, fps=5) as source:
        thinned = list(source)
    assert [frame.time for frame in thinned] == pytest.approx([frame.time for frame in every_fifth])
    np.testing.assert_array_equal([frame.pixels for frame in thinned], [frame.pixels for frame in every_fifth])
    assert len(decoded) <= most_decoded


@pytest.mark.parametrize(
    ("stated", "given", "size"),
    [
        ("2/1", None, (256, 96)),
        ("1/2", None, (128, 192)),
        ("1/1", 1.5, (192, 96)),
        ("2/1", 1, (128, 96)),
        ("99/1", None, (128, 96)),
    ],
)
def test_pixels_are_made_square_before_the_picture_is_turned(tmp_path, stated, given, size):
    picture = np.zeros((96, 128, 3), np.uint8)
    picture[:48, :64] = 0, 0, 255
    options = {"x264-params": f"sar={stated}"}
    path = write_video(tmp_path / "a.ts", [picture] * 2, 10, "libx264", "yuv420p", options)
    with opened(path, pixel_aspect=given, rotation=90) as source:
        (frame,) = take(source, 1)
    assert (frame.height, frame.width) == size
    is_red = np.rot90(frame.bgr())[..., 2] > 128
    assert (is_red[0].sum(), is_red[:, 0].sum()) == pytest.approx((size[0] / 2, size[1] / 2), abs=1)
