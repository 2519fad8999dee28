"""On a Pi, a kernel that compiled while the camera watched would blind it until the watchdog struck."""

import subprocess
import sys

import pytest

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.detector import precompile
from farwatch.edge.system import board
from farwatch.kernels import cache

WATCH = """
import sys
import numpy as np
from numba.core.registry import CPUDispatcher
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.bench.timing import as_delivered
from farwatch.tools.synthetic.walk import walk

options = dict.fromkeys(sys.argv[2:], True)
settings = WatchSettings(detector={"profile": sys.argv[1], "threads": 2} | options)
precompile(settings.detector)
CPUDispatcher.compile = lambda kernel, signature: sys.exit(f"{kernel} was not compiled for {signature}")


def yuv(grey, time):
    return as_delivered(Frame(grey, time, (grey[::2, ::2], grey[::2, ::2])))


def read_only(grey, time):
    return Frame(np.frombuffer(grey.tobytes(), np.uint8).reshape(grey.shape), time)


def bgr(grey, time):
    return Frame(np.dstack([grey] * 3)[::-1], time)


for form in (Frame, yuv, read_only, bgr):
    pipeline, tracks = Pipeline(settings, fps=5), 0
    for index, grey in enumerate(walk(70, range(50, 70))):
        step = pipeline.process(form(np.roll(grey, 15 * (index in (45, 46)), axis=1), index / 5))
        tracks += len(step.round.tracks) if step.round else 0
    assert tracks, "the second look never ran"
"""
OTHERS = [pytest.param([name], marks=pytest.mark.slow) for name in PROFILES if name != "far"]


@pytest.mark.parametrize("options", [["far"], ["far", "colour", "fine"], *OTHERS], ids=" ".join)
def test_no_frame_needs_a_kernel_that_was_not_compiled_ahead(options):
    subprocess.run([sys.executable, "-c", WATCH, *options], check=True)


@pytest.mark.parametrize(("gigabytes", "is_cached", "count"), [(2, False, 1), (1, False, 0), (2, True, 0)])
def test_a_helper_runs_only_during_a_first_compile_with_memory_to_spare(
    tmp_path, monkeypatch, gigabytes, is_cached, count
):
    precompile.precompile(DetectorSettings())
    helpers, start = [], precompile._start_helper
    monkeypatch.setattr(precompile, "_start_helper", lambda: helpers.append(start()) or helpers[-1])
    monkeypatch.setattr(board, "memory_bytes", lambda: gigabytes * 10**9)
    monkeypatch.setattr(cache, "FOLDER", cache.FOLDER if is_cached else tmp_path)
    precompile.precompile(DetectorSettings())
    assert [helper.returncode is not None for helper in helpers] == [True] * count


@pytest.mark.slow
def test_the_helper_caches_the_second_look(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert precompile._start_helper().wait() == 0
    assert {"network", "tracking"} <= {path.name.partition(".")[0] for path in tmp_path.glob("*/*.nbc")}
