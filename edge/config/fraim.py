"""The `[detector.fraim]` table."""

from pydantic import Field

from farwatch.edge.config.section import Section
from farwatch.edge.frame import MIN_SIDE


class FraimSettings(Section):
    max_megapixels: float = Field(default=2.1, gt=0, le=17)
    """A larger frame is halved until it fits. Time and memory follow this size."""
    dorsal_level: int = Field(default=2, ge=0, le=2)
    """The finer of the two pyramid levels whose motion steers attention. Lower it for targets of a few pixels."""

    def first_level(self, shape: tuple[int, int]) -> int:
        """How often a frame is halved before the finest filters see it."""
        level, megapixels = 0, shape[0] * shape[1] / 1e6
        while megapixels / 4**level > self.max_megapixels and min(shape) >> level + 1 >= MIN_SIDE:
            level += 1
        return level
