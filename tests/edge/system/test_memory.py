import subprocess
import sys

import pytest

PROGRAM = """
import numba
from farwatch.edge.system.memory import restarting_if_compiled
print("start", flush=True)
with restarting_if_compiled():
    {}
print("go on")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("work", "starts"), [("pass", 1), ("numba.njit(lambda: 1)()", 2)])
def test_a_program_that_compiles_starts_again_once_even_if_nothing_is_cached(work, starts):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM.format(work)], text=True, timeout=120)
    assert output == "start\n" * starts + "go on\n"
