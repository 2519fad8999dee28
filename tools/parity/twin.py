"""A float reference behind the interface of `Detector`."""

import numpy as np

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import FRAIM_PROFILES
from farwatch.edge.frame import Frame
from farwatch.tools.reference import REFERENCES, picture
from farwatch.tools.reference.filters import Image, chip_maxima


def as_picture(frame: Frame) -> picture.FloatPicture:
    pixels = frame.pixels.astype(np.float64)
    if pixels.ndim == 3:
        return picture.from_bgr(pixels)
    chroma = None if frame.chroma is None else np.array(frame.chroma, np.float64)
    return picture.from_yuv(pixels, chroma, limited_range=frame.limited_range, matrix=frame.matrix)


class FloatDetector:
    def __init__(self, fps: float, settings: DetectorSettings) -> None:
        options = settings.fraim.model_dump() if settings.profile in FRAIM_PROFILES else {}
        options |= {"colour": settings.colour, "fine": settings.fine} if settings.profile == "far" else {}
        self.model = REFERENCES[settings.profile](**options)
        self._fps, self._chip = fps, settings.chip
        self._time = np.inf

    def update(self, frame: Frame) -> Image:
        """Return the chip scores, and keep the finer ones in `cells`."""
        interval, self._time = frame.time - self._time, frame.time
        self.cells = self.model.update(as_picture(frame), interval if interval > 0 else 1 / self._fps)
        return chip_maxima(self.cells, self.model.cell_px, self._chip, (frame.width, frame.height))
