"""A frame as grey and as BGR, each converted at most once however many methods ask."""

from dataclasses import dataclass
from functools import cached_property

from farwatch.edge.frame import Frame, Pixels


@dataclass(frozen=True, eq=False)
class Picture:
    """The arrays are full-range and shared, so do not write to them."""

    frame: Frame

    @cached_property
    def grey(self) -> Pixels:
        return self.frame.grey()

    @cached_property
    def bgr(self) -> Pixels:
        return self.frame.bgr()
