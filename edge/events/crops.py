"""What the second look sees of a place: small crops of it at three sizes, now, a moment ago and as it usually is."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.events.peaks import Peaks
from farwatch.edge.frame import Box, Pixels
from farwatch.kernels import history
from farwatch.kernels.history import SIDE
from farwatch.kernels.inputs import scale_inputs
from farwatch.kernels.network import INPUT_STEP, INPUT_ZERO, WORD, Floats
from farwatch.kernels.planes import I32
from farwatch.kernels.rows import PaddedRows
from farwatch.kernels.vectors import new_plane


class Scale(NamedTuple):
    name: str
    step_px: int
    """At a zoom of 1."""
    ages: tuple[int, ...]
    """In rounds."""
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

_WORD_PLANES = [*itertools.accumulate((-(-channels // WORD) for channels, *_ in INPUT_SHAPES.values()), initial=0)]
_LEARNING_RATE = 0.03
_MARGIN = SIDE // 2
_GOLDEN = 0.6180339887  # its multiples are spread more evenly than those of any other fraction


class _Cut(NamedTuple):
    """One plane of the crops of one zoom."""

    zoom: int
    plane: int
    age: int


class PictureHistory:
    """The recent past of one plane at every zoom, held still against shake."""

    def __init__(self, width: int, height: int, zooms: Sequence[int]) -> None:
        self._zooms, cuts = zooms, defaultdict[int, list[_Cut]](list)
        for zoom, scale in itertools.product(zooms, SCALES):
            ages = *scale.ages, history.MEAN, history.DEVIATION
            cuts[zoom * scale.step_px] += [_Cut(zoom, plane, age) for plane, age in enumerate(ages, scale.first)]
        self._pictures = {step_px: _Pictures(step_px, cuts[step_px], width, height) for step_px in sorted(cuts)}

    def advance(self, plane: Pixels, step_px: int, shift: complex, peaks: Peaks) -> Pixels:
        """Take the next picture, with a sample every `step_px`. Return peaks × `PLANES` × `SIDE`²."""
        crops, looks = np.zeros((peaks.zooms.size, PLANES, SIDE, SIDE), np.uint8), (peaks.places, peaks.zooms)
        finest, *coarser = self._pictures.values()
        finest.advance(plane, finest.step_px // step_px, shift / step_px, looks, crops)
        for pictures in coarser:
            source = self._pictures[pictures.source_step_px]
            pictures.advance(source.newest, pictures.step_px // source.step_px, 0j, looks, crops)

        # Detail tells a solid edge from a blur.
        if step_px == 1:
            history.cut_detail(PaddedRows.of(plane), 1, shift, looks, crops)
        for zoom in self._zooms[1:]:
            history.cut_detail(PaddedRows.of(self._pictures[zoom].newest), zoom, 0j, looks, crops)
        return crops

    def share_changed(self, grey_levels: int) -> float:
        """How much of the view is further than that from its usual picture."""
        pictures = self._pictures[SCALES[-1].step_px]
        changes = cv2.absdiff(pictures.newest, pictures.mean)[::2, ::2]
        return np.count_nonzero(changes > grey_levels) / changes.size

    def patches(self, box: Box) -> tuple[Pixels, Pixels]:
        """Copies of a box at the finest scale: as it is now, and as it usually is."""
        pictures = self._pictures[SCALES[0].step_px]
        x, y, width, height = (side // pictures.step_px for side in box)
        area = slice(max(y, 0), max(y + height + 1, 0)), slice(max(x, 0), max(x + width + 1, 0))
        return pictures.newest[area].copy(), pictures.mean[area].copy()


class _Pictures:
    """The last few pictures at one size, with their mean and their deviation from it."""

    def __init__(self, step_px: int, cuts: Sequence[_Cut], width: int, height: int) -> None:
        self.step_px, self._kept, self._rounds = step_px, max(cut.age for cut in cuts), 0
        is_power_of_4 = step_px.bit_length() % 2
        self.source_step_px = step_px // 4 if is_power_of_4 and step_px > 4 else step_px // 2
        """Of the picture that this one is shrunk from."""
        self._new_cuts = np.array([cut for cut in cuts if cut.age == 0], np.intp)
        self._old_cuts = np.array([cut for cut in cuts if cut.age != 0], np.intp)
        rows, columns = height // step_px, width // step_px
        # The newest picture takes the place of the oldest, once that has been cropped and learned. The mean is last.
        self._planes = new_plane((self._kept + 1, rows + SIDE, columns + SIDE), np.uint8)
        self._inside = self._planes[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        self._slots: list[Pixels] = [*self._inside]
        self.newest, self.mean = self._slots[0], self._slots[-1]
        deviation = new_plane((rows // 2 + _MARGIN + 1, columns // 2 + _MARGIN + 1), np.uint8)  # at half the size
        self._padded_deviation = deviation
        # To Numba, a plane of one row is of another type, so there may be a spare one.
        self._deviation = deviation[_MARGIN // 2 :, _MARGIN // 2 :][: max(rows // 2, 2), : columns // 2]
        self._is_blank = min(rows, columns) < 2
        """So little says nothing, and stays black like all that lies beyond the frame."""

    def advance(self, source: Pixels, factor: int, shift: complex, looks: history.Looks, crops: Pixels) -> None:
        if self._is_blank:
            return
        self._rounds += 1
        if self._rounds == 1:
            _shrink(source, factor, 0j, self.mean)
            self._inside[:-1] = self.mean
        slot = self._rounds % self._kept
        history.cut(self._planes, self._padded_deviation, self.step_px, slot, self._old_cuts, looks, crops)
        # An old picture teaches, so that the mean holds nothing of a target that has just come.
        self.newest, rate = self._slots[slot], max(_LEARNING_RATE, 1 / max(self._rounds - self._kept, 1))
        dither = 0.01 + 0.98 * (self._rounds * _GOLDEN % 1)
        history.learn(self.newest, self.mean, self._deviation, round(rate * 2**14), round(dither * 2**14))
        if shift:  # the strip that has left the view looks as it usually does
            self.newest[:] = self.mean
        _shrink(source, factor, shift, self.newest)
        history.cut(self._planes, self._padded_deviation, self.step_px, slot, self._new_cuts, looks, crops)


def _shrink(source: Pixels, factor: int, shift: complex, target: Pixels) -> None:
    """Average squares of `source` into `target`, moved back by `shift`, as far as the two overlap."""
    if not shift:
        history.shrink(PaddedRows.of(source), factor, target)
        return
    written, read = [], []
    for step, room, side in zip((round(shift.imag), round(shift.real)), source.shape, target.shape, strict=False):
        start, stop = max(-(step // factor), 0), min((room - step) // factor, side)
        written.append(slice(start, stop))
        read.append(slice(factor * start + step, factor * stop + step))
    history.shrink(PaddedRows.of(source[tuple(read)]), factor, target[tuple(written)])


def packed_inputs(crops: Pixels) -> I32:
    """For each place, what the network is shown of each scale in turn, with four channels to a word."""
    flat, inputs = (
        crops.reshape(len(crops), PLANES, SIDE**2),
        np.empty((len(crops), _WORD_PLANES[-1], SIDE**2), np.int32),
    )
    for scale, start in zip(SCALES, _WORD_PLANES, strict=False):
        scale_inputs(flat, scale.first, len(scale.ages), scale is not SCALES[-1], scale is SCALES[0], inputs, start)
    return inputs.reshape(len(crops), _WORD_PLANES[-1] * SIDE**2)


def network_inputs(crops: Pixels) -> dict[str, Floats]:
    """The same in floats, as ONNX and PyTorch have them. The channels lie last in memory."""
    words = packed_inputs(crops).reshape(len(crops), -1, SIDE, SIDE)
    inputs = {}
    for (name, (channels, *_)), start, stop in zip(INPUT_SHAPES.items(), _WORD_PLANES, _WORD_PLANES[1:], strict=False):
        steps = np.ascontiguousarray(np.moveaxis(words[:, start:stop], 1, -1)).view(np.int8)[..., :channels]
        inputs[name] = np.moveaxis((steps - INPUT_ZERO) * np.float32(INPUT_STEP), -1, 1)
    return inputs
