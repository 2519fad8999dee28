"""The model file, run by OpenCV. It holds two networks: one looks at crops, and the other judges paths."""

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.events import MAX_MODEL_BYTES
from farwatch.edge.errors import InputError
from farwatch.edge.events.crops import INPUT_SHAPES, network_inputs
from farwatch.edge.events.paths import FEATURES
from farwatch.edge.events.sightings import OUTPUTS
from farwatch.edge.frame import Pixels

log = logging.getLogger(__name__)

SHIPPED_MODEL = Path(__file__).with_name("second_look.onnx")
FORMAT = "farwatch second look, version 1"
"""The graph's name. It changes with the meaning of any input or output, since OpenCV checks few shapes."""
INPUTS = INPUT_SHAPES | {"path": (FEATURES,)}

Floats = NDArray[np.float32]

_BATCH = 16  # OpenCV keeps room for the largest batch, and plans anew for each size
_SEAL = b"\x32\x47sha256:"  # a last field of the ONNX message: its doc_string, of 71 bytes
_SEALED_BYTES = len(_SEAL) + 64


def sealed(model: bytes) -> bytes:
    """Add a checksum, since nothing else in an ONNX file shows that a weight has changed."""
    return model + _SEAL + hashlib.sha256(model).hexdigest().encode()


def read_model(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_MODEL_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read this model: {error.strerror}") from None
    if len(data) > MAX_MODEL_BYTES:
        raise InputError(f"{path}: a model may have at most {MAX_MODEL_BYTES >> 20} MB")
    model, end = data[:-_SEALED_BYTES], data[-_SEALED_BYTES:]
    if end.startswith(_SEAL) and sealed(model) != data:  # a file that another tool has saved has no seal
        raise InputError(f"{path}: this model is damaged: its checksum is wrong")
    return data


class Network:
    def __init__(self, path: Path | None = None) -> None:
        """Raise `InputError` unless the file is a whole model of the right shape."""
        self.path = path or SHIPPED_MODEL
        self._model = read_model(self.path)
        model = np.frombuffer(self._model, np.uint8)
        self._idle = {name: np.zeros((1, *shape), np.float32) for name, shape in INPUTS.items()}
        try:
            # One for each half, so that running one does not change the shapes that the other has planned for.
            self._nets = {output: cv2.dnn.readNetFromONNX(model) for output in ("look", "confidence")}
        except cv2.error:
            raise InputError(f"{self.path}: this model is damaged, or is no ONNX file") from None
        try:
            answers = [self._run(output, {}) for output in self._nets if FORMAT.encode() in self._model]
        except cv2.error:
            answers = []
        if [answer.shape for answer in answers] != [(1, OUTPUTS), (1, 1)] or not np.isfinite(np.hstack(answers)).all():
            raise InputError(f"{self.path}: this model has the wrong shape: `farwatch train` makes one that fits")

    def or_newer(self, path: Path | None) -> "Network":
        """The model that is at `path` now. It was checked with its config, so a fault is new, and this one stays."""
        try:
            return self if read_model(path or SHIPPED_MODEL) == self._model else Network(path)
        except InputError as error:
            log.warning("%s; the last model stays in use", error)
            return self

    def look(self, crops: Pixels) -> Floats:
        """`OUTPUTS` numbers for each place."""
        batches = (network_inputs(crops[first : first + _BATCH]) for first in range(0, len(crops), _BATCH))
        return np.concatenate([np.empty((0, OUTPUTS), np.float32), *(self._run("look", batch) for batch in batches)])

    def judge(self, features: Floats) -> Floats:
        """The confidence of each path."""
        return self._run("confidence", {"path": features})[:, 0] if len(features) else np.empty(0, np.float32)

    def _run(self, output: str, inputs: Mapping[str, Floats]) -> Floats:
        net = self._nets[output]
        for name, values in {**self._idle, **inputs}.items():
            net.setInput(values, name)
        return np.array(net.forward(output), np.float32)
