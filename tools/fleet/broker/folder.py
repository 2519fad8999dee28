"""The folder that `farwatch fleet broker` writes. docs/guides/broker.md lists what it holds."""

import getpass
from collections.abc import Collection, Mapping
from pathlib import Path

from farwatch.edge.system.files import write_whole
from farwatch.tools.fleet.broker.certificates import CERTIFICATE, CERTIFICATE_KEY, provide_certificates
from farwatch.tools.fleet.broker.logins import BrokerLogin, acl_file, check_names, logins_in, password_file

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
_SCRIPT = rf"""# Run it as root on the broker's machine, in a copy of this folder. It needs Debian's package mosquitto.
set -eu
cd "$(dirname "$0")"
main=/etc/mosquitto/mosquitto.conf
conf=/etc/mosquitto/conf.d/farwatch.conf
files={_INSTALLED}

refuse() {{
    printf '%s\n' "$@" "Nothing was changed." >&2
    exit 1
}}

[ "$(id -u)" = 0 ] || refuse "This needs root: run it with sudo."
grep -qs '^include_dir /etc/mosquitto/conf.d' "$main" ||
    refuse "$main is missing, or does not include conf.d. Install Debian's package mosquitto."

# Logins and the ACL hold for the whole broker, so they would lock out the clients that it has now.
if [ ! -e "$conf" ]; then
    access='listener|port|bind_address|allow_anonymous|(password|acl|psk)_file|(auth_)?plugin|per_listener_settings'
    found=$(grep -EHs "^[[:space:]]*($access)[[:space:]]" "$main" /etc/mosquitto/conf.d/*.conf || true)
    [ -z "$found" ] || refuse "This mosquitto is set up for other clients, which would be locked out:" "$found" \
        "Remove those lines, use another machine, or add the lines of farwatch.conf to that set-up by hand."
    # 075B is port 1883, and 01 is a connection.
    if [ "${{1:-}}" != --close-1883 ] && grep -Eqs ':075B [0-9A-F]+:[0-9A-F]+ 01 ' /proc/net/tcp /proc/net/tcp6; then
        refuse "A program on this machine is connected to port 1883, which would close." \
            "To go on, and then give that program a login, run this again with --close-1883."
    fi
fi

before=$(mktemp -d)
[ ! -e "$conf" ] || cp -a "$conf" "$before/conf"
[ ! -e "$files" ] || cp -a "$files" "$before/files"

restore() {{
    rm -rf "$conf" "$files"
    [ ! -e "$before/conf" ] || mv "$before/conf" "$conf"
    [ ! -e "$before/files" ] || mv "$before/files" "$files"
    rmdir "$before"
    echo 'The earlier set-up is back. `journalctl -u mosquitto` and /var/log/mosquitto say what failed.' >&2
    systemctl reset-failed mosquitto || true
    systemctl restart mosquitto
}}
trap restore EXIT
trap 'exit 1' HUP INT TERM

install -d -m 700 -o mosquitto -g mosquitto "$files"
install -m 600 -o mosquitto -g mosquitto {CERTIFICATE} {CERTIFICATE_KEY} passwords acl "$files"
install -m 644 farwatch.conf "$conf"
systemctl restart mosquitto

trap - EXIT
rm -r "$before"
"""


def write_setup(
    folder: Path, hosts: Collection[str], port: int, wanted: Mapping[BrokerLogin, str | None]
) -> list[BrokerLogin]:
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
