"""What every FFmpeg source needs: the right stream, a size limit, steady times, and pictures as `Frame`s."""

import dataclasses
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace

from farwatch.edge.errors import InputError
from farwatch.edge.frame import MAX_PIXELS, Frame, Pixels, check_frame_size

# With this option a decoder refuses a picture before it allocates one. FFmpeg counts padded rows, hence the margin.
SIZE_LIMIT = {"max_pixels": str(MAX_PIXELS + (MAX_PIXELS >> 4))}

# Before version 19, PyAV raises on a title that is not UTF-8 unless told not to. Since then it has no such option.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}

_UNSTATED_FPS = 25.0
_MAX_FPS = 1000  # above this a container is stating its clock, not its frame rate
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg offers to render text files as video
_QUARTER_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}
_PLANAR_420 = {"yuv420p", "yuvj420p"}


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


def frame_rate(stream: av.VideoStream) -> float:
    rates = (stream.average_rate, stream.guessed_rate)
    return next((float(rate) for rate in rates if rate and rate <= _MAX_FPS), _UNSTATED_FPS)


class Timeline:
    """Turns a stream's stamps, which may be missing, repeat or jump, into times that start at 0 and rise."""

    _LONGEST_GAP_PERIODS = 1000

    def __init__(self, fps: float) -> None:
        self._period = 1 / fps
        self._last = -self._period
        self._offset: float | None = None

    def time_of(self, stamp: float | None) -> float:
        time = self._last + self._period
        if stamp is not None:
            step = 0.0 if self._offset is None else stamp + self._offset - self._last
            if 1e-6 < step < self._LONGEST_GAP_PERIODS * self._period:
                time = self._last + step
            self._offset = time - stamp
        self._last = time
        return time


def to_frame(picture: av.VideoFrame, time: float) -> Frame:
    """Wrap a decoded picture, upright. 8-bit 4:2:0 and grey pictures are not copied."""
    check_frame_size(picture.width, picture.height)
    return rotated(_unrotated(picture, time), -picture.rotation)


def rotated(frame: Frame, degrees_clockwise: float) -> Frame:
    """Turn a frame by the nearest quarter turn."""
    turns = round(degrees_clockwise / 90) % 4
    if turns == 0:
        return frame

    def turn(plane: Pixels) -> Pixels:
        return np.asarray(cv2.rotate(plane, _QUARTER_TURNS[turns]), np.uint8)

    chroma = None if frame.chroma is None else (turn(frame.chroma[0]), turn(frame.chroma[1]))
    return dataclasses.replace(frame, pixels=turn(frame.pixels), chroma=chroma)


def _unrotated(picture: av.VideoFrame, time: float) -> Frame:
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
