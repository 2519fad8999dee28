"""Whose signature counts. The daemon and the root installer each keep their own keyring, by these same rules."""

from pydantic import BaseModel, ConfigDict

from farwatch.edge.errors import InputError
from farwatch.edge.protocol.documents import KeysDocument, Signed


class Keyring(BaseModel):
    """The keys that a signed document has put in place of the local ones."""

    model_config = ConfigDict(frozen=True)

    digest: str
    public_keys: tuple[str, ...]
    replaces: tuple[str, ...]


def trusted_keys(keyring: Keyring | None, local: tuple[str, ...]) -> tuple[str, ...]:
    """Whoever can edit the local list has the last word."""
    return keyring.public_keys if keyring and set(keyring.replaces) == set(local) else local


def keyring_after(signed: Signed[KeysDocument], local: tuple[str, ...], highest_revision: int) -> Keyring:
    """The caller has checked that a trusted key signed it."""
    check_rising(signed.document.revision, highest_revision)
    if signed.key not in signed.document.public_keys:
        raise InputError("a key cannot revoke itself, so that the last one is never removed")
    return Keyring(digest=signed.digest, public_keys=signed.document.public_keys, replaces=local)


def check_rising(revision: int, highest: int) -> None:
    if revision <= highest:
        raise InputError(f"revision {revision} is not above {highest}: it is a replay, or another operator came first")
