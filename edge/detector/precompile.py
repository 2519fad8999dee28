"""Compile the kernels ahead of the first frame.

As a program, it takes a detector's settings as JSON, or without any compiles the second look alone. `farwatch install`
runs it as the service's user.
"""

import contextlib
import glob
import logging
import os
import subprocess
import sys

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.detector import Detector
from farwatch.edge.frame import MIN_SIDE
from farwatch.edge.system import board
from farwatch.kernels import cache, detections, history, inputs, looks, network, track_features, tracking

log = logging.getLogger(__name__)

_MEMORY_FOR_TWO_BYTES = 3 << 29  # a compiler takes about 300 MB, and may work beside a running service


def precompile(settings: DetectorSettings) -> None:
    with contextlib.ExitStack() as meanwhile:
        if not glob.glob("tracking.*", root_dir=cache.FOLDER):  # noqa: PTH207 (Path's raises in a closed folder)
            log.info("compiling the kernels, once; on a Pi that takes minutes")
            if board.memory_bytes() >= _MEMORY_FOR_TWO_BYTES:
                with contextlib.suppress(OSError):
                    meanwhile.callback(meanwhile.enter_context(_start_helper()).kill)
        Detector.from_settings(MIN_SIDE, MIN_SIDE, 1, settings).compile()
    _compile_second_look()


def _compile_second_look() -> None:
    for kernels in (detections, history, inputs, looks, network, track_features, tracking):
        kernels.compile_all()


def _start_helper() -> "subprocess.Popen[bytes]":
    """Numba compiles on one core. What this process has cached by the time that it is needed is only loaded."""
    command, quiet = [sys.executable, "-m", __spec__.name], subprocess.DEVNULL
    return subprocess.Popen(command, cwd="/", stdout=quiet, stderr=quiet)  # -m would import from the user's folder


if __name__ == "__main__":
    if sys.argv[1:]:
        precompile(DetectorSettings.model_validate_json(sys.argv[1]))
        os.sync()  # the next step is often to pull the plug
    else:
        _compile_second_look()
