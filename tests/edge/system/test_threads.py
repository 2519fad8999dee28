import pytest

from farwatch.edge.system.threads import Worker


@pytest.mark.parametrize(("restart", "calls", "outcome"), [(False, 1, "ended"), (True, 2, "started again")])
def test_a_bug_is_logged_with_its_traceback_and_shown_without_its_text(caplog, restart, calls, outcome):
    made = []

    def work():
        made.append(True)
        if len(made) == 1:
            raise KeyError("hunter2")

    worker = Worker("pictures", work, restart=restart)
    assert worker.problem is None
    worker.start()
    worker.join()
    assert len(made) == calls
    assert worker.problem == f"the pictures thread raised KeyError and has {outcome}: see the log"
    assert 'raise KeyError("hunter2")' in caplog.text
