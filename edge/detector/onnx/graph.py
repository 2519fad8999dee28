"""Building an ONNX graph with Python's operators. Tensors are float32, as batch × channels × rows × columns."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, defs, helper, numpy_helper, shape_inference

from farwatch.kernels.pyramid import FIVE_TAPS

IR_VERSION, OPSET = 8, 17  # what TensorRT 8.5, in JetPack 5, can read
BATCH, CHANNELS, ROWS, COLUMNS = range(4)


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: Graph
    name: str
    type: TypeProto

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.dim_value for side in self.type.tensor_type.shape.dim)

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    def __add__(self, other: Tensor | ArrayLike) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Tensor | ArrayLike) -> Tensor:
        return self.apply("Sub", other)

    def __mul__(self, other: Tensor | ArrayLike) -> Tensor:
        return self.apply("Mul", other)

    def apply(self, operator: str, *others: Tensor | ArrayLike, **attributes: Any) -> Tensor:
        inputs = [other if isinstance(other, Tensor) else self.graph.constant(other) for other in others]
        return self.graph.node(operator, [self, *inputs], attributes)

    def convolve(self, taps: ArrayLike, step: int = 1, pads: Sequence[int] = (0, 0, 0, 0)) -> Tensor:
        """`taps` are as [output][input in its group][row][column]. `pads` count zeros as top, left, bottom, right."""
        groups = self.shape[CHANNELS] // np.shape(taps)[1]
        return self.apply("Conv", taps, strides=(step, step), pads=pads, group=groups)

    def mix(self, matrix: ArrayLike, *bias: ArrayLike) -> Tensor:
        """Each row of the matrix weighs the channels."""
        return self.apply("Conv", np.expand_dims(matrix, (ROWS, COLUMNS)), *bias)

    def magnitudes(self) -> Tensor:
        """Of each pair of channels: a filter's even and odd response."""
        return (self * self).mix(np.eye(self.shape[CHANNELS] // 2).repeat(2, axis=1)).apply("Sqrt")

    def blur(self, taps: Sequence[int] = FIVE_TAPS, step: int = 1, phase: int = 0) -> Tensor:
        """Filter each channel as `kernels.pyramid` does, and keep every `step`-th row and column from `phase` on."""
        shares, before = np.divide(taps, sum(taps)), len(taps) // 2 - phase
        pads, inside = [before, before], []
        for size in self.shape[ROWS:]:
            places = np.arange(0, size, step)[:, None] + np.arange(len(taps)) - before
            pads.append(max(int(places.max()) + 1 - size, 0))
            inside.append(((places >= 0) & (places < size)) @ shares)
        totals = self.convolve(np.tile(np.outer(shares, shares), (self.shape[CHANNELS], 1, 1, 1)), step, pads)
        return totals * np.outer(1 / inside[0], 1 / inside[1]) if any(pads) else totals

    def halve(self) -> Tensor:
        return self.blur((1, 1), step=2, phase=1)

    def enlarge(self, down: int, across: int, mode: str = "nearest") -> Tensor:
        no_region = Tensor(self.graph, "", TypeProto())
        return self.apply("Resize", no_region, (1, 1, down, across), mode=mode)

    def crop(self, shape: Sequence[int], starts: Sequence[int] = (0, 0, 0, 0)) -> Tensor:
        """The part of this shape. Leading axes that it leaves out are kept whole."""
        shape = *self.shape[: -len(shape)], *shape
        if shape == self.shape:
            return self
        return self.apply("Slice", *(self.graph.constant(each, np.int64) for each in (starts, np.add(starts, shape))))

    def pad(self, top: int, left: int, bottom: int, right: int, mode: str = "constant") -> Tensor:
        return self.apply("Pad", self.graph.constant((0, 0, top, left, 0, 0, bottom, right), np.int64), mode=mode)


def join(axis: int, tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0].apply("Concat", *tensors[1:], axis=axis) if len(tensors) > 1 else tensors[0]


class Graph:
    """`pasts` has the outputs that stay on the device, each with the inputs that take it later, newest first."""

    def __init__(self) -> None:
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.pasts: dict[str, list[str]] = {}
        self.written: list[Tensor] = []
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, TensorProto] = {}

    def pixels(self, name: str, shape: Sequence[int]) -> Tensor:
        """An input of bytes, as floats."""
        self.inputs[name] = Tensor(self, name, helper.make_tensor_type_proto(TensorProto.UINT8, shape))
        return self.inputs[name].apply("Cast", to=TensorProto.FLOAT)

    def keep(self, name: str, tensor: Tensor, frames: int = 0) -> list[Tensor]:
        """Make an output that stays on the device, and return what it was in so many earlier frames."""
        self.outputs[name], self.pasts[name] = tensor, [f"{name}_{age}_ago" for age in range(1, frames + 1)]
        self.inputs |= {earlier: Tensor(self, earlier, tensor.type) for earlier in self.pasts[name]}
        return [self.inputs[earlier] for earlier in self.pasts[name]]

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> Tensor:
        constant = numpy_helper.from_array(np.asarray(values, dtype))
        constant.name = f"constant_{hashlib.sha256(constant.SerializeToString()).hexdigest()[:12]}"  # equals share one
        self._constants[constant.name] = constant
        return Tensor(self, constant.name, helper.make_tensor_type_proto(constant.data_type, constant.dims))

    def node(self, operator: str, inputs: Sequence[Tensor], attributes: dict[str, Any]) -> Tensor:
        name, types = f"{operator.lower()}_{len(self._nodes)}", {tensor.name: tensor.type for tensor in inputs}
        self._nodes.append(helper.make_node(operator, [tensor.name for tensor in inputs], [name], name, **attributes))
        schema = defs.get_schema(operator, OPSET)
        found = shape_inference.infer_node_outputs(schema, self._nodes[-1], types, self._constants)
        self.written.append(Tensor(self, name, found[name]))
        return self.written[-1]

    def model(self) -> ModelProto:
        inputs, outputs = (
            [helper.make_value_info(name, tensor.type) for name, tensor in ports.items()]
            for ports in (self.inputs, self.outputs)
        )
        graph = helper.make_graph(self._nodes, "farwatch", inputs, outputs, [*self._constants.values()])
        public = {tensor.name: name for name, tensor in self.outputs.items()}  # an Identity node would copy each
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [public.get(name, name) for name in names]
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
