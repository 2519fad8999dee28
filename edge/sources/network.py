"""A network camera: RTSP, or MJPEG over HTTP."""

import contextlib
import errno
import itertools
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

import av

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.config.urls import public_url, scheme_of
from farwatch.edge.frame import Frame
from farwatch.edge.sources.base import Source, SourceError
from farwatch.edge.sources.decoding import (
    ANY_METADATA,
    SIZE_LIMIT,
    UNSTATED_FPS,
    FrameMaker,
    is_stamped,
    stated_fps,
    video_stream,
)
from farwatch.edge.sources.times import ArrivalClock, LiveClock, Timeline

_OPTIONS = SIZE_LIMIT | {"protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,tls", "rtsp_transport": "tcp"}
_UNSTAMPED_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}  # frames held for analysis would arrive in a burst
_FRAMES_TO_TIME, _LONGEST_TIMING_S = 5, 0.3  # frames that are timed are not watched
_MAX_LAG_S = 10.0
_SYSTEM_AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")


class NetworkCamera(Source):
    def __init__(self, settings: SourceSettings) -> None:
        self._name, self._timeout_s = public_url(settings.url), settings.timeout_s
        self._login_doubt, self._waited_s = settings.doubt(), 0.0
        options = _OPTIONS if settings.url.startswith("rtsp") else _OPTIONS | _UNSTAMPED_OPTIONS
        self._verifies = settings.verify_tls and scheme_of(settings.url) in ("https", "rtsps")
        options = options | {"tls_verify": str(int(self._verifies))}  # FFmpeg's default differs between versions
        if self._verifies and (authorities := _authorities()):
            options["ca_file"] = authorities
        with self._explained():
            self._container = av.open(_with_login(settings), options=options, timeout=self._timeout_s, **ANY_METADATA)
        with contextlib.ExitStack() as on_failure, self._explained():
            on_failure.callback(self.close)
            self._stream = video_stream(self._container)
            self._stamped = is_stamped(self._container)
            self._pictures: Iterator[av.VideoFrame] = self._decode()
            stated = stated_fps(self._container, self._stream) or UNSTATED_FPS
            self.fps = stated if self._stamped else self._measure_fps()
            on_failure.pop_all()

    def __iter__(self) -> Iterator[Frame]:
        maker, clock, arrivals, timeline = FrameMaker(), LiveClock(self.fps), ArrivalClock(), Timeline(self.fps)
        with self._explained():
            for picture in self._pictures:
                now, waited_s, self._waited_s = time.monotonic(), self._waited_s, 0.0
                if self._stamped:
                    taken = clock.time_of(picture.time if picture.pts is not None else None, now, waited_s)
                else:
                    taken = timeline.time_of(arrivals.time_of(now))
                if clock.behind_s > _MAX_LAG_S:
                    raise SourceError(f"{self._name} fell behind: lower the camera's frame rate or bit rate")
                yield maker.frame_of(picture, taken)

    def close(self) -> None:
        self._container.close()
        self._pictures = iter(())  # its cycle with `self` would hold a frame until some collection

    def _decode(self) -> Iterator[av.VideoFrame]:
        asked = time.monotonic()
        deadline = asked + self._timeout_s
        for packet in self._container.demux(self._stream):
            self._waited_s += time.monotonic() - asked
            try:
                pictures = packet.decode()
            except av.FFmpegError:
                pictures = []
                self.lost_frames += 1
            for picture in pictures:
                yield picture
                deadline = time.monotonic() + self._timeout_s
            asked = time.monotonic()
            if asked > deadline and packet.size:
                raise SourceError(f"{self._name} sends data that cannot be decoded")
        raise SourceError(f"{self._name} {'stalled' if time.monotonic() > deadline else 'ended the stream'}")

    def _measure_fps(self) -> float:
        arrivals: list[float] = []
        for _ in itertools.islice(self._pictures, _FRAMES_TO_TIME):
            arrivals.append(time.monotonic())
            if arrivals[-1] - arrivals[0] > _LONGEST_TIMING_S:
                break
        return min(60, (len(arrivals) - 1) / (arrivals[-1] - arrivals[0]))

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
            if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
                cause = f"{cause}{self._login_doubt}"
            raise SourceError(f"{self._name}: {cause}") from None


def _authorities() -> str | None:
    """The GnuTLS in PyAV's wheel looks where Debian has none, and on Ubuntu 22.04 so does Python."""
    return ssl.get_default_verify_paths().cafile or (str(_SYSTEM_AUTHORITIES) if _SYSTEM_AUTHORITIES.exists() else None)


def _with_login(settings: SourceSettings) -> str:
    username, password = settings.login()
    if not username:
        return settings.url
    parts = urlsplit(settings.url)
    login = f"{quote(username, safe='')}:{quote(password or '', safe='')}"
    return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()
