"""What `fleet flash` and `fleet apply` do for a camera on a mast, for one on this machine."""

import contextlib
import dataclasses
import importlib
import logging
import sys
import time
from pathlib import Path
from typing import NoReturn

import tomlkit
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from setproctitle import setproctitle

from farwatch.edge.config import card
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.loading import Layer, preset, read_text
from farwatch.edge.config.login import scheme_of
from farwatch.edge.config.remote import signed_model
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.delivery.broker import BrokerError
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.documents import public_key_of
from farwatch.edge.system.files import write_whole
from farwatch.tools import cli
from farwatch.tools.fleet.file import Device, Fleet
from farwatch.tools.fleet.issuing import Issuer
from farwatch.tools.fleet.planning import plan_device
from farwatch.tools.fleet.survey import DeviceView, Survey
from farwatch.tools.up.folder import StateFolder, secret_url_file

log = logging.getLogger(__name__)

MAX_CAMERAS = 64
FARWATCH = (sys.executable, "-m", "farwatch.tools.cli")

_CAMERA_MODULES = ("commands.run", "daemon.loop")
_BOARD = "rtsp-box"
_LOOK_EVERY_S = 0.5


def with_sources_only(fleet: Fleet) -> Fleet:
    """Leave out the devices for which nothing names a source."""
    devices = {}
    for name, device in fleet.devices.items():
        sources = device.layer.get("source", {}), preset(device.board or _BOARD)["source"]
        if any("url" in source for source in sources) or secret_url_file(fleet.path, name).exists():
            devices[name] = device
        else:
            log.warning("%s has no source.url, so it is not run", name)
    if not 0 < len(devices) <= MAX_CAMERAS:
        raise InputError(f"{fleet.path}: from 1 to {MAX_CAMERAS} devices must have a source.url, not {len(devices)}")
    return dataclasses.replace(fleet, devices=devices)


def trusting(fleet: Fleet, key: Ed25519PrivateKey) -> Fleet:
    keys = tuple(dict.fromkeys([*fleet.rollout.public_keys, public_key_of(key)]))
    return dataclasses.replace(fleet, rollout=fleet.rollout.model_copy(update={"public_keys": keys}))


def write_config(fleet: Fleet, device: Device, broker: MqttSettings, folder: StateFolder, *, trust_clock: bool) -> Path:
    """Write the camera's own file: who it is, where its broker is, and whose configs it takes."""
    state_dir = folder.camera(device.id)
    source: Layer = {"realtime": True, "loop": True}
    if (secret_url := secret_url_file(fleet.path, device.id)).exists():
        source["url"] = read_text(secret_url).strip()
    identity = {"id": device.id, "board": device.board or _BOARD, "state_dir": str(state_dir)}
    tables = {
        "device": identity | {"trust_clock": trust_clock},
        "source": source,
        "mqtt": broker.model_dump(mode="json", exclude_defaults=True),
        "fleet": {"public_keys": list(fleet.rollout.public_keys)},
    }
    _link_relative_paths(fleet, device, folder)
    if (model := signed_model(device.layer)) and model[0] in fleet.models:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state_dir / card.MODELS).mkdir(exist_ok=True)
        write_whole(state_dir / card.MODELS / model[0], fleet.models[model[0]])
    path = folder.configs / f"{device.id}.toml"
    heading = f"# Written by `farwatch up`, which replaces this file each time. Settings go in {fleet.path.name!r}.\n"
    write_whole(path, (heading + tomlkit.dumps(tables)).encode())
    return path


def _link_relative_paths(fleet: Fleet, device: Device, folder: StateFolder) -> None:
    """A camera looks for secrets and relative paths beside its own file, and their author means the fleet file."""
    paths = [card.SECRETS, device.layer.get("mqtt", {}).get("ca_file"), device.layer.get("source", {}).get("url")]
    for text in filter(None, paths):
        if scheme_of(text.strip()) or text.strip().startswith(("/", "~")):
            continue
        first = next(iter(Path(text.strip()).parts), "..")
        if first == "..":
            raise InputError(f"{fleet.path}: device {device.id}: give {text} as a path that starts with /")
        (folder.configs / first).unlink(missing_ok=True)
        (folder.configs / first).symlink_to(fleet.path.absolute().parent / first)


def run_camera(config: Path) -> int:
    """`farwatch run`, in this process."""
    arguments = ["run", "--config", str(config)]
    sys.orig_argv = [*FARWATCH, *arguments]  # it executes itself again after compiling kernels
    setproctitle(" ".join(["farwatch", *arguments]))
    return cli.main(arguments)


def load_kernels() -> None:
    """With all else that cameras have in common."""
    for module in _CAMERA_MODULES:
        importlib.import_module(f"farwatch.edge.{module}")
    from farwatch.edge.detector.precompile import precompile  # slow, and a mistake in the options is told first

    precompile(WatchSettings().detector)


class ConfigSender:
    """Signs and sends each camera's share of the fleet file if it differs. The camera logs how its probation ends."""

    def __init__(self, fleet: Fleet, broker: MqttSettings, key: Ed25519PrivateKey) -> None:
        self._fleet, self._broker, self._key = fleet, broker, key
        self._sent_revisions: dict[str, int] = {}

    def run(self) -> NoReturn:
        while True:
            with contextlib.suppress(BrokerError):  # the hub and the cameras say so
                self._follow()
            time.sleep(2)

    def _follow(self) -> NoReturn:
        with Survey(self._broker, self._fleet.devices) as survey:
            seen: dict[str, object] = {}
            while True:
                survey.check_link()
                views = dict(survey.views)
                for name, view in views.items():
                    if seen.get(name) != (view.report, view.desired):
                        self._send_if_due(views, name, survey)
                        seen[name] = view.report, view.desired
                time.sleep(_LOOK_EVERY_S)

    def _send_if_due(self, views: dict[str, DeviceView], name: str, survey: Survey) -> None:
        """One try for each save and each start, or a config that fails its probation would be tried for ever."""
        fleet, view, sent_revision = self._fleet, views[name], self._sent_revisions.get(name, 0)
        was_too_low = view.report and view.report.refused and view.highest_revision >= sent_revision
        if sent_revision and not was_too_low:
            return
        try:
            if plan_device(fleet, name, view).action in ("none", "wait"):
                return
        except InputError as error:
            log.warning("%s", error)
            return
        issuer = Issuer(fleet, views, self._key, "farwatch up", "")
        revision = max(issuer.next_revision(views), sent_revision + 1)
        survey.send([issuer.config(name, revision)])
        self._sent_revisions[name] = revision
