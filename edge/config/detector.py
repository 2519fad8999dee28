"""The `[detector]` table."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from farwatch.edge.config.profiles import DEFAULT_PROFILE, FRAIM_PROFILES, PROFILES
from farwatch.edge.config.section import Section
from farwatch.edge.frame import MAX_SIDE, MIN_SIDE

DEFAULT_CHIP = (256, 270)
MIN_CHIP_SIDE = 16
MAX_THREADS = 64

ChipSide = Annotated[int, Field(ge=MIN_CHIP_SIDE, le=MAX_SIDE)]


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


class DetectorSettings(Section):
    profile: str = Field(default=DEFAULT_PROFILE, json_schema_extra={"enum": [*PROFILES]})
    """Which detector scores the frames."""
    chip: tuple[ChipSide, ChipSide] = DEFAULT_CHIP
    """Width and height of the tiles that each get one score, in pixels."""
    threshold: float | None = Field(default=None, gt=0)
    """A chip above this score is surprising. The default is the profile's own."""
    threads: int = Field(default=1, ge=1, le=MAX_THREADS)
    """How many cores share a frame. Scores do not depend on it."""
    colour: bool = False
    """With `far`, also find targets that differ from their background in hue alone."""
    fine: bool = False
    """With `far`, also look at full resolution, for targets of 2 to 4 pixels."""
    backend: Literal["numba", "onnx"] = "numba"
    """What runs the filter banks. Numba goes on if it beats the accelerator, or if `onnx` fails."""
    provider: Literal["cpu", "cuda", "tensorrt"] = "cpu"
    """The execution provider of the `onnx` back end."""
    fraim: FraimSettings = FraimSettings()
    """For the four `fraim` profiles."""

    def cell_px(self, shape: tuple[int, int]) -> int:
        """The side of a cell of scores in a frame of this height and width."""
        halvings = self.fraim.first_level(shape) if self.profile in FRAIM_PROFILES else 0
        return PROFILES[self.profile].cell_px << halvings

    @field_validator("profile")
    @classmethod
    def _known_profile(cls, profile: str) -> str:
        if profile not in PROFILES:
            raise ValueError(f"there is no profile {profile!r}; choose from {', '.join(PROFILES)}")
        return profile
