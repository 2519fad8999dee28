"""All that a device remembers of its fleet, in one file that is replaced whole."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from farwatch.edge.errors import FarwatchError
from farwatch.edge.fleet.keyring import Keyring
from farwatch.edge.protocol.report import Attempt
from farwatch.edge.system.files import write_whole

LEDGER_FILE = "fleet.json"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Trial(_Record):
    """A config that has yet to pass probation."""

    envelope: str
    by_card: bool = False
    running_in_boot: str | None = None
    """Set while it runs. If a process finds it set, the boot's id tells a crash from a power cut."""
    crashes: int = 0
    power_cuts: int = 0


class Ledger(_Record):
    format: Literal[1] = 1
    device: str
    highest_revision: int = 0
    good: str | None = None
    """The envelope of the last config that passed probation."""
    trial: Trial | None = None
    failed: Attempt | None = None
    keys_revision: int = 0
    keyring: Keyring | None = None
    key_changes: tuple[str, ...] = ()
    """The latest envelopes of keys, for the installer, which checks them for itself."""
    card_digest: str | None = None
    """Of the last document that was read from the card."""
    left_behind: dict[str, Any] | None = None
    """A config whose broker has yet to hear that the device has moved."""

    def but(self, **changes: object) -> "Ledger":
        return self.model_copy(update=changes)

    def save(self, state_dir: Path) -> None:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(state_dir / LEDGER_FILE, self.model_dump_json().encode())


def read_ledger(state_dir: Path, device: str) -> Ledger:
    """A card that was given another id starts afresh."""
    try:
        ledger = Ledger.model_validate_json((state_dir / LEDGER_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return Ledger(device=device)
    except OSError as error:
        raise FarwatchError(f"cannot read {state_dir / LEDGER_FILE}: {error.strerror}") from None
    except ValidationError:
        raise FarwatchError(f"{state_dir / LEDGER_FILE} is damaged, or from a later farwatch") from None
    return ledger if ledger.device == device else Ledger(device=device)
