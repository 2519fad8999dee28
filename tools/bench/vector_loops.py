"""The vector loops in saved listings, and what llvm-mca expects `far`'s to cost on a Pi 5-class core.

python -m farwatch.tools.bench.vector_loops FOLDER [LLVM-MCA]
"""

import re
import subprocess
import sys
from pathlib import Path

_BLOCK = re.compile(r"^(?=\.LBB\w+:|(?:#|//) %bb\.\d+:)", re.M)
_INNER_HEADER = re.compile(r"\.L(BB\w+): +(?:#|//) (?!%vec\.epilog).*\n(?:\s+(?:#|//).*\n)*?.*This Inner Loop Header")
_WIDE_REGISTER = re.compile(r"%[yz]mm|\bv\d+\.(16b|8h|4s|2d)\b")

_VALUES_A_TURN = 16  # `vectors.LANES` on NEON, and also what LLVM chooses for bytes
_CELLS_OF_BANDS = 2 / 16 + 1 / 64 + 1 / 256
_FAR_VALUES_PER_PIXEL = {
    "rows._read_row": 35 / 32,  # bands overlap
    "pyramid.separable5-uint8-uint16": 1 / 3,  # its short loop runs over a half, and its long one over a quarter
    "pyramid.separable5-uint16-uint16": 1 / 3 * (1 / 4 + 1 / 16 + 1 / 64 + 1 / 256),
    "bands._measure": _CELLS_OF_BANDS,
    "bands.judge": _CELLS_OF_BANDS,
    "evidence.add_coarse": 1 / 16,
    "evidence.gather": 1 / 64,  # the listing spells out its four rows
    "evidence.follow": 1 / 16,
    "grids.fold_maxima": 1 / 64 + 1 / 256,
}


def vector_loops(listing: str) -> list[str]:
    """The loops that compute in whole AVX2 or NEON registers, without the copies that finish the end of a row."""
    blocks = _BLOCK.split(listing)
    headers = filter(None, map(_INNER_HEADER.match, blocks))
    loops = ("".join([header.string, *(b for b in blocks if f"Header={header[1]} " in b)]) for header in headers)
    return [loop for loop in loops if _WIDE_REGISTER.search(loop)]


def cycles_per_value(listing: str, mca: str) -> float:
    """The sum over a kernel's vector loops, alternatives included, with no memory stall."""
    total = 0.0
    for loop in vector_loops(listing):
        command = [mca, "-mtriple=aarch64", "-mcpu=neoverse-n1", "-iterations=100"]
        report = subprocess.run(command, input=loop, text=True, capture_output=True, check=True).stdout
        total += int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 100 / _VALUES_A_TURN
    return total


def main(folder: str, mca: str = "llvm-mca-19") -> None:
    total = 0.0
    print(f"{'kernel':36}{'cycles per value':>18}{'per pixel':>12}")
    for name, share in _FAR_VALUES_PER_PIXEL.items():
        cycles = cycles_per_value(Path(folder, f"{name}.s").read_text(), mca)
        total += cycles * share
        print(f"{name:36}{cycles:18.2f}{cycles * share:12.2f}")
    print(f"{'far':54}{total:12.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
