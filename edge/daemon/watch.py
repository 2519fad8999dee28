"""One source joined to one pipeline, in the hours of `source.schedule`. A change of source starts a new watch."""

import time
from datetime import datetime, timedelta, timezone
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.schedule import Schedule, holds, next_start
from farwatch.edge.config.site import Location
from farwatch.edge.config.source import UNSET_URL
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.pipeline import Pipeline, Step
from farwatch.edge.privacy.mask import MaskedFrame, WithheldError
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.protocol.health import State
from farwatch.edge.sources.base import SENSOR_FPS
from farwatch.edge.sources.capture import Capture, Captured
from farwatch.edge.system.clock import WallClock, WallTime
from farwatch.edge.view.memory import ViewMemory
from farwatch.edge.view.state import ViewState

_STUCK_AFTER_TIMEOUTS = 4
_STUCK_AFTER_S = 60.0
_MASK_PX = 96
_OPENING_S = 30.0  # for a camera to start, and to send its first keyframe
_MOST_LEARNING_FRAMES = 60
_ASLEEP_TURN_S = 0.4  # each turn costs a little CPU time, and a stop waits for its end


class Watch:
    def __init__(self, device: DeviceConfig, clock: WallClock, privacy: Privacy, views: ViewMemory) -> None:
        self._device, self._clock, self._privacy, self._views = device, clock, privacy, views
        self._patience_s = device.source.timeout_s + 2 / (device.source.fps or 1)
        self.on_probation = False
        """Whether a config or a version is on trial, or waits to be. The control thread sets it."""
        self._sleeps, self._wakes_at = self._plan_sleep(device.config.site)
        self._begin(device.config)

    def _begin(self, settings: WatchSettings, *, armed: bool = True) -> None:
        """Each day starts as a new process does, since nothing learned before a sleep is of use after it."""
        self.pipeline = Pipeline(
            settings,
            device=self._device.id,
            clock=self._wall_time,
            numbered=False,
            privacy=self._privacy,
            views=self._views,
        )
        self.pipeline.armed = armed
        self.capture = Capture(self._device.source, stopped=self._sleeps)
        self.outage: str | None = None
        """Why no frames are coming."""
        self.arrived = time.monotonic()
        """When the latest frame was captured, by `time.monotonic`."""
        self._began = self._clock.now()
        self._frame_time, self._sight = 0.0, ViewState("learning")

    @property
    def state(self) -> tuple[State, str | None]:
        if self.on_probation and (self._sleeps or self.capture.settings.url == UNSET_URL):  # the trial will open it
            return "learning", None
        if self._sleeps:
            return "asleep", None
        return ("no_signal", self.outage) if self.outage else self._sight

    @property
    def asleep_until(self) -> datetime | None:
        return self._wakes_at if self.state[0] == "asleep" else None

    @property
    def has_ended(self) -> bool:
        return self.capture.ended and not self._sleeps

    @property
    def outage_s(self) -> float:
        return time.monotonic() - self.arrived if self.outage else 0.0

    @property
    def is_stuck(self) -> bool:
        """Whether a driver has ignored every timeout. Only the end of the process frees the camera then."""
        silent_s = time.monotonic() - self.capture.last_progress
        limit_s = _STUCK_AFTER_S + _STUCK_AFTER_TIMEOUTS * self._patience_s
        return self.capture.settings.kind != "footage" and silent_s > limit_s and not self.capture.ended

    def advance(self, timeout_s: float) -> tuple[Step, Frame | None] | None:
        """Score the next frame, or end the open events if the signal has just been lost or the day is over."""
        slept = self._sleeps
        self._sleeps, self._wakes_at = self._plan_sleep(self.pipeline.settings.site)
        if self._sleeps and not slept:
            self.capture.stop(0)
            self.outage, self._sight = None, ViewState("learning")
            return self.pipeline.interrupt(), None
        if self._sleeps:
            time.sleep(_ASLEEP_TURN_S)
            return None
        if slept:
            self._begin(self.pipeline.settings, armed=self.pipeline.armed)
        if captured := self.capture.take(timeout_s):
            return self._score(captured), captured.frame
        was_out = self.outage
        self.outage = self.capture.fault or self._silence()
        return (self.pipeline.interrupt(), None) if self.outage and not was_out else None

    def _silence(self) -> str | None:
        if self.capture.settings.kind == "footage" or time.monotonic() <= self.arrived + self._patience_s:
            return None
        if self.capture.awaits_keyframe:  # which is normal in a stream that has just been joined
            return "the camera has sent no keyframe for a while" if self.pipeline.now else None
        return "the camera sends no frames"

    def _plan_sleep(self, site: Location | None) -> tuple[bool, datetime | None]:
        """Whether to sleep now, and until when. A trial needs frames, and a clock that is not set may be wrong."""
        source = self._device.source
        if not (source.schedule and source.time_zone) or self.on_probation or not (now := self._clock.now()).trusted:
            return False, None
        local = now.time.astimezone(ZoneInfo(source.time_zone))
        if holds(source.schedule, local, site):
            return False, None
        start = _next_start(source.schedule, local.replace(second=0, microsecond=0), site)
        if start is None:
            return True, None
        lead_s = _OPENING_S + _MOST_LEARNING_FRAMES / (source.fps or SENSOR_FPS)
        wakes_at = start - timedelta(seconds=round(lead_s))
        return now.time < wakes_at, wakes_at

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


@lru_cache(maxsize=1)
def _next_start(schedule: Schedule, minute: datetime, site: Location | None) -> datetime | None:
    start = next_start(schedule, minute, site)
    return start and start.astimezone(timezone.utc)


def _public(frame: MaskedFrame) -> Pixels | None:
    try:
        return frame.public(frame.whole, step=max(min(frame.size) // _MASK_PX, 1))
    except WithheldError:
        return None
