"""An arm64 Python under QEMU, with the versions of the libraries that are installed here."""

from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[2]
ARM_SOURCE = str(ROOT / "build/source")


def arm_python():
    names = "astral", "numba", "numpy", "opencv-python-headless", "protobuf", "pydantic", "tomli"
    return [ROOT / ".ci/aarch64-run", *(word for name in names for word in ("-w", f"{name}=={version(name)}")), "--"]
