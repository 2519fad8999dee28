"""Keeps a check on the view for as long as a source runs, and says what that means for the detector."""

from farwatch.edge.detector.detector import Detector
from farwatch.edge.frame import Frame
from farwatch.edge.view.check import ViewCheck
from farwatch.edge.view.known import KnownView
from farwatch.edge.view.memory import Setup, ViewMemory
from farwatch.edge.view.state import CLEAR, FOG, LEARNING, NIGHT, STORM, TURNED, ViewState
from farwatch.edge.view.tracker import ViewTracker

_OFFER_EVERY_S = 30.0


class ViewMonitor:
    def __init__(self, tracker: ViewTracker, memory: ViewMemory | None = None) -> None:
        self.turned = False
        """Whether the latest frame was found to show a new view."""
        self.spoilt = False
        """Whether the detector must learn anew from it."""
        self.adrift = False
        """Whether its scores are worthless."""
        self.interrupted = False
        """Whether open events cannot be followed into it."""
        self._tracker, self._memory, self._offer_at = tracker, memory, 0.0
        self._watched: tuple[Setup, ViewCheck] | None = None
        self._state, self._is_learning_turn = LEARNING, False

    def look(self, frame: Frame, now: float, detector: Detector, revision: int, *, is_following: bool) -> None:
        """Take each frame after the detector has. A new `revision` accepts it as the view.

        `is_following` says that a target is in sight, which a detector that learned anew would lose.
        """
        setup = Setup(frame.width, frame.height, revision)
        if self._watched is None or self._watched[0] != setup:
            remembered = self._memory.recall(setup) if self._memory else ()
            self._watched, self._offer_at = (setup, ViewCheck(self._tracker, frame, now, remembered)), now
        check, shift = self._watched[1], detector.shift if detector.locked else None
        before, self._state = self._state, check.update(frame, now, shift)
        self.turned, self.adrift = self._state == TURNED and before != TURNED, check.adrift
        self.spoilt = check.spoilt or self._tracker.has_settled(shift, now, may_wait=is_following)
        self.interrupted = self.spoilt or (self.adrift and self._state != CLEAR)
        self._is_learning_turn = self.turned or (self._is_learning_turn and detector.learning)
        if self.turned and self._memory:
            self._memory.forget()
            self._offer_at = now

    def state(self, *, learning: bool, flooded: bool) -> ViewState:
        """With what the detector and the events have to add."""
        if learning and self._state in (CLEAR, NIGHT, FOG, TURNED):
            return TURNED if self._is_learning_turn else LEARNING
        return STORM if flooded and self._state == CLEAR else self._state

    def view_to_remember(self, now: float) -> tuple[KnownView, Setup] | None:
        """Now and then."""
        if self._watched is None or now < self._offer_at or not self._watched[1].is_worth_remembering:
            return None
        self._offer_at = now + _OFFER_EVERY_S
        return self._watched[1].known, self._watched[0]
