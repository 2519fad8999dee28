"""Write frames to a Matroska file, which stays readable if the power fails half-way."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from farwatch.edge.config.zones import Zone
from farwatch.edge.frame import Frame, Pixels

_MILLISECOND = Fraction(1, 1000)
# Each frame is coded alone, which is cheap without a hardware encoder and adds no keyframe pulse to calibrate on.
_MJPEG = "mjpeg", {"qmin": "2", "qmax": "2", "strict": "unofficial"}  # "unofficial" admits limited-range luma
_LOSSLESS = "libx264", {"qp": "0", "g": "1", "preset": "ultrafast", "tune": "zerolatency"}


class Recorder:
    """Takes its size and range from the first frame. Privacy zones are blanked, as in every stored picture."""

    def __init__(self, path: Path, first: Frame, fps: float, zones: Iterable[Zone], *, lossless: bool) -> None:
        self._private = [np.array(zone.polygon) for zone in zones if zone.privacy]
        self._start, self._last_ms = first.time, -1
        self._container = av.open(str(path.absolute()), "w", format="matroska")
        codec, options = _LOSSLESS if lossless else _MJPEG
        stream = self._container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        encoder = stream.codec_context
        encoder.width, encoder.height = first.width & ~1, first.height & ~1  # 4:2:0 wants even sides
        encoder.pix_fmt, encoder.time_base = "yuv420p", _MILLISECOND
        encoder.color_range = ColorRange.MPEG if first.limited_range else ColorRange.JPEG
        if first.matrix == "bt709":
            encoder.colorspace = Colorspace.ITU709

    def write(self, frame: Frame) -> None:
        picture = av.VideoFrame(frame.width & ~1, frame.height & ~1, "yuv420p")
        for plane, pixels, blank in zip(picture.planes, _planes(frame), (16, 128, 128), strict=True):
            padded: Pixels = np.frombuffer(plane, np.uint8)  # type: ignore[call-overload, unused-ignore]
            padded = padded.reshape(-1, plane.line_size)
            padded[: plane.height, : plane.width] = pixels[: plane.height, : plane.width]
            for polygon in self._private:
                corners = [np.rint(polygon * (plane.width, plane.height)).astype(np.int32)]
                cv2.fillPoly(padded, corners, (blank,))
                cv2.polylines(padded, corners, True, (blank,), 3)  # and the pixels that an edge only touches
        picture.pts = self._last_ms = max(self._last_ms + 1, round(1000 * (frame.time - self._start)))
        picture.time_base = _MILLISECOND
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        self._container.close()


def _planes(frame: Frame) -> tuple[Pixels, ...]:
    if frame.pixels.ndim == 3:
        luma, v, u = np.moveaxis(cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2YCrCb), 2, 0)
        return luma, u[::2, ::2], v[::2, ::2]
    return frame.pixels, *(frame.chroma or [np.broadcast_to(np.uint8(128), frame.pixels.shape)] * 2)
