"""The model. It holds two networks: one looks at crops, and the other judges paths."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from farwatch.edge.errors import InputError
from farwatch.edge.events.crops import INPUT_SHAPES, fill_inputs
from farwatch.edge.events.detections import OUTPUTS
from farwatch.edge.events.layers import Layers
from farwatch.edge.events.model_file import graph_of, read_model
from farwatch.edge.events.tracks import FEATURES
from farwatch.edge.frame import Pixels
from farwatch.kernels.network import CASES, Floats

log = logging.getLogger(__name__)

Cases = TypeVar("Cases", Pixels, Floats)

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
        return _in_batches(self._looking, fill_inputs, crops, OUTPUTS)

    def judge(self, features: Floats) -> Floats:
        """The confidence of each path."""
        return _in_batches(self._judging, _fill_features, features, 1)[:, 0]


def _fill_features(features: Floats, inputs: Mapping[str, Floats]) -> None:
    inputs["path"][:, : len(features)] = features.T


def _in_batches(layers: Layers, fill: Callable[[Cases, Mapping[str, Floats]], None], cases: Cases, size: int) -> Floats:
    outputs = np.empty((len(cases), size), np.float32)
    for first in range(0, len(cases), CASES):
        fill(cases[first : first + CASES], layers.inputs)
        outputs[first : first + CASES] = layers.run()[: len(cases) - first]
    return outputs
