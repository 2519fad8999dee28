"""The detectors on offer. This module loads no kernel, so a config can be checked without Numba."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    model: str
    """Where the class lives, as `module:name`."""
    cell_px: int
    resting: float
    """The score of a scene in which nothing happens."""
    threshold: float
    """The default threshold. docs/detectors.md says how it was measured."""


_POISSON_RESTING = 0.358278  # the decay widens every prior, so even a constant input is slightly surprising

PROFILES = {
    "flicker": Profile(
        model="farwatch.edge.detector.surprise:FlickerModel", cell_px=16, resting=_POISSON_RESTING, threshold=0.45
    ),
    "surprise": Profile(
        model="farwatch.edge.detector.surprise:SurpriseModel", cell_px=16, resting=_POISSON_RESTING, threshold=0.7
    ),
}

DEFAULT_PROFILE = "flicker"
