"""Upgrades, and the files that come with a signed document. docs/how-it-works/upgrades.md has the steps."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from farwatch.edge.protocol.documents import RevisedDocument, Revision
from farwatch.edge.protocol.payload import Open, Payload, Word

PROJECT = "farwatch"
PIECE_BYTES = 32 << 10
MAX_FILE_BYTES = 1 << 30
MAX_PACKAGES = 200

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
FilePurpose = Literal["upgrade", "model"]
"""What a file is for. Each purpose has its own topics and its own folder."""
Phase = Literal["fetching", "installing", "probation", "interrupted", "confirmed", "failed", "refused"]


class SignedFile(Payload):
    sha256: Digest
    size: int = Field(ge=1, le=MAX_FILE_BYTES)


class Package(Payload):
    name: Word
    """In its normal form: lower case, with hyphens."""
    version: Word
    contents: Digest
    """Made from the hash of each of its files, so that a wheel and an installation of it have the same."""
    requires: tuple[str, ...] = ()
    """On this device."""


class LockedPackage(Package):
    wheel: SignedFile | None = None
    """Null if the device is known to have it."""


class UpgradeDocument(RevisedDocument):
    """All the software that a device is to run."""

    kind: Literal["upgrade"] = "upgrade"
    replaces: Digest
    """The `contents` of the farwatch that it must be running, so that even a new card cannot be taken back."""
    packages: tuple[LockedPackage, ...] = Field(min_length=1, max_length=MAX_PACKAGES)
    """farwatch, and then all that it needs."""

    @model_validator(mode="after")
    def _check_names(self) -> "UpgradeDocument":
        names = [package.name for package in self.packages]
        if names[0] != PROJECT or len(set(names)) < len(names):
            raise ValueError(f"the packages must start with {PROJECT}, and name none twice")
        return self


class Platform(Payload):
    python: str = Field(pattern=r"^3\.\d{1,3}\.\d{1,3}$")
    machine: str = Field(pattern=r"^\w{1,32}$")
    glibc_minor: int = Field(ge=0, le=999)


class Software(Payload):
    """What a device runs, by the word of its installer."""

    platform: Platform
    packages: tuple[Package, ...] = Field(min_length=1)
    """farwatch, and then all that it needs."""
    highest_revision: Revision
    """The next upgrade needs a higher one."""
    keys_revision: Revision
    """The installer keeps its own list of keys."""


class UpgradeProgress(Payload):
    """What has become of an upgrade."""

    digest: str
    """The SHA-256 of its whole envelope."""
    phase: Open[Phase]
    reason: str | None = None
    tries: int = 0
    unwatched_s: float | None = None
    """From the last frame that the old process scored until this one had learned the scene."""
