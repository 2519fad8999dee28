"""The daemon for tests: in this process where that will do, and as `farwatch run` where signals matter."""

import contextlib
import subprocess
import threading

import tomlkit

from farwatch.edge.config.device import load_device
from farwatch.edge.config.loading import merge
from farwatch.edge.daemon.loop import Daemon
from farwatch.tools.bench.daemon_process import FARWATCH


def write_config(folder, source, broker=None, /, **tables):
    """`source` and `broker` are URLs. Return the path."""
    base = {"device": {"id": "cam", "state_dir": "state"}, "source": {"url": str(source)}}
    base |= {"mqtt": {"url": broker}} if broker else {}
    (folder / "cam.toml").write_text(tomlkit.dumps(merge(base, tables)))
    return folder / "cam.toml"


@contextlib.contextmanager
def running(config):
    daemon = Daemon(load_device(config))
    thread = threading.Thread(target=daemon.run)
    thread.start()
    try:
        yield daemon
    finally:
        daemon.stop()
        thread.join()
        for jobs in (daemon._store.jobs, daemon._views._jobs):  # a stop leaves a slow write to the end of the process
            jobs._worker.join(30)


@contextlib.contextmanager
def farwatch(*arguments, **options):
    with subprocess.Popen([FARWATCH, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()
