"""A network camera: RTSP, or over HTTP an MJPEG stream, HLS or single snapshots."""

import contextlib
import errno
import ssl
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote, urlsplit

import av
from av.codec.hwaccel import HWAccel, hwdevices_available

from farwatch.edge.config.login import public_url, scheme_of
from farwatch.edge.config.source import DeviceType, SourceSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.edge.sources.base import SENSOR_FPS, RateLimit, Source, SourceError
from farwatch.edge.sources.decoding import (
    ANY_METADATA,
    SIZE_LIMIT,
    UNSTATED_FPS,
    FrameMaker,
    FrameSkipper,
    is_stamped,
    stated_aspect,
    stated_fps,
    video_stream,
)
from farwatch.edge.sources.times import ArrivalClock, LiveClock, Timeline

_OPTIONS = SIZE_LIMIT | {"protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,tls", "rtsp_transport": "tcp"}
_HTTP_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}  # frames held for analysis would arrive in a burst
_FRAMES_TO_TIME, _LONGEST_TIMING_S = 5, 0.3  # frames that are timed are not watched
_MAX_LAG_S = 10.0
_LONGEST_KEYFRAME_WAIT_S = 60.0
_HLS_SPEED, _HLS_BURST_S = 1.05, 0.2  # so that the delay after a late segment is made up, but gently
_MICROSECOND = Fraction(1, 10**6)
_SYSTEM_AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")

Packets = Iterator["av.Packet[Any]"]

_failed_devices: set[str] = set()
"""Hardware that took a stream and gave no picture. Software decodes from then on."""


class NetworkCamera(Source):
    def __init__(self, settings: SourceSettings) -> None:
        self._settings, self._name = settings, public_url(settings.url)
        self._verifies = settings.verify_tls and scheme_of(settings.url) in ("https", "rtsps")
        self._device = _choose_device(settings.hwaccel)
        self._decoded_by: str | None = None
        self._awaits_keyframe = False
        self._waited_s = 0.0
        self._connect(HWAccel(self._device) if self._device else None)
        self._decoder = self._stream.codec_context
        self._pixel_aspect = settings.pixel_aspect or stated_aspect(self._stream)
        self._stamped, self._is_hls = is_stamped(self._container), self._container.format.name == "hls"
        with contextlib.ExitStack() as on_failure, self._explained():
            on_failure.callback(self.close)
            self.fps, self._packets = self._start_reading()
            on_failure.pop_all()

    def __iter__(self) -> Iterator[Frame]:
        return self.thinned(None)

    def thinned(self, fps: float | None) -> Iterator[Frame]:
        maker, limit = FrameMaker(self._pixel_aspect), RateLimit(fps, self.fps)
        clock, timeline = LiveClock(self.fps), Timeline(self.fps)
        with self._explained():
            for picture in self._decode(FrameSkipper(fps, self.fps)):
                stamp = picture.time if picture.pts is not None else None
                if self._stamped and not self._is_hls:  # whose arrivals say nothing of its clock
                    taken = clock.time_of(stamp, time.monotonic(), self._waited_s)
                else:
                    taken = timeline.time_of(stamp)
                self._waited_s = 0.0
                if clock.behind_s > _MAX_LAG_S:
                    raise SourceError(f"{self._name} fell behind: lower the camera's frame rate or bit rate")
                if limit.admits(taken):
                    yield maker.frame_of(picture, taken)

    @property
    def awaits_keyframe(self) -> bool:
        return self._awaits_keyframe

    def in_force(self) -> dict[str, object]:
        return {"decoder": self._decoded_by, "pixel_aspect": round(self._pixel_aspect, 3)}

    def close(self) -> None:
        self._container.close()
        self._packets = iter(())  # its cycle with `self` would hold the decoder until some collection

    def _connect(self, hwaccel: HWAccel | None = None) -> None:
        settings = self._settings
        options = _OPTIONS if settings.url.startswith("rtsp") else _OPTIONS | _HTTP_OPTIONS
        options = options | {"tls_verify": str(int(self._verifies))}  # FFmpeg's default differs between versions
        if self._verifies and (authorities := _authorities()):
            options["ca_file"] = authorities
        with self._explained(opening=True):
            self._container = av.open(
                _with_login(settings), options=options, timeout=settings.timeout_s, hwaccel=hwaccel, **ANY_METADATA
            )
        try:
            self._stream = video_stream(self._container)
        except InputError:
            self._container.close()
            raise

    def _start_reading(self) -> tuple[float, Packets]:
        """The camera's rate, and its packets, each stamped and at its own time."""
        packets = (packet for packet in self._container.demux(self._stream) if packet.size)
        if self._stamped:
            fps = stated_fps(self._container, self._stream) or UNSTATED_FPS
            return fps, _paced(packets) if self._is_hls else packets
        arrivals: list[float] = []
        with contextlib.suppress(OSError):  # to FFmpeg, an answer that states no length ends in an error
            for _ in packets:
                arrivals.append(time.monotonic())
                timed_s = arrivals[-1] - arrivals[0]
                if len(arrivals) == _FRAMES_TO_TIME or timed_s > _LONGEST_TIMING_S:
                    return min(60, (len(arrivals) - 1) / timed_s), _stamped_by_arrival(packets)
        if len(arrivals) > 2:  # a snapshot may have a preview behind it
            raise SourceError(f"{self._name} ended the stream")
        fps = self._settings.fps or SENSOR_FPS
        return fps, self._snapshots(1 / fps)

    def _snapshots(self, period_s: float) -> Packets:
        """Ask for one picture after another. A busy camera may refuse a few."""
        due = answered = time.monotonic()
        while True:
            self._container.close()
            time.sleep(max(0, due - time.monotonic()))
            asked = time.monotonic()
            due = max(due + period_s, asked)
            try:
                self._connect()
                with self._explained():
                    packet = next(self._container.demux(self._stream))
                if not packet.size:
                    raise SourceError(f"{self._name} sent no picture")
            except (SourceError, InputError):
                if time.monotonic() > answered + self._settings.timeout_s:
                    raise
                self.lost_frames += 1
            else:
                answered = time.monotonic()
                yield _with_stamp(packet, asked)

    def _decode(self, skipper: FrameSkipper) -> Iterator[av.VideoFrame]:
        """A stream may be joined long before its next keyframe, so only data since one counts as undecodable."""
        asked = decoded = time.monotonic()
        keyframe_at = None
        for packet in self._packets:
            self._waited_s += time.monotonic() - asked
            if packet.is_keyframe and keyframe_at is None:
                keyframe_at = time.monotonic()
            try:
                pictures = skipper.decode(self._decoder, packet)
            except av.FFmpegError:
                pictures = []
                self.lost_frames += self._decoded_by is not None
            self._awaits_keyframe = not pictures and keyframe_at is None
            for picture in pictures:
                self._decoded_by = self._device if _is_on_hardware(self._decoder) else "software"
                yield picture
                decoded, keyframe_at = time.monotonic(), None
            asked = time.monotonic()
            self._check_patience(asked - decoded, None if keyframe_at is None else asked - keyframe_at)
        stalled = time.monotonic() > asked + self._settings.timeout_s
        raise SourceError(f"{self._name} {'stalled' if stalled else 'ended the stream'}")

    def _check_patience(self, since_picture_s: float, since_keyframe_s: float | None) -> None:
        patience_s = self._settings.timeout_s + 1 / (self._settings.fps or self.fps)
        if since_keyframe_s is None:
            if since_picture_s > patience_s + _LONGEST_KEYFRAME_WAIT_S:
                raise SourceError(f"{self._name} sends no keyframe: shorten the camera's I-frame interval")
        elif since_keyframe_s > patience_s:
            if self._device and self._decoded_by is None:
                _failed_devices.add(self._device)
            raise SourceError(f"{self._name} sends data that cannot be decoded")

    @contextlib.contextmanager
    def _explained(self, *, opening: bool = False) -> Iterator[None]:
        """FFmpeg's own errors repeat the URL, password and all."""
        try:
            yield
        except av.ExitError:
            raise SourceError(f"{self._name} stalled") from None
        except av.FFmpegError as error:
            cause = "the connection broke" if error.errno == errno.EIO else error.strerror
            if error.errno == errno.EIO and self._verifies and opening:
                cause = f"{cause}, or the system does not trust its certificate: see source.verify_tls"
            if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
                cause = f"{cause}{self._settings.doubt()}"
            raise SourceError(f"{self._name}: {cause}") from None


def _choose_device(hwaccel: str) -> str | None:
    """The first kind of hardware that is wanted, and that this machine and this build of FFmpeg have."""
    for device in get_args(DeviceType):
        if hwaccel in ("auto", device) and device in hwdevices_available() and device not in _failed_devices:
            with contextlib.suppress(av.FFmpegError):
                if any(av.CodecContext.create(name, "r", HWAccel(device)).is_hwaccel for name in ("h264", "hevc")):
                    return str(device)
    return None


def _is_on_hardware(decoder: av.VideoCodecContext) -> bool:
    """PyAV goes back to software, without a word, for a stream that the hardware refuses."""
    formats = [config.format.name for config in decoder.codec.hardware_configs if config.format]
    return decoder.is_hwaccel and decoder.pix_fmt in formats


def _paced(packets: Packets) -> Packets:
    """HLS comes seconds at a time, of which the detector would take only the newest frames."""
    due, last = time.monotonic(), None
    for packet in packets:
        if packet.dts is not None and packet.time_base:
            stamp = float(packet.dts * packet.time_base)
            if last is not None and 0 < stamp - last < _MAX_LAG_S:
                due += (stamp - last) / _HLS_SPEED
            last = stamp
            time.sleep(max(0, due - time.monotonic()))
            due = max(due, time.monotonic() - _HLS_BURST_S)
        yield packet


def _stamped_by_arrival(packets: Packets) -> Packets:
    arrivals = ArrivalClock()
    return (_with_stamp(packet, arrivals.time_of(time.monotonic())) for packet in packets)


def _with_stamp(packet: "av.Packet[Any]", seconds: float) -> "av.Packet[Any]":
    packet.time_base = _MICROSECOND
    packet.pts = packet.dts = round(seconds / _MICROSECOND)
    return packet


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
