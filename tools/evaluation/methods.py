"""Everything that can be scored, by name: profiles, their float references, and baselines."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from farwatch.edge import Detector
from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.errors import InputError
from farwatch.tools.evaluation import li, motion
from farwatch.tools.evaluation.chips import ChipGrid, Scores
from farwatch.tools.evaluation.pictures import SharedPicture
from farwatch.tools.evaluation.saliency import Saliency
from farwatch.tools.parity.twin import FloatDetector
from farwatch.tools.reference import REFERENCES

Scorer = Callable[[SharedPicture], Scores]
Method = Callable[[ChipGrid, float], Scorer]
"""Starts a scorer for one clip, from its grid and frame rate."""


class Baseline(NamedTuple):
    scorer: Callable[..., Scorer]
    tried: dict[str, tuple[Any, ...]]
    """The values tried for each setting, the best first. docs/reference/evaluate.md says how they were ranked."""

    def method(self, **changes: Any) -> Method:
        best = {name: values[0] for name, values in self.tried.items()}
        return lambda grid, _fps: self.scorer(grid, **best | changes)


BASELINES = {
    "difference": Baseline(motion.FrameDifference, {"blur": (0.5, 1, 2), "gap": (4, 1, 2, 8, 16)}),
    "average": Baseline(motion.RunningAverage, {"blur": (1.5, 0.5, 1, 2, 3), "rate": (0.01, 0.03, 0.1)}),
    "average-100": Baseline(
        motion.ShrunkAverage,
        {"blur": (0.5, 0.1, 1), "rate": (0.03, 0.01, 0.1), "pick": (False, True), "stretch": (False, True)},
    ),
    "mog2": Baseline(
        motion.Mog2,
        {"threshold": (64, 16, 32, 128), "history": (50, 25, 150, 500), "patch": (5, 9, 15), "colour": (True, False)},
    ),
    "knn": Baseline(
        motion.Knn,
        {
            "threshold": (1000, 150, 400, 2500),
            "history": (50, 25, 150, 500),
            "patch": (5, 9, 15),
            "colour": (False, True),
        },
    ),
    "li": Baseline(li.Li, {"tolerance": (8, 4, 16), "least_change": (20, 5, 10), "patch": (5, 9)}),
    "saliency": Baseline(Saliency, {"tile": ("frame", "paper", "chip")}),
}

GROUPS = {
    "profiles": [*PROFILES],
    "motion": ["difference", "average", "average-100", "mog2", "knn"],
    "paper": ["surprise", "flicker", "li", "saliency"],
    "baselines": [*BASELINES],
    "all": [*PROFILES, *BASELINES],
}


def choose_methods(names: Iterable[str], *, sweep: bool = False) -> dict[str, Method]:
    """Look up methods and groups. `sweep` adds each baseline again for every other value of a setting."""
    known = {name: _profile(name) for name in PROFILES} | {f"{name}-float": _reference(name) for name in REFERENCES}
    known |= {name: baseline.method() for name, baseline in BASELINES.items()}
    chosen = {}
    for name in (member for given in names for member in GROUPS.get(given, [given])):
        if name not in known:
            raise InputError(f"there is no method {name!r}; choose from {', '.join([*known, *GROUPS])}")
        chosen[name] = known[name]
        for setting, (_, *others) in BASELINES[name].tried.items() if sweep and name in BASELINES else ():
            chosen |= {f"{name} {setting}={value}": BASELINES[name].method(**{setting: value}) for value in others}
    return chosen


def check_memory(methods: Iterable[str], grids: Sequence[ChipGrid]) -> None:
    """Refuse now what would run out of memory later."""
    copies = sum(name.split()[0] == "li" for name in methods)
    li.check_memory(max(grids, key=lambda grid: grid.width * grid.height), copies)


def _profile(name: str) -> Method:
    def start(grid: ChipGrid, fps: float) -> Scorer:
        detector = Detector(grid.width, grid.height, fps=fps, profile=name, chip=grid.chip)
        return lambda picture: detector.update(picture.frame)

    return start


def _reference(name: str) -> Method:
    def start(grid: ChipGrid, fps: float) -> Scorer:
        twin = FloatDetector(fps, DetectorSettings(profile=name, chip=grid.chip))
        return lambda picture: twin.update(picture.frame)

    return start
