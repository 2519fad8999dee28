"""A camera's threshold and zones: what a change would have kept, and what it might cure."""

from typing import Any

from farwatch.edge.config.loading import validate
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import FarwatchError
from farwatch.edge.events.zones import ZoneMap
from farwatch.tools.console.edits import Draft, Edit
from farwatch.tools.console.fleet_file import FleetFile
from farwatch.tools.console.spots import find_spots
from farwatch.tools.hub.filters import Filter, Mark
from farwatch.tools.hub.hub import Hub
from farwatch.tools.hub.records import EventRecord

RECENT_ALERTS = 100

_GRID = 10_000  # zones are fractions of the frame, so one size serves every camera


class Tuner:
    def __init__(self, hub: Hub, fleet_file: FleetFile) -> None:
        self._hub, self._fleet_file = hub, fleet_file

    def in_force(self, device: str) -> WatchSettings | None:
        report = self._hub.cameras[device].report
        if not (report and report.config):
            return None
        own, zones = (report.config.get(table, {}) for table in ("detector", "zones"))
        detector = {key: own[key] for key in ("profile", "threshold") if key in own}
        return validate(WatchSettings, {"detector": detector, "zones": zones}, f"the config of {device}")

    def starting_point(self, device: str) -> dict[str, Any]:
        fleet, settings = self._fleet_file.read(), self._wanted(device)
        if settings is None:
            raise FarwatchError("the camera has not reported its config, and is in no fleet file")
        obstacle = "To save here, start the console with --fleet FLEET.toml."
        if fleet:
            obstacle = "" if device in fleet.devices else f"To save here, add [devices.{device}] to {fleet.path}."
        profile = PROFILES[settings.detector.profile]
        return {
            "draft": Draft.of(settings).model_dump(mode="json"),
            "resting": profile.resting,
            "usual_threshold": profile.threshold,
            "obstacle": obstacle,
        }

    def preview(self, device: str, edit: Edit) -> dict[str, Any]:
        settings = edit.draft.settings()
        entries = self._hub.history.entries(Filter(device=device, kind="alert", limit=RECENT_ALERTS))
        alerts = [
            entry | {"kept_below": kept_below(EventRecord.model_validate(entry), settings)}
            for entry in entries
            if not entry["latest"]["test"]
        ]
        return {"alerts": alerts, "spots": self.spots(device, settings), "toml": edit.as_toml()}

    def spots(self, device: str, settings: WatchSettings | None = None) -> list[dict[str, Any]]:
        """Among the marked alerts that the zones do not drop already."""
        settings = settings or self._wanted(device) or WatchSettings()

        def marked(mark: Mark) -> list[EventRecord]:
            entries = self._hub.history.entries(Filter(device=device, mark=mark, limit=RECENT_ALERTS))
            alerts = (EventRecord.model_validate(entry) for entry in entries if not entry["latest"]["test"])
            return [alert for alert in alerts if kept_below(alert, settings) is not None]

        return find_spots(marked("false"), marked("real"))

    def save(self, device: str, edit: Edit) -> dict[str, Any]:
        """Nothing is written while there are questions."""
        edit.draft.settings()
        if not edit.confirmed and (questions := edit.privacy_questions()):
            return {"questions": questions}
        return {"merged": self._fleet_file.save(device, edit)} | self.starting_point(device)

    def _wanted(self, device: str) -> WatchSettings | None:
        """What the fleet file asks for. Without one, what is in force."""
        member = self._fleet_file.devices().get(device)
        return self._fleet_file.config(member) if member else self.in_force(device)


def kept_below(alert: EventRecord, settings: WatchSettings) -> float | None:
    """The threshold at which an alert would be lost, or None if its whole path is in zones that are not watched."""
    message, zones, resting = alert.latest, settings.zones, PROFILES[settings.detector.profile].resting
    excess = message.margin * (message.threshold - resting) if message.margin else alert.peak - resting
    if message.frame_size is None:
        return resting + excess
    frame_width, frame_height = message.frame_size
    zone_map = ZoneMap(zones, _GRID, _GRID, cell_px=_GRID)
    sensitivity = 0.0
    for across, down in alert.path:
        point = _GRID * complex(across / frame_width, down / frame_height)
        if all(zones[name].is_ever_watched for name in zone_map.names_at(point)):
            sensitivity = max(sensitivity, zone_map.rules_at(point).sensitivity)
        if sensitivity == max(zone_map.sensitivities):  # no other point can add to it
            break
    return resting + excess * sensitivity if sensitivity else None
