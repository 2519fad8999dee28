"""The model. It holds two networks: one looks at crops, and the other judges tracks."""

import logging
from pathlib import Path

from farwatch.edge.errors import InputError
from farwatch.edge.events.crops import INPUT_SHAPES, packed_inputs
from farwatch.edge.events.detections import OUTPUTS
from farwatch.edge.events.layers import Layers
from farwatch.edge.events.model_file import graph_of, read_model
from farwatch.edge.events.strictness import CONFIRMING_LOG_ODDS
from farwatch.edge.frame import Pixels
from farwatch.kernels.network import Floats
from farwatch.kernels.track_features import FEATURES, LIFE

log = logging.getLogger(__name__)

SHIPPED_MODEL = Path(__file__).with_name("second_look.onnx")
FORMAT = "farwatch second look, version 2"
"""The graph's name. It changes with the meaning of any input or output."""
FIRST_FORMAT = "farwatch second look, version 1"
"""Such a model reads no `life`, and was taught at a zoom of 1 alone."""
JUDGE_INPUTS = {"path": (LIFE,), "life": (FEATURES - LIFE,)}

_FIRST_CONFIRMING_LOG_ODDS = 2.0  # that judge forgets after two seconds, so it is never as sure


class Network:
    def __init__(self, path: Path | None = None) -> None:
        """Raise `InputError` unless the file is a whole model of the right shape."""
        self.path = path or SHIPPED_MODEL
        self._model = read_model(self.path)
        if (graph := graph_of(self._model)) is None:
            raise InputError(f"{self.path}: this model is damaged, or is no ONNX file")
        self.can_zoom = graph.name == FORMAT
        self.confirming_log_odds = CONFIRMING_LOG_ODDS if graph.name == FORMAT else _FIRST_CONFIRMING_LOG_ODDS
        try:
            if graph.name not in (FORMAT, FIRST_FORMAT):
                raise ValueError(f"its graph is not named '{FORMAT}'")
            self._looking = Layers(graph, INPUT_SHAPES, "look", OUTPUTS, packed_inputs)
            self._judging = Layers(graph, JUDGE_INPUTS, "confidence", 1)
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
        return self._looking.run(crops)

    def judge(self, features: Floats) -> Floats:
        """The confidence of each track."""
        return self._judging.run(features)[:, 0]
