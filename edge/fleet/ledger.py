"""All that a device remembers of its fleet: whose signature counts, the last good config, and the one on trial."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.documents import MAX_DOCUMENT_BYTES, KeysDocument, digest_of, unseal
from farwatch.edge.protocol.report import Attempt
from farwatch.edge.system import state
from farwatch.edge.system.files import read_whole, write_whole

LEDGER_FILE = "fleet.json"
KEYS_FILE = "fleet-keys.json"
"""A second copy of the ledger's keys, so that damage to one file cannot bring back a revoked key."""

_MAX_LEDGER_BYTES = 64 * MAX_DOCUMENT_BYTES

Self = TypeVar("Self", bound="StoredRecord")
Keys = TypeVar("Keys", bound="KeyRecord")


class StoredRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self: Self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Keyring(StoredRecord):
    """The keys that a signed document has put in place of the local ones."""

    digest: str
    public_keys: tuple[str, ...]
    replaces: tuple[str, ...]


class KeyRecord(StoredRecord):
    """Whose signature counts. The daemon and root's installer each keep their own, by these same rules."""

    format: Literal[1] = 1
    device: str = ""
    keys_revision: int = 0
    keyring: Keyring | None = None
    card_digest: str | None = None
    """Of the last config that was read from the card."""

    def trusted(self, local_keys: tuple[str, ...]) -> tuple[str, ...]:
        """Whoever can edit the local list has the last word."""
        keyring = self.keyring
        return keyring.public_keys if keyring and set(keyring.replaces) == set(local_keys) else local_keys

    def after_change(self: Keys, envelope: bytes, local_keys: tuple[str, ...]) -> Keys:
        """Take a signed list of keys, or raise `InputError`."""
        signed = unseal(envelope, KeysDocument, self.device, self.trusted(local_keys))
        check_rising(signed.document.revision, self.keys_revision)
        if signed.key not in signed.document.public_keys:
            raise InputError("a key cannot revoke itself, so that the last one is never removed")
        keyring = Keyring(digest=signed.digest, public_keys=signed.document.public_keys, replaces=local_keys)
        return self.but(keyring=keyring, keys_revision=signed.document.revision)

    def caught_up(self: Keys, card: bytes | None, envelopes: Iterable[str], local_keys: tuple[str, ...]) -> Keys:
        """A new card is the way back in after a key was stolen or lost. Of the envelopes, only valid ones count."""
        keys = self
        if card is not None and digest_of(card) != keys.card_digest:
            keys = keys.but(card_digest=digest_of(card), keyring=None)
        for envelope in envelopes:
            with contextlib.suppress(InputError):
                keys = keys.after_change(envelope.encode(), local_keys)
        return keys


class TrialRecord(StoredRecord):
    """A config that has yet to pass probation."""

    envelope: str
    by_card: bool = False
    running_in_boot: str | None = None
    """Set while it runs. If a process finds it set, the boot's id tells a crash from a power cut."""
    crashes: int = 0
    power_cuts: int = 0


class Ledger(KeyRecord):
    device: str
    key_changes: tuple[str, ...] = ()
    """The latest envelopes of keys, for root, which checks them for itself."""
    highest_revision: int = 0
    good: str | None = None
    """The envelope of the last config that passed probation."""
    trial: TrialRecord | None = None
    failed: Attempt | None = None
    left_behind: dict[str, Any] | None = None
    """A config whose broker has yet to hear that the device has moved."""

    @property
    def keys(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*KeyRecord.model_fields, "key_changes")}


class LedgerFile:
    """The daemon's ledger. Each change replaces the file whole."""

    def __init__(self, local: DeviceConfig) -> None:
        self._folder = local.state_dir
        self.ledger = _recovered(local)
        self._copied_keys = None
        with contextlib.suppress(FarwatchError):
            self._copied_keys = read_ledger(self._folder, local.id, KEYS_FILE)
        with contextlib.suppress(OSError):
            self._copy_keys(self.ledger)
        if self.ledger.keyring and not self.ledger.keyring.public_keys:  # so that a later card counts as new
            self.note()

    def store(self, **changes: object) -> None:
        """For a step that must not be taken unless it will be remembered. It may raise `FarwatchError`."""
        ledger = self.ledger.but(**changes)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._copy_keys(ledger)
            write_whole(self._folder / LEDGER_FILE, ledger.model_dump_json().encode())
        except OSError as error:
            raise FarwatchError(f"it cannot be stored in {self._folder}: {error.strerror}") from None
        self.ledger = ledger

    def note(self, **changes: object) -> None:
        """For a step towards safety, which is taken even if the disk fails."""
        self.ledger = self.ledger.but(**changes)
        with contextlib.suppress(FarwatchError):
            self.store()

    def _copy_keys(self, ledger: Ledger) -> None:
        keys = Ledger(**ledger.keys)
        if keys.keys_revision and keys != self._copied_keys:
            write_whole(self._folder / KEYS_FILE, keys.model_dump_json().encode())
            self._copied_keys = keys


def read_ledger(state_dir: Path, device_id: str, name: str = LEDGER_FILE) -> Ledger | None:
    """None if there is none for this device, as on a card that was given another id. Damage raises `FarwatchError`."""
    path = state_dir / name
    try:
        with state.as_owner(state_dir):
            if not path.exists():
                return None
            ledger = Ledger.model_validate_json(read_whole(path, _MAX_LEDGER_BYTES) if path.is_file() else b"")
    except OSError as error:
        raise FarwatchError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError:
        raise FarwatchError(f"{path} is damaged, or from a later farwatch") from None
    return ledger if ledger.device == device_id else None


def check_rising(revision: int, highest: int) -> None:
    if revision <= highest:
        raise InputError(f"revision {revision} is not above {highest}: it is a replay, or another operator came first")


def _recovered(local: DeviceConfig) -> Ledger:
    """The ledger, with the keys of their copy if those are newer. If both are damaged, any key may be a revoked one."""
    ledger = None
    with contextlib.suppress(FarwatchError):  # `last_good` reports it
        ledger = read_ledger(local.state_dir, local.id)
    try:
        copy = read_ledger(local.state_dir, local.id, KEYS_FILE) or Ledger(device=local.id)
    except FarwatchError:
        nobody = Keyring(digest="", public_keys=(), replaces=local.config.fleet.public_keys)
        return ledger or Ledger(device=local.id).caught_up(local.document_on_card(), (), ()).but(keyring=nobody)
    if ledger and copy.keys_revision > ledger.keys_revision:  # as when an upgrade's backup has been restored
        return ledger.but(**copy.keys)
    return ledger or copy
