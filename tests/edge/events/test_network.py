"""The model file, and the configs that name it or that are older than it."""

import logging
import os
import subprocess

import numpy as np
import onnx
import pytest

from farwatch.edge.config import load_config
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.events.network import SHIPPED_MODEL, Network
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.synthetic.walk import walk
from support.arm import ARM_SOURCE, arm_python

MODEL = SHIPPED_MODEL.read_bytes()


def changed(name, change):
    model = onnx.load_from_string(MODEL)
    (weights,) = (each for each in model.graph.initializer if each.name == name)
    weights.CopyFrom(onnx.numpy_helper.from_array(change(onnx.numpy_helper.to_array(weights)), name))
    return model.SerializeToString()


def starts(pipeline):
    steps = [pipeline.process(Frame(picture, index / 10)) for index, picture in enumerate(walk(35, range(20, 35)))]
    return sum(event.type == "start" for step in steps for event in step.events)


def test_the_shipped_model_is_small_and_valid():
    onnx.checker.check_model(onnx.load_from_string(MODEL), full_check=True)
    assert len(MODEL) < 500_000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (b"<html>Not found</html>", "damaged"),
        (MODEL[: len(MODEL) // 2], "damaged"),
        (MODEL[:99_000] + bytes([MODEL[99_000] ^ 1]) + MODEL[99_001:], "damaged"),
        (changed("verdict.0.weight", lambda weights: weights[:, 1:]), "wrong shape"),
        (changed("verdict.4.bias", lambda bias: bias * np.float32("nan")), "wrong shape"),
        (changed("head.3.weight", lambda weights: weights * np.float32(1e36)), "could overflow"),
        (changed("verdict.4.bias", abs).replace(b"version 2", b"version 9"), "wrong shape"),
        (None, "No such file"),
    ],
    ids=["empty", "text", "cut", "one bit", "other features", "nan", "huge", "other version", "missing"],
)
def test_a_bad_model_is_refused_by_name(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "yard.onnx").write_bytes(content)
    with pytest.raises(InputError, match=f"yard.onnx: .*{cause}"):
        Network(tmp_path / "yard.onnx")


def test_a_config_names_its_model_from_its_own_folder_and_a_reload_reads_it_again(tmp_path):
    (tmp_path / "yard.onnx").write_bytes(changed("verdict.4.bias", lambda bias: bias - 100))
    (tmp_path / "camera.toml").write_text('[events]\nmodel = "yard.onnx"\n')
    config = load_config(tmp_path / "camera.toml")
    deaf, reloaded, spoilt = (Pipeline(config, fps=10) for _ in range(3))
    (tmp_path / "yard.onnx").write_bytes(MODEL)
    reloaded.reconfigure(config)
    (tmp_path / "yard.onnx").write_bytes(b"")
    spoilt.reconfigure(config)
    assert (starts(deaf), starts(reloaded), starts(spoilt)) == (0, 1, 0)


def test_a_config_with_the_keys_of_the_old_rules_still_opens(tmp_path, caplog):
    old = "[events]\nfollow_share = 0.4\nmin_steadiness = 0.5\nmin_sharpness = 0\nmin_travel_px = 9\nlost_s = 3\n"
    (tmp_path / "camera.toml").write_text(old)
    with caplog.at_level(logging.WARNING):
        events = load_config(tmp_path / "camera.toml").events
    assert events == WatchSettings(events={"min_travel_px": 9, "lost_s": 3}).events
    assert "events.follow_share no longer has any effect" in caplog.text


@pytest.mark.arm
def test_arm_agrees_with_numpy_under_emulation():
    checks = "from farwatch.tools.parity.second_look import KERNELS; from farwatch.tools.parity.tolerance import Worst"
    checks += "\nfor name, case in KERNELS.items():\n case.check(worst := Worst(name, case.tolerance), 0, (20, 1))"
    checks += "\n print(name, worst.error); assert worst.passed"
    subprocess.run([*arm_python(), "-c", checks], env=os.environ | {"PYTHONPATH": ARM_SOURCE}, check=True)
