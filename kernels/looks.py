"""Where the second look looks."""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.history import Places
from farwatch.kernels.jit import kernel, kernel_without_allocation
from farwatch.kernels.lanes import past
from farwatch.kernels.planes import Plane
from farwatch.kernels.vectors import side_by_side

Indices = NDArray[np.intp]

NEAR_TRACK_PX = 7  # times the zoom


@kernel
def mark_peaks(cells: Plane, least: int, reach: int, is_peak: NDArray[np.bool_]) -> None:
    """Mark the cells over `least` that none within `reach` exceeds. `is_peak` starts false, and no cell is negative.

    Of a plateau, only a corner is marked. Most rows have no cell over `least`, and are read only once.
    """
    height, width = cells.shape
    padded, highest = np.zeros(width + 2 * reach, cells.dtype), np.empty(width, cells.dtype)
    columns, tops = padded[reach : reach + width], np.zeros(width + 1, np.bool_)
    above, above_y = np.zeros(width, np.bool_), -2
    for y in range(height):
        row, most = side_by_side(cells[y]), cells[y, 0]
        for x in range(width):
            most = max(most, row[x])
        if most <= least:
            continue
        for x in range(width):
            columns[x] = highest[x] = 0
        for near in range(max(y - reach, 0), min(y + reach + 1, height)):
            values = side_by_side(cells[near])
            for x in range(width):
                columns[x] = max(columns[x], values[x])
        for k in range(2 * reach + 1):
            for x in range(width):
                highest[x] = max(highest[x], padded[past(x, k)])
        for x in range(width):
            tops[past(x, 1)] = (row[x] == highest[x]) & (row[x] > least)
        marks, adjoins = is_peak[y], above_y == y - 1
        for x in range(width):
            is_leftmost = tops[past(x, 1)] > tops[x]
            marks[x], above[x] = is_leftmost > (above[x] & adjoins), is_leftmost
        above_y = y


@kernel
def pool(cells: Plane, watched: NDArray[np.bool_], side: int, means: Plane) -> None:
    """Fill `means` from squares of cells, rounding down. Those at the right and bottom may be partial.

    Unless `watched` is empty, the cells that it leaves out count as 0.
    """
    height, width = cells.shape
    sums = np.empty(width, np.int64)
    for top in range(0, height, side):
        rows = min(side, height - top)
        sums[:] = 0
        for y in range(top, top + rows):
            row = side_by_side(cells[y])
            if watched.size:
                for x in range(width):
                    sums[x] += row[x] * watched[y, x]
            else:
                for x in range(width):
                    sums[x] += row[x]
        for square in range(-(-width // side)):
            left, total = square * side, 0
            columns = min(side, width - left)
            for x in range(columns):
                total += sums[past(x, left)]
            means[top // side, square] = total / (rows * columns)


@kernel_without_allocation
def sort_keys(cells: Plane, indices: NDArray[np.int64]) -> None:
    """Turn flat indices into keys that sort the highest cell first: minus its height, its row and its column."""
    for at in range(indices.size):
        row, column = divmod(indices[at], cells.shape[1])
        indices[at] = -(np.int64(cells[row, column]) << 32) + (row << 16) + column


@kernel
def choose(places: Places, zooms: Indices, expected: int, budgets: Indices) -> Indices:
    """The indices of the looks, by zoom. The first places are where tracks are expected, and the rest are peaks.

    Each expected place gets a look: at the nearest peak or, since a faint or slow target soon surprises no more, at
    the place itself. The other peaks follow in their order. `budgets` has each zoom and its most looks.
    """
    turns = np.full(places.size, 2, np.int8)
    for track in range(expected):
        nearest, least = track, np.inf
        for peak in range(expected, places.size):
            apart = places[peak] - places[track]
            square = apart.real**2 + apart.imag**2
            if zooms[peak] == zooms[track] and square < least and square <= (NEAR_TRACK_PX * zooms[track]) ** 2:
                nearest, least = peak, square
        turns[track] = -1
        turns[nearest] = nearest != track
    chosen, count = np.empty(places.size, np.intp), 0
    for row in range(len(budgets)):
        zoom, stop = budgets[row, 0], count + budgets[row, 1]
        for turn in range(3):
            for index in range(places.size):
                if count < stop and zooms[index] == zoom and turns[index] == turn:
                    chosen[count] = index
                    count += 1
    return chosen[:count]


def compile_for(cells: Plane) -> None:
    """Each profile has cells of its own type."""
    pool(cells, np.empty((0, 0), bool), 1, cells)  # which leaves them as they are
    sort_keys(cells, np.empty(0, np.int64))


def compile_all() -> None:
    choose(np.empty(0, complex), np.empty(0, np.intp), 0, np.empty((0, 2), np.intp))
