"""The payload of `config/reported`."""

from typing import Any, Literal

from pydantic import Field

from farwatch.edge.protocol.documents import Revision
from farwatch.edge.protocol.payload import Open, Payload, absent_by_default
from farwatch.edge.protocol.software import Software, UpgradeProgress

ConfigState = Literal["local", "probation", "applied", "deferred", "rolled_back", "refused"]


class Attempt(Payload):
    """A config that the device has taken but not confirmed."""

    revision: Revision
    hash: str
    reason: str | None = None


class Refusal(Payload):
    """A payload that the device did not take."""

    digest: str
    """The SHA-256 of the whole payload."""
    reason: str


class Report(Payload):
    """Which config a device runs, and what became of the documents that it was sent."""

    schema_version: int = Field(default=1, alias="schema")
    device: str
    version: str
    revision: Revision
    """Of the config in force. With 0, the device runs its own file alone."""
    hash: str
    """The SHA-256 of that document's `config`."""
    state: Open[ConfigState]
    """The latest news."""
    reason: str | None = None
    config: dict[str, Any]
    """Every value in force, with secrets removed."""
    local: dict[str, Any] = Field(default_factory=dict)
    """What the device's own file and its card set, with secrets removed."""
    document: str | None = None
    """The last config that passed probation, as it was signed."""
    highest_revision: Revision = 0
    """The next config needs a higher revision."""
    trial: Attempt | None = None
    """The config that is on probation, or waits for another try."""
    failed: Attempt | None = None
    """The last config that failed probation."""
    refused: Refusal | None = None
    """Set while `config/desired` holds something that was refused."""
    public_keys: tuple[str, ...] = ()
    """The keys that the device trusts."""
    keys_revision: Revision = 0
    keys_refused: Refusal | None = None
    """Set while `config/keys` holds something that was refused."""
    abilities: tuple[str, ...] = ()
    """What the device takes besides configs: "requests" and "upgrades"."""
    software: Software | None = absent_by_default()
    """Only where upgrades are allowed."""
    upgrade: UpgradeProgress | None = absent_by_default()
    """Of the one that `command/upgrade` holds."""
    fetching: dict[str, int] = Field(default_factory=dict)
    """For each signed file that the device lacks, by its SHA-256, at least how many bytes it has."""
    probation_s: float = Field(default=60.0, gt=0, le=86400)
