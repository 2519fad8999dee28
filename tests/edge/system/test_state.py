from pathlib import Path

from farwatch.edge.system import state


def test_this_machines_shared_memory_is_volatile():
    assert "is on tmpfs, so a power cut loses" in state.volatility(Path("/dev/shm/farwatch"))
