"""Where an earlier picture of the scene lies in the present one, by small patches that are found again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Pixels
from farwatch.edge.view.reduced import CAPTION_SHARE, FLAT, Placement, Points, move_between, placed, slide

PATCH_REACH_PX = 12
LEAST_LANDMARKS = 5
"""Fewer than this may agree by chance."""

_SEARCH_PX = 8
_MOST_LANDMARKS, _APART_PX = 80, 24
_WEAKEST = 0.05  # landmark, against the strongest
_LEAST_CONTRAST = 6  # in an edge map; a video codec's blocks in a grey sky have less
_LEAST_LIKENESS = 0.55
_AGREEMENT_PX = 1.5
_DRIFTING_PX = 3
_MOST_RIVALS = 2
_MOST_ZOOM = 8
_LEAST_PEAK = 0.03  # of a phase correlation; unrelated pictures give about 0.02
_PERSPECTIVE_ROUNDS, _PERSPECTIVE_GAIN = 4, 1.2


@dataclass(frozen=True, slots=True, eq=False)
class Fit:
    """One account of where the scene lies. Drifting cloud, or a frame around the lens, gives a second."""

    placement: Placement
    agreeing: NDArray[np.bool_]
    """For each of the keyframe's landmarks."""
    share: float
    """Of the landmarks that would be in view."""
    keyframe: "Keyframe"
    drifting: NDArray[np.bool_] | None = None
    """Set if the scene lies just where it was expected: the landmarks that have crept away from the others."""

    @property
    def count(self) -> int:
        return int(self.agreeing.sum())

    @property
    def is_unmoved(self) -> bool:
        return self.drifting is not None


@dataclass(frozen=True, slots=True, eq=False)
class Keyframe:
    edge_map: Pixels
    landmarks: Points
    """Whole pixels, as x and y."""
    placement: Placement
    """Of the scene in this edge map."""
    doubt_px: float = 0
    """By how much that may be wrong, if no landmark bore it out."""

    @classmethod
    def of(cls, edge_map: Pixels, placement: Placement, doubt_px: float = 0) -> "Keyframe":
        rim = PATCH_REACH_PX + 1
        band = rim + round(CAPTION_SHARE * len(edge_map))
        allowed = np.zeros_like(edge_map)
        contrast = cv2.blur(cv2.absdiff(edge_map, np.full_like(edge_map, FLAT)), (rim, rim))
        allowed[band:-band, rim:-rim] = contrast[band:-band, rim:-rim] >= _LEAST_CONTRAST
        found = cv2.goodFeaturesToTrack(edge_map, _MOST_LANDMARKS, _WEAKEST, _APART_PX, mask=allowed, blockSize=rim)
        landmarks = np.reshape([] if found is None else found, (-1, 2)).astype(np.float64)
        return cls(edge_map, landmarks, placement, doubt_px)

    def keeping(self, wanted: NDArray[np.bool_]) -> "Keyframe":
        return replace(self, landmarks=self.landmarks[wanted])

    def fits(self, edge_map: Pixels, expected: Placement) -> list[Fit]:
        """Every account that enough landmarks agree on, within a few pixels of the expected one."""
        if len(self.landmarks) < LEAST_LANDMARKS:
            return []
        offsets, in_view = self._offsets(edge_map, expected)
        distances = np.abs(offsets).max(axis=1).round()
        found, unexplained, unmoved = [], np.isfinite(distances), distances == 0
        if unmoved.sum() >= LEAST_LANDMARKS:
            drifting = (distances > 1) & (distances <= _DRIFTING_PX)
            found.append(Fit(expected, unmoved, unmoved.sum() / in_view, self, drifting))
            unexplained &= distances > 1
        for _ in range(_MOST_RIVALS):
            sources = self.landmarks[unexplained]
            correction = _similarity(sources, sources + offsets[unexplained], _AGREEMENT_PX)
            if correction is None:
                break
            fit = self._corrected(expected, correction, offsets, in_view)
            if (fit.agreeing & unexplained).sum() < LEAST_LANDMARKS:
                break
            found.append(fit)
            unexplained &= ~fit.agreeing
        return found

    def search(self, edge_map: Pixels, enough_share: float) -> list[Fit]:
        """The same anywhere in the picture, until one has that share. It costs several times as much."""
        found: list[Fit] = []
        for guess in self._guesses(edge_map) if len(self.landmarks) >= LEAST_LANDMARKS else ():
            found += [replace(fit, drifting=None) for fit in self.fits(edge_map, guess)]
            if any(fit.share >= enough_share for fit in found):
                break
        return found

    def slid_into(self, edge_map: Pixels) -> Placement | None:
        """A quick guess at the placement, if one slide stands out."""
        if edge_map.shape != self.edge_map.shape:
            return None
        (across, down), peak = cv2.phaseCorrelate(self.edge_map - np.float32(FLAT), edge_map - np.float32(FLAT))
        return slide(round(across), round(down)) @ self.placement if peak >= _LEAST_PEAK else None

    def with_perspective(self, edge_map: Pixels, fit: Fit) -> Fit:
        """A wide lens that pans moves the edges further than the middle. Allow for that if it explains much more."""
        best = fit
        for _ in range(_PERSPECTIVE_ROUNDS):
            offsets, in_view = self._offsets(edge_map, best.placement)
            matched = np.isfinite(offsets[:, 0])
            if matched.sum() < 3 * LEAST_LANDMARKS:
                break
            sources = self.landmarks[matched]
            correction, _ = cv2.findHomography(sources, sources + offsets[matched], cv2.RANSAC, _AGREEMENT_PX)
            if correction is None:
                break
            wider = self._corrected(best.placement, np.asarray(correction), offsets, in_view)
            if wider.count <= best.count:
                break
            best = wider
        return best if best.count > _PERSPECTIVE_GAIN * fit.count else fit

    def _guesses(self, edge_map: Pixels) -> Iterator[Placement]:
        """Where the scene may lie after a knock: slid, or else turned and scaled as well."""
        if (slid := self.slid_into(edge_map)) is not None:
            yield slid
        orb = cv2.ORB.create(nfeatures=700, fastThreshold=10)
        old, old_codes = orb.detectAndCompute(self.edge_map, None)
        new, new_codes = orb.detectAndCompute(edge_map, None)
        if min(len(old), len(new)) >= LEAST_LANDMARKS:
            pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(old_codes, new_codes)
            sources = np.array([old[pair.queryIdx].pt for pair in pairs])
            targets = np.array([new[pair.trainIdx].pt for pair in pairs])
            if (move := _similarity(sources, targets, 2 * _AGREEMENT_PX)) is not None:
                yield move @ self.placement

    def _offsets(self, edge_map: Pixels, expected: Placement) -> tuple[Points, int]:
        """How far each landmark is from where it is expected (NaN if it is not found), and how many are in view."""
        reach, (height, width) = PATCH_REACH_PX, self.edge_map.shape
        move = move_between(self.placement, expected)
        size, flags = (width + 2 * _SEARCH_PX, height + 2 * _SEARCH_PX), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        padded_move = move @ slide(-_SEARCH_PX, -_SEARCH_PX)
        aligned = cv2.warpPerspective(edge_map, padded_move, size, flags=flags, borderValue=(FLAT,))
        places = placed(self.landmarks, move)
        in_view = ((places >= reach) & (places < np.subtract(edge_map.shape[::-1], reach))).all(axis=1)
        offsets, side = np.full_like(self.landmarks, np.nan), 2 * reach + 1
        for index in np.flatnonzero(in_view):
            left, top = self.landmarks[index].astype(int) - reach
            patch = self.edge_map[top : top + side, left : left + side]
            around = aligned[top : top + side + 2 * _SEARCH_PX, left : left + side + 2 * _SEARCH_PX]
            likeness = np.abs(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED))  # infrared swaps light and dark
            _, best, _, (x, y) = cv2.minMaxLoc(likeness)
            if best >= _LEAST_LIKENESS:
                offsets[index] = _summit(likeness[y].tolist(), x), _summit(likeness[:, x].tolist(), y)
        return offsets - _SEARCH_PX, int(in_view.sum())

    def _corrected(self, expected: Placement, correction: Placement, offsets: Points, in_view: int) -> Fit:
        errors = np.linalg.norm(placed(self.landmarks, correction) - self.landmarks - offsets, axis=1)
        agreeing = errors <= _AGREEMENT_PX
        placement = move_between(self.placement, expected) @ correction @ self.placement
        return Fit(placement / placement[2, 2], agreeing, agreeing.sum() / in_view, self)


def _summit(values: list[float], highest: int) -> float:
    """Of the parabola through the highest value and its neighbours."""
    if not 0 < highest < len(values) - 1:
        return highest
    before, middle, after = values[highest - 1 : highest + 2]
    return highest + (after - before) / (2 * (2 * middle - before - after) + 1e-9)


def _similarity(sources: Points, targets: Points, tolerance_px: float) -> Placement | None:
    if len(sources) < LEAST_LANDMARKS:
        return None
    move, _ = cv2.estimateAffinePartial2D(sources.copy(), targets.copy(), ransacReprojThreshold=tolerance_px)
    if move is None or not _MOST_ZOOM**-2 < np.linalg.det(move[:, :2]) < _MOST_ZOOM**2:
        return None
    return np.vstack([move, [0, 0, 1]])
