"""Holding the picture still while the mast shakes."""

from collections.abc import Callable, Mapping

import numpy as np

from farwatch.edge.detector.workers import Job, Workers
from farwatch.kernels import shake
from farwatch.kernels.planes import U8

_TILES_A_SIDE = 4
_TILE_SIDES = range(24, 129)
_SETTLING_FRAMES = 30
_EDGES = np.r_[: shake.REACH, -shake.REACH : 0]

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
        self._axes = [(slopes, np.zeros((count**2, self._side), np.int32)) for slopes in self._slopes]
        self._frames, self._last_moved = 0, -_SETTLING_FRAMES

    @property
    def settled(self) -> bool:
        return self._frames >= self._last_moved + _SETTLING_FRAMES

    def update(self, luma: U8) -> Shift:
        shake.outlines(luma, self._corners, self._sums, self._slopes)
        self._frames += 1
        (rows, columns), (down, right) = self._axes, self.shift
        self.shift = shake.follow(*rows, down, self._frames), shake.follow(*columns, right, self._frames)
        if self.shift != (0, 0):
            self._last_moved = self._frames
        return self.shift


def overlap(shape: tuple[int, ...], shift: Shift) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where the part that both have lies in the steady picture, and in the shifted one."""
    steady, shifted = (
        tuple(slice(max(sign * step, 0), size + min(sign * step, 0)) for size, step in zip(shape, shift, strict=True))
        for sign in (-1, 1)
    )
    return steady, shifted


class SteadyPlane:
    """Moves pictures back by their shift. The strip that has left the view keeps what it last showed."""

    def __init__(self, shape: tuple[int, int], workers: Workers) -> None:
        self._plane, self._workers, self._plane_is_current = np.empty(shape, np.uint8), workers, False
        self._ends, self._sides = (
            np.empty((_EDGES.size, shape[1]), np.uint8),
            np.empty((shape[0], _EDGES.size), np.uint8),
        )

    def __call__(self, picture: U8, shift: Shift) -> U8:
        if shift == (0, 0):  # a camera that never shakes never touches the plane, which then takes no memory
            shake.keep_edges(picture, self._ends, self._sides)
            self._plane_is_current = False
            return picture
        if not self._plane_is_current:
            self._plane[_EDGES], self._plane[:, _EDGES], self._plane_is_current = self._ends, self._sides, True
        steady, shifted = overlap(picture.shape, shift)
        source, target = picture[shifted], self._plane[steady]
        self._workers.over_rows(source.shape, lambda start, stop: np.copyto(target[start:stop], source[start:stop]))
        return self._plane


class Stabiliser:
    """Steadies luma, and any chroma planes of half its size."""

    def __init__(self, shapes: Mapping[str, tuple[int, int]], workers: Workers) -> None:
        self.meter, self._workers = ShakeMeter(shapes["luma"]), workers
        self._planes = {name: SteadyPlane(shape, workers) for name, shape in shapes.items()}

    def feed(self, front: Callable[[Mapping[str, U8]], None], pictures: Mapping[str, U8]) -> None:
        """Give `front` the steady pictures. It must learn nothing, because it may first be given a wrong guess."""
        steady: dict[str, U8] = {}
        if self.meter.settled:  # a camera that has been still will most likely stay so, and the front need not wait
            self._workers.run([Job(front), Job(self._steady, [steady])], pictures)
            if self.meter.settled:
                return
        else:
            self._steady(pictures, steady)
        front(steady)

    def _steady(self, pictures: Mapping[str, U8], steady: dict[str, U8]) -> None:
        down, right = self.meter.update(pictures["luma"])
        for name, picture in pictures.items():
            shift = (down, right) if name == "luma" else (int(down / 2), int(right / 2))
            steady[name] = self._planes[name](picture, shift)
