"""The two networks in PyTorch, and their ONNX file."""

import itertools
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from farwatch.edge.detector.onnx.graph import IR_VERSION, OPSET
from farwatch.edge.errors import InputError
from farwatch.edge.events.detections import OUTPUTS
from farwatch.edge.events.model_file import read_model, sealed
from farwatch.edge.events.network import FORMAT, INPUTS

# The channels and the stride of each 3×3 convolution. Every tower ends at 4×4.
_TOWERS = {"near": [(16, 1), (32, 2), (32, 2)], "around": [(32, 2), (32, 2)], "wide": [(16, 2), (16, 2)]}
_JOINED, _HIDDEN, _JUDGE_HIDDEN = 48, 96, 32


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.towers = nn.ModuleDict({name: _convolutions(INPUTS[name][0], plan) for name, plan in _TOWERS.items()})
        joining = _convolutions(sum(plan[-1][0] for plan in _TOWERS.values()), [(_JOINED, 2)])
        self.head = nn.Sequential(*joining, nn.Flatten(), *_dense(4 * _JOINED, _HIDDEN, OUTPUTS))
        self.judge = _dense(INPUTS["path"][0], _JUDGE_HIDDEN, _JUDGE_HIDDEN, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        outputs: Tensor = self.head(torch.cat([tower(inputs[name]) for name, tower in self.towers.items()], dim=1))
        return outputs

    @classmethod
    def load(cls, path: Path) -> "Model":
        model, weights = cls(), onnx.load_from_string(read_model(path)).graph.initializer
        try:
            model.load_state_dict({each.name: torch.tensor(numpy_helper.to_array(each)) for each in weights})
        except RuntimeError:
            raise InputError(f"{path}: this model has other layers than this version trains") from None
        return model

    def to_onnx(self) -> bytes:
        """Written node by node, so that it holds only the five operators that every runtime has."""
        nodes: list[onnx.NodeProto] = []

        def chain(prefix: str, source: str, result: str) -> str:
            layers = [*self.get_submodule(prefix).children()]
            for index, layer in enumerate(layers):
                name, output = f"{prefix}.{index}", result if index == len(layers) - 1 else f"{prefix}.{index}.out"
                nodes.append(_node(layer, name, source, output))
                source = output
            return result

        towers = [chain(f"towers.{name}", name, f"{name}.out") for name in _TOWERS]
        nodes.append(helper.make_node("Concat", towers, ["towers"], axis=1))
        chain("head", "towers", "look")
        chain("judge", "path", "confidence")
        inputs, outputs = (
            [_port(name, shape) for name, shape in ports.items()]
            for ports in (INPUTS, {"look": (OUTPUTS,), "confidence": (1,)})
        )
        weights = [numpy_helper.from_array(each.contiguous().numpy(), name) for name, each in self.state_dict().items()]
        graph = helper.make_graph(nodes, FORMAT, inputs, outputs, weights)
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
        return sealed(model.SerializeToString())


def _convolutions(channels: int, plan: list[tuple[int, int]]) -> nn.Sequential:
    layers = nn.Sequential()
    for more, stride in plan:
        layers.extend([nn.Conv2d(channels, more, 3, stride, padding=1), nn.ReLU(inplace=True)])
        channels = more
    return layers


def _dense(*widths: int) -> nn.Sequential:
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*[layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())][:-1])


def _node(layer: nn.Module, name: str, source: str, output: str) -> onnx.NodeProto:
    weighted = [source, f"{name}.weight", f"{name}.bias"]
    if isinstance(layer, nn.Conv2d):
        return helper.make_node("Conv", weighted, [output], kernel_shape=[3, 3], pads=[1] * 4, strides=layer.stride)
    if isinstance(layer, nn.Linear):
        return helper.make_node("Gemm", weighted, [output], transB=1)
    return helper.make_node("Flatten" if isinstance(layer, nn.Flatten) else "Relu", [source], [output])


def _port(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    count = "paths" if name in ("path", "confidence") else "places"
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [count, *shape])
