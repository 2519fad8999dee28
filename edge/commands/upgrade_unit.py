"""What `farwatch-upgrade@.service` runs, as root: the installer, joined to systemd and to a camera's local config."""

import logging
import os
import pwd
import sys
from pathlib import Path

from farwatch.edge.commands.service import Service, run_program
from farwatch.edge.config import card
from farwatch.edge.config.device import SERVICE_USER, card_places, device_at
from farwatch.edge.config.loading import read_toml
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.probation import MOST_PREPARING_S
from farwatch.edge.system.files import ServiceUser
from farwatch.edge.upgrade.exchange import Places
from farwatch.edge.upgrade.installer import Installer, Trust

log = logging.getLogger(__name__)


def read_trust(config: Path, user: ServiceUser) -> Trust:
    """Only `[device]` and `[fleet]` are read, since the rest may be for a later version than root's own."""
    user.check_cannot_change(config)
    tables = {name: table for name, table in read_toml(config).items() if name in ("device", "fleet")}
    for place in card_places(config, tables):
        for name in (card.IDENTITY, card.DOCUMENT):
            user.check_cannot_change(place / name)
    device = device_at(config, tables | {"source": {"url": "-"}})
    return Trust(device.id, device.config.fleet, device.document_on_card() or None, device.state_dir / "upgrade")


class SystemdHost:
    def __init__(self, service: Service, user: ServiceUser) -> None:
        self._service, self._user = service, user
        self._trial = ""

    def read_trust(self) -> Trust:
        return read_trust(self._service.config, self._user)

    def try_out(self, python_path: str) -> None:
        service = self._service
        settings = [f"Environment=PYTHONPATH={python_path}", f"RuntimeMaxSec={MOST_PREPARING_S:.0f}"]
        settings += [f"BindsTo={service.upgrade_unit}.service", "PrivateNetwork=yes", "OOMScoreAdjust=1000"]
        settings.append(f'BindReadOnlyPaths=-"{self.read_trust().wheels_dir.parent}"')
        what = "the new version's first run, beside the old one,"
        service.run_as_user(["farwatch.edge.commands.try_out", str(service.config)], settings, what)

    def start_trial(self, limit_s: float) -> None:
        try:
            run_program("systemctl", "restart", self._service.unit, timeout_s=limit_s)
        except FarwatchError:
            raise FarwatchError("the new version crashed or hung as it started: see `fleet logs`") from None
        self._trial = self._main_process()

    def trial_is_alive(self) -> bool:
        return self._main_process() == self._trial != "0"

    def restart(self) -> None:
        run_program("systemctl", "restart", "--no-block", self._service.unit)

    def _main_process(self) -> str:
        return run_program("systemctl", "show", "--value", "--property=MainPID", self._service.unit).strip()


def main(folder: str) -> None:
    """`folder` is the camera's under /var/lib and /run."""
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    os.environ.pop("STATE_DIRECTORY", None)  # it is this unit's, and would be taken for the camera's
    service, user = Service(folder.partition("-")[2] or None), ServiceUser(pwd.getpwnam(SERVICE_USER).pw_uid)
    try:
        places, host = Places(Path("/run", folder)), SystemdHost(service, user)
        Installer(service.upgrade_home, places, service.wheel_store(), user, host).serve()
    except InputError as error:
        log.error("%s", error)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main(sys.argv[1])
