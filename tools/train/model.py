"""The two networks in PyTorch, and their ONNX file."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from farwatch.edge.detector.onnx.graph import IR_VERSION, OPSET
from farwatch.edge.errors import InputError
from farwatch.edge.events.crops import INPUT_SHAPES
from farwatch.edge.events.detections import OUTPUTS
from farwatch.edge.events.model_file import read_model, sealed
from farwatch.edge.events.network import FIRST_FORMAT, FORMAT, JUDGE_INPUTS, SHIPPED_MODEL
from farwatch.kernels.track_features import FEATURES

# The channels and the stride of each 3×3 convolution. Every tower ends at 4×4.
_TOWERS = {"near": [(16, 1), (32, 2), (32, 2)], "around": [(32, 2), (32, 2)], "wide": [(16, 2), (16, 2)]}
_JOINED, _HIDDEN, _JUDGE_HIDDEN = 48, 96, 56
JUDGES = 3
_FIRST_LOGIT = -4.0  # an untaught model sees nothing, so that the first passes do not follow every peak


class TorchModel(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.towers = nn.ModuleDict(
            {name: _convolutions(INPUT_SHAPES[name][0], plan) for name, plan in _TOWERS.items()}
        )
        joining = _convolutions(sum(plan[-1][0] for plan in _TOWERS.values()), [(_JOINED, 2)])
        self.head = nn.Sequential(*joining, nn.Flatten(), *_dense(4 * _JOINED, _HIDDEN, OUTPUTS))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        nn.init.constant_(self.head[-1].bias[:1], _FIRST_LOGIT)
        self.verdict = _dense(FEATURES, JUDGES * _JUDGE_HIDDEN, JUDGES * _JUDGE_HIDDEN, 1)
        """The judge. That of version 1 has another name, and other inputs."""

    @property
    def device(self) -> torch.device:
        return self.head[-1].bias.device

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        outputs: Tensor = self.head(torch.cat([tower(inputs[name]) for name, tower in self.towers.items()], dim=1))
        return outputs

    def seat_judges(self, judges: Sequence[nn.Sequential]) -> None:
        """Make the verdict the mean of theirs, by laying their layers side by side."""
        first, middle, last = ([judge[index] for judge in judges] for index in (0, 2, 4))
        self.verdict.load_state_dict(
            {
                "0.weight": torch.cat([layer.weight for layer in first]),
                "0.bias": torch.cat([layer.bias for layer in first]),
                "2.weight": torch.block_diag(*(layer.weight for layer in middle)),
                "2.bias": torch.cat([layer.bias for layer in middle]),
                "4.weight": torch.cat([layer.weight for layer in last], dim=1) / len(judges),
                "4.bias": torch.stack([layer.bias for layer in last]).mean(dim=0),
            }
        )

    @classmethod
    def load(cls, path: Path) -> "TorchModel":
        """A model of version 1 brings its first network, and gets the shipped judge."""
        model, weights = cls(), _weights(path)
        if onnx.load_from_string(read_model(path)).graph.name == FIRST_FORMAT:
            weights = _weights(SHIPPED_MODEL) | {name: each for name, each in weights.items() if "judge" not in name}
        try:
            model.load_state_dict(weights)
        except RuntimeError:
            raise InputError(f"{path}: this model has other layers than this version trains") from None
        return model

    def to_onnx(self) -> bytes:
        """Written node by node, so that it holds only the five operators that every runtime has."""
        nodes: list[onnx.NodeProto] = []

        def chain(prefix: str, sources: list[str], result: str) -> str:
            source, layers = sources[0], [*self.get_submodule(prefix).children()]
            if len(sources) > 1:
                source = f"{prefix}.in"
                nodes.append(helper.make_node("Concat", sources, [source], axis=1))
            for index, layer in enumerate(layers):
                name, output = f"{prefix}.{index}", result if index == len(layers) - 1 else f"{prefix}.{index}.out"
                nodes.append(_node(layer, name, source, output))
                source = output
            return result

        chain("head", [chain(f"towers.{name}", [name], f"{name}.out") for name in _TOWERS], "look")
        chain("verdict", [*JUDGE_INPUTS], "confidence")
        weights = [
            numpy_helper.from_array(each.cpu().contiguous().numpy(), name) for name, each in self.state_dict().items()
        ]
        input_ports = [_port(name, shape) for name, shape in (INPUT_SHAPES | JUDGE_INPUTS).items()]
        output_ports = [_port("look", (OUTPUTS,)), _port("confidence", (1,))]
        graph = helper.make_graph(nodes, FORMAT, input_ports, output_ports, weights)
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
        return sealed(model.SerializeToString())


def new_judge() -> nn.Sequential:
    return _dense(FEATURES, _JUDGE_HIDDEN, _JUDGE_HIDDEN, 1)


def _weights(path: Path) -> dict[str, Tensor]:
    tensors = onnx.load_from_string(read_model(path)).graph.initializer
    return {each.name: torch.tensor(numpy_helper.to_array(each)) for each in tensors}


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
    count = "tracks" if name in (*JUDGE_INPUTS, "confidence") else "places"
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [count, *shape])
