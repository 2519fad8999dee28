"""The network gives the same bits with every kind of dot product, and is compiled with the best that a CPU has."""

import os
import platform
import subprocess
import sys

import pytest

from support.arm import ARM_SOURCE, arm_python

PROGRAM = """
import hashlib
import numpy as np
from farwatch.edge.events.crops import PLANES
from farwatch.edge.events.network import Network
from farwatch.kernels.track_features import FEATURES
from farwatch.kernels.network import layer

random, network = np.random.RandomState(0), Network()
crops = (random.randint(256, size=(21, PLANES, 16, 16)) >> random.randint(8, size=(21, 1, 1, 1))).astype(np.uint8)
features = (random.randint(-100, 200, (21, FEATURES)) / 128).astype(np.float32)
outputs = network.look(crops), network.judge(features)
print(hashlib.sha256(b"".join(each.tobytes() for each in outputs)).hexdigest())
print(*layer.inspect_asm().values() if not layer.stats.cache_hits else [])
"""


def run(python, **environment):
    command = [*python, "-c", PROGRAM]
    printed = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True)
    return printed.stdout.split("\n", 1)


@pytest.fixture(scope="module")
def digest_here():
    return run([sys.executable])[0]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
@pytest.mark.parametrize(
    ("cpu", "features", "instruction"), [("haswell", "+avx2", "vpmaddubsw"), ("nehalem", "", "pm")]
)
def test_an_older_x86_gives_the_same_bits(digest_here, tmp_path, cpu, features, instruction):
    digest, code = run([sys.executable], NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)
    assert digest == digest_here
    assert instruction in code


@pytest.mark.arm
@pytest.mark.parametrize(("cpu", "has_sdot"), [("cortex-a76", True), ("cortex-a72", False)], ids=["Pi 5", "Pi 4"])
def test_arm_gives_the_same_bits_under_emulation(digest_here, tmp_path, cpu, has_sdot):
    digest, code = run(arm_python(), NUMBA_CACHE_DIR=str(tmp_path), PYTHONPATH=ARM_SOURCE, AARCH64_CPU=cpu)
    assert digest == digest_here
    assert ("sdot" in code) == has_sdot
