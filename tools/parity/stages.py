"""A whole profile beside its float reference, frame after frame, stage by stage.

Errors here include all that earlier stages and earlier frames have passed on.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.detector import Detector
from farwatch.edge.detector.surprise.feature_maps import SCALES
from farwatch.edge.frame import Frame
from farwatch.kernels.features import MAP_BITS
from farwatch.kernels.planes import Plane
from farwatch.tools.parity import fraim
from farwatch.tools.parity.far_trials import as_phases
from farwatch.tools.parity.tolerance import EXACT, Tolerance, Worst
from farwatch.tools.parity.twin import FloatDetector

Stages = Iterator[tuple[str, Tolerance, ArrayLike, ArrayLike]]

# For pyramids, then for centre-surround maps and the means that follow them, in grey levels.
# Motion jumps from 0 to √3 at its threshold, and rounding can fall on either side. A map has two such inputs.
_FEATURE_TOLERANCES = {
    "flicker": (Tolerance(0.02), Tolerance(0.01)),
    "intensity": (Tolerance(0.02), Tolerance(0.01)),
    "colour": (Tolerance(0.02), Tolerance(0.01)),
    "orientation": (Tolerance(1.5, 0.003), Tolerance(1.5, 0.003)),
    "motion": (Tolerance(4.4), Tolerance(4.4)),
}


def _surprise_stages(model: Any, reference: Any) -> Stages:
    first_map = {name: len(SCALES) * index for index, name in enumerate(reference.maps)}
    for index, (name, feature) in enumerate(model.front.features.items()):
        kind, maps = name.split()[0], slice(len(SCALES) * index, len(SCALES) * (index + 1))
        for_pyramids, for_maps = _FEATURE_TOLERANCES[kind]
        for level, plane_q15 in feature.levels.items():
            yield f"{kind} pyramid", for_pyramids, plane_q15 * (feature.gain / 2**15), reference.pyramids[name][level]
        yield f"{kind} maps", for_maps, model.front.maps[maps] / 2**MAP_BITS, reference.maps[name]
        means = reference.chain.means[:, first_map[name] : first_map[name] + len(SCALES)].transpose(1, 2, 0, 3)
        yield f"{kind} beliefs", for_maps, model.means_q15[maps] / 2**15, means


def _far_stages(model: Any, reference: Any) -> Stages:
    yield "shake", EXACT, model.shake.shift, reference.shake.shift
    for name, pyramid in model.pyramids.items():
        for level, plane_q8 in pyramid.items():
            yield "pyramids", Tolerance(0.05), plane_q8 / 2**8, reference.pyramids[name][level]
    for key, band in model.bands.items():
        yield "means", Tolerance(0.25), band.mean_q8 / 2**8, as_phases(reference.bands[key].mean, band.pooled)
        yield "variances", Tolerance(0.3, 0.2), band.variance_q18 / 2**18, reference.bands[key].variance
    yield "light", Tolerance(0.005), model.light_q12 / 2**12, reference.light
    yield "habit", Tolerance(0.1), model.habit_q19 / 2**19, reference.habit
    yield "doubt", Tolerance(0.1), model.doubt_q11 / 2**11, reference.doubt
    yield "trail", Tolerance(0.15), model.trail_q11 / 2**11, reference.trail


class Declaration(NamedTuple):
    stages: Callable[[Any, Any], Stages]
    """Pairs the integer model's planes with the reference's."""
    scores: Tolerance
    """For chips: at most 5% of the way from the resting score to the default threshold, or 1% of the score."""
    cells: Tolerance | None = None
    """For the finer scores, where that differs."""
    faint_cells: Tolerance | None = None
    """For those below 1, where events start from scores that `cells` would not tell from nothing."""


DECLARED = {
    "far": Declaration(_far_stages, Tolerance(0.15, 0.01), Tolerance(0.1, 0.05), faint_cells=Tolerance(0.005, 0.25)),
    "flicker": Declaration(_surprise_stages, Tolerance(relative=0.002)),
    "surprise": Declaration(_surprise_stages, Tolerance(relative=0.01)),
    **{name: Declaration(fraim.stages, scores) for name, scores in fraim.SCORES.items()},
}


class Tally:
    """After a stream, `stages` holds the worst of each, and `digest` names the integer scores."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self.stages: dict[str, Worst] = {}
        self.frames = 0

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()[:16]

    @property
    def passed(self) -> bool:
        return all(stage.passed for stage in self.stages.values())

    def update(self, frame: Frame) -> None:
        raise NotImplementedError

    def compare(self, name: str, tolerance: Tolerance, fast: ArrayLike, plain: ArrayLike) -> None:
        self.stages.setdefault(name, Worst(name, tolerance)).compare(fast, plain)

    def count(self, cells: Plane) -> None:
        self._digest.update(cells.astype("<i4").tobytes())
        self.frames += 1


class Comparison(Tally):
    def __init__(self, width: int, height: int, fps: float, settings: DetectorSettings) -> None:
        super().__init__()
        self.detector = Detector.from_settings(width, height, fps, settings)
        self._twin, self._declared = FloatDetector(fps, settings), DECLARED[settings.profile]

    def update(self, frame: Frame) -> None:
        chips, plain_chips = self.detector.update(frame), self._twin.update(frame)
        cells, plain_cells = self.detector.cells, self._twin.cells
        for stage in self._declared.stages(self.detector.model, self._twin.model):
            self.compare(*stage)
        if faint := self._declared.faint_cells:
            self.compare("faint cell scores", faint, np.minimum(cells, 1), np.minimum(plain_cells, 1))
        self.compare("cell scores", self._declared.cells or self._declared.scores, cells, plain_cells)
        self.compare("chip scores", self._declared.scores, chips, plain_chips)
        self.count(self.detector.model.cells)
