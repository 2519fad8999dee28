"""One source joined to one pipeline. A change of source starts a new watch."""

import time
from datetime import timedelta
from functools import partial

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.source import UNSET_URL
from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.pipeline import Pipeline, Step
from farwatch.edge.privacy.mask import MaskedFrame, WithheldError
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.protocol.health import State
from farwatch.edge.sources.capture import Capture, Captured
from farwatch.edge.system.clock import WallClock, WallTime
from farwatch.edge.view.memory import ViewMemory
from farwatch.edge.view.monitor import ViewMonitor
from farwatch.edge.view.state import ViewState

_STUCK_AFTER_TIMEOUTS = 4
_STUCK_AFTER_S = 60.0
_MASK_PX = 96


class Watch:
    def __init__(self, device: DeviceConfig, clock: WallClock, privacy: Privacy, views: ViewMemory) -> None:
        self.pipeline = Pipeline(
            device.config, device=device.id, clock=self._wall_time, privacy=privacy, monitor=ViewMonitor(views)
        )
        self._views = views
        self.capture = Capture(device.source)
        self.outage: str | None = None
        """Why no frames are coming."""
        self.on_probation = False
        """Whether a config or a version is on trial, or waits to be. The control thread sets it."""
        self.arrived = time.monotonic()
        """When the latest frame was captured, by `time.monotonic`."""
        self._clock, self._began = clock, clock.now()
        self._frame_time, self._sight = 0.0, ViewState("learning")
        self._patience_s = device.source.timeout_s + 2 / (device.source.fps or 1)

    @property
    def state(self) -> tuple[State, str | None]:
        if self.on_probation and self.capture.settings.url == UNSET_URL:  # as at a first boot: the trial brings it
            return "learning", None
        return ("no_signal", self.outage) if self.outage else self._sight

    @property
    def outage_s(self) -> float:
        return time.monotonic() - self.arrived if self.outage else 0.0

    @property
    def is_stuck(self) -> bool:
        """Whether a driver has ignored every timeout. Only the end of the process frees the camera then."""
        silent_s = time.monotonic() - self.capture.last_progress
        limit_s = _STUCK_AFTER_S + _STUCK_AFTER_TIMEOUTS * self._patience_s
        return self.capture.settings.kind != "footage" and silent_s > limit_s

    def advance(self, timeout_s: float) -> tuple[Step, Frame | None] | None:
        """Score the next frame, or end the open events if the signal has just been lost."""
        if captured := self.capture.take(timeout_s):
            return self._score(captured), captured.frame
        was_out = self.outage
        silent = self.capture.settings.kind != "footage" and time.monotonic() > self.arrived + self._patience_s
        self.outage = self.capture.fault or ("the camera sends no frames" if silent else None)
        return (self.pipeline.interrupt(), None) if self.outage and not was_out else None

    def _score(self, captured: Captured) -> Step:
        self.outage, self.arrived, self._frame_time = None, captured.arrived, captured.frame.time
        self.pipeline.fps = captured.fps
        step = self.pipeline.process(captured.frame)
        self._sight = step.sight
        if found := self.pipeline.monitor.view_to_remember(self.pipeline.now):
            privacy = self.pipeline.privacy
            self._views.offer(*found, privacy.keys, partial(_public, privacy.masked(captured.frame)))
        return step

    def _wall_time(self, frame_time: float) -> WallTime:
        if self.capture.is_live:  # by arrival, because a camera's own clock drifts
            return self._clock.at(self.arrived + frame_time - self._frame_time)
        return WallTime(self._began.time + timedelta(seconds=frame_time), self._began.trusted)


def _public(frame: MaskedFrame) -> Pixels | None:
    try:
        return frame.public(frame.whole, step=max(min(frame.size) // _MASK_PX, 1))
    except WithheldError:
        return None
