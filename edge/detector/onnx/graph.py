"""Building an ONNX graph with Python's operators. Tensors are int32 planes, as 1 × channels × rows × columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

IR_VERSION, OPSET = 8, 17  # what TensorRT 8.5, in JetPack 5, can read
CHANNELS, ROWS, COLUMNS = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: Graph
    name: str
    shape: tuple[int, ...]

    def __add__(self, other: Operand) -> Tensor:
        return self._with("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self._with("Sub", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self._with("Mul", other)

    def __abs__(self) -> Tensor:
        return self.graph.node("Abs", self.shape, self)

    def __lt__(self, other: Operand) -> Tensor:
        return self._with("Less", other)

    def over(self, other: Operand) -> Tensor:
        """Divide, rounding towards zero."""
        return self._with("Div", other)

    def at_least(self, other: Operand) -> Tensor:
        return self._with("Max", other)

    def at_most(self, other: Operand) -> Tensor:
        return self._with("Min", other)

    def choose(self, if_true: Operand, if_false: Operand) -> Tensor:
        return self._with("Where", if_true, if_false)

    def cast(self, dtype: DTypeLike) -> Tensor:
        return self.graph.node("Cast", self.shape, self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def look_up(self, table: ArrayLike) -> Tensor:
        return self.graph.node("Gather", self.shape, self.graph.constant(table), self)

    def take(self, axis: int, indices: ArrayLike) -> Tensor:
        chosen = self.graph.constant(indices)
        return self.graph.node("Gather", self._resized(axis, *chosen.shape), self, chosen, axis=axis)

    def span(self, axis: int, start: int, stop: int) -> Tensor:
        bounds = (self.graph.constant([bound], np.int64) for bound in (start, stop, axis))
        return self.graph.node("Slice", self._resized(axis, stop - start), self, *bounds)

    def _resized(self, axis: int, size: int) -> tuple[int, ...]:
        return (*self.shape[:axis], size, *self.shape[axis + 1 :])

    def _with(self, operator: str, *others: Operand) -> Tensor:
        tensors = [other if isinstance(other, Tensor) else self.graph.constant(other) for other in others]
        return self.graph.node(operator, np.broadcast_shapes(self.shape, *(t.shape for t in tensors)), self, *tensors)


Operand = Tensor | ArrayLike


def along(axis: int, values: ArrayLike) -> ArrayLike:
    """Shape a list of values so that it spreads over the other axes."""
    return np.reshape(values, [-1 if each == axis else 1 for each in range(4)])


def join(axis: int, tensors: Sequence[Tensor]) -> Tensor:
    first, size = tensors[0], sum(tensor.shape[axis] for tensor in tensors)
    return first.graph.node("Concat", first._resized(axis, size), *tensors, axis=axis) if len(tensors) > 1 else first


class Graph:
    def __init__(self, *, with_stages: bool = False) -> None:
        """`with_stages` makes outputs of the planes on the way too, so that each can be compared."""
        self._with_stages = with_stages
        self._nodes: list[NodeProto] = []
        self._constants: dict[object, TensorProto] = {}
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Tensor:
        self._inputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        )
        return Tensor(self, name, shape)

    def pixels(self, name: str, shape: tuple[int, ...]) -> Tensor:
        """An input of bytes. TensorRT casts those to nothing but floats."""
        return self.input(name, np.uint8, shape).cast(np.float32).cast(np.int32)

    def output(self, name: str, tensor: Tensor) -> None:
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.INT32, tensor.shape))

    def stage(self, name: str, tensor: Tensor) -> None:
        if self._with_stages:
            self.output(name, tensor)

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int32) -> Tensor:
        array = np.asarray(values, dtype)
        array = array.reshape(1, 1, 1, 1) if array.ndim == 0 else array
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        return Tensor(self, self._constants[key].name, array.shape)

    def node(self, operator: str, shape: tuple[int, ...], *inputs: Tensor, **attributes: Any) -> Tensor:
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, [tensor.name for tensor in inputs], [name], name, **attributes))
        return Tensor(self, name, shape)

    def model(self, metadata: Mapping[str, str]) -> ModelProto:
        graph = helper.make_graph(self._nodes, "farwatch", self._inputs, self._outputs, [*self._constants.values()])
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
        model.producer_name, model.producer_version = "farwatch", version("farwatch")
        helper.set_model_props(model, {**metadata, "version": model.producer_version})
        return model
