"""The real installer on a board that is only folders. `.ci/upgrade-test` has the real systemd."""

import os
import shutil
import zipfile
from pathlib import Path

from farwatch.edge.config.tables import FleetSettings
from farwatch.edge.errors import FarwatchError
from farwatch.edge.system.files import ServiceUser
from farwatch.edge.upgrade import wheels
from farwatch.edge.upgrade.exchange import TRIAL_VARIABLE, InstallerStatus, Places, TrialVerdict
from farwatch.edge.upgrade.installer import ENVIRONMENT, Installer, Trust
from farwatch.edge.upgrade.wheels import WheelStore
from support.wheels import tiny_wheel


class Board:
    """It stands in for systemd too. A version does what its file farwatch/fate says, or else passes."""

    def __init__(self, folder, public_keys, device="cam", state_dir=None):
        self.base, self.home, self._ram = folder / "base", folder / "home", folder / "run"
        self.places = Places(self._ram / "farwatch")
        settings = FleetSettings(public_keys=public_keys, allow_upgrade=True)
        self.trust = Trust(device, settings, None, (state_dir or folder) / "upgrade")
        self.install_by_hand(tiny_wheel(folder, version="1.0", requires=["old"]), tiny_wheel(folder, "old", "1.0"))
        self.home.mkdir()
        self.boot()

    def install_by_hand(self, *wheels):
        shutil.rmtree(self.base, ignore_errors=True)
        for wheel in wheels:
            zipfile.ZipFile(wheel).extractall(self.base)

    def boot(self):
        shutil.rmtree(self._ram, ignore_errors=True)
        for folder in (self.places.daemon_dir, self.places.status.parent):
            folder.mkdir(parents=True)
        self.restart()

    def serve(self):
        store = WheelStore(self.home / "wheels", [str(self.base)])
        Installer(self.home, self.places, store, ServiceUser(os.getuid()), self).serve()
        return InstallerStatus.model_validate_json(self.places.status.read_bytes())

    def version_of(self, name="farwatch"):
        return wheels.installed([*self._path(self.environment.get("PYTHONPATH", "")), self.base])[name].version

    def read_trust(self):
        return self.trust

    def try_out(self, python_path):
        if self._fate(python_path) == "cannot import":
            raise FarwatchError("ImportError")

    def start_trial(self, limit_s):
        self.restart()
        if (fate := self._fate(self.environment["PYTHONPATH"])) != "crash":
            verdict = TrialVerdict(trial=self.environment[TRIAL_VARIABLE], outcome=fate, reason=f"it said {fate}")
            self.places.verdict.write_text(verdict.model_dump_json())

    def trial_is_alive(self):
        return False

    def restart(self):
        files = filter(Path.exists, (self.home / ENVIRONMENT, self.places.trial_environment))
        self.environment = dict(
            line.split("=") for path in files for line in path.read_text().splitlines() if line[0] != "#"
        )

    def _fate(self, python_path):
        files = (folder / "farwatch/fate" for folder in self._path(python_path))
        return next((path.read_text() for path in files if path.exists()), "pass")

    def _path(self, python_path):
        folders = [Path(folder) for folder in python_path.split(":") if folder]
        assert all(any(folder.glob("*.dist-info/RECORD")) for folder in folders), "half a version is in force"
        return folders
