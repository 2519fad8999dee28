"""Integer fast saliency (Itti, Koch and Niebur 1998; Peters and Itti): surprise's 72 maps, with spatial competition."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.detector import DEFAULT_CHIP
from farwatch.edge.detector import picture as detector_picture
from farwatch.edge.detector.surprise.feature_maps import MAP_LEVEL, SCALES, AllMaps
from farwatch.edge.detector.workers import Workers
from farwatch.edge.frame import Frame
from farwatch.kernels.jit import kernel
from farwatch.tools.evaluation.chips import ChipGrid, Scores
from farwatch.tools.evaluation.pictures import SharedPicture

FULL_SCALE = 1 << 15
CELL_PX = 1 << MAP_LEVEL

Maps = NDArray[np.int64]


class Saliency:
    """Places compete within a `tile`: each chip, each piece of the paper's chip size, or the whole frame."""

    def __init__(self, grid: ChipGrid, *, tile: Literal["chip", "paper", "frame"]) -> None:
        self._grid = grid
        size = {"chip": grid.chip, "paper": DEFAULT_CHIP, "frame": (grid.width, grid.height)}[tile]
        tiles = ChipGrid(grid.width, grid.height, size)
        self._cell_edges = [np.unique(-(-edges // CELL_PX)) for edges in (tiles.y_edges, tiles.x_edges)]
        self._front: AllMaps | None = None

    def __call__(self, picture: SharedPicture) -> Scores:
        if self._front is None:
            self._front = AllMaps(picture.grey.shape[:2], picture.frame.has_colour, Workers(1))
        pixels = picture.bgr if picture.frame.has_colour else picture.grey
        self._front.update(detector_picture.Picture(picture.grey), Frame(pixels, picture.frame.time))

        maps = self._competed(self._front.maps)
        features = _mean(maps.reshape(-1, len(SCALES), *maps.shape[1:]), axis=1)
        kinds = np.array([name.split()[0] for name in self._front.features])
        channels = []
        for kind in np.unique(kinds):
            members = features[kinds == kind]
            channels.append(_mean(self._competed(members) if kind in ("orientation", "motion") else members))
        return self._grid.maxima(_mean(self._competed(np.array(channels))), CELL_PX) / FULL_SCALE**2

    def _competed(self, maps: NDArray[Any]) -> Maps:
        competed = maps.astype(np.int64)
        compete(competed, *self._cell_edges)
        return competed


def _mean(maps: Maps, axis: int = 0) -> Maps:
    return np.asarray(maps.sum(axis) // maps.shape[axis])


@kernel
def compete(maps: Maps, y_edges: Maps, x_edges: Maps) -> None:
    """Itti's operator N on each tile of each map, in place: one strong peak is raised, and many alike are lowered."""
    for plane in maps:
        for row in range(y_edges.size - 1):
            for column in range(x_edges.size - 1):
                _normalise(plane[y_edges[row] : y_edges[row + 1], x_edges[column] : x_edges[column + 1]])


@kernel
def _normalise(tile: Maps) -> None:
    height, width = tile.shape
    least, spread = tile.min(), max(1, tile.max() - tile.min())
    for y in range(height):
        for x in range(width):
            tile[y, x] = (tile[y, x] - least) * FULL_SCALE // spread
    peaks = total = 0
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if tile[y, x] >= max(FULL_SCALE // 10, tile[y - 1, x], tile[y + 1, x], tile[y, x - 1], tile[y, x + 1]):
                peaks, total = peaks + 1, total + tile[y, x]
    tile *= (FULL_SCALE - total // peaks) ** 2 // FULL_SCALE if peaks > 1 else FULL_SCALE if peaks else 1
