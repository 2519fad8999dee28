"""A camera's threshold and zones: what a change would have kept, and what it might cure."""

from typing import Any
from zoneinfo import ZoneInfo

from farwatch.edge.config.loading import validate
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import MAX_ZONES
from farwatch.edge.errors import FarwatchError
from farwatch.edge.events.zones import OPEN_GROUND
from farwatch.tools.console.edits import Draft, Edit
from farwatch.tools.console.fleet_file import FleetEditor
from farwatch.tools.console.offers import PastAlert, find_offers
from farwatch.tools.console.replay import RuleReplay
from farwatch.tools.hub.filters import MOST_ENTRIES, HistoryFilter
from farwatch.tools.hub.hub import Hub
from farwatch.tools.hub.records import EventRecord

RECENT_ALERTS = 100


class Tuner:
    def __init__(self, hub: Hub, fleet_file: FleetEditor) -> None:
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
            "plain_zone": OPEN_GROUND.model_dump(mode="json"),
            "most_zones": MAX_ZONES,
        }

    def preview(self, device: str, edit: Edit, time_zone: ZoneInfo) -> dict[str, Any]:
        settings = self._with_site(device, edit.draft)
        replay = RuleReplay(settings)
        alerts = [
            entry | {"kept_below": replay.kept_below(EventRecord.model_validate(entry))}
            for entry in self._alerts(HistoryFilter(device=device, kind="alert", certain=True, limit=RECENT_ALERTS))
        ]
        return {"alerts": alerts, "offers": self.offers(device, time_zone, settings), "toml": edit.as_toml()}

    def offers(self, device: str, time_zone: ZoneInfo, settings: WatchSettings | None = None) -> list[dict[str, Any]]:
        entries = [
            *self._alerts(HistoryFilter(device=device, mark="false", limit=RECENT_ALERTS)),
            *self._alerts(HistoryFilter(device=device, mark="real", limit=MOST_ENTRIES)),
            *self._alerts(HistoryFilter(device=device, mark="none", certain=True, limit=RECENT_ALERTS)),
        ]
        alerts = [
            PastAlert(entry["number"], entry["mark"], entry["label"], EventRecord.model_validate(entry))
            for entry in entries
        ]
        return find_offers(alerts, settings or self._wanted(device) or WatchSettings(), time_zone)

    def save(self, device: str, edit: Edit) -> dict[str, Any]:
        """Nothing is written while there are questions."""
        edit.draft.settings()
        questions = [] if edit.confirmed else [*edit.privacy_questions(), *self._fate_of_pictures(device, edit)]
        if questions:
            return {"questions": questions}
        return {"merged": self._fleet_file.save(device, edit)} | self.starting_point(device)

    def _fate_of_pictures(self, device: str, edit: Edit) -> list[str]:
        fates = self._hub.masker.foresee(device, [*edit.draft.private_polygons - edit.base.private_polygons])
        if not fates:
            return []
        return [
            f"Once the camera confirms it, the hub masks {fates['masked']:,} of its stored pictures. "
            f"It deletes {fates['deleted']:,} that may show the area and cannot be masked. Neither can be undone."
        ]

    def _wanted(self, device: str) -> WatchSettings | None:
        """What the fleet file asks for. Without one, what is in force."""
        member = self._fleet_file.devices().get(device)
        return self._fleet_file.config(member) if member else self.in_force(device)

    def _with_site(self, device: str, draft: Draft) -> WatchSettings:
        """A schedule may name the sun."""
        wanted = self._wanted(device)
        return draft.settings().model_copy(update={"site": wanted.site if wanted else None})

    def _alerts(self, wanted: HistoryFilter) -> list[dict[str, Any]]:
        return [entry for entry in self._hub.history.entries(wanted) if not entry["latest"]["test"]]
