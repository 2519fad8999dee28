"""Write frames to a Matroska file, which stays readable if the power fails half-way."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.privacy.mask import MaskedFrame

_MILLISECOND = Fraction(1, 1000)
# Each frame is coded alone, which is cheap without a hardware encoder and adds no keyframe pulse to calibrate on.
_MJPEG = "mjpeg", {"qmin": "2", "qmax": "2", "strict": "unofficial"}  # "unofficial" admits limited-range luma
_LOSSLESS = "libx264", {"qp": "0", "g": "1", "preset": "ultrafast", "tune": "zerolatency"}


class Recorder:
    """Takes its size and range from the first frame."""

    def __init__(self, path: Path, first: Frame, fps: float, *, lossless: bool) -> None:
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

    def write(self, frame: MaskedFrame) -> None:
        picture = av.VideoFrame(frame.size[0] & ~1, frame.size[1] & ~1, "yuv420p")
        for plane, pixels in zip(picture.planes, frame.planes(), strict=True):
            padded: Pixels = np.frombuffer(plane, np.uint8)  # type: ignore[call-overload, unused-ignore]
            padded.reshape(-1, plane.line_size)[: plane.height, : plane.width] = pixels[: plane.height, : plane.width]
        picture.pts = self._last_ms = max(self._last_ms + 1, round(1000 * (frame.time - self._start)))
        picture.time_base = _MILLISECOND
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        self._container.close()
