"""Measuring the shake of the mast: roughly from the whole picture, and to the pixel from a few tiles."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.picture import Picture
from farwatch.kernels import shake

_TILES_A_SIDE = 4
_TILE_SIDES = range(24, 129)
_SURE_REACH = 8  # tiles are moved for as much of a shift as goes beyond this
_REACH_SHARE = 0.04  # of the width: a swing of 2% either way, seen from one of its ends
_SETTLING_FRAMES = 30
_SURVEY_FRAMES = 32
_MOST_VAIN_SEARCHES = 8

Shift = tuple[int, int]
"""Rows down and columns to the right."""


class _Match(NamedTuple):
    shift: Shift
    """It is 0 along an axis on which the tiles do not agree. The last shift instead could be learned, and lock in."""
    axes: int
    """On how many they agree."""


class _Survey:
    """Guesses a large shift to a few pixels, from the profiles of the whole picture."""

    def __init__(self, shape: tuple[int, int], travel: Shift) -> None:
        self._travel = [(pixels + _SURE_REACH) // shake.BIN_PX for pixels in travel]
        self._down = np.empty((shake.STRIPS, shape[0] // shake.BIN_PX), np.int32)
        self._across = np.empty((shake.STRIPS, shape[1] - shape[1] % shake.BIN_PX), np.int32)
        self._known: list[NDArray[np.int64]] = []

    def remember(self, luma: Picture, shift: Shift) -> None:
        self._known = []
        for slopes, travel, pixels in zip(self._slopes(luma), self._travel, shift, strict=True):
            start = travel + min(max(pixels // shake.BIN_PX, -travel), travel)
            self._known.append(slopes[:, start : start + slopes.shape[1] - 2 * travel])

    def guess(self, luma: Picture) -> Shift:
        down, right = (
            (int(np.sum([*map(np.correlate, slopes, known)], axis=0).argmax()) - travel) * shake.BIN_PX
            for slopes, known, travel in zip(self._slopes(luma), self._known, self._travel, strict=True)
        )
        return down, right

    def _slopes(self, luma: Picture) -> list[NDArray[np.int64]]:
        """Over 8 pixels, which hides a codec's blocks. They are capped, so that a caption cannot outweigh the view."""
        shake.profiles(luma.whole(), self._down, self._across)
        across = self._across.reshape(shake.STRIPS, -1, shake.BIN_PX).sum(axis=2)
        found = []
        for sums in (self._down, across):
            slopes = np.subtract(sums[:, 2:], sums[:, :-2], dtype=np.int64)
            cap = 2 * np.abs(slopes).sum() // slopes.size
            found.append(slopes.clip(-cap, cap))
        return found


class ShakeMeter:
    """Finds the shift that most of 16 tiles agree on. Sky, water or a passing object abstains or is outvoted."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shift: Shift = (0, 0)
        self.locked = False
        """Whether the tiles agreed on both axes of the latest shift."""
        self._side = min((min(shape) - 2 * shake.MARGIN) // _TILES_A_SIDE, _TILE_SIDES[-1])
        count = _TILES_A_SIDE if self._side in _TILE_SIDES else 0
        rooms = [size - 2 * shake.MARGIN - self._side for size in shape]
        down, right = (min(max(int(_REACH_SHARE * shape[1]) - _SURE_REACH, 0), room // 4) for room in rooms)
        self._travel = down, right
        self.reach = down + shake.REACH, right + shake.REACH
        """No shift is as large as this."""
        tops, lefts = (
            [shake.MARGIN + travel + (room - 2 * travel) * k // (count - 1) for k in range(count)]
            for room, travel in zip(rooms, self._travel, strict=True)
        )
        self._corners = np.array([(top, left) for top in tops for left in lefts], np.int32).reshape(-1, 2)
        self._sums = np.empty((2, self._side + 2 * shake.MARGIN), np.uint16)
        self._slopes = np.empty((2, count**2, self._side + 2 * shake.REACH), np.int32)
        self._axes = [(slopes, np.zeros((count**2, self._side), np.int32)) for slopes in self._slopes]
        self._survey, self._surveyed, self._vain_searches = _Survey(shape, self._travel), 0, 0
        self._centre: Shift = (0, 0)
        self._frames, self._last_moved = 0, -_SETTLING_FRAMES

    @property
    def settled(self) -> bool:
        return self._frames >= self._last_moved + _SETTLING_FRAMES

    def update(self, luma: Picture) -> Shift:
        self._frames += 1
        found = self._search(luma) if self._frames > 1 else _Match((0, 0), 0)
        self.shift, self.locked = found.shift, found.axes == 2
        if self._frames == 1 or self._centre != (0, 0):
            self._outline(luma, self.shift)
        for (slopes, usual), step, centre in zip(self._axes, self.shift, self._centre, strict=True):
            shake.learn(slopes, usual, step - centre, self._frames)
        if self._frames == 1 or (found.axes and self._frames >= self._surveyed + _SURVEY_FRAMES):
            self._survey.remember(luma, self.shift)
            self._surveyed = self._frames
        if self.shift != (0, 0):
            self._last_moved = self._frames
        return self.shift

    def _search(self, luma: Picture) -> _Match:
        """A view of sky never matches, and must not pay for a wide search in every frame."""
        if self._frames % _SURVEY_FRAMES == 0:
            self._vain_searches = max(self._vain_searches - 1, 0)
        near = self._match(luma, self.shift if max(map(abs, self.shift)) >= shake.REACH else (0, 0))
        if near.axes == 2 or self._vain_searches == _MOST_VAIN_SEARCHES:
            return near
        wide = self._match(luma, self._survey.guess(luma))
        if wide.axes > near.axes:
            self._vain_searches = 0
            return wide
        self._vain_searches += 1
        self._outline(luma, near.shift)
        return near

    def _match(self, luma: Picture, expected: Shift) -> _Match:
        self._outline(luma, expected)
        shift, axes = [0, 0], 0
        for axis, (slopes, usual) in enumerate(self._axes):
            step = shake.match(slopes, usual, self.shift[axis] - self._centre[axis])
            if step != shake.NO_MATCH:
                shift[axis], axes = self._centre[axis] + step, axes + 1
        return _Match((shift[0], shift[1]), axes)

    def _outline(self, luma: Picture, expected: Shift) -> None:
        """Outline the tiles as near to where a shift puts them as the picture allows."""
        down, right = (min(max(step, -most), most) for step, most in zip(expected, self._travel, strict=True))
        self._centre = down, right
        corners = self._corners + np.array(self._centre, np.int32) if down or right else self._corners
        shake.outlines(*luma.as_it_lies(), corners, self._sums, self._slopes)
