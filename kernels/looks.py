"""Where the second look looks."""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.detections import Numbers
from farwatch.kernels.history import Indices, Places
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import past
from farwatch.kernels.planes import Plane
from farwatch.kernels.vectors import side_by_side

Keys = NDArray[np.int64]
"""Each holds minus a cell's height, its row and its column, so that the highest cell sorts first."""
Peaks = tuple[Places, Numbers, Indices]
"""Places, scores and zooms."""

ALL_CELLS = np.empty((0, 0), bool)
"""In place of the cells that are watched."""
_NEAR_TRACK_PX, _COMFORTABLE_PX = 7, 48  # each times the zoom


@kernel
def find_peaks(cells: Plane, least: int, reach: int, watched: NDArray[np.bool_]) -> Keys:
    """The watched cells over `least` that none within `reach` exceeds. No cell is negative.

    Of a plateau, only a corner counts. Most rows have no cell over `least`, and are read only once.
    """
    height, width = cells.shape
    padded, highest = np.zeros(width + 2 * reach, cells.dtype), np.empty(width, cells.dtype)
    columns, tops = padded[reach : reach + width], np.zeros(width + 1, np.bool_)
    above, above_y = np.zeros(width, np.bool_), -2
    eights = np.zeros((width + 7) // 8, np.uint64)
    marks = eights.view(np.bool_)
    keys, count = np.empty(height * ((width + 1) // 2), np.int64), 0  # no two lie side by side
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
        adjoins = above_y == y - 1
        for x in range(width):
            is_leftmost = tops[past(x, 1)] > tops[x]
            marks[x], above[x] = is_leftmost > (above[x] & adjoins), is_leftmost
        above_y = y
        for eight in range(eights.size):
            for x in range(8 * eight, 8 * eight + 8 * (eights[eight] != 0)):
                if marks[x] and (not watched.size or watched[y, x]):
                    keys[count] = -(np.int64(row[x]) << 32) + (y << 16) + x
                    count += 1
    return keys[:count]


def marked(keys: Keys, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    is_peak = np.zeros(shape, bool)
    is_peak[keys >> 16 & 0xFFFF, keys & 0xFFFF] = True
    return is_peak


@kernel
def pool(cells: Plane, watched: NDArray[np.bool_], side: int, means: Plane) -> None:
    """Fill `means` from squares of cells, rounding down. Their side is a power of two.

    Those at the right and bottom may be partial. The cells that are not watched count as 0.
    """
    height, width = cells.shape
    sums, halved = np.empty(width + side, np.int64), np.empty(width + side, np.int64)
    squares = -(-width // side)
    for top in range(0, height, side):
        rows = min(side, height - top)
        for x in range(sums.size):
            sums[x] = 0
        for y in range(top, top + rows):
            row = side_by_side(cells[y])
            if watched.size:
                for x in range(width):
                    sums[x] += row[x] * watched[y, x]
            else:
                for x in range(width):
                    sums[x] += row[x]
        count, bits = squares * side, 0
        while count > squares:
            count, bits = count // 2, bits + 2
            for x in range(count):
                halved[x] = sums[2 * x] + sums[2 * x + 1]
            sums, halved = halved, sums
        target, whole = side_by_side(means[top // side]), width // side if rows == side else 0
        for x in range(whole):
            target[x] = sums[x] >> bits
        for x in range(whole, squares):
            target[x] = sums[x] // (rows * min(side, width - x * side))


@kernel
def read_peaks(keys: Keys, counts: Indices, levels: Indices) -> tuple[Places, NDArray[np.int64], Indices]:
    """Places, heights and zooms. So many keys come from each level, which has a zoom and its cells' side in pixels."""
    places, heights, zooms = (
        np.empty(keys.size, np.complex128),
        np.empty(keys.size, np.int64),
        np.empty(keys.size, np.intp),
    )
    first = 0
    for level in range(counts.size):
        for at in range(first, first + counts[level]):
            row, column = keys[at] >> 16 & 0xFFFF, keys[at] & 0xFFFF
            places[at] = complex(column + 0.5, row + 0.5) * levels[level, 1]
            heights[at], zooms[at] = -(keys[at] >> 32), levels[level, 0]
        first += counts[level]
    return places, heights, zooms


@inline
def _nearest_peak(peaks: Peaks, place: complex, zoom: int) -> int:
    """Its index, or -1 if none is near."""
    places, _, zooms = peaks
    nearest, least = -1, np.inf
    for peak in range(places.size):
        square = (places[peak].real - place.real) ** 2 + (places[peak].imag - place.imag) ** 2
        if zooms[peak] == zoom and square < least and square <= (_NEAR_TRACK_PX * zoom) ** 2:
            nearest, least = peak, square
    return nearest


@kernel
def choose(
    peaks: Peaks, awaited: tuple[Places, Numbers], view: tuple[complex, complex], least_score: float, budgets: Indices
) -> Peaks:
    """The looks, by zoom. `budgets` has each zoom and its most looks, and `view` two corners of the frame.

    Up to half of them go to the awaited places, each at the zoom that suits its size: to the nearest peak or, since a
    faint or slow target soon surprises no more, to the place itself. The other peaks follow in their order.
    """
    most = peaks[0].size + awaited[0].size
    places, scores, zooms = np.empty(most, np.complex128), np.empty(most), np.empty(most, np.intp)
    is_awaited, count, smallest_px = np.zeros(peaks[0].size, np.bool_), 0, 0.0
    for level in range(len(budgets)):
        zoom, budget, tracks = budgets[level, 0], budgets[level, 1], 0
        stop, largest_px = count + budget, _COMFORTABLE_PX * zoom if level + 1 < len(budgets) else np.inf
        for track in range(awaited[0].size):
            place, size = awaited[0][track], awaited[1][track]
            is_in_view = view[0].real <= place.real < view[1].real and view[0].imag <= place.imag < view[1].imag
            if is_in_view and smallest_px < size <= largest_px and 2 * tracks + 1 < budget:
                tracks += 1
                nearest = _nearest_peak(peaks, place, zoom)
                if nearest >= 0:
                    is_awaited[nearest] = True
                else:
                    places[count], scores[count], zooms[count] = place, least_score, zoom
                    count += 1
        for wanted in (True, False):
            for peak in range(is_awaited.size):
                if count < stop and peaks[2][peak] == zoom and is_awaited[peak] == wanted:
                    places[count], scores[count], zooms[count] = peaks[0][peak], peaks[1][peak], zoom
                    count += 1
        smallest_px = largest_px
    return places[:count], scores[:count], zooms[:count]


def compile_for(cells: Plane) -> None:
    """Each profile has cells of its own type."""
    pool(cells, ALL_CELLS, 1, cells)  # which leaves them as they are
    find_peaks(cells, 0, 1, ALL_CELLS)


def compile_all() -> None:
    places, numbers, indices, table = np.empty(0, complex), np.empty(0), np.empty(0, np.intp), np.empty((0, 2), np.intp)
    read_peaks(np.empty(0, np.int64), indices, table)
    choose((places, numbers, indices), (places, numbers), (0j, 0j), 0.0, table)
