"""Tells a thing from a change of light, by comparing a place with how it looked a few seconds ago.

A thing has an outline. A cloud's shadow, a beam or an insect far out of focus scales what was there by a factor that
varies slowly, so the ratio of the two pictures has no sharp edge, whatever the texture of the ground.
"""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.sightings import Sighting
from farwatch.edge.frame import Box, Frame, Pixels

_KEPT, _EVERY_S = 3, 1.0
_LOG = np.log(np.arange(256, dtype=np.float32) + 16)  # the offset keeps noise in the dark from looking large

_REACH_PX, _THING_PX = 20, 32
_SHARP = 0.12
_RESTLESS = 0.008  # leaves and waves in wind measure 0.01 to 0.07, and calm ground under 0.003
_MOST_UNWRAPPED_PIXELS = 1 << 19  # in one frame
_MOST_CHANGE = 1.0  # a factor of e. Light seldom does more, and a fast car that does is blurred

# In pixels of the halved pictures.
_MARGIN = 10
_FINE, _COARSE = 1.2, 2.4
_EDGE_PIXELS = 24


class Backdrop:
    def __init__(self) -> None:
        self._pictures: deque[Pixels] = deque(maxlen=_KEPT)
        self._kept_at = -math.inf

    def remember(self, frame: Frame, now: float) -> None:
        """Take every frame of one size. One a second is kept, at half that size."""
        if now - self._kept_at >= _EVERY_S:
            self._pictures.append(_halved(frame.pixels))
            self._kept_at = now

    def beside(self, frame: Frame) -> "Comparison":
        """Leave out the newest picture, which may be this very frame."""
        return Comparison(frame, list(self._pictures)[: max(len(self._pictures) - 1, 1)])


class Comparison(NamedTuple):
    """One frame and the pictures before it. Only the places that are asked about cost anything."""

    frame: Frame
    earlier: list[Pixels]

    def sharpness(self, place: complex) -> float:
        """Edge strength over the size of the change: about 0.2 for a thing, and 0.03 for an edge 25 pixels wide."""
        around = Box(int(place.real) - _REACH_PX, int(place.imag) - _REACH_PX, 2 * _REACH_PX, 2 * _REACH_PX)
        edges, _ = self._edges(around)
        # An outline is long, and the odd leaf or wave is not. A speck has no length, but is sharper than any outline.
        ranked = np.sort(edges, axis=None)
        return float(max(ranked[-_EDGE_PIXELS], ranked[-1] / 2))

    def was_restless(self, place: complex) -> bool:
        """Whether most of the texture around a place was changing already. One passing thing does not do that."""
        x, y = int(place.real / 2), int(place.imag / 2)
        near = tuple(slice(max(middle - _REACH_PX, 0), middle + _REACH_PX) for middle in (y, x))
        ratio = _LOG[self.earlier[0][near]] - _LOG[self.earlier[-1][near]]
        fine, coarse = (cv2.GaussianBlur(ratio, (0, 0), sigma) for sigma in (_FINE, _COARSE))
        return bool(np.count_nonzero(cv2.absdiff(fine, coarse) > _RESTLESS) > ratio.size / 2)

    def unwrapped(self, sightings: Iterable[Sighting]) -> list[Sighting]:
        """Where a shadow or a beam has engulfed a small thing, put that thing in place of the whole patch."""
        found, room = [], _MOST_UNWRAPPED_PIXELS
        for sighting in sightings:
            area = (sighting.box.width + 4 * _MARGIN) * (sighting.box.height + 4 * _MARGIN)
            if sighting.box.size >= _THING_PX and sighting.strength > 1 and area <= room:
                sighting, room = self._thing_in(sighting) or sighting, room - area
            found.append(sighting)
        return found

    def _thing_in(self, patch: Sighting) -> Sighting | None:
        edges, corner = self._edges(patch.box)
        sharp = np.maximum(edges - _SHARP, 0)
        x, y, width, height = (2 * value for value in cv2.boundingRect((sharp > 0).view(np.uint8)))
        if not 0 < max(width, height) <= min(_THING_PX, patch.box.size / 2):
            return None
        rows, columns = sharp.nonzero()
        centre = corner + 2 * complex(np.average(columns + 1j * rows, weights=sharp[rows, columns])) + (1 + 1j)
        box = Box(x + int(corner.real), y + int(corner.imag), width, height)
        return patch._replace(position=centre, peak=centre, box=box)

    def _edges(self, box: Box) -> tuple[NDArray[np.float32], complex]:
        """Return the edges of the change in a box, as shares of the largest change nearby, and where they begin."""
        frame = self.frame
        x, y = (min(max(start // 2, 0), side // 2 - 1) for start, side in ((box.x, frame.width), (box.y, frame.height)))
        width, height = -(-box.width // 2), -(-box.height // 2)
        left, top = max(x - _MARGIN, 0), max(y - _MARGIN, 0)
        around = frame.pixels[2 * top : 2 * (y + height + _MARGIN), 2 * left : 2 * (x + width + _MARGIN)]
        after = _LOG.take(_halved(around))
        edges = []
        # What is new differs from both. The place where it stood before differs from only one.
        for before in self.earlier:
            ratio = after - _LOG.take(before[top : top + after.shape[0], left : left + after.shape[1]])
            fine, coarse = (cv2.GaussianBlur(ratio, (0, 0), sigma) for sigma in (_FINE, _COARSE))
            low, high, *_ = cv2.minMaxLoc(fine)
            change = min(max(high, -low), high - low)  # the range is the smaller after a step of exposure
            edges.append(cv2.absdiff(fine, coarse) / min(max(change, 1e-6), _MOST_CHANGE))
        return np.minimum.reduce(edges)[y - top :, x - left :][:height, :width], 2 * complex(x, y)


def _halved(pixels: Pixels) -> Pixels:
    rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
    even = pixels[: 2 * rows, : 2 * columns]
    return Frame(np.asarray(cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA), np.uint8), 0).grey()
