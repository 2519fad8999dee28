"""The state directory of `farwatch up`. docs/reference/up.md lists what it holds."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from farwatch.edge.config import card
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.system import state


@dataclass(frozen=True)
class StateFolder:
    path: Path

    @classmethod
    def default(cls, fleet_file: Path | None) -> "StateFolder":
        """Each fleet file has its own, and one that `up` wrote lies in it. The dot keeps it apart from a device's."""
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "farwatch").absolute()
        if fleet_file is None:
            return cls(home / "up.sources")
        beside = cls(fleet_file.absolute().parent)
        if beside.fleet_file == fleet_file.absolute() and beside.configs.is_dir() and beside.broker.is_dir():
            return beside
        return cls(home / f"up.{hashlib.sha256(bytes(fleet_file.resolve())).hexdigest()[:8]}")

    @property
    def fleet_file(self) -> Path:
        return self.path / "fleet.toml"

    @property
    def removed_file(self) -> Path:
        return self.path / "removed.toml"

    @property
    def key(self) -> Path:
        return self.path / "operator.key"

    @property
    def destinations(self) -> Path:
        return self.path / "destinations.txt"

    @property
    def console_password(self) -> Path:
        return self.path / "console.password"

    @property
    def broker(self) -> Path:
        return self.path / "broker"

    @property
    def hub(self) -> Path:
        return self.path / "hub"

    @property
    def configs(self) -> Path:
        return self.path / "configs"

    def camera(self, name: str) -> Path:
        return self.path / "cameras" / name

    def claim(self) -> None:
        if holder := state.holder(self.path):
            raise FarwatchError(f"process {holder} is using {self.path}: stop it, or give another --state-dir")
        try:
            for folder in (self.path, self.configs):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot keep anything in {self.path}: {error.strerror}") from None
        state.claim(self.path)


def secret_url_file(fleet_file: Path, name: str) -> Path:
    """For a URL whose password lies in its path or its query, which a fleet file may not hold."""
    return fleet_file.absolute().parent / card.SECRETS / f"{name}.url"
