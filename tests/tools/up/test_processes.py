import os
import signal
import sys

import pytest

from farwatch.tools.up import processes
from farwatch.tools.up.processes import Process, program
from support.broker import eventually

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")  # children only execute a program

CHILD = """
import os, signal, socket, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
address = os.environ["NOTIFY_SOCKET"].replace("@", "\\0")
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(sys.argv[1].encode(), address)
print("said", flush=True)
signal.pause()
"""


@pytest.mark.parametrize(("notice", "is_killed"), [("WATCHDOG=1", True), ("READY=1", False)])
def test_only_a_process_that_has_fed_the_watchdog_can_starve_it(tmp_path, monkeypatch, caplog, notice, is_killed):
    monkeypatch.setattr(processes, "_WATCHDOG_S", -1)
    process = Process("part", program([sys.executable, "-c", CHILD, notice], tmp_path))

    def has_ended():
        return process.status or process.tend()  # one that has ended would be started again

    eventually(lambda: has_ended() or process.printed)
    has_ended()
    assert ("part has hung" in caplog.text) == is_killed
    if is_killed:
        eventually(has_ended)
    processes.stop([process], 0)
    assert ("did not stop in time" in caplog.text) != is_killed


def test_a_process_that_has_only_just_been_forked_can_be_stopped(tmp_path, monkeypatch):
    def fork(real=os.fork):
        if (pid := real()) == 0:
            os.kill(os.getpid(), signal.SIGTERM)
        return pid

    monkeypatch.setattr(os, "fork", fork)
    process = Process("part", program([sys.executable, "-c", "raise SystemExit(1)"], tmp_path))
    earlier = signal.signal(signal.SIGTERM, lambda *_: None)  # as in `up`, whose handler a fork inherits
    try:
        eventually(lambda: process.status or process.tend())
    finally:
        signal.signal(signal.SIGTERM, earlier)
    processes.stop([process], 0)
    assert process.status == -signal.SIGTERM
