"""URLs and passwords. A URL may hold a password anywhere after its scheme, so no message repeats one whole."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote, urlsplit

from pydantic import Field, model_validator

from farwatch.edge.config.section import ConfigPath, Section
from farwatch.edge.errors import InputError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+):/")
SECRET_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
CREDENTIAL_STORE = Path("/etc/credstore")


def scheme_of(url: str) -> str | None:
    """The scheme in lower case, or None for a path."""
    match = _SCHEME.match(url)
    return match[1].lower() if match else None


def check_url(url: str, schemes: Collection[str]) -> None:
    if scheme_of(url) not in schemes:
        raise ValueError(f"the URL must start with one of {', '.join(f'{scheme}://' for scheme in schemes)}")
    try:
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        usable = False
    if not usable or not url.isprintable():
        raise ValueError("the URL's host or port is not valid (in a password, write @ / ? # as %40 %2F %3F %23)")


def public_url(url: str) -> str:
    """What may be shown of a checked URL: its scheme, host and port. A path is shown whole."""
    scheme = scheme_of(url)
    return f"{scheme}://{urlsplit(url).netloc.rpartition('@')[2]}" if scheme else url


AnyLogin = TypeVar("AnyLogin", bound="Login")


class Login(Section):
    """A table whose `url` may need a user name and a password."""

    url: str = Field(repr=False)
    username: str | None = None
    """Replaces a user name in the URL."""
    password_file: ConfigPath | None = None
    """A file whose first line is the password. It is read at each connection."""
    password_credential: str | None = Field(default=None, pattern=f"^{SECRET_NAME}$")
    """The password's name: a file in `secrets/`, on the card or beside the config, or else a systemd credential."""

    @model_validator(mode="after")
    def _check_login(self) -> "Login":
        if self.password_file and self.password_credential:
            raise ValueError("give password_file or password_credential, not both")
        parts = urlsplit(self.url if scheme_of(self.url) else "")
        if (self.password_file or self.password_credential or parts.password) and not (self.username or parts.username):
            raise ValueError("a password needs a username")
        return self

    def login(self) -> tuple[str | None, str | None]:
        """The user name and the password."""
        parts = urlsplit(self.url)
        username = self.username or (parts.username and unquote(parts.username))
        path = self.password_file
        if self.password_credential:
            # Outside the service, as under `sudo farwatch check`, read the file that systemd would load.
            path = Path(os.environ.get("CREDENTIALS_DIRECTORY", CREDENTIAL_STORE), self.password_credential)
        if path is None:
            return username, parts.password and unquote(parts.password)
        try:
            with path.open(encoding="utf-8-sig") as file:
                return username, file.readline(4096).rstrip("\n")
        except OSError as error:
            raise InputError(f"cannot read the password in {path}: {error.strerror}") from None
        except UnicodeError:
            raise InputError(f"cannot read the password in {path}: it is not UTF-8 text") from None

    def with_password_read(self: AnyLogin) -> AnyLogin:
        """A copy that needs no file to log in."""
        username, password = self.login()
        if username is None or password is None:
            return self
        parts = urlsplit(self.url)
        netloc = f"{quote(username, safe='')}:{quote(password, safe='')}@{parts.netloc.rpartition('@')[2]}"
        url = parts._replace(netloc=netloc).geturl()
        return self.model_copy(update={"url": url, "password_file": None, "password_credential": None})

    def doubt(self) -> str:
        """The end of a message about a refused login. A password is sent as it stands, since any may be meant."""
        password = self.login()[1]
        if password is None or not (self.password_file or self.password_credential):
            return ""
        slips = {
            "is empty: only the first line is read": not password,
            "ends with a space or tab, which counts as part of it": password != password.rstrip(),
            "begins with a space or tab, which counts as part of it": password != password.lstrip(),
            "is in quotes, which count as part of it": re.fullmatch(r"""(["']).*\1""", password),
        }
        name = self.password_file or f"the credential {self.password_credential}"
        return next((f"; the password in {name} {slip}" for slip, found in slips.items() if found), "")
