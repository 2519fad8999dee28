"""Set up and remove the systemd service."""

import contextlib
import grp
import logging
import os
import pwd
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.device import SERVICE_USER, SYSTEM_CONFIG, SYSTEM_CONFIG_DIR, DeviceConfig, service_folder
from farwatch.edge.config.login import CREDENTIAL_STORE
from farwatch.edge.config.remote import signed_model, with_model
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.good_config import GoodConfig, last_good
from farwatch.edge.fleet.ledger import KeyRecord, read_ledger
from farwatch.edge.system.files import write_whole
from farwatch.edge.upgrade.exchange import ROOT_FOLDER
from farwatch.edge.upgrade.installer import drop_overtaken_upgrades, read_state
from farwatch.edge.upgrade.wheels import WheelStore

log = logging.getLogger(__name__)

UNIT_DIR = Path("/etc/systemd/system")

_UNITS = ("farwatch.service", "farwatch@.service", "farwatch-upgrade@.service", "farwatch-upgrade@.path")
_SHIPPED_PROGRAM, _SHIPPED_PYTHON = "/opt/farwatch/bin/farwatch", "/opt/farwatch/bin/python"
_CAMERA_GROUPS = ("video", "render")
_HIDDEN = ("/home", "/root", "/tmp", "/var/tmp")  # by the unit's ProtectHome and PrivateTmp
_PACKAGES = ("edge", "kernels", "tools", "firmware_config")


@dataclass(frozen=True, slots=True)
class Service:
    name: str | None = None
    """The instance of the template unit, where a board has several cameras."""

    @classmethod
    def of(cls, config: Path) -> "Service | None":
        if config.absolute().parent != SYSTEM_CONFIG_DIR:
            return None
        return cls(None if config.stem == SYSTEM_CONFIG.stem else config.stem)

    @property
    def unit(self) -> str:
        return f"farwatch@{self.name}.service" if self.name else _UNITS[0]

    @property
    def config(self) -> Path:
        return SYSTEM_CONFIG_DIR / f"{self.name}.toml" if self.name else SYSTEM_CONFIG

    @property
    def upgrade_unit(self) -> str:
        """Without the suffix, since a path unit and a service share it."""
        return f"farwatch-upgrade@{service_folder(self.config)}"

    @property
    def upgrade_home(self) -> Path:
        return Path("/var/lib", ROOT_FOLDER, service_folder(self.config))

    @property
    def _drop_in(self) -> Path:
        return UNIT_DIR / f"{self.unit}.d" / "install.conf"

    @property
    def _cache(self) -> Path:
        return Path("/var/cache", service_folder(self.config))

    def wheel_store(self) -> WheelStore:
        return WheelStore(self.upgrade_home / "wheels", sys.path)

    def outage(self) -> str | None:
        """Why the running service has no signal. `check` cannot try a camera that the service holds."""
        with contextlib.suppress(OSError, FarwatchError):  # it is not running
            run_program("systemctl", "is-active", self.unit)
            status = run_program("systemctl", "show", "--value", "--property=StatusText", self.unit)
            state, _, reason = status.strip().partition(": ")
            return reason.partition("; ")[0] if state == "no_signal" else None
        return None

    def install(self, config_text: str, device: DeviceConfig, *, start: bool) -> None:
        """Every step may be repeated. A config that differs from the one in place is kept beside it as .bak."""
        _add_user()
        if fault := next(_faults(device, _inputs(device)), None):
            raise InputError(fault)
        openings = drop_in(device)
        self._precompile(verified_config(device).device.config.detector)
        SYSTEM_CONFIG_DIR.mkdir(exist_ok=True)
        shutil.chown(SYSTEM_CONFIG_DIR, "root", SERVICE_USER)
        SYSTEM_CONFIG_DIR.chmod(0o750)
        if self.config.exists() and (old := self.config.read_bytes()) != config_text.encode():
            write_whole(self.config.with_suffix(".toml.bak"), old, 0o600)
        write_whole(self.config, config_text.encode(), 0o640, SERVICE_USER)  # a camera's URL may hold a password
        if device.config.device.state_dir and not device.state_dir.exists():
            device.state_dir.mkdir(mode=0o700, parents=True)
            shutil.chown(device.state_dir, SERVICE_USER, SERVICE_USER)
        for unit in _UNITS:
            text = (files("farwatch.systemd") / unit).read_text("utf-8")
            for shipped, real in ((_SHIPPED_PROGRAM, _program()), (_SHIPPED_PYTHON, Path(sys.executable))):
                text = text.replace(shipped, _quoted(real))
            write_whole(UNIT_DIR / unit, text.encode(), 0o644)
        self._drop_in.parent.mkdir(exist_ok=True)
        write_whole(self._drop_in, openings.encode(), 0o644)
        run_program("systemctl", "daemon-reload")
        run_program("systemctl", "enable", self.unit, f"{self.upgrade_unit}.path")
        self._stop_installer()
        drop_overtaken_upgrades(self.upgrade_home, self.wheel_store())
        run_program("systemctl", "start", f"{self.upgrade_unit}.path")
        if start:
            run_program("systemctl", "restart", self.unit, hint=f"see `journalctl -u {self.unit}`")

    def uninstall(self, *, purge: bool) -> None:
        """The unit files go with the last camera. Without `purge`, the config and waiting alerts stay."""
        if (UNIT_DIR / _UNITS[-1]).exists():
            self._stop_installer()
            run_program("systemctl", "disable", f"{self.upgrade_unit}.path")
        if (UNIT_DIR / _UNITS[0]).exists():
            run_program("systemctl", "disable", "--now", self.unit)
        self._drop_in.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the operator's own drop-ins stay
            self._drop_in.parent.rmdir()
        others = [*UNIT_DIR.glob("farwatch*.service.d/install.conf"), *UNIT_DIR.glob("*.wants/farwatch@*.service")]
        for unit in () if others else _UNITS:
            (UNIT_DIR / unit).unlink(missing_ok=True)
        run_program("systemctl", "daemon-reload")
        shutil.rmtree(self._cache, ignore_errors=True)
        if purge:
            shutil.rmtree(self.upgrade_home, ignore_errors=True)
            shutil.rmtree(Path("/var/lib", service_folder(self.config)), ignore_errors=True)
            for path in (self.config, self.config.with_suffix(".toml.bak")):
                path.unlink(missing_ok=True)

    def _stop_installer(self) -> None:
        """A version that it had on probation goes with its files in RAM."""
        run_program("systemctl", "stop", f"{self.upgrade_unit}.path", f"{self.upgrade_unit}.service")
        shutil.rmtree(Path("/run", ROOT_FOLDER, service_folder(self.config)), ignore_errors=True)

    def _precompile(self, detector: DetectorSettings) -> None:
        """Root needs them too, for `check` and `calibrate`. A running service watches meanwhile.

        They go only from root to the service, since loading a cache runs what its owner put there.
        """
        from farwatch.edge.detector.precompile import precompile  # loads Numba
        from farwatch.kernels.cache import FOLDER

        log.info("compiling the kernels of %s, which takes minutes on a Pi unless they are cached", detector.profile)
        if not (self._cache / FOLDER.name).exists():
            with contextlib.suppress(OSError):  # where root can keep no cache, the service compiles its own
                FOLDER.mkdir(parents=True, exist_ok=True)
                os.nice(10)
                precompile(detector)
                self._hand_over(FOLDER)
        self.run_as_user(["farwatch.edge.detector.precompile", detector.model_dump_json()], [], "compiling the kernels")

    def _hand_over(self, kernels: Path) -> None:
        """The service's user unpacks them, since root must not follow a link that it has left in its cache."""
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(shutil.make_archive(f"{folder}/kernels", "tar", kernels.parent, kernels.name))
            archive.chmod(0o644)
            unpack = ["tarfile", "--extract", str(archive), str(self._cache)]
            self.run_as_user(unpack, [f"BindReadOnlyPaths={_quoted(archive)}"], "copying the kernels")

    def run_as_user(self, module: list[str], more_settings: list[str], what: str) -> None:
        """Run a Python module as the service's user, who can then write only to the kernel cache."""
        settings = [
            f"User={SERVICE_USER}",
            f"CacheDirectory={self._cache.name}",
            f"Environment=NUMBA_CACHE_DIR={self._cache}",
        ]
        settings += ["Nice=10", "UMask=0077", "ProtectSystem=strict", "ProtectHome=tmpfs", "PrivateTmp=yes"]
        settings += ["NoNewPrivileges=yes", "LimitCORE=0", *more_settings]
        settings += [f'BindReadOnlyPaths="{path}"' for path in _hidden(_code())]
        options = ["--wait", "--pipe", "--collect", "--quiet", *(f"--property={setting}" for setting in settings)]
        run_program("systemd-run", *options, sys.executable, "-m", *module, what=what)


def verified_config(local: DeviceConfig) -> GoodConfig:
    """The last good config, for a command that root may run. The daemon's user can write anything in its folder."""
    good = last_good(local)
    if good.signed is None:
        return good
    try:
        if good.signed.key not in _verified_keys(local):
            return good.set_aside("it is not signed by a key that this device trusts: `fleet apply` signs it again")
    except FarwatchError as error:
        return good.set_aside(error)
    if signed_model(good.layer):  # root does not open a model that the daemon fetched
        config = with_model(good.device.config, local.config.events.model)
        return good._replace(device=replace(good.device, config=config))
    return good


def _verified_keys(local: DeviceConfig) -> tuple[str, ...]:
    """From the installer's record or the local file, by only those of the daemon's key changes that were signed."""
    service, local_keys = Service.of(local.path), local.config.fleet.public_keys
    keys: KeyRecord = read_state(service.upgrade_home) if service else KeyRecord()
    if keys.device != local.id:
        keys = KeyRecord(device=local.id)
    ledger = read_ledger(local.state_dir, local.id)
    changes = ledger.key_changes if ledger and ledger.trusted(local_keys) != local_keys else ()
    return keys.caught_up(local.document_on_card(), changes, local_keys).trusted(local_keys)


def drop_in(device: DeviceConfig) -> str:
    """The openings in the unit's sandbox that this installation and this config need."""
    lines = ["# Written by `farwatch install`. Put your own settings in another file of this folder.", "[Service]"]
    lines += [f"BindReadOnlyPaths={_quoted(path)}" for path in _hidden([*_code(), *_inputs(device)])]
    if device.config.device.state_dir:
        lines.append(f"BindPaths={_quoted(device.state_dir)}")
    logins = filter(None, (device.source, device.config.mqtt))
    credentials = {CREDENTIAL_STORE / login.password_credential for login in logins if login.password_credential}
    # One that is missing would keep the unit from starting, even after a flashed card has brought the password.
    lines += [f"LoadCredential={path.name}:{path}" for path in sorted(credentials) if path.exists()]
    if device.source.kind == "jetson":
        lines += ["# Argus listens on a socket in /tmp.", "PrivateTmp=no"]
    return "\n".join([*lines, ""])


def faults(device: DeviceConfig) -> Iterator[str]:
    """For a service's config: the files that root could use but the service could not, and why it has no frames."""
    if (service := Service.of(device.path)) and _user_exists():
        yield from _faults(device, [device.path, *_inputs(device)])
        if outage := service.outage():
            yield f"the service gets no frames: {outage}"


def _faults(device: DeviceConfig, inputs: list[Path]) -> Iterator[str]:
    user = pwd.getpwnam(SERVICE_USER)
    for path in filter(Path.exists, inputs):
        facts = path.stat()
        in_group = facts.st_gid in os.getgrouplist(SERVICE_USER, user.pw_gid)
        if not facts.st_mode & (
            stat.S_IRUSR if facts.st_uid == user.pw_uid else stat.S_IRGRP if in_group else stat.S_IROTH
        ):
            yield f"the service cannot read {path}: run `chgrp {SERVICE_USER} {path} && chmod g+r {path}`"
    folder = device.config.device.state_dir
    if folder and folder.exists() and folder.stat().st_uid != user.pw_uid:
        yield f"the service cannot write to {folder}: run `chown -R {SERVICE_USER} {folder}`, or name a new folder"


def require_systemd() -> None:
    if os.geteuid() != 0:
        raise InputError("this needs root: run it with sudo")
    if not Path("/run/systemd/system").is_dir():
        raise FarwatchError("this machine is not running systemd; start `farwatch run` from its own init system")


def _inputs(device: DeviceConfig) -> list[Path]:
    mqtt, source = device.config.mqtt, device.source
    paths = [source.password_file, Path(source.url) if source.kind == "footage" else None]
    paths += [mqtt.password_file, mqtt.ca_file, mqtt.cert_file, mqtt.key_file] if mqtt else []
    return [Path(os.path.normpath(path)) for path in paths if path]


def _code() -> list[Path]:
    packages = (Path(str(files(f"farwatch.{name}"))) for name in _PACKAGES)
    return [Path(sys.prefix), Path(sys.base_prefix), _program(), *packages]


def _hidden(paths: list[Path]) -> list[Path]:
    """The outermost of those that the sandbox hides."""
    hidden = sorted({path for path in paths if any(map(path.is_relative_to, _HIDDEN))})
    return [path for path in hidden if not any(other in path.parents for other in hidden)]


def _program() -> Path:
    beside_python = Path(sys.executable).with_name("farwatch")
    return beside_python if beside_python.exists() else Path(sys.argv[0]).absolute()


def _quoted(path: Path) -> str:
    if not str(path).isprintable() or set(str(path)) & set('"\\:$'):
        raise InputError(f'{path}: a unit file cannot name a path that holds one of " \\ : $')
    return '"' + str(path).replace("%", "%%") + '"'


def _user_exists() -> bool:
    return any(user.pw_name == SERVICE_USER for user in pwd.getpwall())


def _add_user() -> None:
    if not _user_exists():
        run_program(
            "useradd",
            "--system",
            "--user-group",
            "--home-dir",
            "/nonexistent",
            "--shell",
            "/usr/sbin/nologin",
            SERVICE_USER,
        )
    groups = [group.gr_name for group in grp.getgrall() if group.gr_name in _CAMERA_GROUPS]
    run_program("usermod", "--append", "--groups", ",".join(groups), SERVICE_USER)


def run_program(*command: str, what: str = "", hint: str = "", timeout_s: float | None = None) -> str:
    what = what or f"`{' '.join(command)}`"
    environment = os.environ | {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"}
    try:
        result = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        raise FarwatchError(f"{what} did not end within {timeout_s:g} s") from None
    if result.returncode:
        cause = hint or result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise FarwatchError(f"{what} failed: {cause}")
    return result.stdout
