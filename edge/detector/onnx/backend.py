"""Running a model's front under onnxruntime for as long as that works, and in the kernels when it does not."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.model import Model

if TYPE_CHECKING:
    from farwatch.edge.detector.onnx.bank import Bank
    from farwatch.edge.detector.onnx.session import Session

log = logging.getLogger(__name__)


class OnnxBackend:
    """A watch must outlive any fault of a driver, and onnxruntime's errors share no base class but `Exception`."""

    def __init__(self, shape: tuple[int, int], settings: DetectorSettings) -> None:
        self._shape, self._settings = shape, settings
        self._sessions: dict[bool, Session] = {}
        self.fault: str | None = None

    def model(self, new_model: Callable[[], Model], has_colour: bool) -> Model:
        """A new model whose front runs on the provider. A session is checked once, and outlives relearning."""
        if not self.fault:
            try:
                return self._attached(new_model, has_colour)
            except ModuleNotFoundError as error:
                self._give_up(f'{error.name} is not installed; in the farwatch checkout, run: pip install ".[onnx]"')
            except Exception as error:
                self._give_up(str(error))
        return new_model()

    def _attached(self, new_model: Callable[[], Model], has_colour: bool) -> Model:
        from farwatch.edge.detector.onnx.export import bank_for
        from farwatch.edge.detector.onnx.session import Session

        if has_colour not in self._sessions:
            self._sessions[has_colour] = Session.checked(new_model().front, self._shape, self._settings)
        model = new_model()
        model.run_front = partial(self._run, has_colour, bank_for(model.front), model.front.update)
        return model

    def _run(self, has_colour: bool, bank: "Bank", in_kernels: Callable[..., None], *arguments: Any) -> None:
        if not self.fault:
            try:
                return self._sessions[has_colour].fill(bank, *arguments)
            except Exception as error:
                self._give_up(str(error))
        return in_kernels(*arguments)

    def _give_up(self, reason: str) -> None:
        self._sessions.clear()
        self.fault = (
            f"the ONNX provider {self._settings.provider} failed, so Numba does its work: {' '.join(reason.split())}"
        )
        log.warning("%s", self.fault)
