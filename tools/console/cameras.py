"""Each camera's present state, from its retained messages."""

from dataclasses import dataclass, replace
from typing import Any

from farwatch.edge.config.loading import Layer
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.hearing import hear
from farwatch.edge.protocol.report import Report

MAX_CAMERAS = 20_000
LEVELS = (topics.AVAILABILITY, topics.HEALTH, topics.REPORTED)

_ONLINE = {topics.ONLINE: True, topics.OFFLINE: False}
_HEALTH_SHOWN = {"state", "reason", "fps", "version", "armed", "problems", "temperature_c"}
_TUNED_TABLES = ("detector", "zones")


@dataclass(frozen=True, slots=True)
class CameraState:
    online: bool | None = None
    health: Health | None = None
    report: Report | None = None

    def row(self) -> dict[str, Any]:
        """An offline camera's last health is no longer true, so it is left out."""
        row: dict[str, Any] = {"state": "learning" if self.online else "offline"}
        if self.health and self.online is not False:
            row = self.health.model_dump(include=_HEALTH_SHOWN)
        return row | {"config": self.report and self.report.model_dump(include={"revision", "state", "reason"})}


class Cameras:
    """One thread writes, and any may read."""

    def __init__(self) -> None:
        self.states: dict[str, CameraState] = {}
        self.changes = 0

    def hear(self, device: str, level: str, payload: bytes) -> None:
        """An empty payload clears that part. Raises `ValueError` for one that is malformed."""
        if device not in self.states and len(self.states) >= MAX_CAMERAS:
            raise ValueError(f"the console shows at most {MAX_CAMERAS:,} cameras")
        state = self.states.get(device, CameraState())
        if level == topics.HEALTH:
            state = replace(state, health=hear(Health, device, payload) if payload else None)
        elif level == topics.REPORTED:
            state = replace(state, report=_trimmed(hear(Report, device, payload)) if payload else None)
        elif payload and payload not in _ONLINE:
            raise ValueError("it is neither online nor offline")
        else:
            state = replace(state, online=_ONLINE.get(payload))
        if state == CameraState():
            self.states.pop(device, None)
        else:
            self.states[device] = state
        self.changes += 1

    def forget(self) -> None:
        """Before subscribing again: what was cleared on the broker meanwhile would otherwise stay."""
        self.states = {}
        self.changes += 1


def _trimmed(report: Report) -> Report:
    """Only the tables that the console tunes, since thousands of whole configs would fill its memory."""

    def tuned(config: Layer) -> Layer:
        return {name: table for name in _TUNED_TABLES if isinstance(table := config.get(name), dict)}

    return report.model_copy(update={"config": tuned(report.config), "local": tuned(report.local), "document": None})
