"""What a GPU's providers are asked for. A stand-in takes their place, and keeps engines as TensorRT's does."""

from pathlib import Path

import pytest

from farwatch.edge.detector.onnx import session


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    class Gpu:
        builds = 0

        def __init__(self, model, options, asked, enable_fallback):
            self.asked = dict(asked)
            settings = asked[0][1]
            engine = Path(settings.get("trt_engine_cache_path", tmp_path / "nowhere"), "graph.engine")
            if not engine.exists():
                Gpu.builds += 1
                if settings.get("trt_engine_cache_enable") == "True":
                    engine.write_bytes(model)
            elif engine.read_bytes() != model:
                raise RuntimeError("TensorRT EP could not deserialize engine from cache")

        def get_providers(self):
            return list(self.asked)

    names = ["TensorrtExecutionProvider", "CUDAExecutionProvider"]
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", lambda: names)
    monkeypatch.setattr(session.onnxruntime, "InferenceSession", Gpu)
    monkeypatch.setattr(session.cache, "FOLDER", tmp_path / "cache")
    return Gpu


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_cuda_keeps_full_precision_and_is_not_on_its_fallback_path(provider):
    asked = session.start(b"model", None, provider).asked
    assert asked["CUDAExecutionProvider"] == {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}


def test_tensorrt_builds_an_engine_once_for_each_model_and_again_if_it_is_damaged(gpu, tmp_path):
    for model in (b"small", b"large", b"small", b"large"):
        session.start(model, None, "tensorrt")
    assert gpu.builds == 2
    for engine in tmp_path.rglob("*.engine"):
        engine.write_bytes(b"")
    for _ in range(2):
        session.start(b"small", None, "tensorrt")
    assert gpu.builds == 3


@pytest.mark.usefixtures("gpu")
def test_tensorrt_runs_where_no_engine_can_be_kept(tmp_path):
    (tmp_path / "cache").touch()
    assert session.start(b"model", None, "tensorrt").asked["TensorrtExecutionProvider"] == {"trt_fp16_enable": "False"}
