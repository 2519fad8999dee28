"""A profile's graph under onnxruntime."""

from typing import Any

import numpy as np
import onnxruntime

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.onnx import providers
from farwatch.edge.detector.onnx.bank import Bank
from farwatch.edge.detector.onnx.export import bank_for, build_model
from farwatch.edge.errors import FarwatchError
from farwatch.kernels.planes import Plane


class Session:
    def __init__(
        self, bank: Bank, shape: tuple[int, int], settings: DetectorSettings, *, with_stages: bool = False
    ) -> None:
        """Raises `FarwatchError` if the provider is missing."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.enable_mem_pattern = False  # it would hold a third more memory, for no gain in speed
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the kernels need the cores next
        model = build_model(bank, shape, settings.profile, with_stages=with_stages).SerializeToString()
        self._session = providers.start(model, options, settings.provider)
        planes = bank.planes()  # an output that the front does not keep is only for other programs
        self._names = [output.name for output in self._session.get_outputs() if output.name in planes]

    @classmethod
    def checked(cls, front: Any, shape: tuple[int, int], settings: DetectorSettings) -> "Session":
        """Raises `FarwatchError` unless the provider gives the kernels' integers. This uses the front up."""
        bank = bank_for(front)
        session = cls(bank, shape, settings)
        for arguments in bank.samples():
            front.update(*arguments)
            planes = bank.planes()
            for name, output in session.run(bank, *arguments).items():
                if not all(map(np.array_equal, planes[name], output)):
                    raise FarwatchError(f"its output {name} differs from the kernels'")
        return session

    def run(self, bank: Bank, *arguments: Any) -> dict[str, Plane]:
        """Each output as channels × rows × columns, for these arguments of `front.update`."""
        outputs = self._session.run(self._names, bank.feeds(*arguments))
        return {name: output[0] for name, output in zip(self._names, outputs, strict=True)}

    def fill(self, bank: Bank, *arguments: Any) -> None:
        """Do what `front.update` does."""
        planes = bank.planes()
        for name, output in self.run(bank, *arguments).items():
            for plane, channel in zip(planes[name], output, strict=True):
                np.copyto(plane, channel, casting="unsafe")
