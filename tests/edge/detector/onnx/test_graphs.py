import json
import os
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.edge import Detector
from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.detector.onnx import arithmetic, fraim, pyramid, session
from farwatch.edge.detector.onnx.bank import hard_noise
from farwatch.edge.detector.onnx.graph import Graph
from farwatch.edge.frame import Frame
from farwatch.kernels import polynomials
from farwatch.kernels.planes import FRACTION_BITS, level_shape
from farwatch.kernels.pyramid import blur9, reduce5, reduce9
from farwatch.kernels.vectors import with_margins
from farwatch.tools.cli import main
from farwatch.tools.parity.backends import BackendComparison
from farwatch.tools.parity.trial import hard_values
from farwatch.tools.reference.fraim import responses
from farwatch.tools.synthetic import integer_scene

# All are listed for int32, and Conv for float32, in the table of operators of onnx-tensorrt 8.4.
TENSORRT_OPERATORS = "Abs Add Cast Concat Conv Div Gather Identity Less Max Min Mul Slice Sub Transpose Where"


def evaluate(function, plane):
    graph = Graph()
    graph.output("result", function(graph.input("plane", np.int32, (1, 1, *plane.shape))))
    runner = session.onnxruntime.InferenceSession(graph.model({}).SerializeToString())
    return runner.run(None, {"plane": plane.astype(np.int32)[None, None]})[0][0, 0]


def scores(profile, **options):
    detector = Detector(71, 65, profile=profile, **options)
    return detector, [detector.update(frame) for frame in integer_scene.frames(4, 71, 65)]


@pytest.mark.parametrize(
    ("how", "source_type", "target_type"),
    [
        (reduce5, np.uint8, np.uint16),
        (reduce5, np.int16, np.int16),
        (reduce9, np.uint16, np.int32),
        (reduce9, np.int32, np.int32),
        (blur9, np.int32, np.int32),
    ],
)
@settings(max_examples=15)
@given(seed=st.integers(0, 999), shape=st.tuples(st.integers(1, 30), st.integers(1, 30)))
def test_filters_give_the_kernels_integers(how, source_type, target_type, seed, shape):
    highest, signed = 255 << FRACTION_BITS[np.dtype(source_type)], np.issubdtype(source_type, np.signedinteger)
    source = hard_values(np.random.default_rng(seed), shape, -highest * signed, highest, source_type)
    expected, phase = np.empty(level_shape(shape, how.step - 1), target_type), seed % how.step
    how(source, expected, 0, len(expected), top=phase, left=phase)
    result = evaluate(
        lambda t: pyramid.apply(how, pyramid.Planes(t, source_type, signed), target_type, phase).tensor, source
    )
    np.testing.assert_array_equal(result, expected)


def test_square_root_gives_the_kernels_integers():
    values_q15 = with_margins(np.geomspace(0.5, 2**31 - 1, 5000).astype(np.int32))
    expected = with_margins(values_q15)
    polynomials.square_root_row(values_q15, expected)
    np.testing.assert_array_equal(evaluate(arithmetic.square_root, values_q15[None])[0], expected)


def every_kind_of_frame(shape):
    chroma = tuple(hard_noise(seed, level_shape(shape, 1), 0, 255, np.uint8) for seed in (1, 2))
    yield from integer_scene.frames(2, *shape[::-1])
    yield Frame(hard_noise(3, shape, 0, 255, np.uint8), 1, chroma, limited_range=True, matrix="bt709")
    yield Frame((np.indices(shape) // 4).sum(axis=0).astype(np.uint8) % 2 * np.uint8(255), 2)


@pytest.mark.parametrize(
    "options", [*({"profile": name} for name in PROFILES), {"profile": "far", "colour": True, "fine": True}], ids=str
)
def test_every_stage_equals_the_kernels(options):
    comparison = BackendComparison(131, 67, 10, DetectorSettings(threads=2, **options))
    for frame in every_kind_of_frame((67, 131)):
        comparison.update(frame)
    assert comparison.passed, [stage for stage in comparison.stages.values() if not stage.passed]
    assert len(comparison.stages) > 2


def test_the_kernels_front_does_not_run_and_relearning_keeps_the_session(monkeypatch):
    detector, expected = scores("flicker", backend="onnx")
    monkeypatch.setattr(type(detector.model.front), "update", None)
    monkeypatch.setattr(session.onnxruntime, "InferenceSession", None)
    detector.reset()
    np.testing.assert_array_equal([detector.update(frame) for frame in integer_scene.frames(4, 71, 65)], expected)
    assert detector.backend_fault is None


def one_tap_is_off(monkeypatch):
    taps = fraim.whole_taps_q15()
    taps[2, 1, 0, 0] += 1
    monkeypatch.setattr(fraim, "whole_taps_q15", lambda: taps)


def cpu_stands_in(monkeypatch):
    monkeypatch.setattr(session.onnxruntime.InferenceSession, "get_providers", lambda _: ["AnotherProvider"])


def provider_is_missing(monkeypatch):
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", list)


def extra_is_missing(monkeypatch):
    monkeypatch.delitem(sys.modules, session.__name__)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def third_frame_fails(monkeypatch):
    fills = iter([session.Session.fill] * 2)

    def fill(*arguments):
        if not (real := next(fills, None)):
            raise RuntimeError("out of\nmemory")
        real(*arguments)

    monkeypatch.setattr(session.Session, "fill", fill)


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [
        (one_tap_is_off, "differs from the kernels"),
        (cpu_stands_in, "did not start"),
        (provider_is_missing, "has no CPUExecutionProvider"),
        (extra_is_missing, "onnxruntime is not installed"),
        (third_frame_fails, "out of memory"),
    ],
)
def test_a_bad_provider_is_reported_once_and_numba_goes_on(sabotage, cause, monkeypatch, caplog):
    sabotage(monkeypatch)
    detector, results = scores("fraim", backend="onnx")
    assert cause in detector.backend_fault
    assert caplog.messages == [detector.backend_fault]
    np.testing.assert_array_equal(results, scores("fraim")[1])


@pytest.mark.parametrize(("sabotage", "status"), [(lambda _: None, 0), (one_tap_is_off, 1), (provider_is_missing, 1)])
def test_parity_passes_only_a_provider_that_works(sabotage, status, monkeypatch, capsys):
    sabotage(monkeypatch)
    assert main(["parity", "--backend", "onnx", "--profile", "fraim-spatial", "--frames", "2"]) == status
    assert ("energies_static_0" in capsys.readouterr().out) == (sabotage is not provider_is_missing)


def test_bench_times_both_back_ends_but_never_a_fall_back(monkeypatch, capsys):
    command = ["bench", "backends", "--profile", "flicker", "--size", "128x96", "--rounds", "1", "--json"]
    assert main(command) == 0
    (row,) = json.loads(capsys.readouterr().out)["backends"]
    assert row["same bits"]
    assert row["gain"] == pytest.approx(row["ms in Numba"] / row["ms in ONNX"])
    provider_is_missing(monkeypatch)
    assert main(command) == 1


@pytest.mark.parametrize("profile", PROFILES)
def test_the_exported_model_is_valid_portable_and_labelled(profile, tmp_path):
    path = tmp_path / "front.onnx"
    assert main(["export-onnx", "--profile", profile, "--size", "333x251", "--out", str(path)]) == 0
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(each.domain, each.version) for each in model.opset_import]) == (8, [("", 17)])
    assert {node.op_type for node in model.graph.node} <= set(TENSORRT_OPERATORS.split())
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert metadata == {"profile": profile, "size": "333x251", "version": version("farwatch")}


def test_the_exported_fraim_model_takes_q8_and_gives_responses_in_q12(tmp_path):
    assert main(["export-onnx", "--profile", "fraim-spatial", "--size", "64x64", "--out", str(tmp_path / "m")]) == 0
    runner = session.onnxruntime.InferenceSession(tmp_path / "m")
    bands_q8 = {each.name: hard_noise(0, each.shape, 0, 255 << 8, np.int32) for each in runner.get_inputs()}
    (responses_q12,) = runner.run(["responses_static_0"], bands_q8)
    expected = responses(bands_q8["band_static_0"][0, 0] / 2**8)
    np.testing.assert_allclose(responses_q12[0, ::2] + 1j * responses_q12[0, 1::2], 2**12 * expected, atol=0.1 * 2**12)


@pytest.mark.parametrize(
    "options",
    [["--size", "big"], ["--size", "10x10"], ["--size", "99999x99999"], ["--size", "64x64", "--profile", "x"]],
)
def test_a_refused_export_keeps_the_old_file(options, tmp_path, capsys):
    path = tmp_path / "front.onnx"
    path.write_text("old")
    assert main(["export-onnx", "--out", str(path), *options]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert path.read_text() == "old"


def test_onnx_is_loaded_only_when_chosen_and_then_without_telemetry():
    program = """
import json, os, sys, numpy
import farwatch.edge.commands.run, farwatch.edge.daemon.loop
from farwatch.edge import Detector
seen = []
sys.addaudithook(lambda event, details: event == "import" and details[0] in ("onnx", "onnxruntime")
                 and seen.append([backend, os.environ["ORT_DISABLE_TELEMETRY"]]))
for backend in ("numba", "onnx"):
    Detector(64, 64, profile="fraim-spatial", backend=backend).update(numpy.zeros((64, 64), "uint8"))
print(json.dumps(seen))
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "unset"}
    printed = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout
    assert json.loads(printed) == [["onnx", "1"]] * 2
