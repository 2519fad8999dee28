"""A graph under one of onnxruntime's providers, with its inputs and outputs bound."""

import contextlib
import hashlib
import math
import os
import shutil
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from farwatch.edge.detector.onnx.graph import Graph, Tensor
from farwatch.edge.errors import FarwatchError
from farwatch.kernels import cache
from farwatch.kernels.planes import U8
from farwatch.kernels.vectors import new_row

_NAMES = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
_CUDA = _NAMES["cuda"], {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}  # DEFAULT is a slow fallback


class Session:
    """Each run uploads the pixels and brings back the results. `rings` holds what stays on the device, newest first."""

    def __init__(self, graph: Graph, provider: str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # it would hold a third more memory, for no gain in speed
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the kernels need the cores next
        self._session = start(graph.model().SerializeToString(), options, provider)
        self._binding, self._pasts = self._session.io_binding(), graph.pasts
        self._pixels = {name: _zeros(tensor) for name, tensor in graph.inputs.items() if tensor.dtype == np.uint8}
        self._results = {name: _zeros(tensor) for name, tensor in graph.outputs.items() if name not in graph.pasts}
        for name, result in self._results.items():
            self._binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(result))
        device = "cpu" if provider == "cpu" else "cuda"
        self.rings = {name: _new_ring(graph.outputs[name], 1 + len(past), device) for name, past in graph.pasts.items()}
        self.has_past = False
        self.provider_seconds = 0.0  # of the latest run, transfers included

    def run(self, feeds: Mapping[str, U8]) -> Mapping[str, NDArray[Any]]:
        """Return the results, which the next run overwrites. A frame that has no past is its own."""
        pixels = {name: _packed(feeds[name], spare) for name, spare in self._pixels.items()}
        if self.rings and not self.has_past:
            self._run(pixels)
            for newest, *others in self.rings.values():
                for buffer in others:
                    buffer.update_inplace(newest.numpy())
        self._run(pixels)
        self.has_past = True
        return self._results

    def _run(self, pixels: Mapping[str, U8]) -> None:
        for name, ring in self.rings.items():
            for earlier, buffer in zip(self._pasts[name], ring, strict=False):
                self._binding.bind_ortvalue_input(earlier, buffer)
            ring.rotate()  # the oldest buffer takes this frame, so that nothing is copied
            self._binding.bind_ortvalue_output(name, ring[0])
        started = time.perf_counter()
        for name, plane in pixels.items():
            self._binding.bind_cpu_input(name, plane)  # it is uploaded now
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()
        self.provider_seconds = time.perf_counter() - started


def _zeros(tensor: Tensor) -> NDArray[Any]:
    """With margins at both ends, so that a kernel can read it where it lies."""
    return new_row(math.prod(tensor.shape), tensor.dtype).reshape(tensor.shape)


def _new_ring(tensor: Tensor, length: int, device: str) -> deque[Any]:
    return deque(onnxruntime.OrtValue.ortvalue_from_numpy(_zeros(tensor), device) for _ in range(length))


def _packed(plane: U8, spare: U8) -> U8:
    """A tensor's rows cannot be padded, as a camera's often are."""
    if plane.flags.c_contiguous:
        return plane.reshape(spare.shape)
    np.copyto(spare, plane)
    return spare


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
