import json
import math
import os
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.edge import Detector
from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.detector.onnx import backend, fraim, session
from farwatch.edge.detector.onnx.banks import bank_for
from farwatch.edge.detector.onnx.graph import Graph
from farwatch.edge.frame import Frame
from farwatch.kernels.pyramid import FIVE_TAPS, NINE_TAPS
from farwatch.tools.bench.backends import graph_figures
from farwatch.tools.bench.timing import as_delivered
from farwatch.tools.cli import main
from farwatch.tools.parity.backends import BackendComparison
from farwatch.tools.reference.filters import reduce
from farwatch.tools.synthetic import integer_scene

# All are in onnx-tensorrt's table of supported operators.
TENSORRT_OPERATORS = """Add Cast Clip Concat Conv Div Less Max Min Mul Pad PRelu ReduceMax ReduceMean Relu Reshape
Resize Round Slice Sqrt Sub ThresholdedRelu Transpose Where"""


def scores(profile, **options):
    detector = Detector(71, 65, profile=profile, **options)
    return detector, [detector.update(frame) for frame in integer_scene.frames(4, 71, 65)]


def planar(frame):
    luma, v, u = cv2.split(cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2YCrCb))
    return as_delivered(Frame(luma, frame.time, (u[::2, ::2].copy(), v[::2, ::2].copy())))


@settings(max_examples=15)
@given(
    taps=st.sampled_from([FIVE_TAPS, NINE_TAPS]),
    phase=st.integers(0, 1),
    shape=st.tuples(st.integers(1, 30), st.integers(1, 30)),
)
def test_a_pyramid_filter_is_the_references_at_any_size(taps, phase, shape):
    graph, plane = Graph(), np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    graph.outputs["result"] = graph.pixels("plane", (1, 1, *shape)).blur(taps, 2, phase)
    result = session.Session(graph, "cpu", 1).run({"plane": plane})["result"]
    np.testing.assert_allclose(result[0, 0], reduce(plane.astype(float), np.divide(taps, sum(taps)), phase), atol=1e-3)


def test_what_is_kept_comes_back_in_order_and_a_first_frame_is_its_own_past():
    graph = Graph()
    one_ago, two_ago = graph.keep("frame", graph.pixels("plane", (1, 1, 1, 1)), frames=2)
    graph.outputs["digits"] = one_ago * 10 + two_ago
    runner = session.Session(graph, "cpu", 1)

    def digits(*values):
        return [runner.run({"plane": np.uint8([[value]])})["digits"].item() for value in values]

    assert digits(1, 2, 3, 4, 5) == [11, 11, 21, 32, 43]
    runner.has_past = False
    assert digits(7, 8) == [77, 77]


def every_kind_of_frame(width, height):
    first, second, third, fourth, fifth = integer_scene.frames(5, width, height)
    yield from (first, second, planar(third), replace(planar(fourth), matrix="bt709"))
    yield replace(fifth, pixels=(np.indices((height, width)) // 4).sum(axis=0).astype(np.uint8) % 2 * np.uint8(255))


@pytest.mark.parametrize(
    "options",
    [
        *({"profile": name} for name in PROFILES),
        {"profile": "far", "colour": True, "fine": True},
        {"profile": "fraim", "fraim": {"dorsal_level": 0}},
        {"profile": "fraim-spatial-feedforward", "fraim": {"dorsal_level": 1}},
    ],
    ids=str,
)
def test_every_stage_is_within_its_tolerance_as_the_format_changes(options):
    comparison = BackendComparison(131, 67, 10, DetectorSettings(threads=2, **options))
    for frame in every_kind_of_frame(131, 67):
        comparison.update(frame)
    assert comparison.passed, [stage for stage in comparison.stages.values() if not stage.passed]
    assert len(comparison.stages) > 2


@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
def test_colour_from_u_and_v_is_close_where_it_is_in_gamut(matrix):
    comparison = BackendComparison(130, 68, 10, DetectorSettings(profile="surprise"))
    comparison.update(replace(planar(next(integer_scene.frames(1, 130, 68))), matrix=matrix))
    assert comparison.stages["maps of colour from U and V"].error < 1


def test_the_kernels_front_does_not_run_and_relearning_keeps_the_session(monkeypatch):
    detector, expected = scores("flicker", backend="onnx")
    monkeypatch.setattr(type(detector.model.front), "update", None)
    monkeypatch.setattr(session.onnxruntime, "InferenceSession", None)
    detector.reset()
    np.testing.assert_array_equal([detector.update(frame) for frame in integer_scene.frames(4, 71, 65)], expected)
    assert detector.backend_fault is None


def filters_are_wrong(monkeypatch):
    taps = fraim.whole_taps_q15()
    taps[..., 0, 0] += 2000
    monkeypatch.setattr(fraim, "whole_taps_q15", lambda: taps)


def cpu_stands_in(monkeypatch):
    monkeypatch.setattr(session.onnxruntime.InferenceSession, "get_providers", lambda _: ["AnotherProvider"])


def provider_is_missing(monkeypatch):
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", list)


def extra_is_missing(monkeypatch):
    monkeypatch.delitem(sys.modules, session.__name__)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def run_fails_after(count, monkeypatch):
    runs = iter([session.Session.run] * count)

    def run(*arguments):
        if not (real := next(runs, None)):
            raise RuntimeError("out of\nmemory")
        return real(*arguments)

    monkeypatch.setattr(session.Session, "run", run)


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [
        (filters_are_wrong, "differ from the kernels"),
        (cpu_stands_in, "did not start"),
        (provider_is_missing, "has no CPUExecutionProvider"),
        (extra_is_missing, "onnxruntime is not installed"),
        (lambda monkeypatch: run_fails_after(2, monkeypatch), "out of memory"),
    ],
)
def test_a_bad_provider_is_reported_once_and_numba_goes_on(sabotage, cause, monkeypatch, caplog):
    sabotage(monkeypatch)
    detector, results = scores("fraim", backend="onnx")
    assert cause in detector.backend_fault
    assert caplog.messages == [detector.backend_fault]
    np.testing.assert_array_equal(results, scores("fraim")[1])


@pytest.mark.parametrize("profile", ["far", "surprise", "fraim"])
def test_a_provider_that_fails_in_mid_stream_raises_no_alarm(profile, monkeypatch):
    run_fails_after(2 + 45, monkeypatch)
    detector, random = Detector(96, 64, profile=profile, backend="onnx"), np.random.default_rng(0)
    ground = next(integer_scene.frames(1, 96, 64)).grey()
    highest = [detector.update(ground + random.integers(6, size=ground.shape, dtype=np.uint8)).max() for _ in range(55)]
    assert "out of memory" in detector.backend_fault
    assert max(highest[45:]) < detector.threshold


@pytest.mark.parametrize(("provider_seconds", "winner"), [(0.002, "ONNX"), (0.030, "Numba")])
def test_with_an_accelerator_the_faster_back_end_is_kept(provider_seconds, winner, monkeypatch, caplog):
    """The CPU provider stands in for a GPU, and a clock that only counts for the time that each back end takes."""
    now, runs, front = [0.0], [], type(Detector(71, 65, profile="flicker").start(has_colour=True).front)
    start, new_ring, run, update = session.start, session._new_ring, session.Session.run, front.update

    def taking(seconds, function):
        def timed(*arguments):
            now[0] += seconds
            runs.append("ONNX" if function is run else "Numba")
            return function(*arguments)

        return timed

    monkeypatch.setattr(session, "start", lambda model, options, _: start(model, options, "cpu"))
    monkeypatch.setattr(session, "_new_ring", lambda tensor, length, _: new_ring(tensor, length, "cpu"))
    monkeypatch.setattr(session.Session, "run", taking(provider_seconds, run))
    monkeypatch.setattr(front, "update", taking(0.010, update))
    monkeypatch.setattr(backend, "perf_counter", lambda: now[0])
    caplog.set_level("INFO", "farwatch")
    detector, _ = scores("flicker", backend="onnx", provider="cuda")
    detector.reset()
    detector.update(next(integer_scene.frames(1, 71, 65)))
    assert runs[-5:] == [winner] * 5
    assert detector.backend_fault is None
    (line,) = caplog.messages
    assert f"{1000 * provider_seconds:.1f} ms with the ONNX provider cuda and 10.0 ms with Numba, so {winner}" in line


def test_steps_outside_the_histogram_stay_inside_its_table():
    front = Detector(64, 64, profile="fraim-spatial").start(has_colour=False).front
    front.update_from_steps({band: np.full((6, *[32 >> band.level] * 2), 65535, np.uint16) for band in front.rated})
    assert all(np.ptp(bits) == 0 and 0 <= bits.max() < 32 << 15 for bits in front.bits_q15.values())


@pytest.mark.parametrize(
    ("sabotage", "status"), [(lambda _: None, 0), (filters_are_wrong, 1), (provider_is_missing, 1)]
)
def test_parity_passes_only_a_provider_that_works(sabotage, status, monkeypatch):
    sabotage(monkeypatch)
    assert main(["parity", "--backend", "onnx", "--profile", "fraim-spatial", "--frames", "2"]) == status


def test_parity_finds_an_error_too_small_for_the_check_at_start_up(monkeypatch, capsys):
    taps = fraim.whole_taps_q15()
    taps[2, 1, 0, 0] += 50
    monkeypatch.setattr(fraim, "whole_taps_q15", lambda: taps)
    assert main(["parity", "--backend", "onnx", "--profile", "fraim-spatial", "--frames", "1"]) == 1
    assert "outside the tolerance: fraim-spatial oriented energy" in capsys.readouterr().err


def test_bench_times_both_back_ends_but_never_a_fall_back(monkeypatch, capsys):
    command = ["bench", "backends", "--profile", "flicker", "--size", "128x96", "--rounds", "1", "--json"]
    assert main(command) == 0
    figures = {row["figure"]: row["value"] for row in json.loads(capsys.readouterr().out)["backends"]}
    assert figures["MB uploaded"] == 128 * 96 / 1e6
    assert figures["gain"] == pytest.approx(figures["ms in Numba"] / figures["ms in ONNX"])
    assert 0 < figures["ms outside the provider"] < figures["ms in ONNX"]
    provider_is_missing(monkeypatch)
    assert main(command) == 1


def test_the_graph_of_surprise_is_small_at_16_megapixels_by_onnxs_own_count():
    detector, half = Detector(4864, 3248, profile="surprise"), np.empty((1624, 2432), np.uint8)
    like = Frame(np.empty((3248, 4864), np.uint8), 0, (half, half), limited_range=True)
    model = bank_for(detector.start(has_colour=True).front).graph(like).model()
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    types = [value.type.tensor_type for value in (*graph.value_info, *graph.output)]
    written = sum(
        math.prod(side.dim_value for side in each.shape.dim)
        * onnx.helper.tensor_dtype_to_np_dtype(each.elem_type).itemsize
        for each in types
    )
    figures = graph_figures(detector, like)
    assert figures["nodes"] == len(graph.node) == len(types) <= 400
    assert figures["MB written"] == written / 1e6 <= 2000
    assert figures["MB uploaded"] == 1.5 * like.pixels.size / 1e6 <= 30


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


@pytest.mark.parametrize(
    ("options", "pixels", "features"),
    [([], {"luma", "u", "v"}, 12), (["--bgr"], {"luma", "bgr"}, 12), (["--grey"], {"luma"}, 10)],
)
def test_the_exported_model_takes_the_colour_that_is_asked_for(options, pixels, features, tmp_path):
    command = ["export-onnx", "--profile", "surprise", "--size", "64x96", "--out", str(tmp_path / "m")]
    assert main([*command, *options]) == 0
    runner = session.onnxruntime.InferenceSession(tmp_path / "m")
    outputs = {each.name: each.shape for each in runner.get_outputs()}
    pasts = {f"{name}_1_ago" for name in outputs if name not in ("maps", "rings")}
    assert {each.name for each in runner.get_inputs()} == pixels | pasts
    assert (outputs["maps"], outputs["rings"]) == ([6, features, 6, 4], [6, features, 2, 1])


@pytest.mark.parametrize(
    "options",
    [
        ["--size", "big"],
        ["--size", "10x10"],
        ["--size", "99999x99999"],
        ["--size", "64x64", "--profile", "x"],
        ["--size", "64x64", "--bgr", "--bt709"],
    ],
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
