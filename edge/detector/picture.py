"""One plane of a frame, which is copied to suit the kernels only as far as they need it."""

import numpy as np

from farwatch.edge.detector.workers import Workers
from farwatch.kernels import rows
from farwatch.kernels.planes import U8, U16
from farwatch.kernels.pyramid import reduce5
from farwatch.kernels.vectors import new_plane


class Picture:
    """Whatever the layout and range of `pixels`, it gives contiguous planes in full range."""

    def __init__(self, pixels: U8, limited: bool = False, spare: U8 | None = None, workers: Workers | None = None):
        """Any copy is made in `spare`, by the `workers`."""
        self._plane, self._workers = np.asarray(pixels), workers
        self._unread: tuple[rows.PaddedRows, bool] | None = None
        if limited or not pixels.flags.carray:
            self._unread = rows.PaddedRows.of(pixels), bool(limited)
            self._plane = np.empty(pixels.shape, np.uint8) if spare is None else spare

    def whole(self) -> U8:
        """Two threads may ask at once, and then both write the same values."""
        if unread := self._unread:
            (self._workers or Workers(1)).over_rows(self._plane.shape, rows.read, *unread, 0, 0, self._plane)
            self._unread = None
        return self._plane

    def as_it_lies(self) -> tuple[rows.PaddedRows, bool]:
        """Its rows, without a copy, and whether their range is limited."""
        return self._unread or (rows.PaddedRows.of(self._plane), False)

    def reduce(self, level_q8: U16, start: int, stop: int) -> None:
        """Fill rows of level 1 of its pyramid."""
        if unread := self._unread:
            rows.read_and_reduce(*unread, level_q8, start, stop)
        else:
            reduce5(self._plane, level_q8, start, stop)

    @staticmethod
    def compile() -> None:
        """Which kernels a frame needs depends on what has already been asked of it."""
        plane = np.zeros((2, 2), np.uint8)
        unread = rows.PaddedRows.of(plane), True
        for target in (plane, plane[:, :1]):
            rows.read(*unread, 0, 0, target, 0, 0)
        rows.read_and_reduce(*unread, new_plane((2, 1), np.uint16), 0, 0)
