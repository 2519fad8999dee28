"""The folder that `farwatch fleet broker` writes. docs/guides/broker.md lists what it holds."""

import getpass
from collections.abc import Collection, Mapping
from pathlib import Path

from farwatch.edge.system.files import write_whole
from farwatch.tools.fleet.broker.certificates import CERTIFICATE, CERTIFICATE_KEY, provide_certificates
from farwatch.tools.fleet.broker.logins import Login, acl_file, check_names, logins_in, password_file

SERVER, INSTALL_SCRIPT, STANDALONE = "server", "install.sh", "mosquitto.conf"

_INSTALLED = Path("/etc/mosquitto/farwatch")
_HEADING = "# Written by `farwatch fleet broker`, which replaces this file each time.\n"
_SETTINGS = f"""\
listener {{port}}
certfile {{server}}/{CERTIFICATE}
keyfile {{server}}/{CERTIFICATE_KEY}
allow_anonymous false
password_file {{server}}/passwords
acl_file {{server}}/acl

# Retained configs, and the alerts that wait for a subscriber, outlast a restart.
persistence true
autosave_interval 60
persistent_client_expiration 3m

# For each subscriber that is away.
max_queued_messages 100000
max_queued_bytes 500000000
max_packet_size 16777216
"""
_SCRIPT = f"""\
# Run it as root on the broker's machine, in a copy of this folder. It needs Debian's package mosquitto.
set -eu
cd "$(dirname "$0")"
install -d -m 700 -o mosquitto -g mosquitto {_INSTALLED}
install -m 600 -o mosquitto -g mosquitto {CERTIFICATE} {CERTIFICATE_KEY} passwords acl {_INSTALLED}
install -m 644 farwatch.conf /etc/mosquitto/conf.d
systemctl restart mosquitto
"""


def write_setup(folder: Path, hosts: Collection[str], port: int, wanted: Mapping[Login, str | None]) -> list[Login]:
    """Return the logins that are new. Each gets its password in `wanted`, or a random one. No other changes."""
    known, server = logins_in(folder), folder.absolute() / SERVER
    check_names([*known, *wanted])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists() and not any(folder.iterdir()):
        ignore.write_text("*\n")
    for inner in (server, folder / "data", folder / "logins"):
        inner.mkdir(mode=0o700, exist_ok=True)
    provide_certificates(folder, server, hosts)
    for login in (new := [login for login in wanted if login not in known]):
        login.create(folder, wanted[login])
    standalone = f"user {getpass.getuser()}\npersistence_location {folder.absolute()}/data/\n"
    for path, text in {
        server / "passwords": password_file(folder, logins_in(folder)),
        server / "acl": _HEADING + acl_file(logins_in(folder)),
        server / "farwatch.conf": _HEADING + _SETTINGS.format(port=port, server=_INSTALLED),
        server / INSTALL_SCRIPT: _HEADING + _SCRIPT,
        folder / STANDALONE: _HEADING + standalone + _SETTINGS.format(port=port, server=server),
    }.items():
        write_whole(path, text.encode())
    return new
