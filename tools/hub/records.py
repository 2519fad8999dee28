"""An event's messages, folded into one record."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from farwatch.edge.evidence.pictures import inset_place, view_size
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import Level, MarkedEvent
from farwatch.edge.protocol.payload import Payload
from farwatch.tools.identify.labels import UNKNOWN, Label
from farwatch.tools.mqtt.parsing import from_fields

_MAX_ZONES = 64


class SnapshotFacts(NamedTuple):
    """What the camera drew."""

    inset: tuple[int, int, int, int] | None
    camera_time: float | None
    """None unless its clock was set."""


class EventRecord(Payload):
    latest: Annotated[MarkedEvent, BeforeValidator(partial(from_fields, MarkedEvent))]
    level: Level = "confirmed"
    peak: float
    zones: tuple[str, ...]
    updated: float
    """When its latest message was made, in Unix time."""
    inset: tuple[int, int, int, int] | None = None
    """Where the snapshot of its start shows the target, enlarged."""
    view: tuple[int, int] | None = None
    """The size of the whole view in a snapshot."""
    size: tuple[int, int] | None = None
    """The target's largest box. That of `end` does not count, since it is of the last faint trace."""
    least_size_px: int | None = None
    """The longer side of its smallest box."""
    received: float | None = None
    """When the first of its messages came."""
    camera_time: float | None = None
    """Of its first message, by the camera's own clock, however wrong."""
    later_snapshots: dict[int, SnapshotFacts] = Field(default_factory=dict)
    """By their frames. The update that confirms an event brings one."""
    has_close_ups: bool = False
    """A camera whose messages have no level sends none."""

    @property
    def path(self) -> Sequence[tuple[float, float]]:
        x, y, width, height = self.latest.box
        return self.latest.path or [(x + width / 2, y + height / 2)]

    def snapshot_at(self, frame: int) -> SnapshotFacts:
        facts = self.later_snapshots.get(frame) or SnapshotFacts(self.inset, self.camera_time)
        return facts if self.latest.time_trusted else facts._replace(camera_time=None)


class FiledEvent(NamedTuple):
    """An event as the history has it now."""

    device: str
    id: str
    label: Label
    zones: tuple[str, ...]
    time: float
    """The moment that an alert would give: that of its latest message, or of the one with which it began to wait."""
    record: EventRecord

    @property
    def is_certain(self) -> bool:
        """Whether something is really there, by the camera or by its label."""
        return self.record.level == "confirmed" or self.label != UNKNOWN


def fold(record: EventRecord | None, message: MarkedEvent, when: float) -> EventRecord:
    """Messages may come in any order, and any may be missing."""
    if record is None:
        record = EventRecord.model_construct(
            latest=message,
            level="possible",
            peak=message.score,
            zones=(),
            updated=when,
            has_close_ups="level" in message.model_fields_set,
        )
    changes: dict[str, object] = {
        "peak": max(record.peak, message.score),
        "zones": tuple(sorted({*record.zones, *message.zones}))[:_MAX_ZONES],
        "camera_time": min(message.time.timestamp(), (record.camera_time or record.latest.time.timestamp())),
    }
    if message.level != "possible":
        changes["level"] = "confirmed"
    sizes = [one.box[2:] for one in (message, record.latest) if one.type != "end"]
    changes["size"] = max(filter(None, [record.size, *sizes]), key=lambda size: (math.prod(size), size), default=None)
    changes["least_size_px"] = min(filter(None, [record.least_size_px, *map(max, sizes)]), default=None)
    if (message.type == "end", message.seq) > (record.latest.type == "end", record.latest.seq):
        changes |= {"latest": message, "updated": when}
    if message.frame_size:
        changes["view"] = view_size(message.frame_size)
        x, y, width, height = inset_place(Box(*message.box), message.frame_size)
        if message.type == "start":
            changes["inset"] = x, y, width, height
        elif message.confirms:
            changes["later_snapshots"] = {message.frame: SnapshotFacts((x, y, width, height), message.time.timestamp())}
    return record.model_copy(update=changes)
