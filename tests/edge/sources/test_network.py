import base64
import contextlib
import hashlib
import itertools
import threading
import types
from fractions import Fraction
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import av
import cv2
import numpy as np
import pytest

from farwatch.edge.sources import SourceError, network
from farwatch.tools.bench.loopback import HOST, MjpegCamera
from support.cameras import jpeg, opened, paced, shorten_timeout, take
from support.video import write_video

PASSWORD = "p@ss %d"


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://{HOST}:{server.server_port}"
        server.shutdown()


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


def is_admitted(header, scheme):
    if not header.startswith(scheme):
        return False
    if scheme == "Basic":
        return base64.b64decode(header.split()[1]).decode() == f"me:{PASSWORD}"
    given = parse_keqv_list(parse_http_list(header.partition(" ")[2]))
    secret, request = md5("me", "camera", PASSWORD), md5("GET", given["uri"])
    return given["response"] == md5(secret, "n0nce", given["nc"], given["cnonce"], "auth", request)


def snapshot_camera(answers, scheme=None, states_length=True):
    """Gives each request the next answer: a picture's bytes, or an HTTP status."""
    answers = iter(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = next(answers) if not scheme or is_admitted(self.headers.get("Authorization", ""), scheme) else 401
            self.send_response(answer if isinstance(answer, int) else 200)
            body = b"" if isinstance(answer, int) else answer
            if answer == 401:
                self.send_header("WWW-Authenticate", f'{scheme} realm="camera", nonce="n0nce", qop="auth"')
            if states_length:
                self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    return serving(Handler)


def flat(level, width=128):
    return np.full((96, width), level, np.uint8)


def levels(frames):
    return [round(frame.grey().mean()) for frame in frames]


@pytest.fixture
def clock(monkeypatch):
    """The source's clock, which moves only when it sleeps or the test says."""
    clock = types.SimpleNamespace(now=0.0)

    def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(network, "time", types.SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    return clock


@pytest.mark.parametrize(
    ("scheme", "path", "states_length"),
    [("Basic", "/snapshot.jpg", True), ("Digest", "/cgi-bin/snap.cgi?channel=1", False), ("Digest", "/1.jpg?a", True)],
)
def test_a_snapshot_url_is_polled_with_a_login(clock, scheme, path, states_length):
    pictures = (jpeg(flat(level)) for level in itertools.count(10, 10))
    with snapshot_camera(pictures, scheme, states_length) as url:
        with opened(url.replace("//", "//me:p%40ss%20%25d@") + path, fps=2) as source:
            frames = take(source, 4)
        assert np.diff(levels(frames)).tolist() == [10, 10, 10]
        assert [frame.time for frame in frames] == pytest.approx([0, 0.5, 1, 1.5])
        with pytest.raises(SourceError, match="401 Unauthorized") as raised:
            opened(url.replace("//", "//me:wrong@") + path)
        assert "wrong" not in str(raised.value)


def test_a_snapshot_camera_may_refuse_a_few_requests_but_not_all(clock):
    good = cv2.imencode(".png", flat(100))[1].tobytes()
    answers = itertools.chain([good, good, 503, b"<html>busy</html>", b"", good], itertools.repeat(503))
    with snapshot_camera(answers) as url, opened(f"{url}/picture") as source:
        frames = iter(source)
        assert [frame.time for frame in take(frames, 2)] == pytest.approx([0, 4 / 3])
        assert (source.fps, source.lost_frames) == (3, 3)
        with pytest.raises(SourceError, match="5XX"):
            next(frames)
    assert 10 < clock.now < 12


def test_hls_is_played_at_its_own_pace(tmp_path, clock):
    options = {"hls_time": "1", "hls_list_size": "0"}
    write_video(tmp_path / "a.m3u8", map(flat, range(50, 110, 2)), 10, "libx264", "yuv420p", {"g": "10"}, options)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url, opened(f"{url}/a.m3u8") as source:
        arrivals = [(frame.time, clock.now) for frame in itertools.islice(source, 25)]
    np.testing.assert_allclose(np.diff(arrivals, axis=0), [(0.1, 0.095)] * 24, atol=0.001)


def h265_joined_between_keyframes(clock, waiting_s):
    """The packets of a real stream of 2 frames/s, from just after one keyframe until just after the next."""
    encoder = av.CodecContext.create("libx265", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 128, 96, "yuv420p", Fraction(1, 2)
    encoder.options = {"tune": "zerolatency", "x265-params": f"keyint={2 * waiting_s}:log-level=none:pools=none"}
    for number in range(2 * waiting_s + 5):
        picture = av.VideoFrame.from_ndarray(flat(100), "gray")
        picture.pts = number
        for packet in encoder.encode(picture):
            clock.now += 0.5
            if number:
                yield packet


def test_a_stream_is_given_a_minute_for_its_first_keyframe(tmp_path, clock):
    write_video(tmp_path / "a.ts", [flat(100)] * 3, 2, "libx265", "yuv420p", {"x265-params": "log-level=none"})
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        with opened(f"{url}/a.ts") as source:
            source._source._packets = h265_joined_between_keyframes(clock, 20)
            assert levels(take(source, 1)) == pytest.approx([100], abs=2)
            assert (clock.now > 20, source.lost_frames, source.awaits_keyframe) == (True, 0, False)
        with opened(f"{url}/a.ts") as source:
            source._source._packets = h265_joined_between_keyframes(clock, 80)
            with pytest.raises(SourceError, match="sends no keyframe"):
                take(source, 1)
            assert source.awaits_keyframe


@pytest.mark.parametrize("hwaccel", ["auto", "off", "vdpau"])
def test_software_decodes_where_there_is_no_such_hardware(hwaccel, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    camera = MjpegCamera(lambda: paced(itertools.repeat(jpeg(flat(100, 64))), 50))
    with camera, opened(camera.url, hwaccel=hwaccel, pixel_aspect=2) as source:
        assert take(source, 1)[0].width == 128
        assert source.in_force().items() >= {"decoder": "software", "pixel_aspect": 2}.items()


def test_hardware_that_gives_no_picture_is_not_used_again(monkeypatch):
    asked, really_open = [], av.open

    def open_in_software(*args, hwaccel, **options):
        asked.append(hwaccel is not None)
        return really_open(*args, **options)

    usable = types.SimpleNamespace(create=lambda *_: types.SimpleNamespace(is_hwaccel=True))
    monkeypatch.setattr(network, "_failed_devices", set())
    monkeypatch.setattr(network, "hwdevices_available", lambda: ["cuda"])
    monkeypatch.setattr(av, "CodecContext", usable)
    monkeypatch.setattr(av, "open", open_in_software)
    with MjpegCamera(lambda: paced(itertools.chain([jpeg(flat(100))], itertools.repeat(b"junk")), 50)) as camera:
        opened(camera.url, hwaccel="off").close()
        with opened(camera.url) as source:
            shorten_timeout(source, 0.1)
            with pytest.raises(SourceError, match="cannot be decoded"):
                take(source, 1)
        opened(camera.url).close()
    assert asked == [False, True, False]
