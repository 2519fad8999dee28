"""What a new config or version must show, and when a trial that proved nothing is repeated. Nothing here is stored."""

import time
from typing import Literal, NamedTuple

from farwatch.edge.protocol.health import State
from farwatch.edge.system.threads import Backoff

MOST_PREPARING_S = 900.0  # another profile's kernels take minutes to compile on a Pi
MOST_LEARNING_S = 1800.0
AWAITS_SIGNAL = "the camera had no signal before the change either, so the trial ends when it has one"

_FRAMES_WANTED = 3
_STEADY_S = 4.0  # of the stream: darkness or a covered lens takes 3 s to show
_LONGEST_PAUSE_S = 3600.0

ProbationPhase = Literal["waiting", "preparing", "running", "comparing"]
ProbationVerdict = Literal["start", "pass", "fail", "pause"]


class WatchStatus(NamedTuple):
    frames: int = 0
    """How many this process has scored."""
    stream_s: float = 0
    """By the frames' own clock, since the source was opened."""
    state: State = "learning"
    reason: str | None = None
    flooded: bool = False
    """Night and fog would hide that in `state`."""

    @property
    def is_known(self) -> bool:
        return self.state == "no_signal" or (self.state not in ("learning", "asleep") and self.stream_s >= _STEADY_S)

    @property
    def has_poor_view(self) -> bool:
        return self.state == "degraded" and self.reason != "storm"

    def loss_since(self, before: "WatchStatus") -> str | None:
        """How the camera sees worse than before, if it does."""
        if before.state in ("blind", "no_signal", "asleep"):  # an upgrade may wake it in the dark
            return None
        if self.state == "blind":
            return f"blind ({self.reason})"
        if self.flooded and not before.flooded:
            return "flooded with events"
        was_clear = before.is_known and not before.has_poor_view
        return f"degraded ({self.reason})" if self.has_poor_view and was_clear else None


class Vitals(NamedTuple):
    status: WatchStatus
    reaches_broker: bool = False
    """Whether the broker has accepted the latest report, and the subscription for the next config."""
    hears_broker: bool = False
    """Whether a message has come the other way too. An ACL may accept a subscription and then deliver nothing."""
    broker_fault: str | None = None


class Terms(NamedTuple):
    """What differs from one trial to another."""

    needs_link: bool = True
    new_link: bool = True
    """Whether the change could have broken the way to the broker."""
    may_await_signal: bool = False
    """Whether going back could not help a camera that already had no signal."""


class Probation:
    """waiting → preparing → running. If the broker is lost there, comparing asks whether the old config has it."""

    def __init__(self, limit_s: float, reason: str | None = None, before: WatchStatus | None = None) -> None:
        """With a reason, the first try waits for the broker, so that a newer config can take its place."""
        self.reason = reason
        """Why the last try did not pass, or why this one is held up."""
        self._limit_s, self._before, self._terms = limit_s, before or WatchStatus(), Terms()
        self._pauses = Backoff(4 * limit_s, max(4 * limit_s, _LONGEST_PAUSE_S))
        self._first_frame, self._learning_s = 0, 0.0
        self._good_since: WatchStatus | None = None
        self._judged_at = self._deadline = 0.0
        self._enter("waiting", limit_s if reason else 0)

    def run(self, terms: Terms, frames: int) -> None:
        """The change is now in force, after this many frames without it."""
        self._terms, self._first_frame, self.reason = terms, frames, None
        self._learning_s, self._good_since = 0.0, None
        self._enter("running", self._limit_s)

    def judge(self, vitals: Vitals) -> ProbationVerdict | None:
        now = time.monotonic()
        if self.phase == "running":
            return self._judge_run(vitals, now)
        self._before, is_over = vitals.status, now >= self._deadline
        match self.phase:
            case "waiting" if is_over or vitals.reaches_broker:
                if vitals.status.is_known or now >= self._deadline + self._limit_s:  # there must be a "before"
                    self._enter("preparing", MOST_PREPARING_S)
                    return "start"
            case "preparing" if is_over:
                self.reason = f"it was not ready to start after {MOST_PREPARING_S:.0f} s"
                return "fail"
            case "comparing" if vitals.reaches_broker:
                return "fail"
            case "comparing" if is_over:
                return self._defer()
        return None

    def _judge_run(self, vitals: Vitals, now: float) -> ProbationVerdict | None:
        status, terms = vitals.status, self._terms
        linked = not terms.needs_link or (vitals.reaches_broker and (vitals.hears_broker or not terms.new_link))
        elapsed_s, self._judged_at = now - self._judged_at, now
        if status.state == "learning" and status.frames > self._first_frame:
            self._learning_s += elapsed_s
            self._deadline += elapsed_s
        lack = self._lack(status)
        self._good_since = None if lack else self._good_since or status
        if linked and self._good_since and _has_held(self._good_since, status):
            return "pass"
        if self._learning_s > MOST_LEARNING_S:
            self.reason = f"it had not learned the scene after {MOST_LEARNING_S:.0f} s"
            return "fail"
        is_settling = linked and not lack and now < self._deadline + MOST_LEARNING_S
        if now < self._deadline or is_settling:
            return None
        may_wait = terms.may_await_signal and status.state == self._before.state == "no_signal"
        if may_wait and linked:
            self.reason = AWAITS_SIGNAL
            self._enter("running", self._limit_s)
            return None
        if not may_wait and (lack or linked):
            self.reason = lack or "its frames stopped"
            return "fail"
        cause = vitals.broker_fault or "it does not answer, or its ACL does not let the device read its own topics"
        self.reason = f"the broker was not reached within {self._limit_s:g} s: {cause}"
        if not terms.new_link:
            return self._defer()
        self._enter("comparing", self._limit_s)
        return "pause"

    def _lack(self, status: WatchStatus) -> str | None:
        if status.state == "no_signal" or status.frames == self._first_frame:
            cause = status.reason if status.state == "no_signal" else "none was scored"
            return f"no frames flowed within {self._limit_s:g} s: {cause}"
        if status.state == "learning":
            return "it has not learned the scene"
        loss = status.loss_since(self._before)
        return loss and f"it sees worse than before the change: after {self._limit_s:g} s the camera is {loss}"

    def _defer(self) -> ProbationVerdict:
        self.reason = f"{self.reason}; the old config cannot reach it either, so the trial will be repeated"
        self._enter("waiting", self._pauses.next())
        return "pause"

    def _enter(self, phase: ProbationPhase, for_s: float) -> None:
        self._judged_at = time.monotonic()
        self.phase, self._deadline = phase, self._judged_at + for_s


def _has_held(first: WatchStatus, last: WatchStatus) -> bool:
    return last.frames - first.frames >= _FRAMES_WANTED and last.stream_s - first.stream_s >= _STEADY_S
