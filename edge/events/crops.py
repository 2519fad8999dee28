"""What the second look sees of a place: small crops of it at three sizes, now, a moment ago and as it usually is."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Box, Pixels
from farwatch.kernels import looks

Places = NDArray[np.complex128]
"""x + yj, in source pixels."""

SIDE = looks.SIDE


class Scale(NamedTuple):
    name: str
    step_px: int
    ages: tuple[int, ...]
    """In looks."""

    @property
    def planes(self) -> int:
        """A picture of each age, the mean and the deviation."""
        return len(self.ages) + 2


# Only the newest pictures are kept at half size, where each takes 4 MB of a 16-megapixel frame.
SCALES = Scale("near", 2, (0, 1, 2)), Scale("around", 4, (0, 1, 2, 3, 5)), Scale("wide", 16, (0, 1, 3, 8))
PLANES = sum(scale.planes for scale in SCALES) + 1
"""The last is the detail that halving the newest picture loses."""
INPUT_SHAPES = {scale.name: (scale.planes + 2 + (scale is SCALES[0]), SIDE, SIDE) for scale in SCALES}

_LEARNING_RATE = 0.03
_MARGIN = SIDE // 2
_GOLDEN = 0.6180339887


class History:
    """The recent past of one plane, held still against shake."""

    def __init__(self, width: int, height: int) -> None:
        self._levels = [_Level(scale, width, height) for scale in SCALES]

    def advance(self, plane: Pixels, step_px: int, shift: complex, places: Places) -> Pixels:
        """Take the next picture, grey or BGR, with a sample every `step_px`. Return places × `PLANES` × `SIDE`²."""
        crops, detail = [], _detail(plane, shift, places) * (step_px == 1)
        for level in self._levels:
            crops.append(level.advance(plane, level.scale.step_px // step_px, shift / step_px, places))
            plane, step_px, shift = level.picture(0), level.scale.step_px, 0j
        return np.concatenate([*crops, detail], axis=1)

    def light_change(self) -> float:
        """By how many grey levels half of the view, or more, differs from its usual picture."""
        level = self._levels[-1]
        return float(np.median(cv2.absdiff(level.picture(0), level.mean)[::2, ::2]))

    def patches(self, box: Box) -> tuple[Pixels, Pixels]:
        """Copies of a box at the finest scale: as it is now, and as it usually is."""
        level = self._levels[0]
        x, y, width, height = (side // level.scale.step_px for side in box)
        area = slice(max(y, 0), max(y + height + 1, 0)), slice(max(x, 0), max(x + width + 1, 0))
        return level.picture(0)[area].copy(), level.mean[area].copy()


class _Level:
    def __init__(self, scale: Scale, width: int, height: int) -> None:
        self.scale, self._looks = scale, 0
        rows, columns = height // scale.step_px, width // scale.step_px
        # The newest picture takes the place of the oldest, once that has been cropped and learned. The mean is last.
        self._kept = scale.ages[-1]
        self._planes = np.zeros((self._kept + 1, rows + SIDE, columns + SIDE), np.uint8)
        self._inside = self._planes[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        self.mean: Pixels = self._inside[-1]
        deviation = np.zeros((rows // 2 + _MARGIN + 1, columns // 2 + _MARGIN + 1), np.uint8)  # at half the size
        self._padded_deviation = deviation
        self._deviation = deviation[_MARGIN // 2 :, _MARGIN // 2 :][: rows // 2, : columns // 2]

    def picture(self, age: int) -> Pixels:
        picture: Pixels = self._inside[(self._looks - age) % self._kept]
        return picture

    def advance(self, source: Pixels, factor: int, shift: complex, places: Places) -> Pixels:
        rows, columns = (
            np.rint(along / self.scale.step_px).astype(np.intp).clip(0, side)
            for along, side in zip((places.imag, places.real), self._inside.shape[1:], strict=True)
        )
        self._looks += 1
        if self._looks == 1:
            _shrink(source, factor, 0j, self.mean)
            self._inside[:-1] = self.mean
        slots = [(self._looks - age) % self._kept for age in self.scale.ages]
        crops = np.empty((len(places), self.scale.planes, SIDE, SIDE), np.uint8)
        for index, slot in enumerate([*slots[1:], -1], 1):
            looks.cut(self._planes[slot], rows, columns, crops, index)
        looks.cut_doubled(self._padded_deviation, rows, columns, crops, self.scale.planes - 1)
        self._learn(self.picture(0))
        if shift:  # the strip that has left the view looks as it usually does
            self.picture(0)[:] = self.mean
        _shrink(source, factor, shift, self.picture(0))
        looks.cut(self._planes[slots[0]], rows, columns, crops, 0)
        return crops

    def _learn(self, oldest: Pixels) -> None:
        """An old picture teaches, so that the mean holds nothing of a target that has just come. It is overwritten."""
        mean, rate = self.mean, max(_LEARNING_RATE, 1 / max(self._looks - self._kept, 1))
        # Rounded the same way each time, eight bits would never take a step of under half a grey level.
        dither = 0.98 * (self._looks * _GOLDEN % 1 - 0.5)
        cv2.addWeighted(mean, 1 - rate, oldest, rate, dither, dst=mean)
        rows, columns = self._deviation.shape
        change = cv2.absdiff(oldest, mean, dst=oldest)[: 2 * rows, : 2 * columns]
        change = cv2.resize(change, (columns, rows), interpolation=cv2.INTER_AREA)
        cv2.addWeighted(self._deviation, 1 - rate, change, looks.DEVIATION_GAIN * rate, dither, dst=self._deviation)


def _detail(picture: Pixels, shift: complex, places: Places) -> Pixels:
    """The range of each 2×2 pixels. It tells a solid edge from a blur."""
    rows, columns = (
        (2 * np.rint(along / 2)[:, None] + step + np.arange(-SIDE, SIDE)).astype(np.intp).clip(0, side - 1)
        for along, step, side in ((places.imag, shift.imag, len(picture)), (places.real, shift.real, picture.shape[1]))
    )
    crops = (picture if picture.ndim == 2 else picture[..., 1])[rows[:, None, :, None], columns[:, None, None]]
    corners = [crops[..., row::2, column::2] for row in (0, 1) for column in (0, 1)]
    return np.asarray(np.maximum.reduce(corners) - np.minimum.reduce(corners))


def _shrink(source: Pixels, factor: int, shift: complex, target: Pixels) -> None:
    """Average squares of `source` into `target`, moved back by `shift`, as far as the two overlap."""
    written, read = [], []
    for step, room, side in zip((round(shift.imag), round(shift.real)), source.shape, target.shape, strict=False):
        start, stop = max(-(step // factor), 0), min((room - step) // factor, side)
        written.append(slice(start, stop))
        read.append(slice(factor * start + step, factor * stop + step))
    source, target = source[tuple(read)], target[tuple(written)]
    if source.ndim == 2:
        cv2.resize(source, target.shape[::-1], dst=target, interpolation=cv2.INTER_AREA)
    else:
        shrunk = cv2.resize(source, target.shape[::-1], interpolation=cv2.INTER_AREA)
        cv2.cvtColor(shrunk, cv2.COLOR_BGR2GRAY, dst=target)


def network_inputs(crops: Pixels) -> dict[str, NDArray[np.float32]]:
    """For each scale: the changes over the usual change, then the newest change, picture, mean and deviation."""
    inputs, first, flat = {}, 0, np.require(crops, np.uint8, ("C", "W")).reshape(len(crops), PLANES, SIDE**2)
    for scale in SCALES:
        planes = np.empty((len(crops), INPUT_SHAPES[scale.name][0], SIDE**2), np.float32)
        looks.scale_inputs(flat, first, len(scale.ages), scale is not SCALES[-1], planes)
        inputs[scale.name], first = planes.reshape(len(crops), *INPUT_SHAPES[scale.name]), first + scale.planes
    return inputs
