"""The grid of chips over a frame: each chip's score from a finer map, and each chip's label from the truth."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.tools.evaluation.truth import TruthBox

Scores = NDArray[np.float64]
Labels = NDArray[np.int8]
Mask = NDArray[np.bool_]

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1
MARGIN_PX = 8
LEAST_OVERLAP = 0.25


class Rule(str, Enum):
    """How boxes make chips positive."""

    CENTRE = "centre"
    """The chip that holds a box's centre. Other chips within `MARGIN_PX` of the box are ignored."""
    PAPER = "paper"
    """Every chip that spans a quarter of a box's width and of its height (Voorhies, Elazary and Itti)."""


@dataclass(frozen=True)
class ChipGrid:
    """Chips start at the top left, and partial ones at the right and bottom count."""

    width: int
    height: int
    chip: tuple[int, int]

    @cached_property
    def x_edges(self) -> NDArray[np.int64]:
        return np.append(np.arange(0, self.width, self.chip[0]), self.width)

    @cached_property
    def y_edges(self) -> NDArray[np.int64]:
        return np.append(np.arange(0, self.height, self.chip[1]), self.height)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y_edges) - 1, len(self.x_edges) - 1

    def box(self, row: int, column: int) -> TruthBox:
        (left, right), (top, bottom) = self.x_edges[column : column + 2], self.y_edges[row : row + 2]
        return TruthBox(int(left), int(top), int(right - left), int(bottom - top))

    def cell_spans(self, shape: tuple[int, ...], cell_px: float | None = None) -> tuple[list[slice], list[slice]]:
        """Return the rows and the columns of a map that each chip overlaps.

        With no `cell_px`, the map is stretched over the frame.
        """
        return _spans(self.y_edges, shape[0], cell_px), _spans(self.x_edges, shape[1], cell_px)

    def maxima(self, cells: NDArray[Any], cell_px: float | None = None) -> Scores:
        """Return the largest of the cells that each chip overlaps."""
        rows, columns = self.cell_spans(cells.shape, cell_px)
        bands = np.array([cells[span].max(axis=0) for span in rows])
        return np.stack([bands[:, span].max(axis=1) for span in columns], axis=1).astype(np.float64)

    def wholly_inside(self, region: Mask) -> Mask:
        return ~self.maxima(~region).astype(bool)

    def label(self, boxes: Iterable[TruthBox], rule: Rule, inside: Mask | None = None) -> Labels:
        """Label the chips of one frame. Chips outside `inside` cannot be negative."""
        positive = np.zeros(self.shape, bool)
        ignored = np.zeros(self.shape, bool) if inside is None else ~inside
        for box in boxes:
            across, down = _overlaps(self.x_edges, box.x, box.width), _overlaps(self.y_edges, box.y, box.height)
            if rule is Rule.CENTRE or not box.scored:
                ignored |= np.outer(down > -MARGIN_PX, across > -MARGIN_PX)
            if box.scored and rule is Rule.CENTRE:
                positive |= np.outer(_holds(self.y_edges, box.y, box.height), _holds(self.x_edges, box.x, box.width))
            elif box.scored:
                positive |= np.outer(down >= LEAST_OVERLAP * box.height, across >= LEAST_OVERLAP * box.width)
        return np.where(positive, POSITIVE, np.where(ignored, IGNORED, NEGATIVE)).astype(np.int8)


def _spans(edges: NDArray[np.int64], cells: int, cell_px: float | None) -> list[slice]:
    in_cells = edges / cell_px if cell_px else edges * cells / edges[-1]
    starts = np.minimum(np.floor(in_cells[:-1]), cells - 1)  # a map may stop short of the frame's last pixels
    return [slice(int(start), int(stop)) for start, stop in zip(starts, np.ceil(in_cells[1:]), strict=True)]


def _overlaps(edges: NDArray[np.int64], start: float, length: float) -> NDArray[np.float64]:
    """How many pixels of a span lie in each chip. A gap gives its length as a negative number."""
    return np.minimum(edges[1:], start + length, dtype=np.float64) - np.maximum(edges[:-1], start)


def _holds(edges: NDArray[np.int64], start: float, length: float) -> Mask:
    centre = start + length / 2
    return (edges[:-1] <= centre) & (centre < edges[1:])
