"""Compensation for a shaking mast. All its values are whole numbers, so the kernels must agree with it exactly."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from farwatch.tools.reference.filters import Image

REACH = 12


def move(image: Image, shift: ArrayLike, fill: float) -> Image:
    down, right = np.asarray(shift)
    padded = np.pad(image, most := max(abs(down), abs(right)), constant_values=fill)
    return padded[most - down :, most - right :][: image.shape[0], : image.shape[1]]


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


def consensus(votes: list[int], last: int) -> int | None:
    """The median, if at least three and most of the votes are within a pixel of it. Of two medians, the nearer."""
    if not votes:
        return None
    middle = [int(np.quantile(votes, 0.5, method=method)) for method in ("higher", "lower")]
    median = middle[abs(middle[1] - last) < abs(middle[0] - last)]
    agreeing = np.sum(abs(np.array(votes) - median) <= 1)
    return median if agreeing >= 3 and agreeing > len(votes) / 2 else None


def match(slopes: Image, usual: Image, last: int) -> int | None:
    """The tiles' shift along one axis."""
    last = int(np.clip(last, 1 - REACH, REACH - 1))
    votes = [vote(now, known, last) for now, known in zip(slopes, usual, strict=True)]
    return consensus([vote for vote in votes if vote is not None], last)


def learn(slopes: Image, usual: Image, shift: int, frames: int) -> None:
    """`usual` moves towards the aligned slopes, in sixteenths."""
    usual += 16 * (slopes[:, REACH + shift :][:, : usual.shape[1]] - usual) // min(frames, 16) / 16


def profiles(luma: Image) -> tuple[Image, Image]:
    """Sums of the even rows: for each 4 rows of 4 upright strips, and for each column of 4 level strips."""
    bins, quarter = len(luma) // 4, luma.shape[1] // 4
    binned = luma[: 4 * bins : 2, : 4 * quarter].reshape(bins, 2, -1).sum(axis=1)
    across = [binned[4 * np.arange(bins) // bins == strip].sum(axis=0) for strip in range(4)]
    return binned.reshape(bins, 4, quarter).sum(axis=2).T, np.array(across)


def profile_slopes(luma: Image) -> list[Image]:
    down, across = profiles(luma)
    slopes = [sums[:, 2:] - sums[:, :-2] for sums in (down, across.reshape(4, -1, 4).sum(axis=2))]
    return [each.clip(-(cap := 2 * abs(each).sum() // each.size), cap) for each in slopes]


class Meter:
    def __init__(self) -> None:
        self.shift, self._frames, self._vain_searches = (0, 0), 0, 0

    def update(self, luma: Image) -> tuple[int, int]:
        self._frames += 1
        self._side = min((min(luma.shape) - 2 * REACH - 2) // 4, 128)
        if self._side < 24:
            return self.shift
        self._room = np.array(luma.shape) - 2 * REACH - 2 - self._side
        self._travel = np.minimum(max(int(0.04 * luma.shape[1]) - 8, 0), self._room // 4)
        if self._frames == 1:
            self._usual = self._outlines(luma, (0, 0))[0][..., REACH:-REACH]
            self._survey(luma)
            return self.shift
        steps, centre = self._search(luma)
        self.shift = steps[0] or 0, steps[1] or 0
        slopes, centre = self._outlines(luma, self.shift if centre.any() else (0, 0))
        for axis in (0, 1):
            learn(slopes[axis], self._usual[axis], self.shift[axis] - centre[axis], self._frames)
        if steps != [None, None] and self._frames >= self._surveyed + 32:
            self._survey(luma)
        return self.shift

    def _search(self, luma: Image) -> tuple[list[int | None], NDArray[np.int_]]:
        """The shift on each axis, if there is one, and where the tiles stay for it."""
        self._vain_searches = max(self._vain_searches - (self._frames % 32 == 0), 0)
        near, centre = self._match(luma, self.shift if np.abs(self.shift).max() >= REACH else (0, 0))
        if None not in near or self._vain_searches == 8:
            return near, centre
        wide, wide_centre = self._match(luma, self._guess(luma))
        if wide.count(None) < near.count(None):
            self._vain_searches = 0
            return wide, wide_centre
        self._vain_searches += 1
        return near, np.clip([step or 0 for step in near], -self._travel, self._travel)

    def _match(self, luma: Image, expected: ArrayLike) -> tuple[list[int | None], NDArray[np.int_]]:
        slopes, centre = self._outlines(luma, expected)
        steps = [match(slopes[axis], self._usual[axis], self.shift[axis] - centre[axis]) for axis in (0, 1)]
        return [None if step is None else step + int(at) for step, at in zip(steps, centre, strict=True)], centre

    def _outlines(self, luma: Image, expected: ArrayLike) -> tuple[Image, NDArray[np.int_]]:
        """By axis and tile, and the shift at which they were taken."""
        centre = np.clip(np.asarray(expected), -self._travel, self._travel)
        places = REACH + 1 + centre + self._travel + (self._room - 2 * self._travel) * np.arange(4)[:, None] // 3
        corners = [(top, left) for top in places[:, 0] for left in places[:, 1]]
        down = [outline(luma, top, left, self._side) for top, left in corners]
        return np.array([down, [outline(luma.T, left, top, self._side) for top, left in corners]]), centre

    def _survey(self, luma: Image) -> None:
        bins = (self._travel + 8) // 4
        starts = bins + np.clip(np.array(self.shift) // 4, -bins, bins)
        self._surveyed = self._frames
        self._known = [
            slopes[:, start:][:, : slopes.shape[1] - 2 * most]
            for slopes, start, most in zip(profile_slopes(luma), starts, bins, strict=True)
        ]

    def _guess(self, luma: Image) -> list[int]:
        fits = [
            np.einsum("sok,sk->o", sliding_window_view(slopes, known.shape[1], axis=1), known)
            for slopes, known in zip(profile_slopes(luma), self._known, strict=True)
        ]
        return [4 * (int(fit.argmax()) - len(fit) // 2) for fit in fits]


def relit(last: Image, moved: Image) -> Image:
    """`last`, with the rows that `moved` lacks scaled as the four rows beside them have changed."""
    rows, columns = (np.flatnonzero(np.isfinite(moved).any(axis=axis)) for axis in (1, 0))
    seam = np.ix_(rows[:4] if rows[0] else rows[-4:], columns)
    before, now = (np.convolve((image[seam] + 8).sum(axis=0), np.ones(33), "same") for image in (last, moved))
    before, now = (np.pad(light, (columns[0], last.shape[1] - 1 - columns[-1]), "edge") for light in (before, now))
    scaled = (np.floor((last + 8) * now / before + 0.5) - 8).clip(0, 255)
    scaled[rows] = last[rows]
    return np.asarray(scaled)


class Steady:
    """Moves each picture back by its shift. What has left the view keeps its last value, in the new light.

    Of a run of still pictures, only every 32nd is kept.
    """

    def __init__(self) -> None:
        self._still_frames = 0

    def __call__(self, picture: Image, shift: NDArray[np.int_]) -> Image:
        if not shift.any():
            if self._still_frames % 32 == 0:
                self._last = picture
            self._still_frames += 1
            return picture
        moved, self._still_frames = move(picture, -shift, np.nan), 0
        self._last = np.where(np.isnan(moved), relit(relit(self._last.T, moved.T).T, moved), moved)
        return self._last
