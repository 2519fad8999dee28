"""`farwatch run`: the daemon."""

import contextlib
import logging
import os
import signal
import sys
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from farwatch.edge.config.device import SYSTEM_CONFIG, DeviceConfig, load_device
from farwatch.edge.errors import InputError
from farwatch.edge.fleet.good_config import last_good
from farwatch.edge.system import logbook, state

log = logging.getLogger(__name__)

_RESTART_STATUS = 75  # the unit has RestartForceExitStatus for it

ConfigOption = Annotated[Path, typer.Option("--config", "-c", help="The camera's config file.")]


def main(config: ConfigOption = SYSTEM_CONFIG) -> None:
    """Watch a source and publish its events. Without an mqtt table in the config, print them as JSON lines.

    SIGHUP reloads the config. SIGTERM ends the open events and stops.
    """
    device, is_service = load_device(config), "NOTIFY_SOCKET" in os.environ
    if owner := state.other_owner(device.state_dir):
        fix = f"start the service, use `sudo -u '#{owner}' farwatch run`, or set another device.state_dir"
        raise InputError(f"{device.state_dir} belongs to another user, so root must not run in it: {fix}")
    with logbook.keeping(device.state_dir) if is_service or device.config.mqtt else contextlib.nullcontext():
        wants_restart = _watch(config, device)
    if wants_restart and not is_service:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    # Finalising is slow, and may crash a thread that is blocked in a camera, a dead link or the compiler.
    _exit_now(_RESTART_STATUS if wants_restart else 0)


def _watch(config: Path, device: DeviceConfig) -> bool:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _exit_now())  # nothing is open yet, and compiling kernels can take minutes
    reload_wanted = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: reload_wanted.set())
    signal.signal(signal.SIGUSR1, lambda *_: None)  # `check --send-test` must not end a daemon that is starting

    from farwatch.edge.daemon.loop import Daemon
    from farwatch.edge.system import memory
    from farwatch.edge.upgrade import backup, upgrader
    from farwatch.kernels import cache

    def load() -> DeviceConfig:
        return load_device(config)

    memory.return_large_blocks()
    backup.restore(device.state_dir)
    with memory.restarting_if_compiled():
        last_good(device).prepared(Daemon.prepare)
    # Only in the service's own cache, since a user's may serve several installations. A trial may need the way back.
    if "CACHE_DIRECTORY" in os.environ and not upgrader.is_on_trial():
        cache.drop_old_folders()
    log.info("farwatch %s is starting", version("farwatch"))
    daemon = Daemon(device)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    signal.signal(signal.SIGHUP, lambda *_: daemon.reload(load))
    signal.signal(signal.SIGUSR1, lambda *_: daemon.send_test())
    if reload_wanted.is_set():
        daemon.reload(load)
    daemon.run()
    log.info("stopped")
    return daemon.wants_restart


def _exit_now(status: int = 0) -> NoReturn:
    sys.stdout.flush()
    os._exit(status)
