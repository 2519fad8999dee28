"""The Pi source on the real picamera2, over a stand-in for libcamera."""

import contextlib
import gc
import sys
from pathlib import Path

import numpy as np
import pytest

from farwatch.edge.sources import SourceError
from support import fake_libcamera
from support.broker import eventually
from support.cameras import opened, shorten_timeout, take


def test_a_pi_defaults_to_the_full_sensor_with_focus_locked(pi):
    with opened("picamera2://0") as source:
        frames = take(source, 9)  # more than there are buffers
        in_force, lost = source.in_force(), source.lost_frames
    for frame in frames:
        assert [plane.shape for plane in (frame.pixels, *frame.chroma)] == [(490, 650), (245, 325), (245, 325)]
        assert [set(np.unique(plane)) for plane in (frame.pixels, *frame.chroma)] == [{120}, {90}, {200}]
    assert [frames[0].time, frames[-1].time] == pytest.approx([0, (8 + lost) / 3], abs=1e-3)
    assert (pi.in_force["AfMode"], pi.in_force["NoiseReductionMode"], pi.acquired) == ("Manual", "Off", False)
    assert (frames[0].limited_range, pi.config[0].color_space.range) == (False, "full")
    assert in_force.items() >= {"sensor_mode": 1, "focus": 0, "exposure_ms": 5, "gain": 1, "buffers": 3}.items()


@pytest.mark.parametrize(("rotation", "shape", "turn"), [(90, (200, 100), "Rotate0"), (180, (100, 200), "Rotate180")])
def test_settings_reach_the_sensor(pi, rotation, shape, turn):
    settings = {"size": (201, 101), "sensor_mode": 0, "fps": 10, "gain": 2, "focus": "auto", "denoise": "fast"}
    with opened("picamera2://0", rotation=rotation, **settings) as source:
        assert next(iter(source)).pixels.shape == shape
    asked = {"FrameDurationLimits": (100000, 100000), "NoiseReductionMode": "Fast", "AfMode": "Continuous"}
    assert pi.in_force == asked | {"AnalogueGain": 2, "AnalogueGainMode": 1}
    assert (pi.config.sensor_config.output_size.to_tuple(), pi.config.orientation.name) == ((320, 240), turn)


@pytest.mark.usefixtures("pi")
def test_a_camera_with_a_fixed_lens_opens():
    fake_libcamera.attach_camera(lens=())
    with opened("picamera2://0") as source:
        take(source, 1)
        assert "focus" not in source.in_force()


def test_a_slow_camera_starts_quickly_and_then_slows_down(pi):
    pi.speed = 7  # at its own rate, the start-up frames alone would outlast the timeout and a frame
    with opened("picamera2://0", fps=0.5, timeout_s=0.1) as source:
        frames = iter(source)
        eventually(lambda: next(frames) and pi.in_force["FrameDurationLimits"] == (2_000_000, 2_000_000))


@pytest.mark.parametrize("gain", [None, 1])
def test_the_longest_exposure_is_held_through_the_night(pi, gain):
    with opened("picamera2://0", max_exposure_ms=20, gain=gain) as source:
        frames, exposures = iter(source), []
        for pi.lux in (1000, 50, 40, 1000):
            take(frames, 12)
            exposures.append(source.in_force()["exposure_ms"])
    assert exposures == [5, 20, 20, 5]


def test_gaps_are_counted_and_a_stall_is_reported(pi):
    with opened("picamera2://0", fps=10) as source:
        frames = iter(source)
        assert eventually(lambda: next(frames) and source.lost_frames)  # between its tries, frames go unread
        pi.stalled = True
        shorten_timeout(source, 0.1)
        with pytest.raises(SourceError, match="stalled"):
            list(frames)
    assert not pi.acquired


def descriptors():
    """Not their count, since a thread of an earlier test may close one at any time."""
    gc.collect()
    found = set()
    for path in list(Path("/proc/self/fd").iterdir()):
        with contextlib.suppress(FileNotFoundError):
            found.add((path.name, path.readlink()))
    return found


@pytest.mark.parametrize(
    ("url", "settings", "busy", "fix"),
    [
        ("picamera2://0", {"buffers": 32}, False, "lower source.buffers"),
        ("picamera2://0", {"sensor_mode": 5}, False, r"modes 0 \(320x240\), 1 \(650x490\)"),
        ("picamera2://1", {}, False, "No camera number 1.*rpicam-hello"),
        ("picamera2://0", {}, True, "resource busy"),
    ],
)
def test_a_failure_names_its_fix_and_leaves_nothing_open(pi, url, settings, busy, fix):
    pi.acquired, before = busy, descriptors()
    with pytest.raises(SourceError, match=fix):
        opened(url, **settings)
    assert (pi.acquired, descriptors() - before) == (busy, set())


def test_a_heap_that_is_forbidden_leaves_the_camera_free(pi, monkeypatch):
    def forbidden():
        raise PermissionError(13, "Permission denied", "/dev/dma_heap/linux,cma")

    monkeypatch.setattr("picamera2.allocators.dmaallocator.DmaHeap", forbidden)
    monkeypatch.setattr("picamera2.allocators.DmaAllocator.__del__", lambda _: None)  # which fails when half built
    before = descriptors()
    with pytest.raises(SourceError, match="Permission denied"):
        opened("picamera2://0")
    assert (pi.acquired, descriptors() - before) == (False, set())


def test_missing_picamera2_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "libcamera", None)
    with pytest.raises(SourceError, match="apt install python3-picamera2"):
        opened("picamera2://0")
