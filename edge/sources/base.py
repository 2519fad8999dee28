"""The interface that files and cameras share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeVar

from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame

AnySource = TypeVar("AnySource", bound="Source")

SENSOR_FPS = 3.0
"""The rate of a Pi or Jetson camera unless the config sets one. A far target moves few pixels a second."""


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

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    @abstractmethod
    def close(self) -> None: ...

    def in_force(self) -> dict[str, object]:
        """The camera's settings as they are now, which may differ from those asked for."""
        return {}

    def __enter__(self: AnySource) -> AnySource:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def choose_mode(modes: Sequence[tuple[int, int, float]], wanted: int | None) -> int:
    """The number of the wanted sensor mode, else of the largest. A mode is its width, its height and a tie-break."""
    if wanted is None:
        return max(range(len(modes)), key=lambda number: (modes[number][0] * modes[number][1], modes[number][2]))
    if wanted >= len(modes):
        choices = ", ".join(f"{number} ({width}x{height})" for number, (width, height, _) in enumerate(modes))
        raise SourceError(f"source.sensor_mode: this camera has modes {choices}")
    return wanted
