"""The token and the password's hash, in the state directory."""

import hmac
import secrets
import stat
import threading
from pathlib import Path

from werkzeug.security import check_password_hash, generate_password_hash

from farwatch.edge.config.loading import read_text
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import write_whole

SHORTEST_PASSWORD = 10

_TOKEN_BYTES = 24


class Credentials:
    def __init__(self, folder: Path) -> None:
        token, password = folder / "token", folder / "password"
        # One that others could read is no secret any more.
        is_private = token.exists() and not token.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        if not is_private or len(read_text(token).strip()) < 2 * _TOKEN_BYTES:
            write_whole(token, f"{secrets.token_hex(_TOKEN_BYTES)}\n".encode())
        self.token = read_text(token).strip()
        self._hash = read_text(password).strip() if password.exists() else ""
        self._hashing = threading.Lock()  # scrypt takes 32 MB

    @property
    def has_password(self) -> bool:
        return bool(self._hash)

    @property
    def session_key(self) -> bytes:
        """A new token or password ends every session."""
        return hmac.digest(self.token.encode(), self._hash.encode(), "sha256")

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self.token.encode())

    def is_password(self, text: str) -> bool:
        with self._hashing:
            return check_password_hash(self._hash, text)


def set_password(folder: Path, password: str) -> None:
    if len(password) < SHORTEST_PASSWORD:
        raise InputError(f"a password needs at least {SHORTEST_PASSWORD} characters")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(folder / "password", f"{generate_password_hash(password)}\n".encode())
