import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.tools.parity.table import KERNELS, check_kernel
from farwatch.tools.parity.tolerance import Worst


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_is_within_its_tolerance_on_the_shapes_of_the_parity_command(name):
    worst = check_kernel(name)
    assert worst.passed, worst


@pytest.mark.parametrize("name", KERNELS)
@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), shape=st.tuples(st.integers(1, 30), st.integers(1, 100)))
def test_kernel_is_within_its_tolerance_at_the_ends_of_its_range(name, seed, shape):
    worst = Worst(name, KERNELS[name].tolerance)
    KERNELS[name].check(worst, seed, shape)
    assert worst.passed, worst


@pytest.mark.parametrize("name", KERNELS)
def test_the_tolerance_does_not_admit_a_result_that_is_a_tenth_out(name):
    worst, trial = Worst(name, KERNELS[name].tolerance), KERNELS[name].build(np.random.default_rng(3), (37, 70))
    expected = np.array(trial.expected())
    worst.compare(1.1 * expected, expected)
    assert not worst.passed
