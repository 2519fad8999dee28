"""What files and cameras share."""

import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame, Pixels

AnySource = TypeVar("AnySource", bound="Source")

SENSOR_FPS = 3.0
"""The rate of a Pi, Jetson or snapshot camera unless the config sets one. A far target moves few pixels a second."""


class SourceError(FarwatchError):
    """A camera gives no usable picture. Opening it again may help."""


class Source(ABC):
    """An open stream of frames, to be read once. Times rise strictly, and a frame stays valid while it is held."""

    fps: float
    frame_count: int | None = None
    """How many frames to expect, where the source says."""
    lost_frames: int = 0
    """Frames that the source had but could not deliver."""
    rotation: int = 0
    """Degrees clockwise by which the source has turned its frames."""

    @property
    def awaits_keyframe(self) -> bool:
        """Whether data is coming, but no picture can be made of it yet."""
        return False

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    @abstractmethod
    def close(self) -> None: ...

    def thinned(self, fps: float | None) -> Iterator[Frame]:
        """The frames, at no more than this rate."""
        limit = RateLimit(fps, self.fps)
        return (frame for frame in self if limit.admits(frame.time))

    def in_force(self) -> dict[str, object]:
        """The camera's settings as they are now, which may differ from those asked for."""
        return {}

    def __enter__(self: AnySource) -> AnySource:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RateLimit:
    def __init__(self, fps: float | None, source_fps: float) -> None:
        self._period = 1 / fps if fps else 0.0
        self._jitter = min(0.5 / source_fps, self._period / 2)
        self._due = -math.inf

    def admits(self, time: float) -> bool:
        if time < self._due - self._jitter:
            return False
        on_time = time < self._due + self._period
        self._due = (self._due if on_time else time) + self._period
        return True


class BufferPool:
    """Lends flat arrays of one size. One comes back by itself when the last view of it is gone.

    Mapping 24 MB afresh for each frame costs more than copying into it.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._free: list[bytearray] = []

    def take(self) -> Pixels:
        memory = self._free.pop() if self._free else bytearray(self._size)
        array = np.frombuffer(memory, np.uint8)
        weakref.finalize(array, self._free.append, memory)
        return array


def split_i420(
    data: Pixels, width: int, height: int, luma_stride: int, chroma_stride: int
) -> tuple[Pixels, tuple[Pixels, Pixels]]:
    """Views of the Y plane, and of U and V, without their row padding. The width and height are even."""
    luma_end = height * luma_stride
    u, v = data[luma_end : luma_end + height * chroma_stride].reshape(2, height // 2, chroma_stride)[..., : width // 2]
    return data[:luma_end].reshape(height, luma_stride)[:, :width], (u, v)


def choose_mode(modes: Sequence[tuple[int, int, float]], wanted: int | None) -> int:
    """The number of the wanted sensor mode, else of the largest. A mode is its width, its height and a tie-break."""
    if wanted is None:
        return max(range(len(modes)), key=lambda number: (modes[number][0] * modes[number][1], modes[number][2]))
    if wanted >= len(modes):
        choices = ", ".join(f"{number} ({width}x{height})" for number, (width, height, _) in enumerate(modes))
        raise SourceError(f"source.sensor_mode: this camera has modes {choices}")
    return wanted
