"""Whether the camera can see, judged once or twice a second against what it has seen before."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from farwatch.edge.frame import Frame
from farwatch.edge.view.clarity import ClarityCheck
from farwatch.edge.view.cover import Cover, find_cover
from farwatch.edge.view.known import KnownView, Match, closest, towards
from farwatch.edge.view.motion import STEP_S, Motion
from farwatch.edge.view.state import (
    CLEAR,
    FOG,
    FROZEN,
    LEARNING,
    MOVING,
    NIGHT,
    PARTLY_COVERED,
    TURNED,
    FreezeCheck,
    ViewState,
    judge_light,
)
from farwatch.edge.view.summary import LEAST_STRUCTURE, FrameSummary, agreement, deviation
from farwatch.edge.view.tracker import ViewTracker

_HOLD_S = 3.0  # a bird on the housing, or a lorry's lights, pass sooner
_CALM_STEP_S = 1.0
_RECENT_S, _USUAL_S, _FOGGY_USUAL_S = 30.0, 3600.0, 86400.0
_HIDDEN_S = 600.0  # for how long a small cover is remembered, in case it grows
_FIRST_CHECKS = 8  # are averaged, since the very first frame may have a lorry in it


class ViewCheck:
    """`state` is TURNED from the check that finds a new view until the next check."""

    def __init__(self, tracker: ViewTracker, frame: Frame, now: float, remembered: Sequence[KnownView] = ()) -> None:
        """`remembered` is the view from before a restart, in any number of lights. It serves until it is recognised."""
        self.state = self._settled = self._suspected = LEARNING if remembered else CLEAR
        self.spoilt = False
        """Whether the detector must learn anew from this frame on, since it has been shown something else."""
        self._suspected_at = self._checked_at = self._evenly_lit_at = now
        self._tracker, self._frames, self._freeze = tracker, 0, FreezeCheck(now)
        self._last = FrameSummary.at(frame)
        self.known, self._remembered = KnownView.of(self._last), remembered
        self._cover: Cover | None = None
        self._clarity = ClarityCheck(view.filled_from(self.known) for view in remembered)
        self._checks = _FIRST_CHECKS if remembered else 1
        self._motion = Motion(tracker, frame, self._last, now, young=not remembered)
        if remembered:
            self._motion.jolted_at = now  # it may have been turned while it was off

    @property
    def adrift(self) -> bool:
        """Whether the camera's own motion has made the latest frame's scores worthless."""
        return self._motion.adrift and not (self._settled.is_obstructed and self._motion.at_rest)

    @property
    def is_worth_remembering(self) -> bool:
        """Whether `known` is well learned, and what the camera sees now. Cloud or water will look different later."""
        if self._checks < _FIRST_CHECKS or self._remembered or self.state != self._suspected or self._motion.displaced:
            return False
        return self.state == NIGHT or (self.state == CLEAR and self.known.has_ground)

    def update(self, frame: Frame, now: float, shift: tuple[int, int] | None = None) -> ViewState:
        """`shift` is the detector's, if it has found one in this frame."""
        self._frames, self.spoilt = self._frames + 1, False
        is_due = now - self._checked_at >= (_CALM_STEP_S if self._is_calm(now, shift) else STEP_S)
        if self._motion.wants_look(now, locked=shift is not None) or is_due:
            summary = FrameSummary.at(frame)
            if self._settled == LEARNING:  # chosen each time, since a camera's first frames are badly exposed
                self.known = closest(self._remembered, summary)
            hidden = self._settled.is_obstructed
            match = self._motion.look(frame, summary, self.known, now, shift or (0, 0), hidden=hidden)
            self.spoilt = self._motion.has_come_back
            if is_due:
                self._check(frame, summary, match, now)
            self.state = self._with_motion(now)
        return self.state

    def _is_calm(self, now: float, shift: tuple[int, int] | None) -> bool:
        """While the detector finds its tiles in place in every frame, a well-known view needs fewer checks."""
        is_clear = self.state == self._suspected == CLEAR
        return shift == (0, 0) and is_clear and self._checks >= _FIRST_CHECKS and self._motion.is_firm(now)

    def _check(self, frame: Frame, summary: FrameSummary, match: Match, now: float) -> None:
        # However long the gap, one frame must not replace what is known of the view.
        elapsed, self._checked_at = min(now - self._checked_at, _RECENT_S / 5), now
        cover = find_cover(match, self.known, self._last, self._cover, recalled=bool(self._remembered))
        verdict, before = self._judge(frame, summary, cover, now), self._settled
        is_recognised = bool(self._remembered) and verdict == CLEAR and not self._motion.displaced
        self._settle(verdict, now, at_once=verdict == FROZEN or (is_recognised and before == LEARNING))
        if self._settled == TURNED or (is_recognised and self._settled == CLEAR):
            self._adopt(frame, summary, now)
        elif verdict in (CLEAR, NIGHT, FOG, PARTLY_COVERED) and (self._motion.is_swinging(now) or not self.adrift):
            self._learn(summary, match, cover, verdict, elapsed)
        is_uncovered = before.is_obstructed and before not in (FROZEN, self._settled) and self._settled.state != "blind"
        self.spoilt |= self._settled == TURNED or is_uncovered
        self._last, self._cover = summary, cover

    def _judge(self, frame: Frame, summary: FrameSummary, cover: Cover, now: float) -> ViewState:
        verdict = judge_light(frame, summary, self.known, cover.share, self._settled)
        if verdict is None and self._motion.displaced:
            verdict = TURNED if self._motion.at_rest else CLEAR
        verdict = verdict or self._clarity.judge(summary, self.known, now)
        frozen = self._freeze.is_frozen(summary, self._last, now, self._frames)
        return (
            FROZEN if frozen and verdict.state != "blind" and deviation(summary.layout) >= LEAST_STRUCTURE else verdict
        )

    def _settle(self, verdict: ViewState, now: float, *, at_once: bool) -> None:
        if self._settled == TURNED:
            self._settled = self._suspected = CLEAR
        # A lens is obstructed all the same while the reason wavers.
        if verdict != self._suspected and not (verdict.is_obstructed and self._suspected.is_obstructed):
            self._suspected_at = now
        self._suspected = verdict
        if at_once or now - self._suspected_at >= _HOLD_S:
            self._settled = verdict

    def _with_motion(self, now: float) -> ViewState:
        unsteady = self._motion.trouble(now, self.state)
        if unsteady is None or self._settled == TURNED or self._settled.is_obstructed:
            return self._settled
        # A cover, and a view from before a restart, look like the start of a pan.
        is_early = unsteady == MOVING != self.state and (self._suspected.is_obstructed or self._settled == LEARNING)
        return self._settled if is_early else unsteady

    def _adopt(self, frame: Frame, summary: FrameSummary, now: float) -> None:
        """The camera has been at rest, so what stands still is known at once: a patrol may soon move on."""
        solidity = agreement(summary.marks, self._last.marks)
        self.known = replace(KnownView.of(summary), solidity=solidity, familiarity=self.known.familiarity)
        self._checks, self._remembered = 1, ()
        self._motion = Motion(self._tracker, frame, summary, now, young=False)
        if self._settled == TURNED:
            self._clarity = ClarityCheck()
            if self._tracker.pose.grounds == "lost":
                self._tracker.accept_view()

    def _learn(self, summary: FrameSummary, match: Match, cover: Cover, verdict: ViewState, elapsed: float) -> None:
        """The layout follows the shadows, and clarity follows far more slowly."""
        known = self.known
        self._checks += verdict != PARTLY_COVERED
        least_rate = 1 / self._checks if self._checks <= _FIRST_CHECKS and verdict == CLEAR else 0
        hidden_rate = 0 if verdict == PARTLY_COVERED else elapsed / _HIDDEN_S
        rates = np.where(cover.hidden, hidden_rate, elapsed / _RECENT_S).clip(least_rate).astype(np.float32)
        known.layout = towards(known.layout, summary.layout, rates)
        known.marks = towards(known.marks, match.marks, rates)
        known.solidity = towards(known.solidity, match.agreement, 1 / (self._checks - 1) if least_rate else rates)
        if not cover.relit:
            self._evenly_lit_at = self._checked_at
        elif self._checked_at - self._evenly_lit_at >= _HOLD_S:  # half learned, a new light would pass for a cover
            rates = np.where(cover.hidden, rates, 1)
        known.light = towards(known.light, match.light, rates)
        known.texture = towards(known.texture, match.texture, rates)
        if verdict in (CLEAR, FOG):
            usual_s = _USUAL_S if verdict == CLEAR else _FOGGY_USUAL_S
            known.learn_clarity(summary, self._last, max(least_rate, elapsed / usual_s))
        if verdict == CLEAR and self._checks >= _FIRST_CHECKS:
            self._clarity.note(known, self._checked_at)
