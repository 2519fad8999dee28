"""The interface that files and cameras share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypeVar

from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame

AnySource = TypeVar("AnySource", bound="Source")


class SourceError(FarwatchError):
    """A camera gives no usable picture. Opening it again may help."""


class Source(ABC):
    """An open stream of frames, to be read once. Times rise strictly, and a frame stays valid while it is held."""

    fps: float
    frame_count: int | None = None
    """How many frames to expect, where the source says."""
    lost_frames: int = 0
    """Frames that the source had but could not deliver."""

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
