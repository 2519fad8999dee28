"""A camera's threshold and zones: what a change would have kept, and saving it to the fleet file."""

import contextlib
import shlex
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel

from farwatch.edge.config.loading import Layer, merge, validate
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.events.zones import ZoneMap
from farwatch.tools.console.alerts import Alert
from farwatch.tools.console.client import BrokerClient
from farwatch.tools.console.history import Filter
from farwatch.tools.fleet import edit_device
from farwatch.tools.fleet.file import Fleet, load_fleet
from farwatch.tools.fleet.planning import local_of, plan_device
from farwatch.tools.fleet.survey import Survey
from farwatch.tools.fleet.toml_layout import Key

RECENT_ALERTS = 100

_GRID = 10_000  # zones are fractions of the frame, so one size serves every camera


class Draft(BaseModel):
    """What the page edits."""

    profile: str
    threshold: float
    zones: dict[str, Zone]

    @classmethod
    def of(cls, settings: WatchSettings) -> "Draft":
        return cls(profile=settings.detector.profile, threshold=settings.threshold, zones=settings.zones)


class Edit(BaseModel):
    base: Draft
    """As the page first got it. Only what differs is written, so others' edits to the file since then are kept."""
    draft: Draft

    def checked(self) -> WatchSettings:
        detector = {"profile": self.draft.profile, "threshold": self.draft.threshold}
        return validate(WatchSettings, {"detector": detector, "zones": self.draft.zones}, "not accepted")

    def values(self, zones_in_file: Layer) -> dict[Key, Any]:
        """None removes a zone."""
        base, draft = self.base, self.draft
        values: dict[Key, Any] = {("zones", name): None for name in base.zones if name not in draft.zones}
        if draft.threshold != base.threshold:  # with its profile, since it means nothing on another's scale
            values |= {("detector", "profile"): draft.profile, ("detector", "threshold"): draft.threshold}
        for name, zone in draft.zones.items():
            if zone != (old := base.zones.get(name)):
                keys = {key for key, value in zone if old and value != getattr(old, key)}
                if not old or name not in zones_in_file:  # the file must make sense without the device's own
                    keys |= {*zone.model_dump(exclude_defaults=True)}
                values |= {("zones", name, key): v for key, v in zone.model_dump(mode="json", include=keys).items()}
        return values


class Tuner:
    def __init__(self, client: BrokerClient, fleet_file: Path | None) -> None:
        self._client, self._path = client, fleet_file
        self._loaded: tuple[int, Fleet] | None = None
        self._lock = threading.RLock()

    def devices(self) -> list[str]:
        """Those in the fleet file, as it was when it last made sense."""
        with contextlib.suppress(InputError):
            self._fleet()
        return [*self._loaded[1].devices] if self._loaded else []

    def in_force(self, device: str) -> WatchSettings | None:
        state = self._client.cameras.states.get(device)
        if not (state and state.report and state.report.config):
            return None
        own, zones = (state.report.config.get(table, {}) for table in ("detector", "zones"))
        detector = {key: own[key] for key in ("profile", "threshold") if key in own}
        return validate(WatchSettings, {"detector": detector, "zones": zones}, f"the config of {device}")

    def starting_point(self, device: str) -> dict[str, Any]:
        """What the fleet file asks for, which may not have been rolled out yet. Without one, what is in force."""
        fleet, settings = self._fleet(), self.in_force(device)
        obstacle = "To save here, start the console with --fleet FLEET.toml."
        if fleet and device in fleet.devices:
            state = self._client.cameras.states.get(device)
            local = state.report.local if state and state.report else None
            obstacle, settings = "", fleet.devices[device].config(local)
        elif fleet:
            obstacle = f"To save here, add [devices.{device}] to {fleet.path}."
        if settings is None:
            raise FarwatchError("the camera has not reported its config, and is in no fleet file")
        profile = PROFILES[settings.detector.profile]
        return {
            "draft": Draft.of(settings).model_dump(mode="json"),
            "resting": profile.resting,
            "usual_threshold": profile.threshold,
            "obstacle": obstacle,
        }

    def preview(self, device: str, edit: Edit) -> dict[str, Any]:
        settings = edit.checked()
        entries = self._client.history.entries(Filter(device=device, kind="alert", limit=RECENT_ALERTS))
        alerts = [
            entry | {"kept_below": kept_below(Alert.model_validate(entry), settings)}
            for entry in entries
            if not entry["latest"]["test"]
        ]
        return {"alerts": alerts, "toml": _as_toml(edit.values({}))}

    def save(self, device: str, edit: Edit) -> dict[str, Any]:
        """Edit the fleet file, and return the device's plan. Nothing is sent to the device."""
        edit.checked()
        with self._lock:
            if (fleet := self._fleet()) is None:
                raise InputError("there is no fleet file: start the console with --fleet FLEET.toml")
            with Survey(self._client.settings, [device]) as survey:
                view, member = survey.views[device], fleet.device(device)
            for name in edit.base.zones.keys() - edit.draft.zones.keys():
                if name in (local_of(member, view) or {}).get("zones", {}):
                    raise InputError(f"zone {name!r} is set in the device's own file, so remove it there")
            values = edit.values(member.layer.get("zones", {}))
            plan = plan_device(edit_device(fleet.path, device, values, write=False), device, view)
            if values:
                edit_device(fleet.path, device, values)
        return {"plan": asdict(plan), "command": f"farwatch fleet apply {shlex.quote(str(fleet.path))} --key KEY"}

    def _fleet(self) -> Fleet | None:
        if self._path is None:
            return None
        with self._lock:
            changed = self._path.stat().st_ctime_ns if self._path.exists() else -1
            if self._loaded is None or self._loaded[0] != changed:
                self._loaded = changed, load_fleet(self._path)
            return self._loaded[1]


def kept_below(alert: Alert, settings: WatchSettings) -> float | None:
    """The threshold at which an alert would be lost, or None if its whole path is in zones that are not watched."""
    message, zones, resting = alert.latest, settings.zones, PROFILES[settings.detector.profile].resting
    excess = message.margin * (message.threshold - resting) if message.margin else alert.peak - resting
    if message.frame_size is None:
        return resting + excess
    (x, y, width, height), (frame_width, frame_height) = message.box, message.frame_size
    path = message.path or [(x + width / 2, y + height / 2)]
    zone_map = ZoneMap(zones, _GRID, _GRID, cell_px=_GRID)
    sensitivities = [
        zone_map.rules_at(point).sensitivity
        for point in (_GRID * complex(across / frame_width, down / frame_height) for across, down in path)
        if not any(zones[name].ignore or zones[name].privacy for name in zone_map.names_at(point))
    ]
    return resting + excess * max(sensitivities) if sensitivities else None


def _as_toml(values: dict[Key, Any]) -> str:
    """The edit as tables of a camera's own config."""
    tables: Layer = {}
    for key, value in values.items():
        if value is not None:
            for name in reversed(key):
                value = {name: value}
            tables = merge(tables, value)
    removed = [f"# remove the zone {key[1]!r}\n" for key, value in values.items() if value is None]
    return "".join(removed) + tomlkit.dumps(tables)
