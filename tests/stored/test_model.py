"""A model that `farwatch train --empty` of 0.2.0 adapted to a generated scene."""

from pathlib import Path

import numpy as np
import onnx

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.events.network import Network
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.reference import second_look as reference
from farwatch.tools.synthetic.walk import walk

MODEL = Path(__file__).parent / "version-2/yard.onnx"


def watch(model):
    pipeline = Pipeline(WatchSettings(events={"model": model}), fps=10)
    return [pipeline.process(Frame(picture, index / 10)) for index, picture in enumerate(walk(45, range(20, 45)))]


def test_it_confirms_a_walker_with_its_own_first_network():
    steps = watch(MODEL)
    messages = [message for step in steps for message in step.events]
    assert (len({message.event for message in messages}), messages[-1].level) == (1, "confirmed")
    crops = np.concatenate([step.round.samples[1] for step in steps if step.round])
    expected = reference.run(MODEL.read_bytes(), reference.inputs(crops), "look")
    np.testing.assert_allclose(Network(MODEL).look(crops), expected, atol=0.5)


def test_its_own_judge_decides(tmp_path):
    model = onnx.load(MODEL)
    (bias,) = (each for each in model.graph.initializer if each.name == "judge.4.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(np.float32([-100]), bias.name))
    (tmp_path / "deaf.onnx").write_bytes(model.SerializeToString())
    assert not any(step.events for step in watch(tmp_path / "deaf.onnx"))
