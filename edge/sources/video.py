"""A video file."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from farwatch.edge.errors import InputError
from farwatch.edge.frame import MAX_PIXELS, Frame, check_frame_size
from farwatch.edge.sources.base import RateLimit, Source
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
from farwatch.edge.sources.times import Timeline, is_pause, usual_period

log = logging.getLogger(__name__)

_OPTIONS = SIZE_LIMIT | {"protocol_whitelist": "file", "pattern_type": "none"}  # a playlist must not reach the network
_SLACK_S = 0.5  # how far short of its stated length a whole file may end
_FRAMES_TO_TIME = 33


class VideoFile(Source):
    """Every readable frame of a file. The first is decoded on opening, so that a bad file is refused at once."""

    def __init__(
        self, path: Path, fps: float | None = None, fallback_fps: float | None = None, pixel_aspect: float | None = None
    ) -> None:
        self._path = path
        self._damaged = False
        self._packets = 0
        self._read_to_s = 0.0
        self._skipper = FrameSkipper()
        self._resources = contextlib.ExitStack()
        self._container = self._resources.enter_context(open_video(path))
        try:
            self._stream = careful_stream(self._container)
            self._pixel_aspect = pixel_aspect or stated_aspect(self._stream)
            self._keeps_stamps = is_stamped(self._container) and not fps
            self._stated_fps = stated_fps(self._container, self._stream)
            known_fps = fps or self._fps_between_pauses() or self._stated_fps or fallback_fps
            self.fps, self._fps_is_assumed = known_fps or UNSTATED_FPS, not known_fps
            self.frame_count = self._stream.frames or None
            self._pictures = self._start_decoding()
            self._ahead = [next(self._pictures)]
            check_frame_size(self.first_picture.width, self.first_picture.height)
        except (InputError, StopIteration) as error:
            self.close()
            cause = str(error) or f"no readable frame: it is damaged, or too large (over {MAX_PIXELS:,} pixels)"
            raise InputError(f"{path}: {cause}") from None

    @property
    def first_picture(self) -> av.VideoFrame:
        """As it was decoded. Only until the frames are read."""
        return self._ahead[0]

    def __iter__(self) -> Iterator[Frame]:
        return self.thinned(None)

    def thinned(self, fps: float | None) -> Iterator[Frame]:
        if self._fps_is_assumed:
            fix = "give the true one with --fps, or as source.fps"
            log.warning("%s states no frame rate, so %g frames/s is assumed: %s", self._path, self.fps, fix)
        if self._keeps_stamps and self._container.format.name != "avi":  # else each picture counts towards the time
            self._skipper = FrameSkipper(fps, self.fps, self.first_picture.time)
        maker, limit, count = FrameMaker(self._pixel_aspect), RateLimit(fps, self.fps), 0
        for picture, time in self._timed():
            count += 1
            if limit.admits(time):
                yield maker.frame_of(picture, time)
        if self._ended_early():
            log.warning("%s was cut short: only %d frames could be read", self._path, count)
        elif self._damaged:
            log.warning("%s is damaged or was cut short: %d frames could be read", self._path, count)

    def in_force(self) -> dict[str, object]:
        return {"decoder": "software", "pixel_aspect": round(self._pixel_aspect, 3)}

    def close(self) -> None:
        self._resources.close()
        self._ahead, self._pictures = [], iter(())  # their cycle with `self` would hold a frame until some collection

    def _fps_between_pauses(self) -> float | None:
        """An MP4 file states its frames over its length, which a pause makes far too few. Then time its first ones."""
        stream = self._stream
        rates = stream.average_rate, stream.guessed_rate
        if not (self._keeps_stamps and rates[0] and rates[1] and rates[0] < 0.9 * rates[1] and self._path.is_file()):
            return None
        with open_video(self._path) as again, contextlib.suppress(av.FFmpegError, IndexError):
            packets = itertools.islice(again.demux(again.streams[stream.index]), _FRAMES_TO_TIME)
            stamps = [float(one.dts * one.time_base) for one in packets if one.dts is not None and one.time_base]
            period = usual_period([later - earlier for earlier, later in itertools.pairwise(stamps)])
            return 1 / period if period and rates[0] * period < 0.9 else None
        return None

    def _timed(self) -> Iterator[tuple[av.VideoFrame, float]]:
        timeline, last = Timeline(self.fps), None
        while picture := (self._ahead.pop() if self._ahead else next(self._pictures, None)):
            stamp = self._stamp(picture)
            if stamp is not None and last is not None and is_pause(abs(stamp - last), 1 / self.fps):
                # A pause moves every later stamp too. One that stands alone is damaged.
                self._ahead += itertools.islice(self._pictures, 1)
                following = self._stamp(self._ahead[0]) if self._ahead else None
                if following is not None and abs(following - last) < abs(following - stamp):
                    stamp = None
            last = last if stamp is None else stamp
            yield picture, timeline.time_of(stamp)

    def _stamp(self, picture: av.VideoFrame) -> float | None:
        # AVI has only the order of decoding, and with B-frames FFmpeg's guess at `pts` goes back and forth.
        ticks = picture.dts if self._container.format.name == "avi" else picture.pts
        time_base = self._stream.time_base
        return float(ticks * time_base) if self._keeps_stamps and ticks is not None and time_base else None

    def _start_decoding(self) -> Iterator[av.VideoFrame]:
        return self._decode(self._stream)

    def _decode(self, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        for packet in self._demux(cast(InputContainer, stream.container)):
            try:
                pictures = self._skipper.decode(stream.codec_context, packet)
            except MemoryError:  # FFmpeg's is an FFmpegError too, but says nothing about the file
                raise
            except av.FFmpegError:
                self._damaged = True
                self.lost_frames += 1
                continue
            for picture in pictures:
                self._damaged |= picture.is_corrupt
                yield picture

    def _demux(self, container: InputContainer) -> Iterator["av.Packet[av.VideoStream] | None"]:
        """The video's packets, then None, which drains the decoder even after an error."""
        try:
            for packet in container.demux():  # sound counts towards the stated length too
                if packet.size and packet.pts is not None and packet.time_base:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._read_to_s = max(self._read_to_s, end)
                if packet.size and packet.stream.index == self._stream.index:
                    self._packets += 1
                    self._damaged |= packet.is_corrupt
                    yield packet  # type: ignore[misc, unused-ignore]
        except MemoryError:
            raise
        except (av.FFmpegError, IndexError):  # PyAV raises IndexError when damage makes up a new stream
            self._damaged = True
        yield None

    def _ended_early(self) -> bool:
        if self._packets == self.frame_count:
            return False
        fps = self._stated_fps or UNSTATED_FPS
        if self.frame_count and self._container.format.name == "avi":  # whose length FFmpeg scales to what is left
            return self._read_to_s < self.frame_count / fps - _SLACK_S
        stated_s = (self._container.duration or 0) / av.time_base
        return 0 < self._read_to_s < stated_s - max(_SLACK_S, 1.5 / fps)


def open_video(path: Path) -> InputContainer:
    try:
        container: InputContainer = av.open(str(path.absolute()), options=_OPTIONS, **ANY_METADATA)
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a video or image, or cut off before its index ({error.strerror})") from None
    return container


def careful_stream(container: InputContainer) -> av.VideoStream:
    """With slice threads, which are PyAV's default, FFmpeg neither patches nor flags a missing part of H.264."""
    stream = video_stream(container)
    if stream.codec_context.name == "h264":
        stream.thread_count = 1
    return stream
