"""Which browsers are logged in. A cookie is signed and stays valid, so the logins that have ended are remembered."""

import secrets
import time
from datetime import timedelta

from farwatch.tools.hub.database import Database

LOGIN_LASTS = timedelta(days=30)
"""After the last visit. No cookie of an ended login outlives this."""


class Logins:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._ended = {login for (login,) in database.run("SELECT login FROM logouts")}

    def begin(self) -> str:
        return secrets.token_hex(16)

    def is_open(self, login: str | None) -> bool:
        return login is not None and login not in self._ended

    def end(self, login: str) -> None:
        self._ended.add(login)
        now = time.time()
        with self._database.transaction():
            self._database.run("DELETE FROM logouts WHERE time < ?", now - LOGIN_LASTS.total_seconds())
            self._database.run("REPLACE INTO logouts VALUES (?, ?)", login, now)
