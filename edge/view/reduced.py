"""A frame reduced to where things are, whatever the light, and what its broad shapes say of a move.

A *placement* is a 3×3 homography into the pixels of an edge map. Lengths in pixels are an edge map's too.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.view.summary import NIGHT_BRIGHTNESS, Plane, band_pass, quantile, resized

Points = NDArray[np.float64]
Placement = NDArray[np.float64]

EDGE_MAP_PX = 480
FLAT = 128
CAPTION_SHARE = 0.08
"""Of the height, at the top and the bottom. A burned-in clock there stays put when the scene does not."""
SHAPE_PX = 6
"""The side of a pixel of the broad shapes."""
SHAPES_DOUBT_PX = 10.0
"""Half a step of the search for broad shapes, in slide and in roll together."""
BLANK_SHARE = 0.01
"""A view with shapes in less of it shows nothing."""

_NOISE_IN_EDGES = 0.176  # the mean size of the edges that white noise of one grey level makes
_LEAST_EDGE_OVER_NOISE = 1.7
# Grey levels. In the dark, noise reduction smears a sensor's pattern into blotches, so more is asked there.
_DARK_TO_LIT = 12, 32
_LEAST_DARK_EDGE = 1.2
_SHAPE_FLOOR, _DARK_SHAPE_FLOOR = 1.0, 2.0
_LEAST_SHAPE = 0.3  # of the floor, roughly
_ROLLS_DEG = 0, -3, 3, -6, 6, -9, 9, -12, 12
_REACH_SHARE = 0.3  # of each side
_NEARLY_AS_LIKE = 0.12
_MOST_MOVES = 24
_LEARNING_RATE = 0.2
_GROW, _SHRINK = np.diag([SHAPE_PX, SHAPE_PX, 1]), np.diag([1 / SHAPE_PX, 1 / SHAPE_PX, 1])
_CORNERS = EDGE_MAP_PX * np.array([(0, 0), (0, 1), (1, 0), (1, 1)], float)


def placed(points: Points, placement: Placement) -> Points:
    homogeneous = points @ placement[:, :2].T + placement[:, 2]
    return np.asarray(homogeneous[:, :2] / homogeneous[:, 2:].clip(0.01))  # what is behind the lens is merely far off


def distance_px(placement: Placement, other: Placement) -> float:
    """The most by which they differ, anywhere in the picture."""
    return 0.0 if placement is other else length_px(move_between(other, placement))


def length_px(move: Placement) -> float:
    return float(np.abs(placed(_CORNERS, move) - _CORNERS).max())


def move_between(before: Placement, after: Placement) -> Placement:
    return np.asarray(after @ np.linalg.inv(before))


def slide(across: float, down: float) -> Placement:
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1]], float)


def edge_map_size(frame: Frame, rotation: int = 0) -> tuple[int, int]:
    """Width and height."""
    scale = EDGE_MAP_PX / max(frame.width, frame.height)
    width, height = max(1, round(scale * frame.width)), max(1, round(scale * frame.height))
    return (height, width) if rotation % 180 else (width, height)


class ReducedFrame(NamedTuple):
    edge_map: Pixels
    """`EDGE_MAP_PX` long, as departures from `FLAT`. Shade and sunlight give edges about the same depth."""
    shapes: Plane
    """Only the broad shapes, which outlast a downpour. They are 0 where a caption may be."""
    is_dark: bool

    @classmethod
    def of(cls, frame: Frame, rotation: int = 0) -> "ReducedFrame":
        """`rotation` is undone, so that it does not matter how the picture was turned after the sensor."""
        step = max(1, max(frame.width, frame.height) // (2 * EDGE_MAP_PX))
        sample = replace(frame, pixels=np.ascontiguousarray(frame.pixels[::step, ::step]), chroma=None).grey()
        scale = EDGE_MAP_PX / max(sample.shape)
        method = cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA
        small = cv2.resize(sample, edge_map_size(frame), interpolation=method)
        upright = np.rot90(small, rotation // 90).astype(np.float32, order="C")
        brightness = cv2.mean(small)[0]
        darkness = float(np.interp(brightness, _DARK_TO_LIT, (1, 0)))
        noise_edges = _NOISE_IN_EDGES * _noise(sample) * min(scale, 2)
        edge_map = _edge_map(upright, max(_LEAST_EDGE_OVER_NOISE * noise_edges, darkness * _LEAST_DARK_EDGE))
        return cls(
            edge_map, _shapes(upright, _SHAPE_FLOOR + darkness * _DARK_SHAPE_FLOOR), brightness < NIGHT_BRIGHTNESS
        )

    @property
    def filled_share(self) -> float:
        """How much of the view has any shape in it."""
        return _filled_share(self.shapes)


class UsualShapes(NamedTuple):
    """A running mean of the broad shapes, in which rain and foam cancel out."""

    shapes: Plane
    placement: Placement
    """Of the scene in them."""

    def after(self, reduced: ReducedFrame, placement: Placement) -> "UsualShapes":
        if self.shapes.shape != reduced.shapes.shape:
            return UsualShapes(reduced.shapes, placement)
        move = _SHRINK @ move_between(self.placement, placement) @ _GROW
        known = reduced.shapes.copy()
        cv2.warpPerspective(self.shapes, move, known.shape[::-1], known, borderMode=cv2.BORDER_TRANSPARENT)
        return UsualShapes(known + _LEARNING_RATE * (reduced.shapes - known), placement)

    def placements(self, reduced: ReducedFrame, least_likeness: float) -> list[Placement]:
        """Every one that fits about as well as the best, to within `SHAPES_DOUBT_PX`. The likeliest is first."""
        moves = likely_moves(self.shapes, reduced.shapes, least_likeness)
        return [_GROW @ move @ _SHRINK @ self.placement for move in moves]


def likely_moves(earlier: Plane, shapes: Plane, least_likeness: float) -> list[Placement]:
    """In the planes' own pixels. There is none if nothing fits, or if so much fits that the move has no bound."""
    if earlier.shape != shapes.shape or _filled_share(earlier) < BLANK_SHARE:
        return []
    centre = earlier.shape[1] / 2, earlier.shape[0] / 2
    rolls = [np.vstack([cv2.getRotationMatrix2D(centre, degrees, 1), [0, 0, 1]]) for degrees in _ROLLS_DEG]
    likeness = _likenesses(earlier, shapes, rolls)
    if likeness.max() < least_likeness:
        return []
    middle_row, middle_column = likeness.shape[1] // 2, likeness.shape[2] // 2
    is_open = likeness > likeness.max() - _NEARLY_AS_LIKE
    likeness[0, middle_row, middle_column] += _NEARLY_AS_LIKE  # if the camera may have stayed, that is the likeliest
    moves: list[Placement] = []
    while is_open.any() and len(moves) <= _MOST_MOVES:
        roll, row, column = np.unravel_index(np.where(is_open, likeness, -1).argmax(), likeness.shape)
        moves.append(slide(int(column) - middle_column, int(row) - middle_row) @ rolls[roll])
        is_open[roll, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = False
    return moves if len(moves) <= _MOST_MOVES else []


def _filled_share(shapes: Plane) -> float:
    return float(np.mean(np.abs(shapes) > _LEAST_SHAPE))


def _likenesses(earlier: Plane, shapes: Plane, rolls: list[Placement]) -> Plane:
    """The correlation of what two pictures share, for each roll and each slide down and across."""
    down, across = (round(_REACH_SHARE * side) for side in shapes.shape)
    padding = (down, down), (across, across)
    padded, inside = np.pad(shapes, padding), np.pad(np.ones_like(shapes), padding)
    # A small overlap matches by chance, so it is weighed as if it held half of each picture's contrast.
    filled = cv2.dilate((np.abs(earlier) > _LEAST_SHAPE).astype(np.float32), np.ones((5, 5)))  # the rest says nothing
    energy = cv2.matchTemplate(padded**2, filled, cv2.TM_CCORR)
    earlier_energy = cv2.matchTemplate(inside, earlier**2, cv2.TM_CCORR)
    norm = np.sqrt(energy.clip(energy.max() / 2) * earlier_energy.clip(earlier_energy.max() / 2) + 1e-3)
    rolled = [cv2.warpPerspective(earlier, roll, earlier.shape[::-1]) for roll in rolls]
    return np.array([cv2.matchTemplate(padded, one, cv2.TM_CCORR) / norm for one in rolled], np.float32)


def _noise(grey: Pixels) -> float:
    """In grey levels, from the pixel-to-pixel roughness of the plainer parts."""
    roughness = np.abs(np.diff(grey[::8].astype(np.float32), 2, axis=1))
    return quantile(resized(roughness, (8, 6)), 0.25) / 1.95  # the mean size of noise's second difference


def _edge_map(grey: Plane, least_contrast: float) -> Pixels:
    """It is flat where there is no more than noise. A sensor's fixed pattern would be a landmark that never moves."""
    edges = band_pass(grey, 1, 2.5)
    contrast = cv2.blur(np.abs(edges), (21, 21))
    trust = (contrast / (least_contrast + 1e-6) - 1).clip(0, 1)
    return np.asarray((50 * trust * edges / (contrast + 1) + FLAT).clip(0, 255), np.uint8)


def _shapes(grey: Plane, floor: float) -> Plane:
    """All that are well above `floor` get about one depth, so that no one bright thing outweighs the rest."""
    size = tuple(max(2, side // SHAPE_PX) for side in grey.shape[::-1])
    caption = round(CAPTION_SHARE * size[1])
    rows = slice(caption, size[1] - caption)
    shapes = np.zeros(size[::-1], np.float32)
    bands = band_pass(resized(grey, size)[rows], 0.8, 3)
    shapes[rows] = bands / (cv2.blur(np.abs(bands), (9, 9)) + floor)
    return shapes
