"""URLs may hold passwords anywhere after the scheme, so no message here or elsewhere repeats one whole."""

import re
from collections.abc import Collection
from urllib.parse import urlsplit

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+):/")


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
