"""One detector in a process of its own: `python -m farwatch.tools.bench.probe PROFILE WIDTH HEIGHT FRAMES`.

It prints a line as soon as it has a score, and then its memory in kB, as Linux counts it.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

from farwatch.edge import Detector
from farwatch.edge.frame import Frame


def _kilobytes(file: str, key: str) -> int:
    return int(re.findall(rf"{key}:\s+(\d+) kB", Path("/proc/self", file).read_text())[0])


def main(profile: str, width: int, height: int, count: int) -> None:
    luma = np.resize(np.arange(251, dtype=np.uint8), (height, width))
    frame = Frame(luma, 0, (luma[::2, ::2].copy(), luma[::-2, ::2].copy()))
    detector = Detector(width, height, profile=profile)
    for number in range(count):
        detector.update(frame, time=number)
        if number == 0:
            print(flush=True)
    Path("/proc/self/clear_refs").write_text("1")
    detector.update(frame, time=count)
    touched = _kilobytes("smaps_rollup", "Referenced")
    print(json.dumps({"peak": _kilobytes("status", "VmHWM"), "touched": touched}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
