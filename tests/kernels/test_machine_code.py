"""Every profile computes the same bits on x86 and on ARM, and its hot loops use the vector unit on both."""

import json
import os
import platform
import subprocess
import sys

import pytest

from farwatch.edge.config.profiles import PROFILES
from farwatch.tools.bench.machine_code import SECOND_LOOK, digest
from farwatch.tools.bench.vector_loops import vector_loops
from support.arm import ARM_SOURCE, ROOT, arm_python

DIGESTS = {
    "far": "7369af86763e746c",
    "flicker": "308c88a861f9764d",
    "surprise": "20dff36ee378b003",
    "fraim": "b90550db3b22155f",
    "fraim-feedforward": "4746f0a58d5f20e6",
    "fraim-spatial": "565778b3b52e534d",
    "fraim-spatial-feedforward": "6372486df47100ba",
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
        "shake.outlines": (3, 3),
        "temporal._filter_ring": (3, 3),
        "log_gabor._fold_down": (1, 1),
        "log_gabor._filter_row": (4, 2),
        "attention.enlarge": (2, 2),
        "attention.add_information": (3, 3),
    },
    ("flicker", "surprise", SECOND_LOOK): {
        "flicker.reduce_change": (2, 1),
        "colour.bgr_from_yuv": (2, 2),
        "colour._oppose": (2, 2),
        "colour.opponents_from_bgr": (1, 1),
        "pyramid.separable5-int16-int16": (2, 2),
        "pyramid.separable5-uint16-int32": (2, 2),
        "pyramid.separable9-uint8-uint16": (2, 2),
        "pyramid.separable9-int32-int32": (2, 2),
        "features.centre_surround": (2, 2),
        "features._gabor_down": (1, 1),
        "features._gabor_across": (2, 2),
        "features.reichardt": (1, 1),
        "ring._convolve": (2, 2),
        "poisson._learn": (2, 2),
        "poisson._find_terms": (1, 1),
        "poisson._add_scores": (2, 2),
        "looks.find_peaks": (4, 3),
        "inputs.scale_inputs": (1, 1),
        "history.shrink": (3, 3),
        "history.learn": (2, 2),
        "network.layer": (1, 1),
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
    assert json.loads(printed) == {profile: DIGESTS[profile] for profile in profiles if profile != SECOND_LOOK}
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
