"""A broker's logins. Each is a file that holds its password, in a folder named for its role."""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

from farwatch.edge.config.loading import read_text
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import write_whole

Role = Literal["device", "operator", "hub", "relay", "homeassistant"]

_USER_IN_SHIPPED_ACL: dict[Role, str] = {
    "operator": "operator",
    "hub": "hub",
    "relay": "notify",
    "homeassistant": "homeassistant",
}
_ROLES: tuple[Role, ...] = ("device", *_USER_IN_SHIPPED_ACL)
_ROUNDS = 101  # mosquitto_passwd's own. The broker hashes at each login, and these passwords are too long to guess.


class BrokerLogin(NamedTuple):
    role: Role
    name: str

    def path(self, folder: Path) -> Path:
        return folder / "logins" / self.role / f"{self.name}.password"

    def password(self, folder: Path) -> str:
        if not (password := "".join(read_text(self.path(folder)).splitlines()[:1])):
            raise InputError(f"{self.path(folder)} is empty: delete it, to have a new password made")
        return password

    def create(self, folder: Path, password: str | None = None) -> None:
        self.path(folder).parent.mkdir(parents=True, exist_ok=True)
        write_whole(self.path(folder), f"{password or secrets.token_hex(24)}\n".encode())


def logins_in(folder: Path) -> list[BrokerLogin]:
    return [
        BrokerLogin(role, path.stem) for role in _ROLES for path in sorted(folder.glob(f"logins/{role}/[!.]*.password"))
    ]


def check_names(logins: Iterable[BrokerLogin]) -> None:
    """A shared name would give a camera another's rights. So would letter case, where the disk ignores it."""
    seen: dict[str, BrokerLogin] = {}
    for login in logins:
        if not re.fullmatch(NAME_PATTERN, login.name):
            raise InputError(f"{login.role} {login.name!r}: a login's name has up to 64 letters, digits, _ and -")
        if (other := seen.setdefault(login.name.lower(), login)) != login:
            raise InputError(f"the {login.role} {login.name} and the {other.role} {other.name} need different names")


def password_file(folder: Path, logins: Iterable[BrokerLogin]) -> str:
    """As `mosquitto_passwd` writes it."""
    lines = []
    for login in logins:
        salt = secrets.token_bytes(12)
        digest = hashlib.pbkdf2_hmac("sha512", login.password(folder).encode(), salt, _ROUNDS)
        lines.append(f"{login.name}:$7${_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}")
    return "\n".join([*lines, ""])


def acl_file(logins: Iterable[BrokerLogin]) -> str:
    """The shipped ACL, with its block for each role repeated for everyone who has that role."""
    shipped = re.sub(r"(?m)^(#.*)?\n", "", (files("farwatch.firmware_config") / "mosquitto.acl").read_text("utf-8"))
    patterns, *blocks = re.split(r"(?m)^user ", shipped)
    rights = dict(block.split("\n", 1) for block in blocks)
    users = [f"user {name}\n{rights[_USER_IN_SHIPPED_ACL[role]]}" for role, name in logins if role != "device"]
    return "\n".join([patterns, *users])
