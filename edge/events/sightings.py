"""Patches of surprise in one frame.

Profiles score on different scales, so the event code works in *strength*: 0 at rest and 1 at the threshold.
Positions are complex numbers, x + yj, in source pixels.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Box

MAX_SIGHTINGS = 256  # with the next two, this bounds the work in a frame
_MAX_LIT_SHARE = 0.6
_MAX_BOXED_CELLS = 1 << 19
_RISING_LEVELS = (1.0, 4.0, 16.0)
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class CellMap(Protocol):
    """What the event code needs of a detector."""

    width: int
    height: int
    cell_px: int
    resting: float

    def cell_scores(self, rows: slice, columns: slice) -> NDArray[np.float64]: ...

    def cells_above(self, score: float) -> NDArray[np.bool_]: ...


class Sighting(NamedTuple):
    position: complex
    box: Box
    score: float
    strength: float
    peak: complex
    """The middle of its strongest cell."""


class Survey(NamedTuple):
    sightings: list[Sighting]
    level: float
    """The least strength that was looked at. It is above 1 if there was too much surprise to follow."""


class PeakFinder:
    """Finds the patches in the cells whose layer has a sensitivity."""

    def __init__(
        self, cells: CellMap, threshold: float, layers: NDArray[np.uint8], sensitivities: Mapping[int, float]
    ) -> None:
        self._cells, self._layers = cells, layers
        cell_counts = np.bincount(layers.ravel(), minlength=256)
        # Strength per unit of score above rest, for each layer.
        self._gains = np.zeros(256)
        for layer, sensitivity in sensitivities.items():
            self._gains[layer] = sensitivity / (threshold - cells.resting) if cell_counts[layer] else 0
        self._watched_layers = np.flatnonzero(self._gains).tolist()
        # A near target can fill a small watched area, so an eruption is measured against at least half of the view.
        self._most_lit = _MAX_LIT_SHARE * max(cell_counts[self._watched_layers].sum(), layers.size / 2)

    def survey(self, top_score: float, least_strength: float) -> Survey:
        """Where there are too many patches, keep to the stronger ones, so that a clear target still stands out."""
        for level in (least_strength, *_RISING_LEVELS):
            sightings = self._sightings(top_score, level)
            if sightings is not None:
                return Survey(sightings, level)
        return Survey([], level)

    def _sightings(self, top_score: float, level: float) -> list[Sighting] | None:
        lit = None
        for layer in self._watched_layers:
            score = self._cells.resting + level / self._gains[layer]
            if top_score > score:
                above = self._cells.cells_above(score) & (self._layers == layer)
                lit = above if lit is None else lit | above
        lit_cells = 0 if lit is None else np.count_nonzero(lit)
        if lit is None or not lit_cells:
            return []
        if lit_cells > self._most_lit:
            return None
        # Growing by a cell joins the pieces of one target, and takes in the faint rim that places it within a cell.
        grown = cv2.dilate(lit.view(np.uint8), _NEIGHBOURS)
        if lit_cells > MAX_SIGHTINGS and cv2.connectedComponents(grown)[0] - 1 > MAX_SIGHTINGS:
            return None  # counting patches is far cheaper than tracing thousands of them
        outlines = cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        windows = [cv2.boundingRect(outline) for outline in outlines]
        if sum(columns * rows for _, _, columns, rows in windows) > _MAX_BOXED_CELLS:
            return None
        return list(filter(None, map(self._measure, outlines, windows)))

    def _measure(self, outline: cv2.typing.MatLike, window: cv2.typing.Rect) -> Sighting | None:
        left, top, columns, rows = window
        area = slice(top, top + rows), slice(left, left + columns)
        inside = cv2.drawContours(np.zeros((rows, columns), np.uint8), [outline], 0, (1,), -1, offset=(-left, -top))
        excess = (self._cells.cell_scores(*area) - self._cells.resting) * inside
        gains, peak = self._gains[self._layers[area]], excess.argmax()
        if not gains.flat[peak]:
            return None  # the halo of something in an area that is not watched
        strengths = excess * gains
        peak = strengths.argmax()
        strength = float(strengths.flat[peak])
        # The box leaves out the halo, which grows with the peak, and yet keeps the duller parts of a large target.
        core = np.maximum(strengths - min(strength / 4, math.sqrt(strength) / 2), 0)
        moments, cell_px = cv2.moments(core), self._cells.cell_px
        centre = complex(moments["m10"], moments["m01"]) / moments["m00"] + complex(left + 0.5, top + 0.5)
        x, y, width, height = (cell_px * cells for cells in cv2.boundingRect((core > 0).view(np.uint8)))
        x, y = x + left * cell_px, y + top * cell_px
        box = Box(x, y, min(width, self._cells.width - x), min(height, self._cells.height - y))
        top_cell = complex(left + peak % columns + 0.5, top + peak // columns + 0.5)

        def in_box(cells: complex) -> complex:  # the last cells may overhang the frame
            return complex(min(cells.real * cell_px, x + box.width), min(cells.imag * cell_px, y + box.height))

        return Sighting(in_box(centre), box, float(excess.flat[peak]) + self._cells.resting, strength, in_box(top_cell))
