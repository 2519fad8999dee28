"""The model. It holds two networks: one looks at crops, and the other judges paths."""

import logging
from pathlib import Path

import numpy as np

from farwatch.edge.errors import InputError
from farwatch.edge.events.crops import INPUT_SHAPES, network_inputs
from farwatch.edge.events.layers import Layers
from farwatch.edge.events.model_file import graph_of, read_model
from farwatch.edge.events.paths import FEATURES
from farwatch.edge.events.sightings import OUTPUTS
from farwatch.edge.frame import Pixels
from farwatch.kernels.network import CASES, Floats

log = logging.getLogger(__name__)

SHIPPED_MODEL = Path(__file__).with_name("second_look.onnx")
FORMAT = "farwatch second look, version 1"
"""The graph's name. It changes with the meaning of any input or output."""
INPUTS = INPUT_SHAPES | {"path": (FEATURES,)}


class Network:
    def __init__(self, path: Path | None = None) -> None:
        """Raise `InputError` unless the file is a whole model of the right shape."""
        self.path = path or SHIPPED_MODEL
        self._model = read_model(self.path)
        if (graph := graph_of(self._model)) is None:
            raise InputError(f"{self.path}: this model is damaged, or is no ONNX file")
        try:
            if graph.name != FORMAT:
                raise ValueError(f"its graph is not named '{FORMAT}'")
            self._looking = Layers(graph, INPUT_SHAPES, "look", OUTPUTS)
            self._judging = Layers(graph, {"path": INPUTS["path"]}, "confidence", 1)
        except ValueError as error:
            advice = "`farwatch train` makes one that fits"
            raise InputError(f"{self.path}: this model has the wrong shape ({error}): {advice}") from None

    def or_newer(self, path: Path | None) -> "Network":
        """The model that is at `path` now. It was checked with its config, so a fault is new, and this one stays."""
        try:
            return self if read_model(path or SHIPPED_MODEL) == self._model else Network(path)
        except InputError as error:
            log.warning("%s; the last model stays in use", error)
            return self

    def look(self, crops: Pixels) -> Floats:
        """`OUTPUTS` numbers for each place."""
        outputs = np.empty((len(crops), OUTPUTS), np.float32)
        for batch in _batches(len(crops)):
            outputs[batch] = self._looking.run(network_inputs(crops[batch]))
        return outputs

    def judge(self, features: Floats) -> Floats:
        """The confidence of each path."""
        outputs = np.empty((len(features), 1), np.float32)
        for batch in _batches(len(features)):
            outputs[batch] = self._judging.run({"path": features[batch]})
        return outputs[:, 0]


def _batches(count: int) -> list[slice]:
    return [slice(first, first + CASES) for first in range(0, count, CASES)]
