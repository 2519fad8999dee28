"""Follows a scene through knocks, shake and changes of light, and knows when it has lost it.

The scene's coordinates are those of the first relief. Keyframes from other lights are tied to that one, so the
placement does not drift with time.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from farwatch.edge.frame import Pixels
from farwatch.edge.view.landmarks import LEAST_LANDMARKS, Fit, Keyframe, Placement, distance_px
from farwatch.edge.view.sketch import Sketch

_GOOD_SHARE, _LEAST_SHARE = 0.5, 0.15
_MOST_KEYFRAMES = 6
_JOLT_PX, _JOLT_CHECKS = 6, 10  # a move of at least this, from rest to rest within these
_UNCHECKED_PX = 8  # the broad shapes may not show a smaller move
_PLENTY = 3 * LEAST_LANDMARKS

State = Literal["new", "found", "obscured", "faded", "lost"]
"""`found`: landmarks bear the placement out. `lost`: the camera may have moved, and nothing says where to.

In the others there are no landmarks to check, and the camera is taken to stay as it was. `new`: none have been seen
yet. `obscured`: the broad shapes have stood still ever since the last were seen. `faded`: those have gone too.
"""


@dataclass(frozen=True, slots=True, eq=False)
class Alignment:
    """Immutable, so that another thread can ask it about a frame."""

    keyframes: tuple[Keyframe, ...]
    """The first is never dropped. Of the others, the last was used most recently."""
    placement: Placement
    state: State = "new"
    previous: Sketch | None = None
    checks: int = 0
    undrifted: Placement = field(default_factory=lambda: np.eye(3))
    """Where the scene lies if only jolts moved the camera. In a view of cloud or water, a drift is not the camera's."""
    rest: tuple[Placement, int] | None = None
    """Where the scene last stood still, and at which check."""

    @classmethod
    def starting_at(cls, sketch: Sketch) -> "Alignment":
        return cls((Keyframe.of(sketch.relief, np.eye(3)),), np.eye(3), previous=sketch)

    @property
    def is_unchecked(self) -> bool:
        return self.state not in ("found", "lost")

    def placements(self, sketch: Sketch) -> tuple[list[Placement], float]:
        """Every placement that the sketch leaves open, which is none if it is lost, and their doubt in pixels."""
        if found := self.found_in(sketch.relief):
            return [*found, self.undrifted], 0
        state = self._state_without_fit(sketch)
        return [] if state == "lost" else [self.placement, self.undrifted], 0 if state == "new" else _UNCHECKED_PX

    def found_in(self, relief: Pixels) -> list[Placement]:
        """The placements that landmarks bear out."""
        return [fit.placement for fit in self._fits(relief)]

    def doubted(self) -> "Alignment":
        """The picture may now be cropped or scaled, so only landmarks can vouch for a placement."""
        return replace(self, state="lost" if self.state == "lost" else "found", previous=None)

    def after(self, sketch: Sketch) -> "Alignment":
        """Take in a sketch, about half a second after the last."""
        fits = self._fits(sketch.relief)
        changed = self._following(sketch.relief, fits) if fits else self._without_fit(sketch)
        if fits and fits[0].drifting is not None:
            changed = changed._at_rest()
        elif not fits or self.rest is None:
            changed = replace(changed, rest=(self.rest[0] if self.rest else self.placement, self.checks))
        return replace(changed, previous=sketch, checks=self.checks + 1)

    def _at_rest(self) -> "Alignment":
        undrifted = self.undrifted
        if (
            self.rest
            and self.checks - self.rest[1] <= _JOLT_CHECKS
            and distance_px(self.placement, self.rest[0]) > _JOLT_PX
        ):
            undrifted = self.placement @ np.linalg.inv(self.rest[0]) @ undrifted
        return replace(self, undrifted=undrifted, rest=(self.placement, self.checks))

    def _fits(self, relief: Pixels) -> list[Fit]:
        """The first is the one to follow."""
        fits: list[Fit] = []
        for keyframe in reversed(self.keyframes):
            fits += keyframe.fits(relief, self.placement)
            if _is_good(fits):
                break
        else:
            # A search costs several times as much, so the older keyframes take turns.
            turn = self.checks % max(1, len(self.keyframes))
            for keyframe in dict.fromkeys(self.keyframes[-1:] + self.keyframes[turn : turn + 1]):
                for guess in keyframe.guesses(relief) if not _is_good(fits) else ():
                    fits += [replace(fit, drifting=None) for fit in keyframe.fits(relief, guess)]
                    if _is_good(fits):
                        break
        if not any(fit.share >= _LEAST_SHARE for fit in fits):
            return []
        # While anything has stayed put, follow that, and not the clouds or the river that outnumber it.
        fits.sort(key=lambda fit: (fit.drifting is not None, fit.count), reverse=True)
        if fits[0].drifting is None and fits[0].share < 0.8:
            fits.insert(0, fits[0].keyframe.with_perspective(relief, fits[0]))
        return fits

    def _following(self, relief: Pixels, fits: list[Fit]) -> "Alignment":
        best = fits[0]
        used = best.keyframe.keeping(~best.drifting) if best.drifting is not None and best.drifting.any() else None
        found = replace(self, placement=best.placement, state="found")._with(used or best.keyframe, best.keyframe)
        has_stronger_rival = any(fit.drifting is None and fit.count > best.count + 2 for fit in fits)
        if best.share >= _GOOD_SHARE or has_stronger_rival:
            return found
        fresh = self._lasting(relief, best.placement)
        if len(fresh.landmarks) < _PLENTY and best.count < _PLENTY:
            return replace(found, state="obscured")
        return found._with(fresh) if len(fresh.landmarks) >= LEAST_LANDMARKS else found

    def _state_without_fit(self, sketch: Sketch) -> State:
        match self.state, sketch.motion_since(self.previous) if self.previous else "unknown":
            case (_, "moved") | ("obscured", "unlike") | ("found", "unlike" | "unknown"):
                return "lost"
            case "new" | "found", "none":
                return "obscured"
            case "obscured", "unknown":
                return "faded"
        return self.state

    def _without_fit(self, sketch: Sketch) -> "Alignment":
        state = self._state_without_fit(sketch)
        if state != "lost" and len((fresh := self._lasting(sketch.relief, self.placement)).landmarks) >= _PLENTY:
            if state == "faded":  # there is much to go by again, and none of it is known: it may have moved in the dark
                return replace(self, state="lost")
            return replace(self, state="found")._with(fresh, self.keyframes[0] if state == "new" else None)
        return replace(self, state=state)

    def _lasting(self, relief: Pixels, placement: Placement) -> Keyframe:
        """A keyframe with only those landmarks that the previous relief had too, unlike waves, flakes and noise."""
        fresh = Keyframe.of(relief, placement)
        fits = [] if self.previous is None else fresh.fits(self.previous.relief, self.placement)
        return fresh.keeping(fits[0].agreeing if fits else np.zeros(len(fresh.landmarks), bool))

    def _with(self, keyframe: Keyframe, in_place_of: Keyframe | None = None) -> "Alignment":
        first, *others = self.keyframes
        if in_place_of is first:
            return replace(self, keyframes=(keyframe, *others))
        others = [other for other in others if other is not in_place_of][2 - _MOST_KEYFRAMES :]
        return replace(self, keyframes=(first, *others, keyframe))


def _is_good(fits: list[Fit]) -> bool:
    return any(fit.share >= _GOOD_SHARE for fit in fits)
