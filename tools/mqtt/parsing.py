"""Reading what a device says. None of it is trusted, and the device may be older or newer than the reader."""

import contextlib
from datetime import MAXYEAR, MINYEAR, datetime
from typing import Any, TypeVar

from pydantic_core import from_json

from farwatch.edge.protocol.commands import Reply
from farwatch.edge.protocol.documents import MAX_DOCUMENT_BYTES
from farwatch.edge.protocol.events import EventMessage, Message, Notice
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.payload import HEARD, LARGEST_NUMBER, Payload
from farwatch.edge.protocol.report import Report

Parsed = TypeVar("Parsed", bound=Payload)

MAX_MESSAGE_BYTES = 64 << 10
TOO_OLD = "it runs farwatch 0.1, which cannot send a missed alert again or answer a request: upgrade it by hand"

_MAX_BYTES = {Report: 8 * MAX_DOCUMENT_BYTES, Reply: 4 << 20}
_MAX_ITEMS = 256

# Every device sends these fields, but a message is not thrown away for want of one.
_ASSUMED: dict[type[Payload], dict[str, Any]] = {
    Message: {"time_trusted": True, "frame": 0, "id": None},  # no id is an error, and must not become a new one
    EventMessage: {"chips": ()},
    Notice: {"type": ""},
    Health: {"time": 0, "time_trusted": False, "version": "", "armed": True, "problems": (), "source": {}, "outbox": {}}
    | dict.fromkeys(("uptime_s", "fps", "frames", "dropped_frames"), 0)
    | dict.fromkeys(("reason", "delay_ms", "temperature_c", "undervoltage")),
    Report: {"version": "", "hash": "", "state": "local", "config": {}},
}


def parse(kind: type[Parsed], device: str, payload: bytes) -> Parsed:
    """Read a payload from a topic of `device`. Raises `ValueError` for one that is malformed or past a limit."""
    limit = next((limit for base, limit in _MAX_BYTES.items() if issubclass(kind, base)), MAX_MESSAGE_BYTES)
    if len(payload) > limit:
        raise ValueError(f"it is over {limit:,} bytes")
    if not isinstance(fields := from_json(payload, allow_inf_nan=False), dict):
        raise ValueError("it is not a JSON object")
    if fields.setdefault("device", device) != device:  # the broker's ACL vouches only for the topic
        raise ValueError("it claims to be from another device")
    message = from_fields(kind, fields)
    _check_limits("", message)
    if isinstance(message, Health) and message.version.startswith("0.1.") and TOO_OLD not in message.problems:
        return message.model_copy(update={"problems": (*message.problems, TOO_OLD)})
    return message


def parse_or_none(kind: type[Parsed], device: str, payload: bytes) -> Parsed | None:
    with contextlib.suppress(ValueError):
        return parse(kind, device, payload)
    return None


def from_fields(kind: type[Parsed], fields: dict[str, Any]) -> Parsed:
    """For a message that was parsed before, and stored."""
    assumed = {key: value for base in _ASSUMED if issubclass(kind, base) for key, value in _ASSUMED[base].items()}
    return kind.model_validate(assumed | fields, context=HEARD)


def _check_limits(name: str, value: object) -> None:
    """So that no reader overflows: SQLite, a browser, or a change of time zone."""
    match value:
        case Payload():
            for field in value:
                _check_limits(*field)
        case tuple() if len(value) > _MAX_ITEMS:
            raise ValueError(f"{name}: it has over {_MAX_ITEMS} items")
        case tuple():
            for item in value:
                _check_limits(name, item)
        case int() | float() if abs(value) > LARGEST_NUMBER:
            raise ValueError(f"{name}: the number is too large")
        case datetime(year=year) if year in (MINYEAR, MAXYEAR):
            raise ValueError(f"{name}: the year is out of range")
