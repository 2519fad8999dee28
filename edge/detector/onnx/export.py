"""From a model's front to its ONNX model."""

from collections.abc import Callable
from typing import Any

from onnx import ModelProto

from farwatch.edge.detector.far.pyramids import Pyramids
from farwatch.edge.detector.fraim.bands import OrientedFilters
from farwatch.edge.detector.onnx.bank import Bank
from farwatch.edge.detector.onnx.far import FarBank
from farwatch.edge.detector.onnx.feature_maps import FeatureMapBank
from farwatch.edge.detector.onnx.fraim import FraimBank
from farwatch.edge.detector.onnx.graph import Graph
from farwatch.edge.detector.surprise.feature_maps import AllMaps, FlickerMaps

_BANKS: dict[type, Callable[[Any], Bank]] = {
    Pyramids: FarBank,
    FlickerMaps: FeatureMapBank,
    AllMaps: FeatureMapBank,
    OrientedFilters: FraimBank,
}


def bank_for(front: Any) -> Bank:
    return _BANKS[type(front)](front)


def build_model(bank: Bank, shape: tuple[int, int], profile: str, *, with_stages: bool = False) -> ModelProto:
    graph = Graph(with_stages=with_stages)
    bank.build(graph)
    return graph.model({"profile": profile, "size": f"{shape[1]}x{shape[0]}"})
