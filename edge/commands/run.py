"""`farwatch run`: the daemon."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from farwatch.edge.config.device import SYSTEM_CONFIG, DeviceConfig, load_device
from farwatch.edge.fleet.chooser import settle

ConfigOption = Annotated[Path, typer.Option("--config", "-c", help="The camera's config file.")]


def main(config: ConfigOption = SYSTEM_CONFIG) -> None:
    """Watch a source and publish its events. Without an mqtt table in the config, print them as JSON lines.

    SIGHUP reloads the config. SIGTERM ends the open events and stops.
    """
    camera = load_device(config)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _exit_now())  # nothing is open yet, and compiling kernels can take minutes
    reload_wanted = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: reload_wanted.set())
    signal.signal(signal.SIGUSR1, lambda *_: None)  # `check --send-test` must not end a daemon that is starting

    from farwatch.edge.daemon.loop import Daemon
    from farwatch.edge.system import memory
    from farwatch.kernels import cache

    def load() -> DeviceConfig:
        return load_device(config)

    memory.return_large_blocks()
    with memory.restarting_if_compiled():
        settle(camera, Daemon.prepare)
    if "CACHE_DIRECTORY" in os.environ:  # the service's own; a user's may serve several installations
        cache.drop_old_folders()
    daemon = Daemon(camera)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    signal.signal(signal.SIGHUP, lambda *_: daemon.reload(load))
    signal.signal(signal.SIGUSR1, lambda *_: daemon.send_test())
    if reload_wanted.is_set():
        daemon.reload(load)
    daemon.run()
    _exit_now()  # finalising is slow, and may crash a thread that is blocked in a camera, a dead link or the compiler


def _exit_now() -> NoReturn:
    sys.stdout.flush()
    os._exit(0)
