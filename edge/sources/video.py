"""A video file."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

import av

from farwatch.edge.errors import InputError
from farwatch.edge.frame import MAX_PIXELS, Frame
from farwatch.edge.sources.base import Source
from farwatch.edge.sources.decoding import ANY_METADATA, SIZE_LIMIT, Timeline, frame_rate, to_frame, video_stream

log = logging.getLogger(__name__)

_OPTIONS = SIZE_LIMIT | {"protocol_whitelist": "file", "pattern_type": "none"}  # a playlist must not reach the network
_SLACK_S = 0.5  # how far short of its stated length a whole file may end


class VideoFile(Source):
    """Every readable frame of a file. The first is decoded on opening, so that a bad file is refused at once."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self._path = path
        self._forced_fps = fps
        self._damaged = False
        self._packets = 0
        self._read_to_s = 0.0
        try:
            self._container = av.open(str(path.absolute()), options=_OPTIONS, **ANY_METADATA)
        except av.FFmpegError as error:
            raise InputError(f"{path}: not a video or image, or cut off before its index ({error.strerror})") from None
        try:
            self._stream = video_stream(self._container)
            self.fps = fps or frame_rate(self._stream)
            self.frame_count = self._stream.frames or None
            self._frames: Iterator[Frame] = self._decode()
            self._first = [next(self._frames)]
        except (InputError, StopIteration) as error:
            self.close()
            cause = str(error) or f"no readable frame: it is damaged, or too large (over {MAX_PIXELS:,} pixels)"
            raise InputError(f"{path}: {cause}") from None

    def __iter__(self) -> Iterator[Frame]:
        count = 0
        for frame in itertools.chain([self._first.pop()], self._frames):
            count += 1
            yield frame
        if self._ended_early():
            log.warning("%s was cut short: only %d frames could be read", self._path, count)
        elif self._damaged:
            log.warning("%s is damaged or was cut short: %d frames could be read", self._path, count)

    def close(self) -> None:
        self._container.close()
        self._first, self._frames = [], iter(())  # their cycle with `self` would hold a frame until some collection

    def _decode(self) -> Iterator[Frame]:
        timeline = Timeline(self.fps)
        for packet in self._demux():
            try:
                pictures = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._damaged = True
                self.lost_frames += 1
                continue
            for picture in pictures:
                self._damaged |= picture.is_corrupt
                timed = picture.pts is not None and self._stream.time_base and not self._forced_fps
                stamp = float(picture.pts * self._stream.time_base) if timed else None  # type: ignore[operator]
                yield to_frame(picture, timeline.time_of(stamp))

    def _demux(self) -> Iterator["av.Packet[av.VideoStream] | None"]:
        """The video's packets, then None, which drains the decoder even after an error."""
        try:
            for packet in self._container.demux():  # sound counts towards the stated length too
                if packet.size and packet.pts is not None and packet.time_base:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._read_to_s = max(self._read_to_s, end)
                if packet.size and packet.stream.index == self._stream.index:
                    self._packets += 1
                    self._damaged |= packet.is_corrupt
                    yield packet
        except (av.FFmpegError, IndexError):  # PyAV raises IndexError when damage makes up a new stream
            self._damaged = True
        yield None

    def _ended_early(self) -> bool:
        if self._packets == self.frame_count:
            return False
        if self.frame_count and self._container.format.name == "avi":  # whose length FFmpeg scales to what is left
            return self._read_to_s < self.frame_count / frame_rate(self._stream) - _SLACK_S
        stated_s = (self._container.duration or 0) / av.time_base
        return 0 < self._read_to_s < stated_s - max(_SLACK_S, 1.5 / frame_rate(self._stream))
