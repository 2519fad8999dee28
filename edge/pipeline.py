"""Frames in, events out. Every command that watches anything drives this one pipeline."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.messages import EventMessage, Notice, Picture, Sight, WallTime
from farwatch.edge.events.settings import WatchSettings
from farwatch.edge.frame import Frame

Clock = Callable[[float], WallTime]
"""Gives the wall time of a frame from its timestamp."""


def clock_from(start: datetime) -> Clock:
    """The clock of a recording that began at `start`."""
    return lambda frame_time: WallTime(start + timedelta(seconds=frame_time), trusted=True)


@dataclass(frozen=True, slots=True)
class Step:
    """All that came of one frame."""

    frame: int
    """The frame's number, from 1."""
    sight: Sight
    scores: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 0)))
    """Chip rows × chip columns. Empty in a step that has no frame."""
    events: list[EventMessage] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)


class Pipeline:
    """Watches one camera. Its only time is the frames' own, so a file gives the same events at any speed."""

    def __init__(
        self,
        settings: WatchSettings,
        *,
        device: str = "camera",
        fps: float = 3.0,
        clock: Clock | None = None,
        evidence_dir: Path | None = None,
    ) -> None:
        self.settings, self.device, self.fps = settings, device, fps
        self._clock = clock or clock_from(datetime.now(timezone.utc))
        self._evidence_dir = evidence_dir
        self.armed = True
        """While false, it goes on learning and tracking, but starts no event."""

    def prepare(self, width: int, height: int) -> None:
        """Allocate and compile for frames of this size now, and not at the first frame."""
        raise NotImplementedError

    def process(self, frame: Frame) -> Step:
        """Take the next frame, whatever its size and however long after the last."""
        raise NotImplementedError

    def interrupt(self) -> Step:
        """End the open events because frames have stopped coming. The learned scene is kept."""
        raise NotImplementedError

    def reconfigure(self, settings: WatchSettings) -> None:
        """Use new settings from the next frame on. The learned scene is kept unless the detector must change."""
        raise NotImplementedError

    def close(self) -> Step:
        """End the open events, at shutdown."""
        raise NotImplementedError
