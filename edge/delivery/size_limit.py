"""A broker's limit on the size of a packet: finding it, and shorter forms of a message that fit it."""

import json
import math
import time
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from farwatch.edge.protocol import topics

_EVENT_CORE = {"schema", "id", "device", "time", "time_trusted", "frame", "event", "type", "seq", "stream"}
_EVENT_CORE |= {"level", "confirms", "score", "threshold", "box", "reason", "test"}
_HEALTH_CORE = {"schema", "device", "time", "state", "reason", "armed", "problems", "stream", "seq", "outbox"}
_PROBLEM_LENGTHS = (200, 120, 80, 60, 40, 20)

_STRIKES = 3
_LEAST_BYTES = 512  # a bad link looks much the same, and must not cost an event its shortest form
_HELD_S = 3600.0


class SizeLimit:
    """Guesses the limit of a broker that names none, and can only hang up. It outlasts the connections."""

    def __init__(self) -> None:
        self._largest_accepted = _LEAST_BYTES
        self._strikes = 0
        self._guess, self._held_until = 0, -math.inf

    @property
    def bytes(self) -> float:
        return self._guess if time.monotonic() < self._held_until else math.inf

    def note_answered(self, size: int) -> None:
        self._largest_accepted = max(self._largest_accepted, size)

    def note_loss(self, largest_unanswered: int) -> bool:
        """A connection was lost, or with 0, could not be made. Return whether that lowers the limit."""
        self._strikes = self._strikes + 1 if largest_unanswered > self._largest_accepted else 0
        if self._strikes < _STRIKES:
            return False
        self._guess = max(self._largest_accepted, largest_unanswered * 3 // 4)
        self._held_until = time.monotonic() + _HELD_S
        return True

    def forget(self) -> None:
        self._strikes, self._held_until = 0, -math.inf


def fitted(level: str, payload: bytes, room: int) -> bytes:
    """The longest form that takes at most `room` bytes, or else the shortest."""
    if len(payload) > room and (forms := {topics.EVENT: _event_forms, topics.HEALTH: _health_forms}.get(level)):
        for form in forms(json.loads(payload)):
            if len(payload := to_json(form | {"short": True})) <= room:
                break
    return payload


def _event_forms(event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """What identifies the event and places it. Each is still a whole message by the schema."""
    for kept in (_EVENT_CORE | {"frame_size", "position", "zones"}, _EVENT_CORE | {"zones"}, _EVENT_CORE):
        yield _only(event, kept) | {"chips": []}


def _health_forms(health: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield health | {"source": {}}
    outbox = health["outbox"] | {"dropped": {kind: n for kind, n in health["outbox"]["dropped"].items() if n}}
    core = _only(health, _HEALTH_CORE) | {"outbox": {name: value for name, value in outbox.items() if value}}
    yield core
    for count in range(len(health["problems"]), 0, -1):
        for length in _PROBLEM_LENGTHS if count == 1 else _PROBLEM_LENGTHS[:4]:
            yield core | {"problems": [problem[:length] for problem in health["problems"][:count]]}


def _only(fields: dict[str, Any], kept: set[str]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in kept and value is not None}
