"""What a new config must show, and when a trial that proved nothing is repeated. Nothing here is stored."""

import time
from typing import Literal, NamedTuple

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.system.backoff import Backoff

_FRAMES_WANTED = 3
MOST_PREPARING_S = 900.0  # another profile's kernels take minutes to compile on a Pi
_LONGEST_PAUSE_S = 3600.0

Phase = Literal["waiting", "preparing", "running", "comparing"]
Verdict = Literal["start", "pass", "fail", "pause"]


class Vitals(NamedTuple):
    frames: int
    """How many this process has scored."""
    camera_fault: str | None = None
    reaches_broker: bool = False
    """Whether the broker has accepted the latest report, and the subscription for the next config."""
    hears_broker: bool = False
    """Whether a message has come the other way too. An ACL may accept a subscription and then deliver nothing."""
    broker_fault: str | None = None


class Probation:
    """waiting → preparing → running. If the broker is lost there, comparing asks whether the old config has it."""

    def __init__(self, limit_s: float, reason: str | None = None) -> None:
        """With a reason, the first try waits for the broker, so that a newer config can take its place."""
        self.reason = reason
        """Why the last try did not pass."""
        self._limit_s = limit_s
        self._pauses = Backoff(4 * limit_s, max(4 * limit_s, _LONGEST_PAUSE_S))
        self._first_frame = 0
        self._new_link = self._needs_link = False
        self._enter("waiting", limit_s if reason else 0)

    def run(self, camera: DeviceConfig, old: DeviceConfig, frames: int, *, by_card: bool) -> None:
        """The config is now in force. One from a card may be for a camera that has no link."""
        self._first_frame, self.reason = frames, None
        self._new_link = camera.config.mqtt != old.config.mqtt
        self._needs_link = camera.config.mqtt is not None and (self._new_link or not by_card)
        self._enter("running", self._limit_s)

    def judge(self, vitals: Vitals) -> Verdict | None:
        is_over = time.monotonic() >= self._deadline
        match self.phase:
            case "waiting" if is_over or vitals.reaches_broker:
                self._enter("preparing", MOST_PREPARING_S)
                return "start"
            case "preparing" if is_over:
                self.reason = f"it was not ready to start after {MOST_PREPARING_S:.0f} s"
                return "fail"
            case "running":
                return self._judge_run(vitals, is_over)
            case "comparing" if vitals.reaches_broker:
                return "fail"
            case "comparing" if is_over:
                return self._defer()
        return None

    def _judge_run(self, vitals: Vitals, is_over: bool) -> Verdict | None:
        frames = vitals.frames - self._first_frame
        sees = frames >= _FRAMES_WANTED and not vitals.camera_fault
        linked = vitals.reaches_broker and (vitals.hears_broker or not self._new_link)
        if sees and (linked or not self._needs_link):
            return "pass"
        if not is_over:
            return None
        if not sees:
            cause = vitals.camera_fault or f"only {frames} were scored"
            self.reason = f"no frames flowed within {self._limit_s:g} s: {cause}"
            return "fail"
        cause = vitals.broker_fault or "it does not answer, or its ACL does not let the device read its own topics"
        self.reason = f"the broker was not reached within {self._limit_s:g} s: {cause}"
        if not self._new_link:
            return self._defer()
        self._enter("comparing", self._limit_s)
        return "pause"

    def _defer(self) -> Verdict:
        self.reason = f"{self.reason}; the old config cannot reach it either, so the trial will be repeated"
        self._enter("waiting", self._pauses.next())
        return "pause"

    def _enter(self, phase: Phase, for_s: float) -> None:
        self.phase, self._deadline = phase, time.monotonic() + for_s
