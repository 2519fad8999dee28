"""The files between the daemon and the installer. Each side writes only in its own folders.

The installer is never upgraded by this path, so a later daemon must keep to these formats.
"""

from pathlib import Path
from typing import Literal, NamedTuple

from farwatch.edge.protocol.payload import Payload
from farwatch.edge.protocol.software import SignedFile, Software, UpgradeProgress

ROOT_FOLDER = "farwatch.upgrade"  # the dot keeps it apart from the folder of a camera that is named "upgrade"
TRIAL_VARIABLE = "FARWATCH_TRIAL"
START_S = 60.0
"""For a new version to start, on top of its `probation_s`."""
NOT_ALLOWED = "fleet.allow_upgrade is not set in this device's own file or on its card"


class Places(NamedTuple):
    """In RAM. The units name them too."""

    daemon_dir: Path

    @property
    def request(self) -> Path:
        """A change to it starts the installer."""
        return self.daemon_dir / "upgrade-request.json"

    @property
    def verdict(self) -> Path:
        return self.daemon_dir / "upgrade-verdict.json"

    @property
    def status(self) -> Path:
        return self.daemon_dir.parent / ROOT_FOLDER / self.daemon_dir.name / "status.json"

    @property
    def trial_environment(self) -> Path:
        """It overrides the version in force, so that a power cut or an `unlink` is all that going back takes."""
        return self.status.with_name("trial.env")


class InstallerRequest(Payload):
    key_changes: tuple[str, ...] = ()
    """Envelopes, oldest first."""
    upgrade: str | None = None
    """An envelope."""
    ready_after_tries: int | None = None
    """Set while the daemon has every file, a link and a known view, and so could be replaced."""


class InstallerStatus(Payload):
    request: str
    """The SHA-256 of the last request that it has read."""
    software: Software
    python_path: str
    """Of the version that last passed probation."""
    upgrade: UpgradeProgress | None = None
    """Of the one in that request."""
    missing: tuple[SignedFile, ...] = ()


class TrialVerdict(Payload):
    trial: str
    outcome: Literal["pass", "fail", "unlinked"]
    reason: str | None = None
