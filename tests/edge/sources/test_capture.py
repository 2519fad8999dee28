import contextlib
import itertools
import ssl
import threading
import types

import numpy as np
import pytest

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.sources import network, open_source
from farwatch.edge.sources.capture import Capture
from farwatch.tools.bench.loopback import HOST, MjpegCamera, free_port
from farwatch.tools.synthetic.walk import walk
from support.broker import eventually
from support.cameras import jpeg, mediamtx, paced, publishing, shorten_timeout
from support.tls import self_signed
from support.video import write_video


@contextlib.contextmanager
def capturing(url, **settings):
    capture = Capture(SourceSettings(url=str(url), **settings))
    try:
        yield capture
    finally:
        assert capture.stop(15)


def frame_of_width(capture, width):
    return eventually(lambda: (captured := capture.take(0.1)) and captured.frame.width == width and captured)


def grey(width):
    return jpeg(np.full((96, width), 100, np.uint8))


def endless(part):
    return paced(itertools.repeat(part), 50)


def test_a_file_loses_no_frame_to_a_slow_reader_and_loops_with_rising_times(tmp_path):
    with capturing(write_video(tmp_path / "a.mkv", walk(4)), loop=True) as capture:
        times = []
        for _ in range(10):
            eventually(lambda: capture._changed._waiters)  # the thread has the next frame, and waits to hand it over
            times.append(capture.take(5).frame.time)
        assert times == pytest.approx(np.arange(10) / 10)
        assert capture.dropped == 0


def test_a_live_source_gives_its_newest_frame_and_counts_the_rest(tmp_path):
    with capturing(write_video(tmp_path / "a.mkv", walk(20), fps=100), realtime=True) as capture:
        eventually(lambda: capture.dropped == 19)
        assert capture.take(1).frame.time == pytest.approx(0.19)
        eventually(lambda: capture.ended)


def test_footage_that_loops_in_real_time_keeps_its_pace_at_the_seam(tmp_path):
    with capturing(write_video(tmp_path / "a.mkv", walk(1), fps=10), realtime=True, loop=True) as capture:
        first, second = (capture.take(30) for _ in range(2))
    assert second.arrived - first.arrived > 0.099


@pytest.mark.parametrize("report", ["connection broke", "stalled", "cannot be decoded"])
def test_mjpeg_comes_back_after_a_fault_at_another_size(report):
    has_seen_frames, has_seen_fault = threading.Event(), threading.Event()

    def stream():
        if has_seen_frames.is_set():
            has_seen_fault.wait()
            yield from endless(grey(160))
        yield from itertools.takewhile(lambda _: not has_seen_frames.is_set(), endless(grey(128)))
        if report == "stalled":
            has_seen_fault.wait()
        if report == "cannot be decoded":
            yield from endless(b"junk" * 99)

    # A busy machine can stall too, which must not be taken for another fault.
    timeout_s = 0.7 if report == "stalled" else 10
    with MjpegCamera(stream) as camera, capturing(camera.url, timeout_s=timeout_s) as capture:
        before = frame_of_width(capture, 128)
        if report == "cannot be decoded":
            shorten_timeout(capture._source, 0.1)
        has_seen_frames.set()
        fault = eventually(lambda: capture.fault)
        before = capture.take(0) or before
        has_seen_fault.set()
        after = frame_of_width(capture, 160)
    assert report in fault
    assert after.frame.time - before.frame.time == pytest.approx(after.arrived - before.arrived, abs=0.2)


def test_mjpeg_frames_that_come_in_bunches_get_even_times(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    with MjpegCamera(lambda: [grey(128)] * 200) as camera, open_source(SourceSettings(url=camera.url)) as source:
        monkeypatch.setattr(network, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
        frames, times = iter(source), []
        for number in range(60):
            clock.now = 0.5 * (number // 5)
            times.append(next(frames).time)
    assert np.diff(times)[30:] == pytest.approx(0.1, abs=0.015)  # FFmpeg's made-up steps are 0.04 s


def test_a_camera_that_is_absent_at_boot_is_found_later_and_its_password_stays_hidden(tmp_path):
    port = free_port()
    (tmp_path / "password").write_text("p@ss/word\n")
    with capturing(f"http://me@{HOST}:{port}/video?key=p", password_file=tmp_path / "password") as capture:
        assert eventually(lambda: capture.fault) == f"http://{HOST}:{port}: Connection refused"
        with MjpegCamera(lambda: endless(grey(128)), port):
            frame_of_width(capture, 128)
            assert capture.fault is None
            assert capture.in_force().items() >= {"url": f"http://{HOST}:{port}", "size": (128, 96)}.items()


def test_rtsp_logs_in_and_follows_a_camera_that_restarts_at_another_size(tmp_path):
    with mediamtx(tmp_path, "hunter@2") as url, capturing(url.replace("//", "//viewer:hunter%402@")) as capture:
        assert "404" in eventually(lambda: capture.fault)
        for width in (128, 192):
            with publishing(url, width, 96):
                captured = frame_of_width(capture, width)
            assert (captured.fps, captured.frame.limited_range) == (30, True)
            np.testing.assert_allclose(captured.frame.bgr(), 100, atol=2)
            assert "hunter" not in eventually(lambda: capture.fault)


@pytest.mark.slow
def test_rtsp_reports_a_wrong_password(tmp_path):
    (password := tmp_path / "password").write_text("hunter2 \n")
    with mediamtx(tmp_path, "hunter2") as url, capturing(url, username="viewer", password_file=password) as capture:
        assert "401 Unauthorized" in eventually(lambda: capture.fault)
        assert f"the password in {password} ends with a space" in capture.fault
        assert "hunter2" not in capture.fault


def test_an_https_camera_must_be_trusted_unless_the_config_says_otherwise(tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path, "camera")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with MjpegCamera(lambda: endless(grey(128)), tls=tls) as camera:
        with capturing(camera.url) as capture:
            assert "source.verify_tls" in eventually(lambda: capture.fault)
        with capturing(camera.url, verify_tls=False) as capture:
            frame_of_width(capture, 128)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with capturing(camera.url) as capture:
            frame_of_width(capture, 128)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))  # as Python's default is on Ubuntu 22.04
        monkeypatch.setattr(network, "_SYSTEM_AUTHORITIES", certificate)
        with capturing(camera.url) as capture:
            frame_of_width(capture, 128)


@pytest.mark.slow
def test_a_camera_whose_stamps_run_slow_is_kept_and_timed_by_arrival(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "_MAX_LAG_S", 3)
    with (
        mediamtx(tmp_path, "pass") as url,
        publishing(url, 128, 96, fps=50, true_fps=20),
        capturing(url.replace("//", "//viewer:pass@")) as capture,
    ):
        frames = [frame_of_width(capture, 128)]

        def runs_in_real_time():
            frames.append(frame_of_width(capture, 128))
            assert capture.fault is None
            earlier, last = frames[-40:][0], frames[-1]
            return len(frames) > 140 and last.frame.time - earlier.frame.time > 0.8 * (last.arrived - earlier.arrived)

        eventually(runs_in_real_time, 60)


@pytest.mark.parametrize(("url", "shown"), [(f"rtsp://me:hunter2@{HOST}/cam", False), ("picamera2://0", True)])
def test_a_bug_s_traceback_is_logged_once_and_without_the_password(monkeypatch, caplog, url, shown):
    tries = []

    def buggy_open(settings):
        tries.append(settings)
        try:
            raise OSError(settings.url)
        except OSError as error:
            raise KeyError(settings.url) from error

    monkeypatch.setattr("farwatch.edge.sources.capture.open_source", buggy_open)
    with capturing(url) as capture:
        eventually(lambda: len(tries) > 2)
    assert "KeyError" in capture.fault
    assert caplog.text.count("in buggy_open") == 1
    assert (url in caplog.text, "hunter2" in caplog.text + capture.fault) == (shown, False)
