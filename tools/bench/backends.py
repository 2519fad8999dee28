"""The two back ends side by side, and what decides whether an accelerator can pay."""

import math
import statistics
import time
from collections.abc import Iterable
from typing import Any

from farwatch.edge import Detector
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame
from farwatch.tools.bench import timing
from farwatch.tools.bench.report import FULL_SIZE, Row, against
from farwatch.tools.bench.timing import FPS, Entrant, Plan

_MOST_FOR_SURPRISE = {"nodes": 400, "MB written": 2000, "MB uploaded": 30}
_MOST_SHARE_OUTSIDE = 0.333
_LEAST_GAIN = 2.5
_SHARE_OUTSIDE = "outside, as a share of Numba"


def backends(plan: Plan) -> list[Row]:
    """A whole frame on one thread, with the copies to and from the provider. Set-up builds and checks the graph."""
    import farwatch.edge.detector.onnx.session  # noqa: F401 - a missing extra is an error here, and not a fall-back

    rows = list[Row]()
    for profile in plan.profiles:
        size = plan.size_for(profile)
        targets = _targets(plan, profile)
        for figure, value in _measure(profile, size, plan).items():
            row = {"what": profile, "size": f"{size[0]}x{size[1]}", "provider": plan.provider}
            rows.append(row | {"figure": figure, "value": value} | against(value, **targets.get(figure, {})))
    return rows


def _targets(plan: Plan, profile: str) -> dict[str, dict[str, float]]:
    if plan.size != FULL_SIZE or profile not in ("surprise", "fraim"):
        return {}
    targets = {_SHARE_OUTSIDE: {"most": _MOST_SHARE_OUTSIDE}}
    if profile == "surprise":
        targets |= {figure: {"most": most} for figure, most in _MOST_FOR_SURPRISE.items()}
    return targets if plan.provider == "cpu" else targets | {"gain": {"least": _LEAST_GAIN}}


def _measure(profile: str, size: timing.Size, plan: Plan) -> dict[str, float]:
    frames = timing.scene_frames(size)
    numba, onnx = (Detector(*size, FPS, profile, backend=each, provider=plan.provider) for each in ("numba", "onnx"))
    backend, outside_s = onnx.backend, list[float]()
    assert backend
    backend.keeps_the_faster = False

    def update_in_onnx(frame: Frame) -> None:
        started = time.perf_counter()
        onnx.update(frame)
        if not backend.session:
            raise FarwatchError(f"there is no {plan.provider} time to compare")  # the log has the cause
        outside_s.append(time.perf_counter() - started - backend.session.provider_seconds)

    numba.compile()
    update_in_onnx(frames[0])
    entrants = {"Numba": Entrant(frames, numba.update), "ONNX": Entrant(frames, update_in_onnx)}
    in_numba, in_onnx = timing.race(entrants, plan.rounds, f"{profile}, back ends").values()
    outside = statistics.median(outside_s[-plan.rounds :])
    return graph_figures(onnx, frames[0]) | {
        "set-up seconds": outside_s[0],
        "ms in Numba": 1000 * in_numba,
        "ms in ONNX": 1000 * in_onnx,
        "ms outside the provider": 1000 * outside,
        _SHARE_OUTSIDE: outside / in_numba,
        "gain": in_numba / in_onnx,
    }


def graph_figures(detector: Detector, like: Frame) -> dict[str, float]:
    """What a frame costs the graph as it is exported, before a compiler fuses any of its nodes."""
    from farwatch.edge.detector.onnx.banks import bank_for

    graph = bank_for(detector.model.front).graph(like)
    pasts = {name for names in graph.pasts.values() for name in names}
    return {
        "nodes": len(graph.written),
        "MB written": _megabytes(graph.written),
        "MB uploaded": _megabytes(tensor for name, tensor in graph.inputs.items() if name not in pasts),
        "MB downloaded": _megabytes(tensor for name, tensor in graph.outputs.items() if name not in graph.pasts),
    }


def _megabytes(tensors: Iterable[Any]) -> float:
    return float(sum(math.prod(tensor.shape) * tensor.dtype.itemsize for tensor in tensors) / 1e6)
