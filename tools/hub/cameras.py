"""Each camera's present state. A camera that was once seen is kept, whatever the broker forgets."""

import contextlib
import json
import logging
import threading
from dataclasses import dataclass, replace
from typing import Any

from farwatch.edge.config.delivery import CommandSettings
from farwatch.edge.config.loading import Layer
from farwatch.edge.config.tables import HealthSettings
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.report import Report
from farwatch.edge.system.board import HOT_C
from farwatch.tools.hub.database import Database, DatabaseError
from farwatch.tools.mqtt.parsing import from_fields, parse

log = logging.getLogger(__name__)

MAX_CAMERAS = 20_000
LEVELS = (topics.AVAILABILITY, topics.HEALTH, topics.REPORTED)

_ONLINE = {topics.ONLINE: True, topics.OFFLINE: False}
_HEALTH_SHOWN = {"state", "reason", "fps", "version", "armed", "disarmed_until", "problems", "temperature_c"}
_HEALTH_SHOWN |= {"undervoltage", "time_trusted", "asleep_until"}
_TABLES_USED = ("device", "detector", "zones", "site", "health", "commands")
_USUAL = {"health": HealthSettings(), "commands": CommandSettings()}
_LATE_SHARE, _LATE_S = 1.1, 5.0  # of the interval, and on top of it: a report takes time to make and to send
_SAVE_EVERY_S = 2.0
_MANY_WAITING = 20  # one event's messages or pictures are fewer
_LOSS_SHOWN_S, _UNDATED_LOSS_SHOWN_S = 86400, 3600
_LOSSES = {"start": "event start", "end": "event end", "notice": "notice", "picture": "picture", "clip": "clip"}


@dataclass(frozen=True, slots=True)
class CameraState:
    online: bool | None = None
    health: Health | None = None
    report: Report | None = None
    first_heard: float | None = None
    heard: float | None = None
    """When its latest health was made, as far as can be told. Times are Unix times."""
    forgotten: float | None = None
    """When the operator forgot it. The record stays, or the broker's retained messages would bring it back."""
    loss_shown_until: float = 0
    """A health counts all that a camera has ever dropped, so only a rise is news."""

    def setting(self, table: str, key: str) -> float:
        """A positive number from the config in force, or its default."""
        value = self.report and self.report.config.get(table, {}).get(key)
        return float(value if isinstance(value, int | float) and 0 < value < 1e9 else getattr(_USUAL[table], key))

    def row(self, now: float) -> dict[str, Any]:
        """The health of a camera that is offline or stale is no longer true, so it is left out."""
        overdue_s = _LATE_SHARE * self.setting("health", "interval_s") + _LATE_S
        row: dict[str, Any]
        if self.online is False or not (self.online or self.health):
            row = {"state": "offline"}
        elif now > (self.heard or self.first_heard or 0) + overdue_s:
            row = {"state": "stale"}
        else:
            row = self.health.model_dump(mode="json", include=_HEALTH_SHOWN) if self.health else {"state": "learning"}
            row["warnings"] = self._warnings(now)
        config = self.report and self.report.model_dump(include={"revision", "state", "reason"})
        return row | {"config": config, "heard": self.heard, "condition": self._condition(row)}

    def _warnings(self, now: float) -> list[str]:
        """What the figures in its health show, though the camera does not call it a problem."""
        if self.health is None:
            return []
        found, outbox = [], self.health.outbox
        if (self.health.temperature_c or 0) >= HOT_C:
            found.append(f"it runs at {self.health.temperature_c:.0f} °C: cool it, or lower source.fps")
        for noun, number in {"event messages": outbox.events, "pictures": outbox.pictures}.items():
            if number >= _MANY_WAITING:
                found.append(f"{number:,} {noun} wait to be sent")
        if now < self.loss_shown_until and (losses := _losses(self.health)):
            totals = (f"{number:,} {_LOSSES[kind]}{'s' * (number != 1)}" for kind, number in losses.items())
            found.append(f"it has dropped {', '.join(totals)}")
        return found

    def _condition(self, row: dict[str, Any]) -> str:
        """The state, unless something worse hides behind it."""
        if row["state"] in ("watching", "learning", "degraded", "asleep"):
            if row.get("armed") is False:
                return "disarmed"
            config_failed = self.report and self.report.state in ("rolled_back", "refused")
            if row.get("problems") or row["warnings"] or row.get("undervoltage") or config_failed:
                return "faulty"
        return str(row["state"])


class Cameras:
    """Safe to share between threads. It is written to disk in batches, since a fleet's messages come in bursts."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.states = {device: _loaded(body) for device, body in database.run("SELECT * FROM cameras")}
        self.changes = 0
        self._unsaved: set[str] = set()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._saver = threading.Thread(target=self._keep_saving, name="cameras", daemon=True)
        self._saver.start()

    def __getitem__(self, device: str) -> CameraState:
        return self.states.get(device) or CameraState()

    def hear(self, device: str, level: str, payload: bytes, now: float, *, retained: bool) -> None:
        """An empty payload clears that part. Raises `ValueError` for one that is malformed."""
        if device not in self.states and not payload:
            return
        if device not in self.states and len(self.states) >= MAX_CAMERAS:
            raise ValueError(f"the hub follows at most {MAX_CAMERAS:,} cameras")
        if level == topics.REPORTED:
            self._change(device, now, report=_trimmed(parse(Report, device, payload)) if payload else None)
        elif level == topics.AVAILABILITY:
            if payload and payload not in _ONLINE:
                raise ValueError("it is neither online nor offline")
            self._change(device, now, online=_ONLINE.get(payload))
        elif not payload:
            self._change(device, now, health=None)
        else:
            health, known = parse(Health, device, payload), self[device].health
            if not (retained and known and health.model_dump_json() == known.model_dump_json()):
                made = min(health.time.timestamp(), now) if health.time_trusted else now
                self._change(device, now, health=health, heard=made, forgotten=None)
                before = _losses(known) if known else {}
                if any(number > before.get(kind, 0) for kind, number in _losses(health).items()):
                    shown_s = _LOSS_SHOWN_S if known else _UNDATED_LOSS_SHOWN_S
                    self._change(device, now, loss_shown_until=now + shown_s)

    def forget(self, device: str, now: float) -> None:
        self._change(device, now, forgotten=now)

    def close(self) -> None:
        self._closing.set()
        self._saver.join()

    def _change(self, device: str, now: float, **changes: Any) -> None:
        with self._lock:
            self.states[device] = replace(self.states.get(device) or CameraState(first_heard=now), **changes)
            self._unsaved.add(device)
            self.changes += 1

    def _keep_saving(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(_SAVE_EVERY_S)
            with self._lock:
                devices, self._unsaved = self._unsaved, set()
            try:
                rows = [(device, _dumped(self.states[device])) for device in devices]
                with self._database.transaction():
                    for row in rows:
                        self._database.run("REPLACE INTO cameras VALUES (?, ?)", *row)
            except DatabaseError as error:
                log.warning("the list of cameras cannot be saved: %s", error)
                with self._lock:
                    self._unsaved |= devices
                self._closing.wait(60)


def _losses(health: Health) -> dict[str, int]:
    """An update that was shed is no loss, since the next one replaces it."""
    return {kind: number for kind in _LOSSES if (number := health.outbox.dropped.get(kind))}


def _dumped(state: CameraState) -> str:
    return json.dumps(
        {name: getattr(state, name) for name in state.__slots__}, default=lambda part: part.model_dump(mode="json")
    )


def _loaded(body: str) -> CameraState:
    fields = json.loads(body)
    health, report = fields.pop("health"), fields.pop("report")
    with contextlib.suppress(ValueError):  # the camera will tell again
        fields |= {"health": health and from_fields(Health, health), "report": report and from_fields(Report, report)}
    return CameraState(**fields)


def _trimmed(report: Report) -> Report:
    """Only the tables that the hub uses, since thousands of whole configs would fill its memory."""

    def used(config: Layer) -> Layer:
        return {name: table for name in _TABLES_USED if isinstance(table := config.get(name), dict)}

    config, source = used(report.config), report.config.get("source")
    if isinstance(source, dict):
        config["source"] = {"rotation": source.get("rotation")}
    return report.model_copy(update={"config": config, "local": used(report.local), "document": None})
