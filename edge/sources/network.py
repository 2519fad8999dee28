"""A network camera: RTSP, or MJPEG over HTTP."""

import contextlib
import errno
import itertools
import ssl
import time
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

import av

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.config.urls import public_url, scheme_of
from farwatch.edge.frame import Frame
from farwatch.edge.sources.arrivals import ArrivalClock
from farwatch.edge.sources.base import Source, SourceError
from farwatch.edge.sources.decoding import ANY_METADATA, SIZE_LIMIT, Timeline, frame_rate, to_frame, video_stream

_OPTIONS = SIZE_LIMIT | {"protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,tls", "rtsp_transport": "tcp"}
_UNSTAMPED_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}  # frames held for analysis would arrive in a burst
_FRAMES_TO_TIME = 5
_MAX_LAG_S = 10.0
_CLOCK_DRIFT = 1e-3  # far more than two crystals differ by


class NetworkCamera(Source):
    def __init__(self, settings: SourceSettings) -> None:
        self._name, self._timeout_s = public_url(settings.url), settings.timeout_s
        options = _OPTIONS if settings.url.startswith("rtsp") else _OPTIONS | _UNSTAMPED_OPTIONS
        self._verifies = settings.verify_tls and scheme_of(settings.url) in ("https", "rtsps")
        options = options | {"tls_verify": str(int(self._verifies))}  # FFmpeg's default differs between versions
        if self._verifies and (authorities := ssl.get_default_verify_paths().cafile):
            options["ca_file"] = authorities
        with self._explained():
            self._container = av.open(_with_login(settings), options=options, timeout=self._timeout_s, **ANY_METADATA)
        with contextlib.ExitStack() as on_failure, self._explained():
            on_failure.callback(self.close)
            self._stream = video_stream(self._container)
            self._stamped = self._container.format.name not in ("mpjpeg", "mjpeg")  # FFmpeg would make up 25 a second
            self._pictures: Iterator[av.VideoFrame] = self._decode()
            self.fps = frame_rate(self._stream) if self._stamped else self._measure_fps()
            on_failure.pop_all()

    def __iter__(self) -> Iterator[Frame]:
        timeline, arrivals = Timeline(self.fps), ArrivalClock()
        least_lag = float("inf")
        with self._explained():
            for picture in self._pictures:
                now = time.monotonic()
                stamp = (picture.time if picture.pts is not None else None) if self._stamped else arrivals.time_of(now)
                frame = to_frame(picture, timeline.time_of(stamp))
                lag = now * (1 - _CLOCK_DRIFT) - frame.time
                least_lag = min(least_lag, lag)
                if self._stamped and lag > least_lag + _MAX_LAG_S:
                    raise SourceError(f"{self._name} fell behind: lower the camera's frame rate or bit rate")
                yield frame

    def close(self) -> None:
        self._container.close()
        self._pictures = iter(())  # its cycle with `self` would hold a frame until some collection

    def _decode(self) -> Iterator[av.VideoFrame]:
        deadline = time.monotonic() + self._timeout_s
        for packet in self._container.demux(self._stream):
            try:
                pictures = packet.decode()
            except av.FFmpegError:
                pictures = []
                self.lost_frames += 1
            for picture in pictures:
                yield picture
                deadline = time.monotonic() + self._timeout_s
            if time.monotonic() > deadline and packet.size:
                raise SourceError(f"{self._name} sends data that cannot be decoded")
        raise SourceError(f"{self._name} {'stalled' if time.monotonic() > deadline else 'ended the stream'}")

    def _measure_fps(self) -> float:
        first, *_, last = (time.monotonic() for _ in itertools.islice(self._pictures, _FRAMES_TO_TIME))
        return min(60, (_FRAMES_TO_TIME - 1) / (last - first))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """FFmpeg's own errors repeat the URL, password and all."""
        try:
            yield
        except av.ExitError:
            raise SourceError(f"{self._name} stalled") from None
        except av.FFmpegError as error:
            cause = "the connection broke" if error.errno == errno.EIO else error.strerror
            if error.errno == errno.EIO and self._verifies and not hasattr(self, "_container"):
                cause = f"{cause}, or the system does not trust its certificate: see source.verify_tls"
            raise SourceError(f"{self._name}: {cause}") from None


def _with_login(settings: SourceSettings) -> str:
    username, password = settings.login()
    if not username:
        return settings.url
    parts = urlsplit(settings.url)
    login = f"{quote(username, safe='')}:{quote(password or '', safe='')}"
    return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()
