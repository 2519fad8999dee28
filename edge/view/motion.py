"""Whether the camera itself moves: a pan, a knock, or more shake than the detector takes out."""

import math
from collections import deque

from farwatch.edge.view.known import KnownView, Match
from farwatch.edge.view.state import MOVING, SHAKING, ViewState
from farwatch.edge.view.summary import FrameSummary, Plane, landmarks, likeness, quantile, roll, slide

STEP_S = 0.5

# Shares of the width. The first two are for one step, and the third for steps in one direction.
_CREEP, _JOLT, _CRAWL, _TURN = 0.004, 0.01, 0.015, 0.02
_WIDEST_SWING = 0.043  # from end to end, of shake that counts as compensated

_JOLT_S, _SHAKE_S, _SHARE_S = 10.0, 8.0, 3.0
_YOUNG_S = 2.5  # until then, drifting cloud may pass for solid
_FAMILIAR = 0.45  # open water never looks like itself, so nothing can be told from it
_FIRM_LOCK_FRAMES = 8
_SPOILING_FRAMES = 3  # after so many in a row out of register, what the detector has learned is of no use


class Motion:
    """Drifting cloud is told from a pan because it was never solid, and neither starts with a jolt nor stops."""

    def __init__(self, summary: FrameSummary, now: float, aspect: float, *, young: bool) -> None:
        """`aspect` is height over width. `young` says that nothing is known yet of what stands still."""
        self.at_rest, self.jolted_at = True, -math.inf
        self.displaced = False
        """Whether the camera points somewhere else than at the known view."""
        self.has_come_back = False
        """Whether the latest look ended a long spell adrift."""
        self._aspect, self._grown_at, self._steps = aspect, now + _YOUNG_S * young, 0 if young else 4
        self._before, self._before_at, self._was_in_place, self._was_locked = summary, now, False, False
        self._locked_frames, self._wary_until = 0, now
        self._adrift_frames, self._adrift_share, self._looked_at = 0, 0.0, now
        self._leg, self._rolled = 0j, 0.0
        self._swings, self._wild_swings = deque[float](maxlen=2), deque[float](maxlen=3)

    @property
    def adrift(self) -> bool:
        """Whether the latest frame is out of register with what the detector has learned."""
        return self._adrift_frames > 0

    def is_swinging(self, now: float) -> bool:
        """To and fro, whether or not that is compensated."""
        return sum(now - at < _SHAKE_S for at in self._swings) >= 2

    def trouble(self, now: float, reported: ViewState) -> ViewState | None:
        """It takes less to go on with what is `reported` than to begin."""
        swings = sum(now - at < _SHAKE_S for at in self._wild_swings)
        if swings >= (1 if reported.reason == SHAKING.reason else 3):
            trouble = SHAKING
        elif self._adrift_share > (0.1 if reported.reason == MOVING.reason else 0.3):
            trouble = MOVING
        else:
            return None
        is_blind = self._adrift_share > (0.6 if reported.state == "blind" else 0.9)
        return trouble._replace(state="blind") if is_blind else trouble

    def wants_look(self, now: float, *, locked: bool) -> bool:
        """Take each frame's lock. An event can start within a step, so a camera that may be moving cannot wait."""
        if self.adrift or (self._locked_frames >= _FIRM_LOCK_FRAMES and not locked):
            self._wary_until = now + 2 * STEP_S
        self._locked_frames = self._locked_frames + 1 if locked else 0
        return self.adrift or (not locked and now < self._wary_until)

    def look(self, summary: FrameSummary, known: KnownView, now: float) -> Match:
        """Return how the frame matches the known view, once any slide is undone."""
        match, locked = known.match(summary), self._locked_frames > 0
        in_place, planted = match.holds, now >= self._grown_at and known.has_ground
        step = 0j if in_place and self._was_in_place else slide(summary.marks, self._before.marks)
        is_creeping = self._length(step) > _CREEP and self._length(self._leg_after(step or 0j)) > _CRAWL
        is_sliding = self._length(step) > _JOLT or (planted and is_creeping)
        self.at_rest = not (_differ(summary.layout, self._before.layout, known) if step is None else is_sliding)
        if not self.at_rest:
            self.jolted_at = now

        offset = None if in_place else slide(summary.marks, known.marks)
        if offset and (planted or self.is_swinging(now)):
            match = known.match(summary, offset)
        self.displaced = not in_place and now - self.jolted_at < _JOLT_S and self._is_off(summary, known, match, offset)
        compensated = locked and match.holds and self._length(offset) < 2 * _WIDEST_SWING
        is_garbled = step is None and not self.at_rest and summary.details.min() > 2 * known.details.mean()  # as static
        is_off = is_sliding or (self.displaced and not is_garbled)
        self._note_drift(now, adrift=planted and is_off and not (in_place or compensated))

        if now - self._before_at >= STEP_S:
            rolled = roll(summary.marks, known.marks, self._aspect) if planted and not (in_place or offset) else 0.0
            step = step or 0.5j * (rolled - self._rolled) / self._aspect  # of the right edge
            self._rolled = rolled
            self._note_swing(step, now, compensated=locked and self._was_locked)
            self._before, self._before_at, self._was_in_place, self._was_locked = summary, now, in_place, locked
            self._grow_familiar(summary.layout, known)
        return match

    def _length(self, slid: complex | None) -> float:
        return max(abs(slid.real), abs(slid.imag) * self._aspect) if slid else 0.0

    def _is_off(self, summary: FrameSummary, known: KnownView, match: Match, offset: complex | None) -> bool:
        is_blurred = quantile(summary.details, 0.9) <= 0.4 * quantile(known.details, 0.9)
        if known.familiarity <= _FAMILIAR or is_blurred:
            return False
        return self._length(offset) > _TURN or (not match.holds and _differ(summary.layout, known.layout, known))

    def _note_drift(self, now: float, *, adrift: bool) -> None:
        self.has_come_back = self._adrift_frames >= _SPOILING_FRAMES and not adrift
        self._adrift_frames = self._adrift_frames + 1 if adrift else 0
        self._adrift_share += min((now - self._looked_at) / _SHARE_S, 0.5) * (adrift - self._adrift_share)
        self._looked_at = now

    def _leg_after(self, step: complex) -> complex:
        """The way that the view has come along each axis since it last turned back on that axis."""
        axes = (self._leg.real, step.real), (self._leg.imag, step.imag)
        return complex(*(more + leg * (leg * more >= 0) for leg, more in axes))

    def _note_swing(self, step: complex, now: float, *, compensated: bool) -> None:
        if self._length(step) <= _CREEP:
            return
        leg = self._leg_after(step)
        ended, self._leg = self._length(self._leg + step - leg), leg
        if ended > _JOLT:
            self._swings.append(now)
            if ended > _WIDEST_SWING or not compensated:
                self._wild_swings.append(now)

    def _grow_familiar(self, layout: Plane, known: KnownView) -> None:
        """This is costly, and changes slowly."""
        self._steps += 1
        if not self.displaced and (self._steps <= 8 or self._steps % 4 == 0):
            rate = 1 / min(self._steps, 15)
            known.familiarity += rate * (likeness(landmarks(layout), landmarks(known.layout)) - known.familiarity)


def _differ(layout: Plane, other: Plane, known: KnownView) -> bool:
    return known.familiarity > _FAMILIAR and likeness(landmarks(layout), landmarks(other)) < 0.45 * known.familiarity
