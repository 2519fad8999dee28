"""onnxruntime's execution providers, set for speed without loss of precision."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path
from typing import Any

import onnxruntime

from farwatch.edge.errors import FarwatchError
from farwatch.kernels import cache

_NAMES = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
# From onnxruntime 1.20, DEFAULT is cuDNN's slow fallback. HEURISTIC may pick an inexact convolution: compare first.
_CUDA = _NAMES["cuda"], {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}


def start(model: bytes, options: Any, provider: str) -> Any:
    """A session on that provider. Raises `FarwatchError` if it is missing: onnxruntime would quietly use the CPU."""
    if _NAMES[provider] not in onnxruntime.get_available_providers():
        raise FarwatchError(f"this build of onnxruntime has no {_NAMES[provider]}")
    if provider != "tensorrt":
        return _session(model, options, [_CUDA if provider == "cuda" else (_NAMES["cpu"], {})])
    # onnxruntime's own key for an engine leaves out the input shapes.
    folder = cache.FOLDER / f"tensorrt-{hashlib.sha256(onnxruntime.__version__.encode() + model).hexdigest()[:16]}"
    if any(folder.glob("*.engine")):
        with contextlib.suppress(Exception):  # cut short by a power cut, or built by another release of TensorRT
            return _session(model, options, [_tensorrt(folder), _CUDA])
        shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return _session(model, options, [_tensorrt(folder if os.access(folder, os.W_OK) else None), _CUDA])


def _tensorrt(engines: Path | None) -> tuple[str, dict[str, str]]:
    kept = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(engines)} if engines else {}
    return _NAMES["tensorrt"], {"trt_fp16_enable": "False"} | kept


def _session(model: bytes, options: Any, providers: list[tuple[str, dict[str, str]]]) -> Any:
    session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
    if providers[0][0] not in session.get_providers():
        raise FarwatchError(f"{providers[0][0]} did not start")
    return session
