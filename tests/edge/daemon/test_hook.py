from farwatch.edge.config.tables import HookSettings
from farwatch.edge.daemon.hook import Hook
from support.broker import eventually


def test_a_hook_that_hangs_is_killed(tmp_path, caplog):
    hook, settings = Hook("cam", tmp_path), HookSettings(command=["sleep", "99"], after_s=5, timeout_s=0.05)
    caplog.set_level("INFO")
    hook.tend(settings, 4, "dark")
    assert not caplog.text
    eventually(lambda: hook.tend(settings, 5, "dark") or "status -9" in caplog.text)
