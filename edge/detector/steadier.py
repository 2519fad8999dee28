"""Holding the picture still while the mast shakes."""

import numpy as np

from farwatch.kernels import shake
from farwatch.kernels.planes import U8

_TILES_A_SIDE = 4
_TILE_SIDES = range(24, 129)
_LEAST_VOTES = 3

Shift = tuple[int, int]
"""Rows down and columns to the right."""


class ShakeMeter:
    """Finds the shift that most of 16 tiles agree on. Sky, water or a passing object abstains or is outvoted."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shift: Shift = (0, 0)
        self._side = min((min(shape) - 2 * shake.MARGIN) // _TILES_A_SIDE, _TILE_SIDES[-1])
        count = _TILES_A_SIDE if self._side in _TILE_SIDES else 0
        tops, lefts = (
            [shake.MARGIN + (size - 2 * shake.MARGIN - self._side) * k // (count - 1) for k in range(count)]
            for size in shape
        )
        self._corners = np.array([(top, left) for top in tops for left in lefts], np.int32).reshape(-1, 2)
        self._sums = np.empty((2, self._side + 2 * shake.MARGIN), np.uint16)
        self._slopes = np.empty((2, count**2, self._side + 2 * shake.REACH), np.int32)
        self._usual_q4 = np.zeros((2, count**2, self._side), np.int32)
        self._votes = np.empty(count**2, np.int32)
        self._frames = 0

    def update(self, luma: U8) -> Shift:
        shake.outlines(luma, self._corners, self._sums, self._slopes)
        self._frames += 1
        self.shift = self._follow(0), self._follow(1)
        return self.shift

    def _follow(self, axis: int) -> int:
        last, slopes, usual_q4 = self.shift[axis], self._slopes[axis], self._usual_q4[axis]
        shake.vote(slopes, usual_q4, last, self._votes)
        votes = sorted(vote for vote in self._votes.tolist() if vote != shake.NO_VOTE)
        shift = 0  # holding the last shift instead could teach the tiles a wrong one, and lock it in
        if len(votes) >= _LEAST_VOTES and self._frames > 1:
            median = min(votes[len(votes) // 2], votes[(len(votes) - 1) // 2], key=lambda vote: abs(vote - last))
            if sum(abs(vote - median) <= 1 for vote in votes) >= max(_LEAST_VOTES, len(votes) // 2 + 1):
                shift = median
        aligned = slopes[:, shake.REACH + shift :][:, : self._side]
        usual_q4 += (16 * aligned - usual_q4) // min(self._frames, 16)
        return shift


def overlap(shape: tuple[int, ...], shift: Shift) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where the part that both have lies in the steady picture, and in the shifted one."""
    steady, shifted = (
        tuple(slice(max(sign * step, 0), size + min(sign * step, 0)) for size, step in zip(shape, shift, strict=True))
        for sign in (-1, 1)
    )
    return steady, shifted


class SteadyPlane:
    """Moves pictures back by their shift. The strip that has left the view keeps what it last showed."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._plane = np.empty(shape, np.uint8)

    def __call__(self, picture: U8, shift: Shift) -> U8:
        if shift == (0, 0):
            for edge in (slice(shake.REACH), slice(-shake.REACH, None)):
                self._plane[edge], self._plane[:, edge] = picture[edge], picture[:, edge]
            return picture
        steady, shifted = overlap(picture.shape, shift)
        self._plane[steady] = picture[shifted]
        return self._plane
