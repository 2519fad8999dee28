"""The history as the Alerts page lists it: each incident once, among the notices and gaps."""

import math
from typing import Any

from farwatch.tools.hub.alert import most_important
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.filters import MOST_ENTRIES, HistoryFilter
from farwatch.tools.hub.history import History

MOST_JUDGED = 2000
"""Of one incident's events, the latest so many are marked or labelled together."""

_MOST_SHOWN = 12
_IN_A_THUMBNAIL = ("number", "device", "time", "label", "level", "mark", "snapshot", "snapshot_bytes", "inset")


class IncidentList:
    def __init__(self, database: Database, history: History) -> None:
        self._run, self._history = database.run, history

    def page(self, wanted: HistoryFilter) -> list[dict[str, Any]]:
        """What came last is first, however long ago it happened, or a late alert would be filed out of sight.

        An incident is listed if any of its events matches, under the `number` of the last that does.
        """
        where, values = wanted.model_copy(update={"before": None}).sql()
        if not wanted.numbers:  # one that waits for its label has not joined its incident yet
            where += " AND number NOT IN (SELECT number FROM entries INDEXED BY held WHERE held_since NOTNULL)"
        rows = self._run(
            "SELECT number, incident FROM entries AS own INDEXED BY entries_by_arrival "
            f"WHERE number < :before AND {where} AND NOT EXISTS (SELECT 1 FROM entries INDEXED BY entries_by_incident "
            f"WHERE incident = own.incident AND number > own.number AND {where}) "
            "ORDER BY number DESC LIMIT :limit",
            **values | {"before": wanted.before or math.inf},
        )
        most_shown = MOST_ENTRIES if wanted.incident else _MOST_SHOWN
        items = (self._incident(name, most_shown) if name else self._entry(number) for number, name in rows)
        return [item | {"number": number} for item, (number, _) in zip(items, rows, strict=True) if item]

    def _entry(self, number: int) -> dict[str, Any] | None:
        return next(iter(self._entries([number])), None)

    def _entries(self, numbers: list[int]) -> list[dict[str, Any]]:
        return self._history.entries(HistoryFilter(limit=MOST_ENTRIES).model_copy(update={"numbers": numbers}))

    def _incident(self, incident: str, most_shown: int) -> dict[str, Any] | None:
        """None if the quota has just taken it."""
        query = "SELECT number, mark, label FROM entries WHERE incident = ? ORDER BY number DESC LIMIT ?"
        judged = [
            {"number": number, "mark": mark, "label": label}
            for number, mark, label in self._run(query, incident, MOST_JUDGED)
        ]
        label = most_important({event["label"] for event in judged})
        # One person must not be lost among the later events of a herd.
        telling_first = sorted(judged, key=lambda event: event["label"] != label)
        events = self._entries([event["number"] for event in telling_first[:most_shown]]) if judged else []
        if not events:
            return None
        query = "SELECT count(*), min(time), max(time), max(level = 'confirmed') FROM entries WHERE incident = ?"
        ((count, started, time, is_confirmed),) = self._run(query, incident)
        return {
            "kind": "incident",
            "incident": incident,
            "label": label,
            "level": "confirmed" if is_confirmed else "possible",
            "started": started,
            "time": time,
            "event_count": count,
            "judged": judged,
            "best": max(events, key=lambda event: _worth_showing(event, label)),
            "events": [_thumbnail(event) for event in reversed(events)],
        }


def _worth_showing(event: dict[str, Any], label: str) -> tuple[bool, bool, bool, int]:
    area_px = math.prod(event.get("size") or (0,))
    return event["snapshot"] is not None, event["label"] == label, event["level"] == "confirmed", area_px


def _thumbnail(event: dict[str, Any]) -> dict[str, Any]:
    is_open = event["latest"]["type"] != "end"
    facts = {"event": event["latest"]["event"], "open_at": event["updated"] if is_open else None}
    return facts | {key: event.get(key) for key in _IN_A_THUMBNAIL}
