"""A V4L2 camera. OpenCV reads it, since FFmpeg's V4L2 input can neither set a control nor time out."""

import math
import os
import time
from collections.abc import Iterator

import cv2
import numpy as np

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.frame import Frame
from farwatch.edge.sources.base import Source, SourceError
from farwatch.edge.sources.decoding import with_square_pixels
from farwatch.edge.sources.depth import ToneMapper, Values

_LARGEST = (8192, 8192)  # a driver answers with the nearest size that it has
_MJPEG = cv2.VideoWriter.fourcc(*"MJPG")
_BITS_OF_GREY = {cv2.VideoWriter.fourcc(*f"Y{bits} "): bits for bits in (16, 12, 10)}  # those that OpenCV reads


class V4l2Camera(Source):
    def __init__(self, settings: SourceSettings) -> None:
        path = settings.url
        if not os.access(path, os.R_OK | os.W_OK):
            denied = "permission denied: this user must be in the video group"
            raise SourceError(f"{path}: {denied if os.access(path, os.F_OK) else 'no such device'}")
        # OpenCV reads this once, at its first capture.
        os.environ["OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT"] = str(max(1, round(settings.timeout_s)))
        self._capture = capture = cv2.VideoCapture(path, cv2.CAP_V4L2)
        if not capture.isOpened():
            raise SourceError(f"{path} is busy, or is not a capture device: see `v4l2-ctl --list-devices`")
        self._pixel_aspect = settings.pixel_aspect or 1.0
        self._bits = _choose_format(capture)
        width, height = settings.size or _LARGEST
        wishes = {
            cv2.CAP_PROP_FRAME_WIDTH: width,
            cv2.CAP_PROP_FRAME_HEIGHT: height,
            cv2.CAP_PROP_FPS: settings.fps and math.ceil(settings.fps),  # OpenCV drops a fraction
            cv2.CAP_PROP_BUFFERSIZE: settings.buffers,
            cv2.CAP_PROP_AUTOFOCUS: settings.focus == "auto",
            cv2.CAP_PROP_FOCUS: None if settings.focus == "auto" else settings.focus,
            cv2.CAP_PROP_GAIN: settings.gain,
        }
        for control, value in wishes.items():
            if value is not None:
                capture.set(control, float(value))  # a camera may lack any of them; `in_force` says what it took
        self.fps = max(capture.get(cv2.CAP_PROP_FPS), 1)
        shown = {"buffers": cv2.CAP_PROP_BUFFERSIZE, "focus": cv2.CAP_PROP_FOCUS, "gain": cv2.CAP_PROP_GAIN}
        self._taken = {name: value for name, control in shown.items() if (value := capture.get(control)) >= 0}

    def __iter__(self) -> Iterator[Frame]:
        start, tones = None, ToneMapper()
        while True:
            got, picture = self._capture.read()
            if not got:
                never_ran = "the camera gives no frame: it is in use, or needs a lower source.size or source.buffers"
                raise SourceError("the camera stalled or was unplugged" if start else never_ran)
            now = time.monotonic()
            start = start or now
            if self._bits:
                picture = tones.map(self._counts(picture), now, self._bits)
            yield with_square_pixels(Frame(np.asarray(picture, np.uint8), now - start), self._pixel_aspect)

    def close(self) -> None:
        self._capture.release()

    def in_force(self) -> dict[str, object]:
        return dict(self._taken)

    def _counts(self, picture: Values) -> Values:
        """Some releases of OpenCV give unconverted pixels as one row of bytes."""
        if picture.dtype == np.uint16:
            return picture
        return picture.view(np.uint16).reshape(round(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), -1)


def _choose_format(capture: cv2.VideoCapture) -> int | None:
    """Return the bits of a pixel if the format is deep grey, of which OpenCV would keep only the top 8.

    MJPEG comes first, since over USB a full sensor seldom fits uncompressed. Thermal cameras do not offer it.
    """
    for fourcc in (_MJPEG, *_BITS_OF_GREY):
        capture.set(cv2.CAP_PROP_FOURCC, fourcc)
        if capture.get(cv2.CAP_PROP_FOURCC) == fourcc:
            break
    if bits := _BITS_OF_GREY.get(round(capture.get(cv2.CAP_PROP_FOURCC))):
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    return bits
