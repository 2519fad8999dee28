"""The one owner of where the camera points. Privacy, zones, the site, the view's check and the stabiliser read it."""

import math
from dataclasses import replace

import numpy as np

from farwatch.edge.frame import Frame
from farwatch.edge.view.keyframe import Keyframe
from farwatch.edge.view.pose import GOOD_SHARE, JOLT_PX, PLENTY, SAME_PX, Fix, Grounds, Pose
from farwatch.edge.view.reduced import Placement, ReducedFrame, distance_px, edge_map_size, length_px, move_between

ON_BORDER = 0.005
"""Of the frame. A corner this near to its border lies on it."""

_PRIVACY_LOOK_S, _DRAWINGS_LOOK_S = 0.5, 2.0
_MOST_KEYFRAMES = 6
_STEADY_S, _LONG_REST_S = 3.0, 20.0
_LEAST_CREEP_PX = 0.25
_SLOWEST_PAN_PX_PER_S = 4.0  # cloud may be faster, but then it does not stop

_SETTLING_S, _SETTLING_FORGOTTEN_S, _MOST_WAIT_S = 10.0, 3600.0, 300.0
_LEAST_SETTLING_PX = 2  # of the frame
_SWAY_SHARE = 0.5  # of a shift. Learning anew in the middle of a wider swing would gain nothing.


class ViewTracker:
    """Belongs to the frame loop, and outlives any one source or config. Any thread may read `pose`."""

    def __init__(self, pose: Pose | None = None) -> None:
        self.pose = pose or Pose()
        self.rotation = 0
        """Of the source, in degrees clockwise."""
        self.holds_privacy = False
        """Whether a privacy zone is tied to the scene, which then may never be forgotten."""
        self.drawings: frozenset[str] = frozenset()
        """The keys of the other things that were drawn on the picture, and should follow the scene."""
        self._looks, self._looked_at = 0, -math.inf
        self._held_since = math.inf
        self._last_still, self._last_still_at = self.pose.placement, -math.inf
        self._shift, self._shift_since = (0, 0), math.inf
        self._settled_at, self._settling_s = -math.inf, _SETTLING_S

    @property
    def is_needed(self) -> bool:
        """Whether anything follows the scene. If not, it looks only when it is asked to."""
        return self.holds_privacy or bool(self.drawings)

    def follow(self, frame: Frame, now: float) -> None:
        """Take each frame, and look at as many as what is tied to the scene needs."""
        if self.pose.ties.keys() != self.drawings:
            self._tie_drawings()
        interval_s = _PRIVACY_LOOK_S if self.holds_privacy else _DRAWINGS_LOOK_S
        if self.is_needed and not 0 <= now - self._looked_at < interval_s:
            self.look(frame, now)

    def look(self, frame: Frame, now: float) -> None:
        """Find the scene in this frame."""
        if now == self._looked_at:
            return
        if now < self._looked_at:  # another source, with a clock of its own
            self._held_since, self._last_still_at = math.inf, -math.inf
        self._looks, self._looked_at = self._looks + 1, now
        reduced = ReducedFrame.of(frame, self.rotation)
        if self._is_fresh:
            pose = self.pose.after(reduced, self.pose.locate(reduced))
            keyframe = Keyframe.of(reduced.edge_map, pose.placement)
            self.pose = replace(pose, keyframes=(keyframe,), grounds="new", doubt_px=0)
            return
        fix = self.pose.locate(reduced, self._looks)
        pose = replace(self.pose.after(reduced, fix), keyframes=self._keyframes_after(reduced, fix))
        self.pose = self._with_rest(pose, fix, now)

    def has_settled(self, shift: tuple[int, int] | None, now: float, *, may_wait: bool) -> bool:
        """Take the detector's shift of each frame. Return true once, when it has held still as a new rest position.

        The detector must then learn anew, to watch the strip that has come into view. Slow cloud can pass for a mast
        that keeps settling, so each time doubles the wait for the next.
        """
        if shift is None:
            return False
        size = max(abs(shift[0]), abs(shift[1]))
        change = max(abs(shift[0] - self._shift[0]), abs(shift[1] - self._shift[1]))
        if size < _LEAST_SETTLING_PX or change > max(1, size * _SWAY_SHARE) or now < self._shift_since:
            self._shift, self._shift_since = shift, now
            return False
        if not 0 <= now - self._settled_at < _SETTLING_FORGOTTEN_S:
            self._settling_s = _SETTLING_S
        if now - self._shift_since < self._settling_s + (_MOST_WAIT_S if may_wait else 0):
            return False
        self._shift_since, self._settled_at, self._settling_s = now, now, 2 * self._settling_s
        return True

    def accept_view(self) -> None:
        """Take the next frame for the scene, unless privacy is tied to the old. Drawings stay where they now lie."""
        if not self.holds_privacy:
            rest = self._last_still = self.pose.rest
            self.pose = Pose(placement=rest, undrifted=rest, rest=rest, ties=self.pose.ties)
            self._held_since, self._looked_at = math.inf, -math.inf

    def distrust(self) -> None:
        """The picture may now be cropped or scaled, so only landmarks can vouch for a placement."""
        if self.pose.keyframes:
            grounds: Grounds = "lost" if self.pose.grounds == "lost" else "found"
            self.pose = replace(self.pose, grounds=grounds, shapes=None, lights=None, flash_looks=0, previous=None)

    def move_of(self, drawing: str, frame: Frame) -> Placement:
        """From where a thing was drawn to where it lies with the camera at rest, in fractions of the frame."""
        return self.move_in(frame, self.pose.ties.get(drawing, self.pose.rest), self.pose.rest)

    def move_in(self, frame: Frame, before: Placement, after: Placement) -> Placement:
        """The move between two placements, in fractions of the frame."""
        to_frame = to_fractions(frame, self.rotation)
        return np.eye(3) if before is after else move_between(to_frame @ before, to_frame @ after)

    @property
    def _is_fresh(self) -> bool:
        return not self.pose.keyframes and self.pose.grounds == "new"

    def _tie_drawings(self) -> None:
        """A new one stays as drawn until it is known where the scene rests: the camera may just have been aimed."""
        has_new = not self.drawings <= self.pose.ties.keys()
        if has_new and (self.pose.grounds == "lost" or self.drawings.isdisjoint(self.pose.ties)):
            self.accept_view()
        pose = self.pose
        can_tie = pose.grounds == "new" or (pose.is_steady and distance_px(pose.placement, pose.rest) < SAME_PX)
        ties = {key: pose.ties.get(key, pose.placement) for key in self.drawings if can_tie or key in pose.ties}
        if ties.keys() != pose.ties.keys():
            self.pose = replace(pose, ties=ties)

    def _keyframes_after(self, reduced: ReducedFrame, fix: Fix) -> tuple[Keyframe, ...]:
        """Landmarks that drift are dropped, and a new keyframe is kept when the light has changed."""
        keyframes = self.pose.keyframes[:1] if fix.overrules else self.pose.keyframes
        if fix.fits:
            best = fix.fits[0]
            used = best.keyframe if best.drifting is None else best.keyframe.keeping(~best.drifting)
            keyframes = _with(keyframes, used, in_place_of=best.keyframe)
            has_stronger_rival = any(not fit.is_unmoved and fit.count > best.count + 2 for fit in fix.fits)
            if best.share >= GOOD_SHARE or has_stronger_rival:
                return keyframes
        elif fix.grounds in ("lost", "faded") or fix.rivals:
            return keyframes
        is_first = self.pose.grounds == "new" and not fix.fits
        fresh = self._lasting(Keyframe.of(reduced.edge_map, fix.placement, 0 if is_first else fix.doubt_px))
        if len(fresh.landmarks) < PLENTY:
            return keyframes
        return _with(keyframes, fresh, in_place_of=keyframes[0] if is_first else None)

    def _lasting(self, fresh: Keyframe) -> Keyframe:
        """With only those landmarks that the previous frame had too, unlike waves, flakes and noise."""
        previous = self.pose.previous
        fits = fresh.fits(previous.edge_map, self.pose.placement) if previous else []
        return fresh.keeping(fits[0].agreeing if fits else np.zeros(len(fresh.landmarks), bool))

    def _with_rest(self, pose: Pose, fix: Fix, now: float) -> Pose:
        """When the scene stands still again, settle whose move it was."""
        is_first_view = bool(fix.fits) and fix.fits[0].keyframe.edge_map is pose.keyframes[0].edge_map
        if is_first_view and distance_px(pose.placement, pose.undrifted) < JOLT_PX:  # it swings about its place
            pose = replace(pose, jolts=np.eye(3), jolts_doubt_px=0)
        if not (fix.fits and fix.fits[0].is_unmoved):
            self._held_since = math.inf
            return replace(pose, is_steady=False)

        move = move_between(self._last_still, pose.placement)
        if length_px(move) > JOLT_PX:
            is_pan = length_px(move) > _SLOWEST_PAN_PX_PER_S * (now - self._last_still_at)
            own_move = move if is_pan or length_px(pose.jolts) > length_px(move) / 2 else pose.jolts
            pose = replace(pose, undrifted=own_move @ pose.undrifted, rest=own_move @ pose.rest)
        self._last_still, self._last_still_at, self._held_since = pose.placement, now, min(self._held_since, now)

        held_s, creep_px = now - self._held_since, distance_px(pose.placement, pose.rest)
        if held_s >= _LONG_REST_S and creep_px > _LEAST_CREEP_PX and (is_first_view or creep_px < JOLT_PX):
            pose = replace(pose, rest=pose.placement)
        return replace(pose, jolts=np.eye(3), jolts_doubt_px=0, is_steady=held_s >= _STEADY_S)


def to_fractions(frame: Frame, rotation: int) -> Placement:
    """From the pixels of a frame's edge map to fractions of the frame."""
    width, height = edge_map_size(frame, rotation)
    return np.asarray(turning(rotation) @ np.diag([1 / width, 1 / height, 1]))


def turning(degrees_clockwise: int) -> Placement:
    """Of fractions of a picture."""
    return np.linalg.matrix_power(np.array([[0, -1, 1], [1, 0, 0], [0, 0, 1.0]]), degrees_clockwise // 90 % 4)


def _with(keyframes: tuple[Keyframe, ...], keyframe: Keyframe, in_place_of: Keyframe | None) -> tuple[Keyframe, ...]:
    first, *others = keyframes
    if in_place_of is first:
        return keyframe, *others
    others = [other for other in others if other is not in_place_of]
    return first, *others[2 - _MOST_KEYFRAMES :], keyframe
