"""Keeps a check on the view for as long as a source runs, and says what that means for the detector."""

from farwatch.edge.detector.detector import Detector
from farwatch.edge.frame import Frame
from farwatch.edge.view.check import SightCheck
from farwatch.edge.view.known import KnownView
from farwatch.edge.view.memory import Setup, ViewMemory
from farwatch.edge.view.state import CLEAR, FOG, LEARNING, NIGHT, STORM, TURNED, ViewState

_OFFER_EVERY_S = 30.0


class ViewMonitor:
    def __init__(self, memory: ViewMemory | None = None) -> None:
        self.turned = self.spoilt = self.adrift = self.interrupted = False
        """Of the latest frame: a new view was found; the detector must learn anew; its scores are worthless; and
        open events cannot be followed."""
        self._memory, self._offer_at = memory, 0.0
        self._watched: tuple[Setup, SightCheck] | None = None
        self._sight, self._is_learning_turn = LEARNING, False

    def look(self, frame: Frame, now: float, detector: Detector, revision: int) -> None:
        """Take each frame after the detector has. A new `revision` accepts it as the view."""
        setup = Setup(frame.width, frame.height, revision)
        if self._watched is None or self._watched[0] != setup:
            self._watched = setup, SightCheck(frame, now, self._memory.recall(setup) if self._memory else ())
            self._offer_at = now
        check = self._watched[1]
        before, self._sight = self._sight, check.update(frame, now, locked=detector.locked)
        self.turned, self.spoilt, self.adrift = self._sight == TURNED != before, check.spoilt, check.adrift
        self.interrupted = self.spoilt or (self.adrift and self._sight != CLEAR)
        self._is_learning_turn = self.turned or (self._is_learning_turn and detector.learning)
        if self.turned and self._memory:
            self._memory.forget()
            self._offer_at = now

    def sight(self, *, learning: bool, flooded: bool) -> ViewState:
        """With what the detector and the events have to add."""
        if learning and self._sight in (CLEAR, NIGHT, FOG, TURNED):
            return TURNED if self._is_learning_turn else LEARNING
        return STORM if flooded and self._sight == CLEAR else self._sight

    def view_to_remember(self, now: float) -> tuple[KnownView, Setup] | None:
        """Now and then."""
        if self._watched is None or now < self._offer_at or not self._watched[1].is_worth_remembering:
            return None
        self._offer_at = now + _OFFER_EVERY_S
        return self._watched[1].known, self._watched[0]
