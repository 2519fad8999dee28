"""An ONNX graph of the five operators that `farwatch train` writes, laid out for `kernels.network`."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from farwatch.kernels import network
from farwatch.kernels.network import CASES, GROUP, MOST, PADDING, WORD, Floats, Neurons
from farwatch.kernels.planes import I32

Packer = Callable[[NDArray[Any]], I32]

_MOST_PRODUCTS, _MOST_VALUES = 50_000_000, 500_000  # for one case: about 30 times as many as the shipped model has
_MOST_TERMS = 1 << 16  # of one neuron, so that its sum fits 32 bits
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
    unpacked: I32
    sources: I32
    neurons: Neurons
    floor: float
    first: int


class Layers:
    """What a graph computes from some of its inputs. While it is laid out, a tensor is an array of rows of values."""

    def __init__(
        self, graph: Any, inputs: Mapping[str, tuple[int, ...]], output: str, size: int, pack: Packer | None = None
    ) -> None:
        """Raise `ValueError` if the graph cannot give that output, as so many numbers for each case.

        A case is its inputs one after the other, as floats, or else what `pack` takes, as `crops.packed_inputs` does.
        """
        self._layers, self._rows, self._products = dict[str, _Layer](), WORD, 0
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._readers = Counter(name for node in graph.node for name in node.input)
        self._tensors = {name: self._new_input(*shape) for name, shape in inputs.items()}
        self._inputs = np.concatenate([rows.ravel() for rows in self._tensors.values()])
        self._pack, self._packed_rows = pack, self._rows if pack else 0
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
        self._values, self._words = network.new_rows(self._rows // WORD)
        # Numba takes several times as long to recognise a named tuple.
        self._calls: list[tuple[Any, ...]] = [
            (self._values, self._words, unpacked, sources, tuple(neurons), floor, first)
            for unpacked, sources, neurons, floor, first in self._layers.values()
        ]

    def run(self, cases: NDArray[Any]) -> Floats:
        """Cases × outputs. They are packed a batch at a time, which then stays in the cache."""
        outputs = np.empty((len(cases), self._output.size), np.float32)
        for first in range(0, len(cases), CASES):
            batch = cases[first : first + CASES]
            if self._pack:
                network.load(self._pack(batch), self._words)
            else:
                self._values[self._inputs, : len(batch)] = batch.T
            for arguments in self._calls:
                network.layer(*arguments)
            outputs[first : first + CASES] = self._values.take(self._output, axis=0).T[: len(batch)]
        return outputs

    def _new_input(self, channels: int, *sides: int) -> I32:
        rows = self._new_rows((-(-channels // WORD), *sides, WORD))
        return np.moveaxis(rows, -1, 1).reshape(-1, *sides)[:channels]

    def _lay_out(self, node: Any, result: str) -> I32:
        source, attributes = self._tensors[node.input[0]], _attributes(node)
        match node.op_type, [*node.input]:
            case "Conv", [_, weights, bias] if source.ndim == 3:
                return self._add_layer(result, source, weights, bias, attributes["strides"][0])
            case "Gemm", [_, weights, bias] if source.ndim == 1:
                return self._add_layer(result, source, weights, bias)
            case "Relu", [name] if name in self._layers and self._readers[name] == 1:
                self._layers[name] = self._layers[name]._replace(floor=0.0)
                return source
            case "Flatten", [_]:
                return source.ravel()
            case "Concat", names if sum(self._tensor(name).size for name in names) <= _MOST_VALUES:
                return np.concatenate([*map(self._tensor, names)])
        raise ValueError(f"the {node.op_type} that gives {result} does not fit")

    def _add_layer(self, name: str, source: I32, weights_name: str, bias_name: str, stride: int = 1) -> I32:
        """A convolution of channels × height × width, or a dense layer. Return its rows, with the neurons first."""
        weights, bias, taps = self._floats(weights_name), self._floats(bias_name), (3, 3) * (source.ndim == 3)
        if weights.shape != (bias.size, len(source), *taps) or not bias.size or weights[0].size > _MOST_TERMS:
            raise ValueError(f"{weights_name} does not fit")
        places = tuple(-(-side // stride) for side in source.shape[1:])
        self._products += math.prod(places) * weights.size
        if self._products > _MOST_PRODUCTS:
            raise ValueError(f"it takes over {_MOST_PRODUCTS:,} products")
        rows = self._new_rows((*places, bias.size + -bias.size % GROUP))
        gain = (np.abs(weights).reshape(bias.size, -1).sum(axis=1, dtype=np.float64) + np.abs(bias.ravel())).max()
        self._bounds[rows] = bound = 2 * gain * max(self._bounds[source].max(), 1)  # twice, for any rounding
        if bound > np.finfo(np.float32).max.item() / 2:
            raise ValueError(f"{weights_name} is so large that it could overflow")
        is_packed = source < self._packed_rows
        if is_packed.any() != is_packed.all():
            raise ValueError(f"{name} reads crops together with another layer")

        # Channels that share a word at one place do so at all.
        corner = source.reshape(len(source), -1)[:, 0]
        _, first_channels, word_of_channel = np.unique(corner // WORD, return_index=True, return_inverse=True)
        by_word = np.zeros((rows.shape[-1], first_channels.size, WORD, *taps))
        for channel, word in enumerate(word_of_channel):
            by_word[: bias.size, word, corner[channel] % WORD] += weights[:, channel]
        words = sources = source[first_channels] // WORD
        if taps:
            padded = np.pad(words, [(0, 0), (1, 1), (1, 1)], constant_values=PADDING)
            sources = sliding_window_view(padded, (len(words), *taps))[0, ::stride, ::stride]
        unpacked = words.ravel()[:0] if is_packed.all() else np.unique(words)
        neurons = _rounded(np.moveaxis(by_word, 2, -1), np.pad(bias.ravel(), (0, -bias.size % GROUP)))
        sources = np.array(sources.reshape(math.prod(places), -1), order="C")
        self._layers[name] = _Layer(unpacked, sources, neurons, -math.inf, int(rows.min()))
        return np.moveaxis(rows[..., : bias.size], -1, 0)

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


def _rounded(weights: NDArray[np.float64], biases: Floats) -> Neurons:
    """Each neuron's largest weight becomes ±127. The last axis of `weights` has the four of a word."""
    weights = weights.reshape(-1, GROUP, weights[0].size)
    steps = np.maximum(np.abs(weights).max(axis=2), np.finfo(np.float32).tiny) / MOST
    whole = np.rint(weights / steps[..., None]).astype(np.int8)
    words = np.ascontiguousarray(whole.view(np.int32).swapaxes(1, 2))
    return Neurons(words, whole.sum(axis=2, dtype=np.int32), steps.astype(np.float32), biases.reshape(-1, GROUP))


def _attributes(node: Any) -> dict[str, Any]:
    given = _DEFAULTS.get(node.op_type, {}) | {each.name: [*each.ints] or each.i or each.f for each in node.attribute}
    known = _ATTRIBUTES.get(node.op_type)
    if known is None or not all(value in known.get(name, ()) for name, value in given.items()):
        raise ValueError(f"it has a {node.op_type} of a kind that farwatch does not run")
    return given
