"""The ONNX back end beside the kernels, stage by stage. They compute the same integers, so nothing is tolerated."""

from typing import Any

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.detector import Detector
from farwatch.edge.detector.onnx.export import bank_for
from farwatch.edge.detector.onnx.session import Session
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame
from farwatch.tools.parity.stages import Tally
from farwatch.tools.parity.tolerance import EXACT


class BackendComparison(Tally):
    """Three things see each frame: the kernels, a graph that also outputs its stages, and the daemon's back end."""

    def __init__(self, width: int, height: int, fps: float, settings: DetectorSettings) -> None:
        super().__init__()
        self._settings, self._shape = settings, (height, width)
        self._kernels, self._onnx = (
            Detector.from_settings(width, height, fps, settings.model_copy(update={"backend": backend}))
            for backend in ("numba", "onnx")
        )

    def update(self, frame: Frame) -> None:
        if not self.frames:
            self._onnx.start(has_colour=frame.has_colour)
            model = self._kernels.start(has_colour=frame.has_colour)
            self._front, self._bank, model.run_front = model.front, bank_for(model.front), self._compare_fronts
            self._session = Session(self._bank, self._shape, self._settings, with_stages=True)
        self._kernels.update(frame)
        self._onnx.update(frame)
        # A back end that has given up scores with the kernels, and would pass. Wrong stages say more than its fault.
        if self._onnx.backend_fault and self.passed:
            raise FarwatchError(self._onnx.backend_fault)
        self.compare("cell scores", EXACT, self._onnx.cells, self._kernels.cells)
        self.count(self._onnx.model.cells)

    def _compare_fronts(self, *arguments: Any) -> None:
        self._front.update(*arguments)
        planes = self._bank.planes()
        for name, output in self._session.run(self._bank, *arguments).items():
            self.compare(name, EXACT, output, planes[name])
