"""The two back ends side by side."""

import time

from farwatch.edge import Detector
from farwatch.edge.errors import FarwatchError
from farwatch.tools.bench import timing
from farwatch.tools.bench.report import Row
from farwatch.tools.bench.timing import FPS, Entrant, Plan


def backends(plan: Plan) -> list[Row]:
    """A whole frame on one thread, with the copies to and from the provider. Set-up builds and checks the graph."""
    import farwatch.edge.detector.onnx.session  # noqa: F401 - a missing extra is an error here, and not a fall-back

    size = plan.size_for(plan.profiles[0], "onnx")
    frames, rows = timing.scene_frames(size), list[Row]()
    for name in plan.profiles:
        numba, onnx = (Detector(*size, FPS, name, backend=each, provider=plan.provider) for each in ("numba", "onnx"))
        numba.compile()
        started = time.perf_counter()
        onnx.start(has_colour=frames[0].has_colour)
        set_up_s = time.perf_counter() - started
        _refuse_a_fall_back(onnx)
        entrants = {"Numba": Entrant(frames, numba.update), "ONNX": Entrant(frames, onnx.update)}
        in_numba, in_onnx = timing.race(entrants, plan.rounds, f"{name}, back ends").values()
        _refuse_a_fall_back(onnx)
        rows.append(
            {"what": name, "size": f"{size[0]}x{size[1]}", "provider": plan.provider, "set-up seconds": set_up_s}
            | {"ms in Numba": 1000 * in_numba, "ms in ONNX": 1000 * in_onnx, "gain": in_numba / in_onnx}
            | {"same bits": bool((numba.model.cells == onnx.model.cells).all())}
        )
    return rows


def _refuse_a_fall_back(detector: Detector) -> None:
    if detector.backend_fault:
        raise FarwatchError(f"there is no {detector.settings.provider} time to compare")  # the log has the cause
