import subprocess
import sys

import pytest

from farwatch.tools.cli import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_loads_and_explains_itself(name, capsys):
    assert main([name, "--help"]) == 0
    assert f"farwatch {name}" in capsys.readouterr().out


def test_the_overview_loads_no_heavy_library():
    check = "import sys; from farwatch.tools.cli import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in COMMANDS)
    assert not {"numba", "numpy", "cv2", "pydantic"} & set(done.stderr.split())


@pytest.mark.parametrize("arguments", [[], ["scna"], ["scan"], ["parity", "--frames", "0"]])
def test_bad_usage_gives_one_line_and_status_2(arguments, capsys):
    assert main(arguments) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
