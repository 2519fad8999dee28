"""The payload of `alert`: what the hub makes of an incident."""

import hashlib
from collections.abc import Collection
from datetime import datetime, timezone
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, TypeAdapter, WithJsonSchema, computed_field

from farwatch.edge.protocol.events import Level, Position
from farwatch.edge.protocol.payload import Payload, Timestamp, absent_by_default
from farwatch.tools.identify.labels import UNKNOWN, Label

TOPIC = "alert"
MOST_EVENTS = 100
INTRUDERS: tuple[Label, ...] = ("person", "vehicle")

Reason = Literal["new", "label", "confirmed", "zone", "continues"]

_MOST_IMPORTANT_FIRST: tuple[Label, ...] = ("person", "vehicle", "boat", "aircraft", "animal", "bird")
_TIMESTAMP: TypeAdapter[datetime] = TypeAdapter(Timestamp)
_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


def _to_unix_time(value: object) -> object:
    return _TIMESTAMP.validate_python(value).timestamp() if isinstance(value, str) else value


def _to_timestamp(time: float) -> object:
    return _TIMESTAMP.dump_python(datetime.fromtimestamp(time, timezone.utc), mode="json")


UnixTime = Annotated[
    float,
    BeforeValidator(_to_unix_time),
    PlainSerializer(_to_timestamp, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


class Alert(Payload):
    """The start, course or end of an incident: events that follow each other at one place."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    schema_version: int = Field(default=1, alias="schema")
    incident: str
    """Shared by one incident's alerts."""
    type: Literal["start", "update", "end"]
    news: tuple[Reason, ...] = ()
    """Why people are told. It is empty in `end`, and in an update that only adds an event or improves a label."""
    device: str
    event: str
    """The event that this alert is about. `device`, `zones`, `box` and `position` are its own."""
    events: tuple[str, ...]
    """The incident's events, or its latest 100."""
    event_count: int = 1
    label: Label = UNKNOWN
    """Where there is news, that of the event. Otherwise, what matters most in the incident."""
    new_label: Label | None = None
    """The event's label, if the incident has had none such lately."""
    level: Level = "confirmed"
    """The highest of the incident's events."""
    time: UnixTime
    """When it happened or, if the camera's clock was not set, when the hub heard of it. In `end`, the last movement."""
    time_trusted: bool = True
    started: UnixTime
    """When the incident began."""
    zones: tuple[str, ...] = ()
    """The zones that the event has been in."""
    box: tuple[int, int, int, int] | None = None
    """x, y, width and height in source pixels."""
    frame_size: tuple[int, int] | None = None
    position: Position | None = absent_by_default()
    """From a camera with `[site]`."""
    test: bool = False
    """True for an event from `farwatch check --send-test`."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def id(self) -> str:
        """Unique to this alert, and kept when it is sent again."""
        facts = self.incident, self.type, self.event, self.event_count, self.label, self.level, self.news, self.zones
        return _digest(*facts, _to_timestamp(self.time))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def title(self) -> str:
        """What and where, for a person."""
        if self.test:
            return f"Test from {self.device}"
        what = self.label.capitalize()
        if self.label == UNKNOWN:
            what = "Possible movement" if self.level == "possible" else "Movement"
        still = " still" if self.news == ("continues",) else ""
        return f"{what}{still} at {self.device}{_direction(self.position)}"


def incident_id(device: str, event: str, *earlier_incident: str) -> str:
    """It follows from the first event, so that routes and hubs agree on it."""
    return _digest(device, event, *earlier_incident)


def most_important(labels: Collection[Label], otherwise: Label = UNKNOWN) -> Label:
    return next((label for label in _MOST_IMPORTANT_FIRST if label in labels), otherwise)


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _direction(place: Position | None) -> str:
    if place is None:
        return ""
    point = _COMPASS[round(place.bearing_deg / 45) % len(_COMPASS)]
    if place.range_m is None:
        return f", to the {point}"
    if place.range_m >= 995:
        return f", {place.range_m / 1000:.1f} km {point}"
    return f", {round(place.range_m, -1 if place.range_m >= 100 else 0):.0f} m {point}"
