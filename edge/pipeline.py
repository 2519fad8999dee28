"""Frames in, events out. Every command that watches anything drives this one pipeline."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.finder import EventFinder, Findings, Rejection
from farwatch.edge.events.messages import MessageBuilder
from farwatch.edge.events.network import Network
from farwatch.edge.events.place import Drawings
from farwatch.edge.events.second_look import Round, SecondLook
from farwatch.edge.evidence.collector import EvidenceCollector, Shot
from farwatch.edge.frame import Box, Frame
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.privacy.zones import TiedZones
from farwatch.edge.protocol.events import EndReason, EventMessage, Notice
from farwatch.edge.system.clock import WallTime
from farwatch.edge.view.memory import ViewMemory
from farwatch.edge.view.monitor import ViewMonitor
from farwatch.edge.view.state import LEARNING, ViewState

Clock = Callable[[float], WallTime]
"""Gives the wall time of a frame from its timestamp."""

_GAP_FRAMES = 5
_STALE_S = 60.0  # after a longer gap the light has changed too much for the learned scene to be of use


def clock_from(start: datetime) -> Clock:
    """The clock of a recording that began at `start`."""
    return lambda frame_time: WallTime(start + timedelta(seconds=frame_time), trusted=True)


@dataclass(slots=True)
class Step:
    """All that came of one frame."""

    frame: int
    """The frame's number, from 1."""
    sight: ViewState
    scores: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 0)))
    """Chip rows × chip columns. Empty in a step that has no frame."""
    events: list[EventMessage] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    candidates: list[Box] = field(default_factory=list)
    """What may soon be an event, most likely first."""
    rejections: list[Rejection] = field(default_factory=list)
    round: Round | None = None
    """Of looks, if this frame had one. It is valid until the next frame."""


@dataclass(slots=True)
class _Stream:
    """What is allocated for one frame size and one kind of detector."""

    detector: Detector
    finder: EventFinder
    look: SecondLook
    drawings: Drawings | None = None
    tied: TiedZones = field(default_factory=TiedZones)
    """What the finder was last configured with."""


class Pipeline:
    """Watches one camera. Its only time is the frames' own, so a file gives the same events at any speed."""

    def __init__(
        self,
        settings: WatchSettings,
        *,
        device: str = "camera",
        fps: float = 3.0,
        clock: Clock | None = None,
        privacy: Privacy | None = None,
        views: ViewMemory | None = None,
        explain: bool = False,
        numbered: bool = True,
    ) -> None:
        """With `explain`, steps also list what was rejected in ignored zones. The events are the same.

        Unless `numbered`, every `seq` is 0, and is left to whoever sends the messages.

        `privacy` is then its owner's to keep up to date. Without it, the privacy zones are those of `settings`.
        `views` keeps the view from one run to the next.
        """
        self.settings, self.fps, self._explain = settings, fps, explain
        self.armed = True
        """While false, it goes on learning and tracking, but starts no event."""
        self.now = 0.0
        """Seconds of stream so far. Unlike the frames' timestamps, it always rises."""
        self.skipped_looks = 0
        """How many peaks have come after a round's budget was spent."""
        self._clock = clock or clock_from(datetime.now(timezone.utc))
        self.privacy, self._owns_privacy = privacy or Privacy(PrivacyRules.of(settings)), privacy is None
        self._messages = MessageBuilder(device, numbered=numbered)
        self._evidence = EvidenceCollector(self.privacy)
        self._network = Network(settings.events.model)
        self._stream: _Stream | None = None
        self.monitor, self._sight = ViewMonitor(self.privacy.tracker, views), LEARNING
        self._frames, self._frame_time, self._interval = 0, 0.0, 1 / fps

    @property
    def detector(self) -> Detector:
        if self._stream is None:
            raise RuntimeError("there is no detector before the first frame")
        return self._stream.detector

    @property
    def backend_fault(self) -> str | None:
        return self._stream.detector.backend_fault if self._stream else None

    @property
    def site_fault(self) -> str | None:
        return self._stream.finder.locator.fault if self._stream else None

    @property
    def flooded(self) -> bool:
        return self._stream is not None and self._stream.finder.flood.active

    def process(self, frame: Frame) -> Step:
        """Take the next frame, whatever its size and however long after the last."""
        self._frames += 1
        step, wall = Step(self._frames, self._sight), self._clock(frame.time)
        self._advance_time(frame.time, step, wall)
        stream = self._stream_for(frame, step, wall)
        self._place_zones(stream, frame)
        step.scores = stream.detector.update(frame, time=self.now)
        self._check_view(frame, step, wall, stream.finder)
        if not self.monitor.adrift:
            step.round = stream.look.update(frame, self.now, step.scores, self._network, stream.finder.interest)
        if step.round:
            found = stream.finder.update(step.round, wall, armed=self.armed)
            self._announce(found, step, wall, stream)
            step.rejections, self.skipped_looks = found.rejections, self.skipped_looks + step.round.skipped
        step.candidates = stream.finder.candidates
        step.sight = self._sight = self.monitor.state(
            learning=stream.detector.learning, flooded=stream.finder.flood.active
        )
        return step

    def photograph(self, step: Step, frame: Frame | None) -> list[Shot]:
        """For pictures, call this with every step and its frame, once the step's messages are on their way."""
        return self._evidence.collect(self.settings.evidence, step.events, step.candidates, frame, self.now)

    def interrupt(self) -> Step:
        """End the open events because frames have stopped coming. The learned scene is kept."""
        return self._last_step("interrupted")

    def close(self) -> Step:
        """End the open events, at shutdown."""
        return self._last_step("shutdown")

    def reconfigure(self, settings: WatchSettings) -> None:
        """Use new settings from the next frame on. The learned scene is kept unless the detector must change."""
        self.settings, self._network = settings, self._network.or_newer(settings.events.model)
        if self._stream:
            self._stream.detector.adopt(settings.detector)
        if self._owns_privacy:
            self.privacy.obey(PrivacyRules.of(settings))

    def _advance_time(self, frame_time: float, step: Step, wall: WallTime) -> None:
        elapsed = frame_time - self._frame_time if self._frames > 1 else 0
        # A camera that is simply slower than it was said to be has no gaps, so its last interval counts too.
        usual = max(self._interval, 1 / self.fps)
        if elapsed < 0 or elapsed > max(self.settings.events.lost_s, _GAP_FRAMES * usual):
            self._end_events("interrupted", step, wall, relearn=elapsed > _STALE_S)
        self._frame_time, self._interval = frame_time, elapsed if elapsed > 1e-6 else 1 / self.fps
        self.now += self._interval

    def _stream_for(self, frame: Frame, step: Step, wall: WallTime) -> _Stream:
        if self._stream:
            resized = (frame.width, frame.height) != (self.detector.width, self.detector.height)
            unchanged = self._stream.drawings and self._stream.drawings.settings is self.settings  # far quicker to ask
            if not resized and (unchanged or self.detector.settings == self.settings.detector):
                return self._stream
            self._end_events("interrupted", step, wall)
            self._stream = None
        detector = Detector.from_settings(frame.width, frame.height, self.fps, self.settings.detector)
        finder = EventFinder(detector, self.settings, self.settings.threshold)
        self._stream = _Stream(detector, finder, SecondLook(detector, explain=self._explain))
        return self._stream

    def _place_zones(self, stream: _Stream, frame: Frame) -> None:
        """Zones and the site follow the scene. Nothing in a privacy zone is an event, wherever that zone lies now."""
        settings, privacy = self.settings, self.privacy
        drawings = stream.drawings
        if drawings is None or drawings.settings is not settings:
            drawings = Drawings(settings, privacy.tracker, frame)
        privacy.follow(frame, self.now)
        if drawings is not stream.drawings or not privacy.tied.lies_as(stream.tied):
            stream.drawings, stream.tied = drawings, privacy.tied
            zones = drawings.zones(frame) | privacy.as_zones(frame)
            stream.finder.configure(settings.model_copy(update={"zones": zones}), settings.threshold)
            stream.finder.locator.follow(drawings.move_of_site(frame))

    def _check_view(self, frame: Frame, step: Step, wall: WallTime, finder: EventFinder) -> None:
        monitor, is_following = self.monitor, bool(finder.events or finder.candidates)
        monitor.look(frame, self.now, self.detector, self.settings.view.revision, is_following=is_following)
        if monitor.interrupted:
            self._end_events("interrupted", step, wall, relearn=monitor.spoilt)
        if monitor.spoilt:
            step.scores = self.detector.update(frame, time=self.now)
        if monitor.turned:
            step.notices.append(self._messages.notice("turned", step.frame, wall))

    def _last_step(self, reason: EndReason) -> Step:
        step = Step(self._frames, self._sight)
        if self._stream:
            self._end_events(reason, step, self._clock(self._frame_time))
        return step

    def _end_events(self, reason: EndReason, step: Step, wall: WallTime, *, relearn: bool = False) -> None:
        if self._stream:
            self._announce(self._stream.finder.end_all(reason), step, wall, self._stream)
            self._stream.look.forget_tracks()
            if relearn:
                self._stream.detector.reset()

    def _announce(self, found: Findings, step: Step, wall: WallTime, stream: _Stream) -> None:
        for change in found.changes:
            step.events.append(self._messages.event(change, step.frame, wall, stream.detector.chip, stream.finder))
        step.notices += [self._messages.notice(news.type, step.frame, wall, news.held_back) for news in found.news]
