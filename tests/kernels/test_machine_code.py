"""Every profile computes the same bits on x86 and on ARM, and its hot loops use the vector unit on both."""

import json
import os
import platform
import subprocess
import sys

import pytest

from farwatch.edge.config.profiles import PROFILES
from farwatch.tools.bench.machine_code import digest
from farwatch.tools.bench.vector_loops import vector_loops
from support.arm import ARM_SOURCE, ROOT, arm_python

DIGESTS = {
    "far": "8c1de263a4d20831",
    "flicker": "a93281ece8177464",
    "surprise": "33cfd33e3db9abc8",
    "fraim": "875af0039481f361",
    "fraim-feedforward": "0d0b3574fdf7143d",
    "fraim-spatial": "eedfbe31805cab95",
    "fraim-spatial-feedforward": "55430eae28a99597",
}

# The least number of vector loops in each hot kernel, with AVX2 and with NEON. The two groups compile side by side.
GROUPS = {
    ("far", "fraim", "fraim-feedforward", "fraim-spatial", "fraim-spatial-feedforward"): {
        "pixels.luma_from_bgr": (1, 1),
        "rows._read_row": (2, 1),
        "pyramid.separable5-uint8-uint16": (2, 2),
        "pyramid.separable5-uint16-uint16": (2, 2),
        "bands._measure": (3, 3),
        "bands.judge": (2, 2),
        "evidence.add_coarse": (2, 2),
        "evidence.gather": (2, 2),
        "evidence.follow": (2, 2),
        "looks.mark_peaks": (4, 3),
        "looks.scale_inputs": (4, 4),
        "history.shrink": (4, 4),
        "history.learn": (2, 2),
        "network.layer": (1, 1),
        "shake.outlines": (3, 3),
        "temporal._filter_ring": (3, 3),
        "log_gabor.log_gabor_bank": (7, 7),
        "attention.energy": (1, 1),
        "attention.modulate": (1, 1),
        "attention.add_information": (2, 2),
    },
    ("flicker", "surprise"): {
        "flicker.reduce_change": (2, 1),
        "pixels.bgr_from_yuv": (7, 7),
        "pixels.opponents_from_bgr": (2, 2),
        "pyramid.separable5-int16-int16": (2, 2),
        "pyramid.separable5-uint16-int32": (2, 2),
        "pyramid.separable9-uint8-uint16": (2, 2),
        "pyramid.separable9-int32-int32": (2, 2),
        "features.centre_surround": (2, 2),
        "features.gabor_energy": (3, 3),
        "features.reichardt": (1, 1),
        "poisson.divergence": (2, 2),
        "poisson.chain": (5, 5),
    },
}
AVX2, NEON = 0, 1

each_group = pytest.mark.parametrize("profiles", GROUPS, ids=lambda profiles: profiles[0])


@pytest.mark.parametrize("profile", PROFILES)
def test_this_machine_computes_the_pinned_bits(profile):
    assert digest(profile) == DIGESTS[profile]


def check(python, unit, profiles, listings, **environment):
    command = [*python, "-m", "farwatch.tools.bench.machine_code", listings, *profiles]
    printed = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(printed) == {profile: DIGESTS[profile] for profile in profiles}
    found = {name: len(vector_loops((listings / f"{name}.s").read_text())) for name in GROUPS[profiles]}
    assert not {name: count for name, count in found.items() if count < GROUPS[profiles][name][unit]}


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
@each_group
def test_avx2(profiles, tmp_path):
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    check([sys.executable], AVX2, profiles, tmp_path, NUMBA_CACHE_DIR=str(tmp_path), **haswell)


@pytest.mark.arm
@each_group
def test_neon_under_emulation(profiles, tmp_path):
    check(arm_python(), NEON, profiles, ROOT / "build/arm", NUMBA_CACHE_DIR=str(tmp_path), PYTHONPATH=ARM_SOURCE)


def test_neither_a_scalar_loop_nor_a_remainder_is_counted():
    loop = ".LBB0_1:    // %{}\n    // =>This Inner Loop Header\n\t{}\n\tsubs\tx1, x1, #8\n\tb.ne\t.LBB0_1\n"
    assert len(vector_loops(loop.format("vector.body12", "add\tv0.4s, v0.4s, v1.4s"))) == 1
    assert vector_loops(loop.format("vector.body12", "add\tw0, w0, w2")) == []
    assert vector_loops(loop.format("vec.epilog.vector.body", "add\tv0.4s, v0.4s, v1.4s")) == []
    assert vector_loops(loop.format("B12", "add\tv0.4s, v0.4s, v1.4s").replace("Inner ", "")) == []
