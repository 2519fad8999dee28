import sys

import pytest

from farwatch.tools.up import processes
from farwatch.tools.up.processes import Process, program
from support.broker import eventually

CHILD = """
import os, signal, socket, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
address = os.environ["NOTIFY_SOCKET"].replace("@", "\\0")
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(sys.argv[1].encode(), address)
print("said", flush=True)
signal.pause()
"""


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")  # this child only executes a program
@pytest.mark.parametrize(("notice", "is_killed"), [("WATCHDOG=1", True), ("READY=1", False)])
def test_only_a_process_that_has_fed_the_watchdog_can_starve_it(tmp_path, monkeypatch, caplog, notice, is_killed):
    monkeypatch.setattr(processes, "_WATCHDOG_S", -1)
    process = Process("part", program([sys.executable, "-c", CHILD, notice], tmp_path))
    eventually(lambda: process.tend() or process.printed or process.status)
    process.tend()
    assert ("part has hung" in caplog.text) == is_killed
    if is_killed:
        eventually(lambda: process.tend() or process.status)
    processes.stop([process], 0)
    assert ("did not stop in time" in caplog.text) != is_killed
