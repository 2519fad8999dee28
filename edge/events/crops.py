"""What the second look sees of a place: small crops of it at three sizes, now, a moment ago and as it usually is."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.frame import Box, Pixels
from farwatch.kernels import history, looks
from farwatch.kernels.history import SIDE, Places
from farwatch.kernels.network import Floats
from farwatch.kernels.rows import PaddedRows
from farwatch.kernels.vectors import new_plane


class Scale(NamedTuple):
    name: str
    step_px: int
    ages: tuple[int, ...]
    """In looks."""
    first: int
    """Where its planes begin among those of a crop."""

    @property
    def planes(self) -> int:
        """A picture of each age, the mean and the deviation."""
        return len(self.ages) + 2


# Only the newest pictures are kept at half size, where each takes 4 MB of a 16-megapixel frame.
SCALES = Scale("near", 2, (0, 1, 2), 0), Scale("around", 4, (0, 1, 2, 3, 5), 5), Scale("wide", 16, (0, 1, 3, 8), 12)
PLANES = SCALES[-1].first + SCALES[-1].planes + 1
"""The last is the detail that halving the newest picture loses."""
INPUT_SHAPES = {scale.name: (scale.planes + 2 + (scale is SCALES[0]), SIDE, SIDE) for scale in SCALES}

_LEARNING_RATE = 0.03
_MARGIN = SIDE // 2
_GOLDEN = 0.6180339887  # its multiples are spread more evenly than those of any other fraction


class History:
    """The recent past of one plane, held still against shake."""

    def __init__(self, width: int, height: int) -> None:
        self._levels = [_Level(scale, width, height) for scale in SCALES]

    def advance(self, plane: Pixels, step_px: int, shift: complex, places: Places) -> Pixels:
        """Take the next picture, with a sample every `step_px`. Return places × `PLANES` × `SIDE`²."""
        crops = np.zeros((len(places), PLANES, SIDE, SIDE), np.uint8)
        if step_px == 1:  # it tells a solid edge from a blur
            history.cut_detail(PaddedRows.of(plane), shift, places, crops)
        for level in self._levels:
            level.advance(plane, level.scale.step_px // step_px, shift / step_px, places, crops)
            plane, step_px, shift = level.picture(0), level.scale.step_px, 0j
        return crops

    def differs_by(self, grey_levels: int) -> bool:
        """Whether most of the view is further than that from its usual picture."""
        level = self._levels[-1]
        changes = np.abs(np.subtract(level.picture(0)[::2, ::2], level.mean[::2, ::2], dtype=np.int16))
        return bool(2 * np.count_nonzero(changes > grey_levels) > changes.size)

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
        self._planes = new_plane((self._kept + 1, rows + SIDE, columns + SIDE), np.uint8)
        self._inside = self._planes[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        self.mean: Pixels = self._inside[-1]
        deviation = new_plane((rows // 2 + _MARGIN + 1, columns // 2 + _MARGIN + 1), np.uint8)  # at half the size
        self._padded_deviation = deviation
        self._deviation = deviation[_MARGIN // 2 :, _MARGIN // 2 :][: rows // 2, : columns // 2]

    def picture(self, age: int) -> Pixels:
        picture: Pixels = self._inside[(self._looks - age) % self._kept]
        return picture

    def advance(self, source: Pixels, factor: int, shift: complex, places: Places, crops: Pixels) -> None:
        self._looks += 1
        if self._looks == 1:
            _shrink(source, factor, 0j, self.mean)
            self._inside[:-1] = self.mean
        _, step_px, ages, first = self.scale
        slots = np.array([*((self._looks - age) % self._kept for age in ages), self._kept], np.intp)
        history.cut(self._planes, slots[1:], step_px, places, crops, first + 1)
        history.cut_doubled(self._padded_deviation, self._planes.shape, step_px, places, crops, first + len(slots))
        # An old picture teaches, so that the mean holds nothing of a target that has just come.
        picture, rate = self.picture(0), max(_LEARNING_RATE, 1 / max(self._looks - self._kept, 1))
        dither = 0.01 + 0.98 * (self._looks * _GOLDEN % 1)  # the range that the model was trained with
        history.learn(picture, self.mean, self._deviation, round(rate * 2**14), round(dither * 2**14))
        if shift:  # the strip that has left the view looks as it usually does
            picture[:] = self.mean
        _shrink(source, factor, shift, picture)
        history.cut(self._planes, slots[:1], step_px, places, crops, first)


def _shrink(source: Pixels, factor: int, shift: complex, target: Pixels) -> None:
    """Average squares of `source` into `target`, moved back by `shift`, as far as the two overlap."""
    written, read = [], []
    for step, room, side in zip((round(shift.imag), round(shift.real)), source.shape, target.shape, strict=False):
        start, stop = max(-(step // factor), 0), min((room - step) // factor, side)
        written.append(slice(start, stop))
        read.append(slice(factor * start + step, factor * stop + step))
    history.shrink(PaddedRows.of(source[tuple(read)]), factor, target[tuple(written)])


def fill_inputs(crops: Pixels, inputs: Mapping[str, Floats]) -> None:
    """For each scale: the changes over the usual change, then the newest change, picture, mean and deviation.

    The inputs have the places on their last axis, with room for all the crops. There must be one at least.
    """
    room = inputs[SCALES[0].name].shape[-1]
    columns = np.zeros((PLANES, SIDE**2, room), np.uint8)
    cv2.transpose(crops.reshape(len(crops), -1), columns.reshape(-1, room)[:, : len(crops)])
    for scale in SCALES:
        planes = inputs[scale.name].reshape(-1, SIDE**2, room)
        looks.scale_inputs(columns, scale.first, len(scale.ages), scale is not SCALES[-1], planes)


def network_inputs(crops: Pixels) -> dict[str, Floats]:
    """With the places first, as ONNX and PyTorch have them."""
    inputs = {name: np.empty((*shape, len(crops)), np.float32) for name, shape in INPUT_SHAPES.items()}
    fill_inputs(crops, inputs)
    return {name: np.moveaxis(planes, -1, 0) for name, planes in inputs.items()}
