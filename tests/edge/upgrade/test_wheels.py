import subprocess
import sys

from farwatch.edge.upgrade import wheels
from farwatch.tools.fleet.locking import Wheel
from support.wheels import tiny_wheel


def test_a_wheel_and_what_pip_makes_of_it_have_the_same_contents_and_another_build_has_not(tmp_path):
    files = {"a_b-1.0.data/scripts/tool": "#!python", "a_b/data.txt": "1"}
    wheel, here = tiny_wheel(tmp_path, "a_b", "1.0", files), wheels.this_platform()
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--prefix", tmp_path / "prefix", wheel]
    subprocess.run(pip, check=True, capture_output=True)
    installed = wheels.describe(wheels.installed(tmp_path.glob("prefix/lib/*/site-packages"))["a-b"], here)
    assert installed.contents == Wheel(wheel).locked(here).contents
    rebuilt = tiny_wheel(tmp_path, "a_b", "1.0", files | {"a_b.py": "changed = True"})
    assert installed.contents != Wheel(rebuilt).locked(here).contents
