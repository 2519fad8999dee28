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
    """The default threshold. docs/reference/detectors.md says how it was measured."""
    least: float
    """A peak above this score gets a second look."""


_POISSON_RESTING = 0.358278  # the decay widens every prior, so even a constant input is slightly surprising

PROFILES = {
    "far": Profile(model="farwatch.edge.detector.far.model:FarModel", cell_px=4, resting=0, threshold=3.0, least=0.019),
    "flicker": Profile(
        model="farwatch.edge.detector.surprise.model:FlickerModel",
        cell_px=16,
        resting=_POISSON_RESTING,
        threshold=0.5,
        least=0.385,
    ),
    "surprise": Profile(
        model="farwatch.edge.detector.surprise.model:SurpriseModel",
        cell_px=16,
        resting=_POISSON_RESTING,
        threshold=0.52,
        least=0.385,
    ),
}

_FRAIM_THRESHOLDS = {"fraim": 4.5, "fraim-feedforward": 5.0, "fraim-spatial": 3.5, "fraim-spatial-feedforward": 2.5}
FRAIM_PROFILES = [*_FRAIM_THRESHOLDS]
PROFILES |= {
    name: Profile(
        model="farwatch.edge.detector.fraim.model:FraimModel",
        cell_px=2,
        resting=0,
        threshold=threshold,
        least=0.4 * threshold,
    )
    for name, threshold in _FRAIM_THRESHOLDS.items()
}

DEFAULT_PROFILE = "far"
