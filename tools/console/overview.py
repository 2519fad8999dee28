"""The fleet at a glance, from the cameras' states, the fleet file and the history."""

import time
from collections.abc import Iterable
from typing import Any

from farwatch.edge.errors import InputError
from farwatch.tools.console.fleet_file import FleetEditor
from farwatch.tools.console.sites import field_of_view
from farwatch.tools.hub.filters import MOST_ENTRIES, HistoryFilter
from farwatch.tools.hub.history import MarkCounts
from farwatch.tools.hub.hub import Hub

RATE_DAYS = 7

_DAY_S = 86400


class Overview:
    def __init__(self, hub: Hub, fleet_file: FleetEditor) -> None:
        self._cameras, self._history, self._fleet_file = hub.cameras, hub.history, fleet_file

    def devices(self) -> list[str]:
        last_alerts = self._history.last_alerts()
        seen = {*self._cameras.states.copy(), *last_alerts}
        kept = {name for name in seen if last_alerts.get(name, 0) >= (self._cameras[name].forgotten or 0)}
        return sorted({*kept, *self._fleet_file.devices()})

    def rows(self, device: str | None = None) -> list[dict[str, Any]]:
        now, in_file = time.time(), self._fleet_file.devices()
        tallies, last_alerts = self._history.tallies(now - RATE_DAYS * _DAY_S, device), self._history.last_alerts()
        rows = []
        for name in [device] if device else self.devices():
            state, tally = self._cameras[name], tallies.get(name, MarkCounts(now, 0, 0))
            days = min(max((now - min(tally.first, state.first_heard or now)) / _DAY_S, 1), RATE_DAYS)
            row = state.row(now) | {"device": name, "last_alert": last_alerts.get(name), "in_file": name in in_file}
            rows.append(row | {"false_per_day": round(tally.false / days, 2), "unreviewed": tally.unreviewed})
        return rows

    def forget(self, device: str) -> None:
        (row,) = self.rows(device)
        if row["in_file"]:
            raise InputError(f"{device} is in the fleet file, so remove it there first")
        if row["state"] not in ("offline", "stale"):
            raise InputError(f"{device} is still reporting")
        self._cameras.forget(device, time.time())

    def plan(self, wanted: HistoryFilter) -> dict[str, Any]:
        now, in_file = time.time(), self._fleet_file.devices()
        cameras = [
            view | {"device": name, "condition": self._cameras[name].row(now)["condition"]}
            for name in self.devices()
            if (view := field_of_view(self._cameras[name], name in in_file and in_file[name].layer.get("site")))
        ]
        entries = self._history.entries(wanted.model_copy(update={"placed": True, "limit": MOST_ENTRIES}))
        return {"cameras": cameras, "alerts": [*_places(entries)], "is_all": len(entries) < MOST_ENTRIES}


def _places(alerts: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    for alert in alerts:
        facts = {key: alert[key] for key in ("device", "time", "mark", "label", "level")}
        yield facts | {"event": alert["latest"]["event"]} | alert["latest"]["position"]
