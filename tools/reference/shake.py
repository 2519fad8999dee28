"""Compensation for a shaking mast. All its values are whole numbers, so the kernels must agree with it exactly."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from farwatch.tools.reference.filters import Image

REACH = 12


def move(image: Image, shift: ArrayLike, fill: float) -> Image:
    down, right = np.asarray(shift)
    padded = np.pad(image, REACH, constant_values=fill)
    return padded[REACH - down :, REACH - right :][: image.shape[0], : image.shape[1]]


def outline(luma: Image, top: int, left: int, side: int) -> Image:
    """The slope of a tile's row sums, from `REACH` above it to `REACH` below."""
    sums = luma[top - REACH - 1 : top + side + REACH + 1, left : left + side].sum(axis=1)
    return np.asarray(sums[2:] - sums[:-2])


def vote(slopes: Image, usual: Image, last: int) -> int | None:
    costs = abs(sliding_window_view(slopes, len(usual)) - usual).sum(axis=1)
    best = int(costs.argmin()) - REACH
    if abs(best) == REACH or 2 * costs.min() * len(costs) >= costs.sum():
        return None
    return best if costs.min() < 0.75 * costs[REACH + last] else last


def consensus(votes: list[int], last: int) -> int:
    """The median, if at least three and most of the votes are within a pixel of it. Of two medians, the nearer."""
    if not votes:
        return 0
    middle = [int(np.quantile(votes, 0.5, method=method)) for method in ("higher", "lower")]
    median = middle[abs(middle[1] - last) < abs(middle[0] - last)]
    agreeing = np.sum(abs(np.array(votes) - median) <= 1)
    return median if agreeing >= 3 and agreeing > len(votes) / 2 else 0


def follow(slopes: Image, usual: Image, last: int, frames: int) -> int:
    """The tiles' shift along one axis. `usual` moves towards the aligned slopes, in sixteenths."""
    votes = [vote(*tile, last) for tile in zip(slopes, usual, strict=True)] if frames > 1 else []
    shift = consensus([vote for vote in votes if vote is not None], last)
    usual += 16 * (slopes[:, REACH + shift :][:, : usual.shape[1]] - usual) // min(frames, 16) / 16
    return shift


class Meter:
    def __init__(self) -> None:
        self.shift, self._frames = (0, 0), 0
        self._usual: dict[int, Image] = {}

    def update(self, luma: Image) -> tuple[int, int]:
        self._frames += 1
        if (side := min((min(luma.shape) - 2 * REACH - 2) // 4, 128)) >= 24:
            self.shift = self._follow(luma, side, 0), self._follow(luma.T, side, 1)
        return self.shift

    def _follow(self, luma: Image, side: int, axis: int) -> int:
        tops, lefts = (REACH + 1 + (size - 2 * REACH - 2 - side) * np.arange(4) // 3 for size in luma.shape)
        slopes = np.array([outline(luma, top, left, side) for top in tops for left in lefts])
        usual = self._usual.setdefault(axis, slopes[:, REACH:-REACH].copy())
        return follow(slopes, usual, self.shift[axis], self._frames)


class Steady:
    """Moves each picture back by its shift. What has left the view keeps its last value."""

    def __init__(self) -> None:
        self._last: Image | None = None

    def __call__(self, picture: Image, shift: NDArray[np.int_]) -> Image:
        moved = move(picture, -shift, np.nan)
        self._last = moved if self._last is None else np.where(np.isnan(moved), self._last, moved)
        return self._last
