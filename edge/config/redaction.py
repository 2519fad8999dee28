"""Takes a config's secrets out of text that is to leave the device."""

import contextlib
import re
from collections.abc import Callable
from urllib.parse import quote

from farwatch.edge.config.tables import Config
from farwatch.edge.errors import InputError

_URL = re.compile(r"(?P<scheme>\w{2,16}://)(?:\S*@)?(?P<host>[\w.\[\]:-]*)(?:[/?#]\S*)?")


def redactor(config: Config) -> Callable[[str], str]:
    """No message is meant to hold a secret. This is for the one that does, as from a camera's library."""
    secrets = set()
    for table in filter(None, (config.source, config.mqtt)):
        with contextlib.suppress(InputError):
            if password := table.login()[1]:
                secrets |= {password, quote(password, safe="")}

    def redact(text: str) -> str:
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return _URL.sub(r"\g<scheme>\g<host>", text)

    return redact
