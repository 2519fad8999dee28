"""Graphs that `farwatch train` would not write: each gives what ONNX Runtime gives, or is refused."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from farwatch.edge.detector.onnx.graph import IR_VERSION, OPSET
from farwatch.edge.events.layers import Layers
from farwatch.edge.events.model_file import graph_of
from farwatch.kernels.network import CASES

SHAPE = 3, 5, 7
node = helper.make_node


def convolution(source="x", result="a", **changes):
    return node("Conv", [source, "w", "b"], [result], **{"pads": [1] * 4} | changes)


def model(nodes, flat, neurons=5, side=3):
    """The nodes lead from `x` to `last`, which has `flat` values. A dense layer makes two of them."""
    shapes = {"w": (neurons, SHAPE[0], side, side), "b": (neurons,), "dense": (2, flat), "bias": (2,)}
    random = np.random.default_rng(0)
    weights = [numpy_helper.from_array(random.normal(size=shapes[name]).astype("f4"), name) for name in shapes]
    ending = [node("Flatten", ["last"], ["flat"]), node("Gemm", ["flat", "dense", "bias"], ["y"], transB=1)]
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy"]
    graph = helper.make_graph([*nodes, *ending], "test", ports[:1], ports[1:], weights)
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])


def laid_out(model):
    return Layers(graph_of(model.SerializeToString()), {"x": SHAPE}, "y", 2)


@pytest.mark.parametrize(
    "made",
    [
        model([convolution(result="last")], 5 * 5 * 7),
        model([convolution(strides=[2, 2]), node("Relu", ["a"], ["last"])], 19 * 3 * 4, neurons=19),
        model([convolution(), node("Concat", ["x", "a", "x"], ["last"], axis=1)], 11 * 5 * 7),
    ],
    ids=["odd sides", "odd strided sides", "joined with its input"],
)
def test_a_graph_gives_what_onnx_runtime_gives(made):
    layers, cases = laid_out(made), np.random.default_rng(1).normal(size=(CASES + 3, *SHAPE)).astype("f4")
    (expected,) = onnxruntime.InferenceSession(made.SerializeToString()).run(None, {"x": cases})
    found = layers.run(cases.reshape(len(cases), -1))
    assert np.std(found - expected) < 0.04 * expected.std(), "two layers of 7-bit values and 8-bit weights"


def test_a_case_gives_the_same_bits_in_any_company():
    layers = laid_out(model([convolution(), node("Relu", ["a"], ["last"])], 5 * 5 * 7))
    cases = (np.random.default_rng(1).normal(size=(40, 105)) * np.geomspace(1e-3, 30, 40)[:, None]).astype("f4")
    together = layers.run(cases)
    np.testing.assert_array_equal(together, [layers.run(cases[index : index + 1])[0] for index in range(40)])


def test_packed_crops_cannot_be_joined_with_a_layer():
    made = model([convolution(), node("Concat", ["x", "a"], ["last"], axis=1)], 8 * 5 * 7)
    with pytest.raises(ValueError, match="reads crops together with another layer"):
        Layers(graph_of(made.SerializeToString()), {"x": SHAPE}, "y", 2, np.asarray)


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (model([node("Sigmoid", ["x"], ["last"])], 105), "a Sigmoid of a kind"),
        (model([convolution(result="last", pads=[0] * 4)], 75), "a Conv of a kind"),
        (model([convolution(result="last", dilations=[2, 2])], 75), "a Conv of a kind"),
        (model([convolution(result="last")], 75, side=5), "w does not fit"),
        (model([convolution(result="last")], 174), "dense does not fit"),
        (model([convolution(result="x", strides=[2, 2])], 60), "two things are named x"),
        (model([convolution(), node("Relu", ["a"], ["r"]), node("Concat", [*"ar"], ["last"], axis=1)], 350), "Relu"),
        (model([convolution()], 175), "nothing gives y"),
        (model([convolution(result="last")], 1, neurons=15_000), "over 500,000 values"),
        (model([convolution(result="last")], 1, neurons=60_000), "over 50,000,000 products"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_any_other_is_refused(made, cause):
    with pytest.raises(ValueError, match=cause):
        laid_out(made)
