"""What is known of where the scene lies, and what a frame adds to that.

The scene's coordinates are those of the first keyframe. Keyframes from other lights are tied to that one, so the
placement does not drift with time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from farwatch.edge.view.keyframe import LEAST_LANDMARKS, Fit, Keyframe
from farwatch.edge.view.reduced import (
    BLANK_SHARE,
    SHAPES_DOUBT_PX,
    Placement,
    ReducedFrame,
    UsualShapes,
    distance_px,
    length_px,
    move_between,
)
from farwatch.edge.view.summary import correlation

GOOD_SHARE = 0.5
"""Of a keyframe's landmarks. With fewer, the broad shapes are asked as well."""
JOLT_PX = 6.0
"""A smaller step cannot be told from the drift of cloud."""
SAME_PX = 2.0
"""The most by which landmarks that agree can differ."""
PLENTY = 3 * LEAST_LANDMARKS
"""So many landmarks place the whole picture, and not only their own part of it."""

_SEARCH_EVERY_LOOKS = 8  # while the broad shapes stay put
_AUDIT_EVERY_LOOKS = 32  # unless a quick guess gives cause
_FLASH_LOOKS, _LASTING_LOOKS = 120, 8
_DRIFT_RATE = 0.3
_DOUBT_OF_JOLTS = 0.25  # of their length, since cloud changes its shape meanwhile
_LEAST_SHARE = 0.15  # of a keyframe's landmarks
_FLAT_SHARE = 0.8  # if fewer agree on a slide, roll and zoom, perspective is tried
_SPARSE_SHARE = 0.2  # of the view, that has shapes in it. A lone walker is no view.
_LIKE, _VERY_LIKE = 0.35, 0.6  # correlations of the broad shapes

Grounds = Literal["new", "found", "obscured", "faded", "lost"]
"""What a placement rests on.

`found`: landmarks. `obscured`: only the broad shapes. `lost`: nothing, and the camera may have moved. In the other two
the picture shows next to nothing, and the camera is taken to stay: `new` until it shows a view, and `faded` after that.
"""


class Fix(NamedTuple):
    """Where the scene lies in one frame."""

    grounds: Grounds
    placement: Placement
    doubt_px: float = 0
    rivals: tuple[Placement, ...] = ()
    """The other placements that the frame leaves open."""
    fits: tuple[Fit, ...] = ()
    """The first is the one that is followed."""
    overrules: bool = False
    """Whether the first keyframe has shown the later ones to be wrong."""


@dataclass(frozen=True, slots=True, eq=False)
class Pose:
    """Immutable, so that another thread can ask it about a frame.

    In a view of cloud or water, what the landmarks follow is not the camera. So three accounts are kept: `placement`
    has every move, `undrifted` only those that proved to be the camera's, and `jolts` those that still may.
    """

    keyframes: tuple[Keyframe, ...] = ()
    """The first is never dropped. Of the others, the last was used most recently."""
    grounds: Grounds = "new"
    placement: Placement = field(default_factory=partial(np.eye, 3))
    doubt_px: float = 0
    undrifted: Placement = field(default_factory=partial(np.eye, 3))
    jolts: Placement = field(default_factory=partial(np.eye, 3))
    """The sudden steps since the scene last stood still, as one move."""
    jolts_doubt_px: float = 0
    """Of several sudden steps, all but the longest may have been the cloud's."""
    rest: Placement = field(default_factory=partial(np.eye, 3))
    """The best guess of where the scene lies when the camera is at rest."""
    is_steady: bool = False
    """Whether landmarks have stood still of late."""
    drift: Placement = field(default_factory=partial(np.eye, 3))
    """The usual step from one look to the next."""
    step: Placement = field(default_factory=partial(np.eye, 3))
    """The latest."""
    shapes: UsualShapes | None = None
    """Of the view, from when it last showed anything."""
    lights: UsualShapes | None = None
    """Of a view that is mostly blank, such as a lit window at night."""
    flash_looks: int = 0
    """For how many more looks an unknown view may be lightning or headlights, and the dark may return as it was."""
    previous: ReducedFrame | None = None
    ties: Mapping[str, Placement] = field(default_factory=dict)
    """For each ordinary zone and the site, by a key of its own: where the scene lay when it was drawn."""

    @property
    def aim(self) -> Placement:
        """The best guess of where the scene lies now, leaving out what may be the drift of cloud."""
        jolted = self.jolts @ self.rest
        return self.placement if distance_px(self.placement, jolted) < JOLT_PX else jolted

    def open_placements(self, reduced: ReducedFrame) -> list[tuple[Placement, float]]:
        """Every placement that a frame leaves open, each with its doubt in pixels. There is none if it is lost."""
        fix = self.locate(reduced)
        if fix.grounds == "lost":
            return []
        found = [(placement, fix.doubt_px) for placement in (fix.placement, *fix.rivals)]
        if self.is_steady and max(distance_px(fix.placement, one) for one in (self.undrifted, self.rest)) < SAME_PX:
            return found
        jolts, jolts_doubt_px = self._jolts_after(move_between(self.placement, fix.placement))
        drift_px = max(2 * length_px(self.drift), jolts_doubt_px)
        doubt_px = max(fix.doubt_px, JOLT_PX + drift_px + _DOUBT_OF_JOLTS * length_px(jolts))
        return [*found, (self.undrifted, JOLT_PX), (jolts @ self.undrifted, doubt_px), (jolts @ self.rest, doubt_px)]

    def locate(self, reduced: ReducedFrame, turn: int = 1) -> Fix:
        """Ask the landmarks where they are expected, then the broad shapes, and then search for the landmarks.

        A search is costly. `turn` counts the looks, so that the older keyframes can take turns.
        """
        fits = self._fits_in_place(reduced)
        if is_good(fits):
            return self._audited(reduced, _by_landmarks(reduced, fits), turn)
        by_shapes = self._locate_by_shapes(reduced)
        has_shapes = by_shapes.grounds == "obscured"
        turns_to_a_search = _SEARCH_EVERY_LOOKS if has_shapes and by_shapes.placement is self.placement else 1
        if self.keyframes and turn % turns_to_a_search == 0:
            older = self.keyframes[turn // turns_to_a_search % len(self.keyframes)]
            fits += self._search(reduced, [self.keyframes[-1], older])
        if not any(fit.share >= _LEAST_SHARE for fit in fits):
            return by_shapes
        fix = self._audited(reduced, _by_landmarks(reduced, fits), turn)
        if has_shapes and not is_good(fits) and distance_px(by_shapes.placement, fix.placement) > SHAPES_DOUBT_PX:
            return fix._replace(rivals=(*fix.rivals, by_shapes.placement))
        return fix

    def found_in(self, reduced: ReducedFrame) -> list[Placement]:
        """The placements that landmarks bear out in a picture from another time."""
        fits = self._fits_in_place(reduced)
        if not is_good(fits):
            fits += self._search(reduced, self.keyframes)
        return [fit.placement for fit in fits] if any(fit.share >= _LEAST_SHARE for fit in fits) else []

    def after(self, reduced: ReducedFrame, fix: Fix) -> "Pose":
        """Follow a fix, and learn the frame's shapes unless they may lie elsewhere."""
        shapes, lights = self.shapes, self.lights
        if fix.grounds in ("found", "obscured") and not _is_faint(reduced):
            shapes = _learned(shapes, reduced, fix.placement)
        is_sparse = BLANK_SHARE <= reduced.filled_share < _SPARSE_SHARE
        if is_sparse and fix.grounds != "lost" and (fix.fits or not fix.rivals):
            lights = _learned(lights, reduced, fix.placement)
        step, drift = move_between(self.placement, fix.placement), self.drift
        if _are_alike(step, drift):
            drift = drift + _DRIFT_RATE * (step - drift)
        elif _are_alike(step, self.step):
            drift = step
        jolts, jolts_doubt_px = self._jolts_after(step)
        return replace(
            self,
            grounds=fix.grounds,
            placement=fix.placement,
            doubt_px=fix.doubt_px,
            jolts=jolts,
            jolts_doubt_px=jolts_doubt_px,
            drift=drift,
            step=step,
            shapes=shapes,
            lights=lights,
            flash_looks=self._flash_looks_after(fix),
            previous=reduced,
        )

    def _audited(self, reduced: ReducedFrame, fix: Fix, turn: int) -> Fix:
        """A later keyframe was tied by inference, perhaps to dirt on the lens. The first overrules it."""
        first = self.keyframes[0]
        if fix.fits[0].keyframe is first:
            return fix
        slid = first.slid_into(reduced.edge_map)
        may_be_elsewhere = slid is not None and distance_px(slid, fix.placement) >= JOLT_PX
        if not may_be_elsewhere and turn % _AUDIT_EVERY_LOOKS:
            return fix
        best = max(first.search(reduced.edge_map, GOOD_SHARE), key=lambda fit: fit.count, default=None)
        if best is None or best.share < GOOD_SHARE or best.count < PLENTY:
            return fix
        if distance_px(best.placement, fix.placement) < JOLT_PX + fix.doubt_px:
            return fix
        return Fix("found", best.placement, rivals=(fix.placement,), fits=(best,), overrules=True)

    def _jolts_after(self, step: Placement) -> tuple[Placement, float]:
        """With their doubt."""
        if _are_alike(step, self.drift) or _are_alike(step, self.step):
            return self.jolts, self.jolts_doubt_px
        jolt = move_between(self.drift, step)
        return jolt @ self.jolts, max(self.jolts_doubt_px, min(length_px(jolt), length_px(self.jolts)))

    def _fits_in_place(self, reduced: ReducedFrame) -> list[Fit]:
        fits: list[Fit] = []
        for keyframe in reversed(self.keyframes):
            if not is_good(fits):
                fits += keyframe.fits(reduced.edge_map, self.placement)
        return fits

    def _search(self, reduced: ReducedFrame, keyframes: Sequence[Keyframe]) -> list[Fit]:
        fits: list[Fit] = []
        for keyframe in dict.fromkeys(keyframes):
            if not is_good(fits):
                fits += keyframe.search(reduced.edge_map, GOOD_SHARE)
        return fits

    def _locate_by_shapes(self, reduced: ReducedFrame) -> Fix:
        lost = Fix("lost", self.placement, self.doubt_px)
        had_view = self.grounds in ("found", "obscured")
        shows_little = _is_faint(reduced) if had_view else reduced.filled_share < _SPARSE_SHARE
        if shows_little:
            if self.grounds == "lost":
                return self._staying(reduced) if self._is_dark_again(reduced) else lost
            return lost if had_view and not self._has_faded(reduced) else self._staying(reduced)
        if self.shapes is None:
            is_first_view = self._has_lasted(reduced) and not self._staying(reduced).rivals
            return Fix("obscured", self.placement, SHAPES_DOUBT_PX) if is_first_view else lost
        placements = self.shapes.placements(reduced, _VERY_LIKE if self.grounds in ("faded", "lost") else _LIKE)
        if not placements:
            return lost
        likeliest, *rivals = placements
        has_stayed = distance_px(likeliest, self.placement) < SAME_PX
        # Once a move is followed, its rivals are forgotten, so their spread stays as doubt.
        spread_px = 0 if has_stayed else max(distance_px(one, likeliest) for one in placements)
        doubt_px = max(self.doubt_px, SHAPES_DOUBT_PX + spread_px)
        return Fix("obscured", self.placement if has_stayed else likeliest, doubt_px, tuple(rivals))

    def _has_lasted(self, reduced: ReducedFrame) -> bool:
        """Whether a first view may be accepted. One that bursts out of a settled dark may be lightning."""
        if self.grounds == "lost":
            return 0 < self.flash_looks <= _FLASH_LOOKS - _LASTING_LOOKS
        was_black = self.previous and self.previous.is_dark and self.previous.filled_share < reduced.filled_share / 2
        return self.grounds != "found" and not (was_black and self.flash_looks)

    def _is_dark_again(self, reduced: ReducedFrame) -> bool:
        """Just as it was before a flash."""
        has_its_lights = self.lights and self.lights.placements(reduced, _VERY_LIKE)
        return bool(self.flash_looks and (reduced.filled_share < BLANK_SHARE or has_its_lights))

    def _flash_looks_after(self, fix: Fix) -> int:
        if fix.grounds == "faded" or (fix.grounds == "new" and self.previous):
            return _FLASH_LOOKS
        return max(self.flash_looks - 1, 0) if fix.grounds == "lost" else 0

    def _has_faded(self, reduced: ReducedFrame) -> bool:
        """As at dusk, in fog, or when a floodlight goes off, and not as when the camera is turned to a wall."""
        if self.previous is None or self.previous.shapes.shape != reduced.shapes.shape:
            return reduced.is_dark and self.shapes is not None
        return reduced.is_dark or correlation(reduced.shapes, self.previous.shapes) > _LIKE

    def _staying(self, reduced: ReducedFrame) -> Fix:
        """The little that shows may be a walker, so a move of it is not followed, but is left open."""
        known = filter(None, (self.lights, self.shapes))
        seen = [one for usual in known for one in usual.placements(reduced, _VERY_LIKE)[:1]]
        rivals = tuple(one for one in seen if distance_px(one, self.placement) > SAME_PX)
        if self.grounds == "new" and not rivals:
            return Fix("new", self.placement)
        grounds: Grounds = "new" if self.grounds == "new" else "faded"
        return Fix(grounds, self.placement, max(self.doubt_px, SHAPES_DOUBT_PX), rivals)


def is_good(fits: Sequence[Fit]) -> bool:
    return any(fit.share >= GOOD_SHARE for fit in fits)


def _by_landmarks(reduced: ReducedFrame, fits: Sequence[Fit]) -> Fix:
    """While anything has stayed put, follow that, and not the clouds or the river that outnumber it."""
    best, *others = sorted(fits, key=lambda fit: (fit.is_unmoved, fit.count), reverse=True)
    if not best.is_unmoved and best.share < _FLAT_SHARE:
        best, others = best.keyframe.with_perspective(reduced.edge_map, best), [best, *others]
    doubt_px = max(best.keyframe.doubt_px, 0 if best.count >= PLENTY else JOLT_PX)
    return Fix("found", best.placement, doubt_px, tuple(fit.placement for fit in others), (best, *others))


def _are_alike(step: Placement, earlier: Placement) -> bool:
    return distance_px(step, earlier) <= JOLT_PX + length_px(earlier) / 4


def _is_faint(reduced: ReducedFrame) -> bool:
    return reduced.filled_share < (_SPARSE_SHARE if reduced.is_dark else BLANK_SHARE)


def _learned(usual: UsualShapes | None, reduced: ReducedFrame, placement: Placement) -> UsualShapes:
    return usual.after(reduced, placement) if usual else UsualShapes(reduced.shapes, placement)
