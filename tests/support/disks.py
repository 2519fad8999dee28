"""A real, small disk that can be filled or made read-only, and blocks that go bad."""

import contextlib
import os
import random
import subprocess

import pytest

BLOCK = 4096


class SmallDisk:
    def __init__(self, folder):
        self.folder = folder

    def fill(self):
        """As another program would. Call it again to take whatever was freed."""
        with (self.folder / "filler").open("ab", buffering=0) as filler, contextlib.suppress(OSError):
            while True:
                filler.write(bytes(1 << 20))

    def empty(self):
        (self.folder / "filler").unlink(missing_ok=True)

    def remount(self, mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", self.folder], check=True)


@contextlib.contextmanager
def small_disk(folder, size_mb):
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size_mb}m", "small", folder], capture_output=True)
    if mounted.returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root, to mount a tmpfs")
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def blocks_with(path, text):
    data = path.read_bytes()
    return [start // BLOCK for start in range(0, len(data), BLOCK) if text in data[start : start + BLOCK]]


def spoil(path, blocks, seed=0):
    """Overwrite blocks with zeros or noise, and return what they held."""
    chance, held = random.Random(seed), b""
    with path.open("r+b") as file:
        for block in blocks:
            held += os.pread(file.fileno(), BLOCK, block * BLOCK)
            os.pwrite(file.fileno(), chance.choice([bytes(BLOCK), chance.randbytes(BLOCK)]), block * BLOCK)
    return held
