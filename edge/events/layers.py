"""An ONNX graph of the five operators that `farwatch train` writes, laid out for `kernels.network`."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from farwatch.kernels import network
from farwatch.kernels.network import GROUP, ONE, ZERO, Floats
from farwatch.kernels.planes import I32

_MOST_PRODUCTS, _MOST_VALUES = 50_000_000, 500_000  # for one case: about 30 times as many as the shipped model has
_LARGEST_INPUT = 100.0
_FLOAT32 = 1  # as ONNX numbers its types
_STRIDES: list[object] = [[1, 1], [2, 2]]
_ATTRIBUTES: dict[str, dict[str, list[object]]] = {
    "Conv": {"kernel_shape": [[3, 3]], "pads": [[1] * 4], "strides": _STRIDES, "dilations": [[1, 1]], "group": [1]},
    "Gemm": {"transA": [0], "transB": [1], "alpha": [1], "beta": [1]},
    "Concat": {"axis": [1]},
    "Flatten": {"axis": [1]},
    "Relu": {},
}
_DEFAULTS: dict[str, dict[str, object]] = {"Conv": {"pads": [0, 0, 0, 0], "strides": [1, 1]}, "Gemm": {"transB": 0}}


class _Layer(NamedTuple):
    sources: I32
    weights: Floats
    floor: float
    first: int


class Layers:
    """What a graph computes from some of its inputs. While it is laid out, a tensor is an array of rows of values."""

    def __init__(self, graph: Any, inputs: Mapping[str, tuple[int, ...]], output: str, size: int) -> None:
        """Raise `ValueError` if the graph cannot give that output, as so many numbers for each case."""
        self._layers, self._rows, self._products = dict[str, _Layer](), ONE + 1, 0
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._readers = Counter(name for node in graph.node for name in node.input)
        self._tensors = {name: self._new_rows(shape) for name, shape in inputs.items()}
        self._bounds = np.zeros(_MOST_VALUES)  # on the size of each row's values
        self._bounds[: self._rows] = _LARGEST_INPUT
        for node in graph.node:
            if node.input and node.input[0] in self._tensors:
                (result,) = node.output
                if result in self._tensors:
                    raise ValueError(f"two things are named {result}")
                self._tensors[result] = self._lay_out(node, result)
        self._output = self._tensor(output)
        if self._output.shape != (size,):
            raise ValueError(f"{output} does not have {size} numbers")
        self._values = network.new_values(self._rows)
        self.inputs = {name: self._view(self._tensors[name]) for name in inputs}
        """To be filled before each run. The last axis of each has `CASES` cases."""

    def run(self) -> Floats:
        """Cases × outputs."""
        for layer in self._layers.values():
            network.layer(self._values, *layer)
        return self._values[self._output].T

    def _view(self, rows: I32) -> Floats:
        return self._values[rows.min() : rows.max() + 1].reshape(*rows.shape, -1)

    def _lay_out(self, node: Any, result: str) -> I32:
        source, attributes = self._tensors[node.input[0]], _attributes(node)
        match node.op_type, [*node.input]:
            case "Conv", [_, weights, bias] if source.ndim == 3:
                padded = np.pad(source, [(0, 0), (1, 1), (1, 1)], constant_values=ZERO)
                stride = attributes["strides"][0]
                windows = sliding_window_view(padded, (len(source), 3, 3))[0, ::stride, ::stride]
                return np.moveaxis(self._add_layer(result, windows, 2, weights, bias), -1, 0)
            case "Gemm", [_, weights, bias] if source.ndim == 1:
                return self._add_layer(result, source, 0, weights, bias)
            case "Relu", [name] if name in self._layers and self._readers[name] == 1:
                self._layers[name] = self._layers[name]._replace(floor=0.0)
                return source
            case "Flatten", [_]:
                return source.ravel()
            case "Concat", names if sum(self._tensor(name).size for name in names) <= _MOST_VALUES:
                return np.concatenate([*map(self._tensor, names)])
        raise ValueError(f"the {node.op_type} that gives {result} does not fit")

    def _add_layer(self, name: str, windows: I32, place_axes: int, weights_name: str, bias_name: str) -> I32:
        """Return its rows, as the places × its neurons."""
        weights, bias, places = self._floats(weights_name), self._floats(bias_name), windows.shape[:place_axes]
        if weights.shape != (bias.size, *windows.shape[place_axes:]) or not bias.size:
            raise ValueError(f"{weights_name} does not fit")
        self._products += math.prod(places) * weights.size
        if self._products > _MOST_PRODUCTS:
            raise ValueError(f"it takes over {_MOST_PRODUCTS:,} products")
        # With the channel last, the terms that padding leaves out come in runs, which a CPU foresees.
        sources = np.moveaxis(windows, place_axes, -1).reshape(math.prod(places), -1)
        terms = np.column_stack([bias.ravel(), np.moveaxis(weights, 1, -1).reshape(bias.size, -1)])
        terms = np.pad(terms, [(0, -bias.size % GROUP), (0, 0)])
        grouped = np.ascontiguousarray(terms.reshape(-1, GROUP, terms.shape[1]).swapaxes(1, 2))
        rows = self._new_rows((*places, len(terms)))
        gain = np.abs(terms).sum(axis=1, dtype=np.float64).max()
        self._bounds[rows] = bound = gain * max(self._bounds[sources].max(), 1)
        if bound > np.finfo(np.float32).max.item():
            raise ValueError(f"{weights_name} is so large that it could overflow")
        sources = np.ascontiguousarray(np.insert(sources, 0, ONE, axis=1))
        self._layers[name] = _Layer(sources, grouped, -math.inf, int(rows.min()))
        return rows[..., : bias.size]

    def _new_rows(self, shape: tuple[int, ...]) -> I32:
        first, self._rows = self._rows, self._rows + math.prod(shape)
        if self._rows > _MOST_VALUES:
            raise ValueError(f"its layers have over {_MOST_VALUES:,} values")
        return np.arange(first, self._rows, dtype=np.int32).reshape(shape)

    def _tensor(self, name: str) -> I32:
        if name not in self._tensors:
            raise ValueError(f"nothing gives {name}")
        return self._tensors[name]

    def _floats(self, name: str) -> Floats:
        if (tensor := self._constants.get(name)) and tensor.data_type == _FLOAT32:
            values = np.frombuffer(tensor.raw_data, "<f4") if tensor.raw_data else np.array(tensor.float_data, "f4")
            if np.isfinite(values).all():
                return values.reshape(tensor.dims)
        raise ValueError(f"{name} is no array of finite floats")


def _attributes(node: Any) -> dict[str, Any]:
    given = _DEFAULTS.get(node.op_type, {}) | {each.name: [*each.ints] or each.i or each.f for each in node.attribute}
    known = _ATTRIBUTES.get(node.op_type)
    if known is None or not all(value in known.get(name, ()) for name, value in given.items()):
        raise ValueError(f"it has a {node.op_type} of a kind that farwatch does not run")
    return given
