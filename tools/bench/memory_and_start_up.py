"""Memory and start-up, which need a new process each."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import MIN_SIDE
from farwatch.tools.bench.report import FULL_SIZE, Row, against
from farwatch.tools.bench.timing import Plan, Size
from farwatch.tools.terminal import with_progress

_MOST_MB = {"far": 350, "flicker": 350, "surprise": 600, "fraim": 500}
_SMALLEST = MIN_SIDE, MIN_SIDE
_LAUNCHES = 3


class _Probe(NamedTuple):
    first_score_s: float
    total_s: float
    peak_bytes: int
    touched_bytes: int


def _probe(profile: str, size: Size, frames: int = 3, **environment: str) -> _Probe:
    command = [sys.executable, "-m", "farwatch.tools.bench.probe", profile, *map(str, (*size, frames))]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as child:
        assert child.stdout
        child.stdout.readline()
        first_score_s, output = time.perf_counter() - started, child.stdout.read()
    if child.returncode:
        raise FarwatchError(f"measuring {profile} failed with status {child.returncode}; this suite needs Linux")
    kilobytes = json.loads(output)
    return _Probe(first_score_s, time.perf_counter() - started, 1024 * kilobytes["peak"], 1024 * kilobytes["touched"])


def memory(plan: Plan) -> list[Row]:
    """The peak of a process with Python, Numba, a colour frame and the detector, and what one frame touches."""
    rows = list[Row]()
    for name in with_progress(plan.profiles, "memory"):
        size = plan.size_for(name)
        _probe(name, _SMALLEST)  # fills the compile cache
        bare, short, long = _probe(name, _SMALLEST), _probe(name, size), _probe(name, size, frames=40)
        peak_mb, touched = long.peak_bytes / 1e6, (long.touched_bytes - bare.touched_bytes) / (size[0] * size[1])
        figures: Row = {"what": name, "size": f"{size[0]}x{size[1]}", "bytes touched per pixel": touched}
        figures |= {"MB after 3 frames": short.peak_bytes / 1e6, "MB after 40": peak_mb}
        rows.append(figures | against(peak_mb, most=_MOST_MB.get(name) if plan.size == FULL_SIZE else None))
    return rows


def start_up(plan: Plan) -> list[Row]:
    """Seconds from launch. A warm figure is the best of three."""
    results = []
    for name in with_progress(plan.profiles, "start-up"):
        if name == DEFAULT_PROFILE:
            with tempfile.TemporaryDirectory() as empty:
                results.append((f"{name}, cold compile", _probe(name, _SMALLEST, NUMBA_CACHE_DIR=empty).total_s, 30.0))
        warm = min(_probe(name, plan.size).first_score_s for _ in range(_LAUNCHES))
        results.append((f"{name}, first score", warm, 2))
    results.append(("farwatch --help", min(_help_seconds() for _ in range(_LAUNCHES)), 0.5))
    return [{"what": what, "seconds": seconds, **against(seconds, most=most)} for what, seconds, most in results]


def _help_seconds() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "from farwatch.tools.cli import main; main(['--help'])"], capture_output=True)
    return time.perf_counter() - started
