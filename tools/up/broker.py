"""A mosquitto on loopback that admits only the hub and the cameras, each with the rights that it has in a fleet."""

import contextlib
import os
import socket
from collections.abc import Collection
from pathlib import Path

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection
from farwatch.edge.protocol import topics
from farwatch.edge.system.files import write_whole
from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.fleet.broker.logins import BrokerLogin, acl_file, check_names, logins_in, password_file

OPERATOR = BrokerLogin("operator", "operator")

# It runs in its folder, so no path here can hold a space.
_SETTINGS = f"""\
# Written by `farwatch up`, which replaces this file each time.
listener {{port}} {HOST}
allow_anonymous false
password_file passwords
acl_file acl
log_type error
log_timestamp false
persistence true
autosave_interval 60
max_queued_messages 100000
max_queued_bytes 100000000
max_packet_size 16777216
"""


class OwnBroker:
    def __init__(self, folder: Path) -> None:
        """It keeps its port from one start to the next, unless another program has taken that."""
        self.folder, self.config = folder, folder / "mosquitto.conf"
        folder.mkdir(mode=0o700, exist_ok=True)
        self.port = self._last_port_if_free() or free_port()
        stays_root = "user root\n" if os.geteuid() == 0 else ""  # or it could not read its own folder
        write_whole(self.config, (_SETTINGS.format(port=self.port) + stays_root).encode())

    def settings_of(self, login: BrokerLogin) -> MqttSettings:
        return MqttSettings(
            url=f"mqtt://{HOST}:{self.port}", username=login.name, password_file=login.path(self.folder)
        )

    def admit(self, cameras: Collection[str]) -> bool:
        """Return whether a login is new. A broker that is running reads the logins again at SIGHUP."""
        wanted = [OPERATOR, *(BrokerLogin("device", name) for name in cameras)]
        check_names(wanted)
        new = set(wanted) - set(logins_in(self.folder))
        for login in new:
            login.create(self.folder)
        write_whole(self.folder / "passwords", password_file(self.folder, logins_in(self.folder)).encode())
        write_whole(self.folder / "acl", acl_file(logins_in(self.folder)).encode())
        return bool(new)

    def forget_all_but(self, cameras: Collection[str]) -> None:
        """Clear what the broker retains of a camera that has left, or it would be shown as offline for ever."""
        for login in logins_in(self.folder):
            if login.role == "device" and login.name not in cameras:
                with Connection(self.settings_of(login), f"forget-{login.name}") as link:
                    for level in (topics.AVAILABILITY, topics.HEALTH, topics.REPORTED):
                        link.confirm(link.publish(topics.topic(login.name, level), b"", retain=True), level)
                login.path(self.folder).unlink()

    def _last_port_if_free(self) -> int | None:
        with contextlib.suppress(OSError, ValueError, IndexError):
            port = int(self.config.read_text().partition("listener ")[2].split()[0])
            with socket.create_server((HOST, port)):
                return port
        return None


def is_own(settings: MqttSettings, folder: Path) -> bool:
    """Whether a fleet file names the broker that an earlier start set up in this folder."""
    login = settings.password_file
    return settings.address[0] == HOST and login is not None and login.resolve() == OPERATOR.path(folder).resolve()
