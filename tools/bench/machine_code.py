"""Compile profiles afresh, and save each kernel's machine code beside a digest of the scores that it computed.

    NUMBA_CACHE_DIR=$(mktemp -d) python -m farwatch.tools.bench.machine_code FOLDER PROFILE...

`second-look` in place of a profile adds its kernels of pixels. Numba has no listing of a kernel that it loaded from its
cache, hence the empty one.
"""

import gc
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.registry import CPUDispatcher, cpu_target

from farwatch.edge import Detector
from farwatch.edge.detector.picture import Picture
from farwatch.edge.frame import Frame
from farwatch.kernels import history, inputs, looks, network
from farwatch.tools.parity.stages import Tally
from farwatch.tools.synthetic import integer_scene

SECOND_LOOK = "second-look"
_WIDTH, _HEIGHT = 171, 139


def digest(profile: str) -> str:
    """Over a small built-in scene, as BGR and as video planes in turn, with every optional stage."""
    detector, tally = Detector(_WIDTH, _HEIGHT, integer_scene.FPS, profile, colour=True, fine=True), Tally()
    for index, frame in enumerate(integer_scene.frames(width=_WIDTH, height=_HEIGHT)):
        chroma = frame.pixels[::2, ::2, 0], frame.pixels[::2, ::2, 2]
        detector.update(
            Frame(frame.pixels[..., 1], frame.time, chroma, limited_range=True) if index % 8 == 1 else frame
        )
        tally.count(detector.model.cells)
    return tally.digest


def _own_code(kernel: Any) -> Iterator[tuple[str, str]]:
    """Each compiled form of a kernel, without the Python wrapper and the kernels that it calls."""
    function = kernel.py_func
    constants = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    name = f"{function.__module__.removeprefix('farwatch.kernels.')}.{function.__name__}"
    name += str(constants["count"].cell_contents) if "count" in constants else ""
    for signature, compiled in kernel.overloads.items():
        forms = "-".join(str(argument.dtype) for argument in signature[:2]) if "count" in constants else ""
        pattern = rf"^{re.escape(compiled.fndesc.mangled_name)}:.*?^\.Lfunc_end"
        for code in re.findall(pattern, kernel.inspect_asm(signature), re.M | re.S):
            yield f"{name}-{forms}".rstrip("-"), code


def main(folder: Path, parts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    Picture.compile()  # first, so that no other kernel has compiled its helpers for it
    if SECOND_LOOK in parts:
        for kernels in (history, inputs, network):
            kernels.compile_all()
        looks.find_peaks(np.zeros((1, 1), np.uint16), 0, 1, looks.ALL_CELLS)
    print(json.dumps({profile: digest(profile) for profile in parts if profile != SECOND_LOOK}))
    # Names each block, which tells a loop from its remainder.
    cpu_target.target_context.codegen()._tm.set_asm_verbosity(True)
    for kernel in [each for each in gc.get_objects() if isinstance(each, CPUDispatcher)]:
        if kernel.targetoptions.get("nogil"):
            for name, code in _own_code(kernel):
                (folder / f"{name}.s").write_text(code)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
