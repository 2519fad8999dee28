"""What the camera's own motion means for the watch: a pan, a knock, or more shake than the detector takes out.

It measures nothing itself. The detector says how far a frame has shaken, and the `ViewTracker` is asked about the rest.
"""

import math
from collections import deque

import numpy as np

from farwatch.edge.frame import Frame
from farwatch.edge.view.known import KnownView, Match
from farwatch.edge.view.reduced import Placement, Points, likely_moves, placed, slide
from farwatch.edge.view.state import MOVING, SHAKING, ViewState
from farwatch.edge.view.summary import FrameSummary, Plane, correlation, evened, likeness, quantile
from farwatch.edge.view.tracker import ViewTracker

STEP_S = 0.5

# Shares of the width
_LEAST_STEP, _JOLT = 0.004, 0.01
_CRAWL = 0.015  # of steps in one direction
_TURN = 0.02
_FAR = 0.11  # slid back further, what has left the view would pass for a cover
_WIDEST_SWING = 0.043  # from end to end, of shake that counts as compensated

_JOLT_S, _SHAKE_S, _REST_S = 10.0, 8.0, 3.0
_YOUNG_S = 2.5  # until then, drifting cloud may pass for solid
_HOME_EVERY_S, _PROBE_S = 60.0, 3.0
_FIRM_LOCK_FRAMES = 8
_SPOILING_FRAMES = 3  # after so many in a row out of register, what the detector has learned is of no use

# The share of recent frames that were out of register: to begin a state, and to go on with it
_SHARE_S = 3.0
_MOVING_SHARE, _STILL_MOVING_SHARE = 0.3, 0.1
_BLIND_SHARE, _STILL_BLIND_SHARE = 0.9, 0.6
_SHAKING_SWINGS = 3

_FAMILIAR = 0.45  # open water never looks like itself, so nothing can be told from it
_VERY_FAMILIAR = 0.9
_UNLIKE_SHARE = 0.45  # of the usual likeness
_UNMOVED_LIKENESS = 0.7  # to the step before
_RESTING_LIKENESS = 0.45  # the same after a turn, when few landmarks are left and heat shimmer moves them
_LEAST_STORED_LIKENESS = 0.4
_BLURRED_DETAIL = 0.4
_FAMILIARITY_STEPS, _FIRST_STEPS, _FAMILIARITY_EVERY_STEPS = 15, 8, 4

_CENTRE, _RIGHT_EDGE = np.array([(0.5, 0.5)]), np.array([(1.0, 0.5)])  # the edge shows a roll as well
_IN_PLACE = np.eye(3)


class Motion:
    """Drifting cloud is told from a pan because it was never solid, and neither starts with a jolt nor stops.

    A *move* is from where the known view has the scene to where a frame has it, in fractions of the frame.
    """

    def __init__(self, tracker: ViewTracker, frame: Frame, summary: FrameSummary, now: float, *, young: bool) -> None:
        """`young` says that nothing is known yet of what stands still."""
        self.at_rest, self.jolted_at = True, -math.inf
        self.displaced = False
        """Whether the camera points somewhere else than at the known view."""
        self.has_come_back = False
        """Whether the latest look ended a long spell adrift."""
        self._tracker, self._in_widths = tracker, np.array([1, frame.height / frame.width])
        self._home = tracker.pose.rest if tracker.is_needed else None
        """Where the tracker had the scene when the known view was last in place, which may be before a restart."""
        self._home_at = self._slid_at = -math.inf
        self._grown_at, self._steps = (now + _YOUNG_S, 0) if young else (now, _FIRST_STEPS // 2)
        self._before, self._before_at, self._was_locked = summary, now, False
        self._move_before: Placement | None = None
        self._shaken_before: Placement | None = None
        """The detector's shift at the step before, if it has been locked ever since."""
        self._locked_frames, self._wary_until = 0, now
        self._adrift_frames, self._adrift_share, self._looked_at = 0, 0.0, now
        self._leg = np.zeros(2)
        self._swings, self._wild_swings = deque[float](maxlen=2), deque[float](maxlen=_SHAKING_SWINGS)

    @property
    def adrift(self) -> bool:
        """Whether the latest frame is out of register with what the detector has learned."""
        return self._adrift_frames > 0

    def is_swinging(self, now: float) -> bool:
        """To and fro, whether or not that is compensated."""
        return sum(now - at < _SHAKE_S for at in self._swings) >= 2

    def is_firm(self, now: float) -> bool:
        """Whether the detector has held its lock for a while, and the camera has long been at rest."""
        return self._locked_frames >= _FIRM_LOCK_FRAMES and now - self.jolted_at >= _JOLT_S

    def trouble(self, now: float, reported: ViewState) -> ViewState | None:
        """It takes less to go on with what is `reported` than to begin."""
        swings = sum(now - at < _SHAKE_S for at in self._wild_swings)
        if swings >= (1 if reported.reason == SHAKING.reason else _SHAKING_SWINGS):
            trouble = SHAKING
        elif self._adrift_share > (_STILL_MOVING_SHARE if reported.reason == MOVING.reason else _MOVING_SHARE):
            trouble = MOVING
        else:
            return None
        is_blind = self._adrift_share > (_STILL_BLIND_SHARE if reported.state == "blind" else _BLIND_SHARE)
        return trouble._replace(state="blind") if is_blind else trouble

    def wants_look(self, now: float, *, locked: bool) -> bool:
        """Take each frame's lock. An event can start within a step, so a camera that may be moving cannot wait."""
        if self.adrift or (self._locked_frames >= _FIRM_LOCK_FRAMES and not locked):
            self._wary_until = now + 2 * STEP_S
        self._locked_frames = self._locked_frames + 1 if locked else 0
        self._shaken_before = self._shaken_before if locked else None
        return self.adrift or (not locked and now < self._wary_until)

    def look(
        self, frame: Frame, summary: FrameSummary, known: KnownView, now: float, shift: tuple[int, int], *, hidden: bool
    ) -> Match:
        """Return how the frame matches the known view, once any slide is undone.

        `shift` is the detector's. `hidden` says that the lens is obstructed, so that a search would be in vain.
        """
        match, locked = known.match(summary), self._locked_frames > 0
        in_place, planted = match.holds, now >= self._grown_at and known.has_ground
        shaken = slide(shift[1] / frame.width, shift[0] / frame.height)
        move: Placement | None = None
        if in_place:
            move = _IN_PLACE
            self._note_home(frame, now)
        elif locked and any(shift):
            move = shaken if not planted or known.match(summary, _offset(shaken)).holds else None
        elif hidden and self._move_before is not None:  # it may have been knocked as it was covered
            move = self._move_before if known.match(summary, _offset(self._move_before)).holds else None
        if move is None and not hidden and (planted or self._probes(frame, summary, now)):
            move = _move_from(known, summary) if self._home is None else self._tracked_move(self._home, frame, now)
        is_near = move is not None and move is not _IN_PLACE and _length(_offset(move) * self._in_widths) < _FAR
        if move is not None and is_near and (planted or self.is_swinging(now)):
            match = max(match, known.match(summary, _offset(move)), key=lambda one: one.agreement.mean())

        has_shifts = move is shaken and self._shaken_before is not None
        step = self._step(self._shaken_before if has_shifts else self._move_before, move, summary)
        is_sliding = step is not None and self._is_sliding(step, planted=planted)
        if is_sliding:
            self._slid_at = now
        is_measured = planted and step is not None  # with nothing solid in view, a slide may be the cloud's
        self.at_rest = not (is_sliding if is_measured else _differ(summary.layout, self._before.layout, known))
        if not self.at_rest:
            self.jolted_at = now
        distance = 0.0 if move is None or not planted else _length(_offset(move) * self._in_widths)
        is_recent = now - self.jolted_at < _JOLT_S
        self.displaced = not in_place and is_recent and _is_elsewhere(summary, known, match, distance)
        compensated = locked and match.holds and distance < 2 * _WIDEST_SWING
        is_static = step is None and not self.at_rest and summary.details.min() > 2 * known.details.mean()
        is_off = is_sliding or (self.displaced and not is_static)
        self._note_drift(now, adrift=planted and is_off and not (in_place or compensated))

        has_rested = now - self.jolted_at >= _REST_S and not (self.displaced or self.is_swinging(now))
        if move is not None and not in_place and match.holds and has_rested:  # too small a move to be a turn
            known.slide(_offset(move))
            move, match = _IN_PLACE, known.match(summary)
            self._move_before, self._leg, self._home_at = move, np.zeros(2), -math.inf
            self._note_home(frame, now)
        if now - self._before_at >= STEP_S:
            if step is not None:
                self._note_swing(step, now, compensated=locked and self._was_locked)
            self._before, self._before_at, self._move_before, self._was_locked = summary, now, move, locked
            self._shaken_before = shaken if locked else None
            self._grow_familiar(summary.layout, known)
        return match

    def _note_home(self, frame: Frame, now: float) -> None:
        """A tracker that nothing else needs is shown the view now and then, to have something to measure from."""
        tracker = self._tracker
        if now - self._home_at >= _HOME_EVERY_S:
            self._home_at = now
            if not tracker.is_needed:
                tracker.accept_view()
            tracker.look(frame, now)
        elif not tracker.is_needed:
            return
        self._home = tracker.pose.placement

    def _probes(self, frame: Frame, summary: FrameSummary, now: float) -> bool:
        """A view in which nothing is solid may be water, or a gale. Now and then, and while it swings, ask which."""
        probe_s = _PROBE_S if self._slid_at >= self._home_at else 2 * STEP_S
        if now - self._home_at < probe_s or any(now - at < _PROBE_S for at in self._swings):
            return True
        if now - self._home_at < _HOME_EVERY_S or correlation(summary.layout, self._before.layout) > _UNMOVED_LIKENESS:
            return False
        self._note_home(frame, now)
        return True

    def _tracked_move(self, home: Placement, frame: Frame, now: float) -> Placement | None:
        tracker = self._tracker
        tracker.look(frame, now)
        is_known = tracker.pose.grounds in ("found", "obscured")
        return tracker.move_in(frame, home, tracker.pose.placement) if is_known else None

    def _step(self, before: Placement | None, move: Placement | None, summary: FrameSummary) -> Points | None:
        """Right and down, in shares of the width."""
        if move is None or before is None:
            return None
        # A view that creeps stays in place for a while, and then shows all of its way at once.
        least_likeness = _RESTING_LIKENESS if self.displaced else _UNMOVED_LIKENESS
        if move is before or correlation(summary.marks, self._before.marks) > least_likeness:
            return np.zeros(2)
        return np.asarray((placed(_RIGHT_EDGE, move) - placed(_RIGHT_EDGE, before))[0] * self._in_widths)

    def _is_sliding(self, step: Points, *, planted: bool) -> bool:
        length = _length(step)
        return length > _JOLT or (planted and length > _LEAST_STEP and _length(self._leg_after(step)) > _CRAWL)

    def _note_drift(self, now: float, *, adrift: bool) -> None:
        self.has_come_back = self._adrift_frames >= _SPOILING_FRAMES and not adrift
        self._adrift_frames = self._adrift_frames + 1 if adrift else 0
        self._adrift_share += min((now - self._looked_at) / _SHARE_S, 0.5) * (adrift - self._adrift_share)
        self._looked_at = now

    def _leg_after(self, step: Points) -> Points:
        """The way that the view has come along each axis since it last turned back on that axis."""
        return np.where(self._leg * step >= 0, self._leg + step, step)

    def _note_swing(self, step: Points, now: float, *, compensated: bool) -> None:
        if _length(step) <= _LEAST_STEP:
            return
        leg = self._leg_after(step)
        ended, self._leg = _length(self._leg + step - leg), leg
        if ended > _JOLT:
            self._swings.append(now)
            if ended > _WIDEST_SWING or not compensated:
                self._wild_swings.append(now)

    def _grow_familiar(self, layout: Plane, known: KnownView) -> None:
        """This is costly, and changes slowly."""
        self._steps += 1
        if not self.displaced and (self._steps <= _FIRST_STEPS or self._steps % _FAMILIARITY_EVERY_STEPS == 0):
            rate = 1 / min(self._steps, _FAMILIARITY_STEPS)
            alike = likeness(evened(layout), evened(known.layout), enough=_VERY_FAMILIAR)
            known.familiarity += rate * (alike - known.familiarity)


def _move_from(known: KnownView, summary: FrameSummary) -> Placement | None:
    """After a restart with nothing tied to the scene, the stored view is all that there is to measure from."""
    size = np.diag([*known.marks.shape[::-1], 1])
    moves = likely_moves(2 * known.marks, 2 * summary.marks, _LEAST_STORED_LIKENESS)  # as deep as broad shapes
    return np.asarray(np.linalg.inv(size) @ moves[0] @ size) if moves else None


def _offset(move: Placement) -> Points:
    """Of the centre, in shares of the width and of the height."""
    return np.asarray((placed(_CENTRE, move) - _CENTRE)[0])


def _length(way: Points) -> float:
    return float(np.abs(way).max())


def _is_elsewhere(summary: FrameSummary, known: KnownView, match: Match, distance: float) -> bool:
    is_blurred = quantile(summary.details, 0.9) <= _BLURRED_DETAIL * quantile(known.details, 0.9)
    if known.familiarity <= _FAMILIAR or is_blurred:
        return False
    return distance > _TURN or (not match.holds and _differ(summary.layout, known.layout, known))


def _differ(layout: Plane, other: Plane, known: KnownView) -> bool:
    if known.familiarity <= _FAMILIAR:
        return False
    least = _UNLIKE_SHARE * known.familiarity
    return likeness(evened(layout), evened(other), enough=least) < least
