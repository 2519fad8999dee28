"""What every FFmpeg source needs: the right stream, a size limit, its rate, and pictures as `Frame`s."""

import contextlib
import dataclasses
import math
import re
import struct
from collections.abc import Callable
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.sidedata.sidedata import SideDataContainer, Type
from av.stream import Disposition
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace

from farwatch.edge.config.source import MOST_PIXEL_ASPECT
from farwatch.edge.errors import InputError
from farwatch.edge.frame import MAX_PIXELS, Frame, Pixels, check_frame_size
from farwatch.edge.sources.depth import ToneMapper, Values

# With this option a decoder refuses a picture before it allocates one. FFmpeg counts padded rows, hence the margin.
SIZE_LIMIT = {"max_pixels": str(MAX_PIXELS + (MAX_PIXELS >> 4))}

# Before version 19, PyAV raises on a title that is not UTF-8 unless told not to. Since then it has no such option.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}

UNSTATED_FPS = 25.0
_MAX_FPS = 1000  # above this a container is stating its clock, not its frame rate
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg offers to render text files as video
_QUARTER_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}
_PLANAR_420 = {"yuv420p", "yuvj420p"}
_SQUARE_WITHIN = 0.02
_REORDERED_PERIODS = 16  # H.264 and H.265 reorder no more pictures than this
_NARROW_LEVELS = 16  # a deep colour picture whose middle half spans fewer of 256 levels was not graded for display


def video_stream(container: InputContainer) -> av.VideoStream:
    """Choose the first real video stream, and refuse it if its stated size is out of range."""
    for stream in container.streams.video:
        decoder = stream.codec_context
        if decoder is None or decoder.name in _TEXT_CODECS or stream.disposition & Disposition.attached_pic:
            continue
        if decoder.width and decoder.height:
            check_frame_size(decoder.width, decoder.height)
        decoder.options = dict(SIZE_LIMIT)
        return stream
    raise InputError("it holds no video that FFmpeg can decode")


def is_stamped(container: InputContainer) -> bool:
    """False for a bare run of pictures, such as .h264 or MJPEG, for which FFmpeg makes up 25 a second."""
    name = container.format.name
    return not (Flags.no_timestamps in Flags(container.format.flags) or name == "image2" or name.endswith("_pipe"))


def stated_fps(container: InputContainer, stream: av.VideoStream) -> float | None:
    rates = (stream.average_rate, stream.guessed_rate) if is_stamped(container) else (stream.codec_context.framerate,)
    return next((float(rate) for rate in rates if rate and rate <= _MAX_FPS), None)


def stated_aspect(stream: av.VideoStream) -> float:
    """A pixel's width over its height. The container's word counts before the codec's, and nonsense as square."""
    aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    return aspect if 1 / MOST_PIXEL_ASPECT <= aspect <= MOST_PIXEL_ASPECT else 1.0


class FrameSkipper:
    """Decodes the first picture of each period, and of the rest only those from which others are predicted."""

    def __init__(self, fps: float | None = None, source_fps: float = math.inf, start: float | None = None) -> None:
        """Periods count from the first picture, as `RateLimit`'s do. `start` is its stamp, if it is decoded already."""
        self._fps = fps if fps and source_fps >= 1.5 * fps else None
        self._jitter = 0.5 / source_fps
        self._start = start
        self._earliest: dict[int, float] = {} if start is None else {0: start}

    def decode(self, decoder: av.VideoCodecContext, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        is_spare = packet is not None and self._is_spare(packet)
        if is_spare and decoder.codec.intra_only:
            return []
        decoder.skip_frame = "NONREF" if is_spare else "DEFAULT"
        pictures = decoder.decode(packet)
        if self._start is None and pictures and pictures[0].pts is not None:
            self._start = pictures[0].time
            self._earliest[0] = self._start
        return pictures

    def _is_spare(self, packet: "av.Packet[Any]") -> bool:
        if not self._fps or self._start is None or packet.pts is None or not packet.time_base:
            return False
        stamp = float(packet.pts * packet.time_base)
        period = math.floor((stamp - self._start + self._jitter) * self._fps)
        if stamp > self._earliest.get(period, math.inf):
            return True
        self._earliest[period] = stamp  # packets come in the order of decoding, so an earlier one may follow
        if len(self._earliest) > _REORDERED_PERIODS:
            del self._earliest[next(iter(self._earliest))]
        return False


class FrameMaker:
    """Wraps the decoded pictures of one stream, upright. 8-bit 4:2:0 and grey pictures are not copied."""

    def __init__(self, pixel_aspect: float = 1.0) -> None:
        self._pixel_aspect = pixel_aspect
        self._tones = ToneMapper()
        self._maps_colour: bool | None = None

    def frame_of(self, picture: av.VideoFrame, time: float) -> Frame:
        check_frame_size(picture.width, picture.height)
        is_deep = picture.format.components[0].bits > 8
        frame = self._from_deep(picture, time) if is_deep else _from_8_bits(picture, time)
        frame = with_square_pixels(frame, self._pixel_aspect)
        return rotated(_mirrored(frame) if _is_mirrored(picture) else frame, -picture.rotation)

    def frame_of_array(self, values: Values, time: float) -> Frame:
        """From grey or BGR values of any type."""
        if values.ndim == 3 and values.dtype == np.uint16:  # which may be an ordinary photograph
            return self.frame_of(av.VideoFrame.from_ndarray(values, "bgr48le"), time)
        levels = values if values.dtype == np.uint8 else self._tones.map(values, time)
        return with_square_pixels(Frame(levels, time), self._pixel_aspect)

    def _from_deep(self, picture: av.VideoFrame, time: float) -> Frame:
        layout = picture.format
        bits = layout.components[0].bits
        if len(layout.components) < 3 or _is_float(layout):
            return Frame(self._tones.map(_deep_values(picture), time, bits), time)
        frame = _from_8_bits(picture, time)
        if self._maps_colour is None and np.ptp(_deep_values(picture)[::4, ::4], axis=(0, 1)).any():
            low, high = np.percentile(frame.grey()[::4, ::4], [25, 75])
            self._maps_colour = high - low < _NARROW_LEVELS
        if not self._maps_colour:
            return frame
        return dataclasses.replace(
            frame, pixels=self._tones.map(_deep_values(picture), time, bits), limited_range=False
        )


def with_square_pixels(frame: Frame, pixel_aspect: float) -> Frame:
    """Stretch the side that was squeezed, so that no detail is lost."""
    if abs(pixel_aspect - 1) < _SQUARE_WITHIN:
        return frame
    width, height = round(frame.width * max(pixel_aspect, 1)), round(frame.height / min(pixel_aspect, 1))
    check_frame_size(width, height)

    def stretched(plane: Pixels) -> Any:
        size = (width, height) if plane is frame.pixels else ((width + 1) // 2, (height + 1) // 2)
        return cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR_EXACT)

    return _each_plane(frame, stretched)


def rotated(frame: Frame, degrees_clockwise: float) -> Frame:
    """Turn a frame by the nearest quarter turn."""
    turns = round(degrees_clockwise / 90) % 4
    if turns == 0:
        return frame
    return _each_plane(frame, lambda plane: cv2.rotate(plane, _QUARTER_TURNS[turns]))


def _mirrored(frame: Frame) -> Frame:
    """Top to bottom, which with FFmpeg's angle gives each of the four mirrored orientations."""
    return _each_plane(frame, lambda plane: cv2.flip(plane, 0))


def _each_plane(frame: Frame, change: Callable[[Pixels], Any]) -> Frame:
    chroma = frame.chroma and (change(frame.chroma[0]), change(frame.chroma[1]))
    return dataclasses.replace(frame, pixels=change(frame.pixels), chroma=chroma)


def _is_mirrored(picture: av.VideoFrame) -> bool:
    # In PyAV 17, which Python 3.10 gets, `picture.side_data` raises on reaching the EXIF block that follows the matrix.
    side_data: Any = SideDataContainer.__new__(SideDataContainer)
    with contextlib.suppress(ValueError):
        side_data.__init__(picture)
    if (matrix := side_data.get(Type.DISPLAYMATRIX)) is None:
        return False
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    return bool(a * d < b * c)


def _is_float(layout: av.VideoFormat) -> bool:
    return bool(re.search("f(16|32)", layout.name))


def _deep_values(picture: av.VideoFrame) -> Values:
    """Luma, or BGR, in the camera's own counts."""
    layout = picture.format
    if _is_float(layout):
        values = picture.to_ndarray(format="gbrpf32le" if layout.is_rgb else "grayf32le")
        return values[..., ::-1] if layout.is_rgb else values
    wide: Values = _converted(picture, "bgr48le" if layout.is_rgb else "gray16le", limited=False).to_ndarray()
    return wide >> max(0, 16 - layout.components[0].bits)


def _from_8_bits(picture: av.VideoFrame, time: float) -> Frame:
    layout = picture.format
    if layout.is_rgb or layout.has_palette or layout.is_bayer:
        return Frame(np.asarray(picture.to_ndarray(format="bgr24"), np.uint8), time)
    if len(layout.components) < 3:  # grey, perhaps with alpha, which FFmpeg takes as full range unless marked
        limited = picture.color_range == ColorRange.MPEG
        return Frame(_view(_converted(picture, "gray", limited).planes[0]), time, limited_range=limited)
    limited = picture.color_range != ColorRange.JPEG and not layout.name.startswith("yuvj")
    is_709 = picture.colorspace == Colorspace.ITU709
    if layout.name not in _PLANAR_420:
        picture = _converted(picture, "yuv420p", limited)
    luma, u, v = map(_view, picture.planes)
    return Frame(luma, time, (u, v), limited, "bt709" if is_709 else "bt601")


def _converted(picture: av.VideoFrame, layout: str, limited: bool) -> av.VideoFrame:
    if picture.format.name == layout:
        return picture
    span = ColorRange.MPEG if limited else ColorRange.JPEG
    return picture.reformat(format=layout, src_color_range=span, dst_color_range=span)


def _view(plane: VideoPlane) -> Pixels:
    padded: Pixels = np.frombuffer(plane, np.uint8)  # type: ignore[call-overload, unused-ignore]
    return padded.reshape(-1, plane.line_size)[: plane.height, : plane.width]
