"""The fleet file as the console uses it: reading it, saving an edit, and following that to the camera."""

import contextlib
import shlex
import threading
from pathlib import Path
from typing import Any

from farwatch.edge.config.loading import Layer
from farwatch.edge.config.tables import Config
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.documents import hash_of
from farwatch.tools.console.edits import Draft, Edit, way_back
from farwatch.tools.fleet.editing import DeviceEditor
from farwatch.tools.fleet.file import Device, Fleet, load_fleet
from farwatch.tools.fleet.planning import DevicePlan, local_of, plan_device
from farwatch.tools.fleet.survey import DeviceView, Survey
from farwatch.tools.fleet.toml_editing import StaleFileError
from farwatch.tools.fleet.toml_layout import Key
from farwatch.tools.hub.hub import Hub

_MOST_SURVEYS = 8


class FleetEditor:
    def __init__(self, hub: Hub, path: Path | None, signing_key: Path | None) -> None:
        """The key is only named in a command, and never read."""
        self._hub, self._path, self._signing_key = hub, path, signing_key
        self._loaded: Fleet | None = None
        self._fault: InputError | None = None
        self._stamp: int | None = None
        self._surveys: dict[str, Survey] = {}
        self._lock, self._surveying = threading.RLock(), threading.Lock()
        self.devices()  # a large file takes a while, which no page should wait for

    def stamp(self) -> int:
        """It changes whenever the file does."""
        return self._path.stat().st_ctime_ns if self._path and self._path.exists() else -1

    def read(self) -> Fleet | None:
        """Raises `InputError` while the file makes no sense."""
        with self._lock:
            stamp = self.stamp()
            if self._path and self._stamp != stamp:
                self._stamp, self._fault = stamp, None
                try:
                    self._loaded = load_fleet(self._path)
                except InputError as error:
                    self._fault = error
            if self._fault:
                raise InputError(str(self._fault))
            return self._loaded

    def devices(self) -> dict[str, Device]:
        """As when the file last made sense."""
        with contextlib.suppress(InputError):
            self.read()
        return self._loaded.devices if self._loaded else {}

    def config(self, device: Device) -> Config:
        """What the file asks for, which may not have been rolled out yet."""
        return device.config(self._local(device))

    def save(self, name: str, edit: Edit) -> bool:
        """Return whether others' changes were merged. Nothing is sent to the device."""
        with self._lock:
            editor = self._editor(name)
            device = editor.fleet.device(name)
            now = Draft.of(self.config(device))
            if clashes := edit.clashes(now):
                raise StaleFileError(f"someone else has changed {' and '.join(clashes)} since this page was opened")
            for zone, new_name in edit.successors.items():
                if new_name != zone and zone in (self._local(device) or {}).get("zones", {}):
                    raise InputError(_set_on_the_camera(zone, device, editor.fleet.path))
            renames: dict[Key, str] = {("zones", old): new for old, new in edit.renames.items()}
            editor.edit(edit.values(device.layer.get("zones", {})), renames)
            self.config(editor.fleet.device(name))
            editor.save()
        return now != edit.base

    def revert(self, name: str) -> None:
        """Give the device the threshold and zones of the signed config that it last confirmed."""
        in_force = _signed_in_force(self._view(name))
        if in_force is None:
            raise InputError("the camera has not confirmed which config it runs")
        with self._lock:
            editor = self._editor(name)
            editor.edit(way_back(editor.fleet.device(name).layer, in_force))
            self.config(editor.fleet.device(name))
            editor.save()

    def rollout(self, name: str, key: str | None) -> dict[str, Any]:
        """How far the device's share of the file has come, and the command that takes it further."""
        if (fleet := self.read()) is None:
            raise InputError("there is no fleet file")
        device = fleet.device(name)
        try:
            view, is_known = self._view(name), True
        except FarwatchError:
            view, is_known = DeviceView(name, report=self._hub.cameras[name].report), False
        plan = plan_device(fleet, name, view)
        stage, reason = _stage(device, view, plan) if is_known else ("unknown", None)
        words = ["farwatch", "fleet", "apply", str(fleet.path.absolute()), "--device", name]
        if key := str(self._signing_key.absolute()) if self._signing_key else (key or "").strip():
            words += ["--key", key]
        words += ["--force"] * (plan.action == "blocked")
        command = " ".join(map(_quoted, words)) if plan.action in ("send", "blocked") or not is_known else None
        shown: dict[str, Any] = {"changes": plan.changes if is_known else (), "warnings": plan.warnings}
        in_force = _signed_in_force(view) if is_known else None
        shown["can_revert"] = in_force is not None and bool(way_back(device.layer, in_force))
        return shown | {"stage": stage, "reason": reason, "command": command, "knows_key": bool(self._signing_key)}

    def close(self) -> None:
        with self._surveying:
            for name in [*self._surveys]:
                self._drop_survey(name)

    def _editor(self, name: str) -> DeviceEditor:
        if self._path is None:
            raise InputError("there is no fleet file: start the console with --fleet FLEET.toml")
        return DeviceEditor(self._path, name)

    def _local(self, device: Device) -> Layer | None:
        return local_of(device, DeviceView(device.id, report=self._hub.cameras[device.id].report))

    def _view(self, name: str) -> DeviceView:
        """A survey stays current, so the page can ask as often as it likes."""
        with self._surveying:
            if name in self._surveys:
                try:
                    self._surveys[name].check_link()
                except FarwatchError:
                    self._drop_survey(name)
            if name not in self._surveys:
                if len(self._surveys) >= _MOST_SURVEYS:
                    self._drop_survey(next(iter(self._surveys)))
                self._hub.check_link()
                self._surveys[name] = Survey(self._hub.settings, [name])
            return self._surveys[name].views[name]

    def _drop_survey(self, name: str) -> None:
        self._surveys.pop(name).__exit__()


def _signed_in_force(view: DeviceView) -> Layer | None:
    """None unless the device runs the very config that it last confirmed."""
    config = view.confirmed.document.config if view.confirmed else {}
    return config if view.report and view.report.hash == hash_of(config) else None


def _set_on_the_camera(zone: str, device: Device, path: Path) -> str:
    advice = f"zone {zone!r} is set in the device's own file, so remove or rename it there"
    if zone not in device.layer.get("zones", {}):
        return advice
    return f"{advice}. Its changes are in {path}: to take them back, discard this and go back to what is in force"


def _stage(device: Device, view: DeviceView, plan: DevicePlan) -> tuple[str, str | None]:
    report = view.report
    trial = report.trial if report and report.trial and report.trial.hash == device.hash else None
    if plan.action == "none":
        return ("in_force", None) if report else ("saved", "the camera has never reported its config")
    if plan.action == "wait" or trial:
        waiting = "the camera is trying it" if trial else None if view.online else "it waits for the camera to return"
        return "rolling_out", plan.reason or (trial and trial.reason) or waiting
    if plan.action == "blocked":
        return "rolled_back", plan.reason
    desired, refused = view.desired, report and report.refused
    if desired and refused and (desired.digest, desired.document.hash) == (refused.digest, device.hash):
        return "refused", refused.reason
    return "saved", plan.reason


def _quoted(word: str) -> str:
    """The shell must still see the ~ of a home folder."""
    return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)
