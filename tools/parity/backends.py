"""The ONNX back end beside the float reference, as `stages` has it for the kernels."""

from functools import partial
from typing import Any

import numpy as np

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import FRAIM_PROFILES
from farwatch.edge.detector.onnx.fraim import by_level
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame
from farwatch.tools.parity import fraim
from farwatch.tools.parity.stages import Comparison, Stages
from farwatch.tools.parity.tolerance import Tolerance

# In grey levels. Motion jumps from 0 to √3 at its threshold, and rounding can fall on either side in both of a map's
# inputs. From U and V, hue is found for 2×2 pixels at once, which differs where only some of them are out of gamut.
# The weights of borders are the kernels' own, in Q15, and orientation multiplies their rounding by 20.
MAPS = {"motion": Tolerance(3.5), "colour from U and V": Tolerance(20), "orientation": Tolerance(0.1, 0.0002)}
OTHER_MAPS = Tolerance(0.005, 0.0002)
SCORES_FROM_U_AND_V = Tolerance(0.008, 0.01)
CELLS_FROM_U_AND_V = Tolerance(relative=0.03)
ENERGIES = Tolerance(0.1)  # the taps are the kernels' own, which are rounded to 15 bits


class BackendComparison(Comparison):
    """The detector is the daemon's, except that it keeps the provider however slow that is."""

    def __init__(self, width: int, height: int, fps: float, settings: DetectorSettings) -> None:
        super().__init__(width, height, fps, settings.model_copy(update={"backend": "onnx"}))
        assert self.detector.backend
        self._backend = self.detector.backend
        self._backend.keeps_the_faster = False
        if settings.profile in FRAIM_PROFILES:
            self._declared = self._declared._replace(stages=self._fraim_stages)

    def update(self, frame: Frame) -> None:
        profile = self.detector.settings.profile
        if profile in ("flicker", "surprise"):
            is_planar = profile == "surprise" and frame.chroma is not None
            self._declared = self._declared._replace(stages=partial(_surprise_stages, is_planar))
            if is_planar:
                self._declared = self._declared._replace(scores=SCORES_FROM_U_AND_V, cells=CELLS_FROM_U_AND_V)
        super().update(frame)
        if self._backend.fault:  # the kernels have scored in its place, and would pass
            raise FarwatchError(self._backend.fault)

    def _fraim_stages(self, model: Any, reference: Any) -> Stages:
        if not self._backend.session:
            return
        for level, bands in by_level(model.front.rated).items():
            expected = [np.minimum(abs(reference.responses[band]), 255) for band in bands]
            yield "oriented energy", ENERGIES, self._backend.session.rings[f"energies_{level}"][0].numpy(), expected
        yield "saliency", fraim.SCORES["fraim"], model.saliency_q15 / 2**15, reference.saliency


def _surprise_stages(is_planar: bool, model: Any, reference: Any) -> Stages:
    for name, maps in zip(model.front.features, model.front.result.grey_levels, strict=True):
        kind = name.split()[0]
        kind = "colour from U and V" if kind == "colour" and is_planar else kind
        yield f"maps of {kind}", MAPS.get(kind, OTHER_MAPS), maps, reference.maps[name]
