"""Where an earlier picture of the scene lies in the present one, by small patches that are found again.

All of this works on reliefs. A *placement* is a 3×3 homography into a relief's pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Pixels
from farwatch.edge.view.sketch import CAPTION_SHARE, FLAT, RELIEF_PX

Points = NDArray[np.float64]
Placement = NDArray[np.float64]

PATCH_REACH_PX = 12
LEAST_LANDMARKS = 5
"""Fewer than this may agree by chance."""

_SEARCH_PX = 8
_MOST_LANDMARKS = 80
_LEAST_CONTRAST = 6  # in a relief; a video codec's blocks in a grey sky have less
_LEAST_LIKENESS = 0.55
_AGREEMENT_PX = 1.5
_MOST_RIVALS = 2


def placed(points: Points, placement: Placement) -> Points:
    homogeneous = points @ placement[:, :2].T + placement[:, 2]
    return np.asarray(homogeneous[:, :2] / homogeneous[:, 2:].clip(0.01))  # what is behind the lens is merely far off


def distance_px(placement: Placement, other: Placement) -> float:
    """The most by which they differ, within the first view."""
    corners = RELIEF_PX * np.array([(0, 0), (0, 1), (1, 0), (1, 1)], float)
    return 0.0 if placement is other else float(np.abs(placed(corners, placement) - placed(corners, other)).max())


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


@dataclass(frozen=True, slots=True, eq=False)
class Keyframe:
    relief: Pixels
    landmarks: Points
    """Whole pixels, as x and y."""
    placement: Placement
    """Of the scene in this relief."""

    @classmethod
    def of(cls, relief: Pixels, placement: Placement) -> "Keyframe":
        rim = PATCH_REACH_PX + 1
        band = rim + round(CAPTION_SHARE * len(relief))
        allowed = np.zeros_like(relief)
        contrast = cv2.blur(cv2.absdiff(relief, np.full_like(relief, FLAT)), (13, 13))
        allowed[band:-band, rim:-rim] = contrast[band:-band, rim:-rim] >= _LEAST_CONTRAST
        corners = cv2.goodFeaturesToTrack(relief, _MOST_LANDMARKS, 0.05, 24, mask=allowed, blockSize=13)
        return cls(relief, np.reshape([] if corners is None else corners, (-1, 2)).astype(np.float64), placement)

    def keeping(self, wanted: NDArray[np.bool_]) -> "Keyframe":
        return replace(self, landmarks=self.landmarks[wanted])

    def fits(self, relief: Pixels, expected: Placement) -> list[Fit]:
        """Every account that enough landmarks agree on, within a few pixels of the expected one."""
        offsets, in_view = self._offsets(relief, expected)
        distances = np.abs(offsets).max(axis=1)
        found, unexplained = [], np.isfinite(distances)
        if (unmoved := distances == 0).sum() >= LEAST_LANDMARKS:
            found.append(Fit(expected, unmoved, unmoved.sum() / in_view, self, (distances > 1) & (distances <= 3)))
            unexplained &= distances > 1
        for _ in range(_MOST_RIVALS):
            if unexplained.sum() < LEAST_LANDMARKS:
                break
            sources = self.landmarks[unexplained]
            if (correction := _similarity(sources, sources + offsets[unexplained], _AGREEMENT_PX)) is None:
                break
            fit = self._corrected(expected, correction, offsets, in_view)
            if (fit.agreeing & unexplained).sum() < LEAST_LANDMARKS:
                break
            found.append(fit)
            unexplained &= ~fit.agreeing
        return found

    def with_perspective(self, relief: Pixels, fit: Fit) -> Fit:
        """A wide lens that pans moves the edges further than the middle. Allow for that if it explains much more."""
        best = fit
        for _ in range(4):
            offsets, in_view = self._offsets(relief, best.placement)
            matched = np.isfinite(offsets[:, 0])
            if matched.sum() < 3 * LEAST_LANDMARKS:
                break
            sources = self.landmarks[matched]
            correction, _ = cv2.findHomography(sources, sources + offsets[matched], cv2.RANSAC, _AGREEMENT_PX)
            if correction is None:
                break
            if (wider := self._corrected(best.placement, np.asarray(correction), offsets, in_view)).count <= best.count:
                break
            best = wider
        return best if best.count > 1.2 * fit.count else fit

    def guesses(self, relief: Pixels) -> Iterator[Placement]:
        """Where the scene may lie after a knock: slid, or else turned and scaled as well."""
        if relief.shape == self.relief.shape:
            (across, down), _ = cv2.phaseCorrelate(*(one - np.float32(FLAT) for one in (self.relief, relief)))
            yield np.array([[1, 0, round(across)], [0, 1, round(down)], [0, 0, 1]]) @ self.placement
        orb = cv2.ORB.create(nfeatures=700, fastThreshold=10)
        (old, old_codes), (new, new_codes) = (orb.detectAndCompute(one, None) for one in (self.relief, relief))
        if min(len(old), len(new)) >= LEAST_LANDMARKS:
            pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(old_codes, new_codes)
            ends = np.array([(old[pair.queryIdx].pt, new[pair.trainIdx].pt) for pair in pairs])
            if len(ends) >= LEAST_LANDMARKS and (move := _similarity(ends[:, 0], ends[:, 1], 3)) is not None:
                yield move @ self.placement

    def _offsets(self, relief: Pixels, expected: Placement) -> tuple[Points, int]:
        """How far each landmark is from where it is expected (NaN if it is not found), and how many are in view."""
        reach, (height, width) = PATCH_REACH_PX, self.relief.shape
        onto_relief = expected @ np.linalg.inv(self.placement)
        padded_onto_relief = onto_relief @ np.array([[1, 0, -_SEARCH_PX], [0, 1, -_SEARCH_PX], [0, 0, 1]])
        size, flags = (width + 2 * _SEARCH_PX, height + 2 * _SEARCH_PX), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        aligned = cv2.warpPerspective(relief, padded_onto_relief, size, flags=flags, borderValue=(FLAT,))
        places = placed(self.landmarks, onto_relief)
        in_view = ((places >= reach) & (places < np.subtract(relief.shape[::-1], reach))).all(axis=1)
        offsets, side = np.full_like(self.landmarks, np.nan), 2 * reach + 1
        for index in np.flatnonzero(in_view):
            left, top = self.landmarks[index].astype(int) - reach
            around = aligned[top : top + side + 2 * _SEARCH_PX, left : left + side + 2 * _SEARCH_PX]
            likeness = cv2.matchTemplate(
                around, self.relief[top : top + side, left : left + side], cv2.TM_CCOEFF_NORMED
            )
            _, best, _, place = cv2.minMaxLoc(np.abs(likeness))  # infrared swaps light and dark in places
            if best >= _LEAST_LIKENESS:
                offsets[index] = np.subtract(place, _SEARCH_PX)
        return offsets, int(in_view.sum())

    def _corrected(self, expected: Placement, correction: Placement, offsets: Points, in_view: int) -> Fit:
        errors = np.linalg.norm(placed(self.landmarks, correction) - self.landmarks - offsets, axis=1)
        agreeing = errors <= _AGREEMENT_PX
        placement = expected @ np.linalg.inv(self.placement) @ correction @ self.placement
        return Fit(placement / placement[2, 2], agreeing, agreeing.sum() / in_view, self)


def _similarity(sources: Points, targets: Points, tolerance_px: float) -> Placement | None:
    move, _ = cv2.estimateAffinePartial2D(sources.copy(), targets.copy(), ransacReprojThreshold=tolerance_px)
    if move is None or not 1 / 64 < np.linalg.det(move[:, :2]) < 64:
        return None
    return np.vstack([move, [0, 0, 1]])
