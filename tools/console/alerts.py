"""An event's messages folded into one alert."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator

from farwatch.edge.evidence.pictures import inset_place, view_size
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import MarkedEvent
from farwatch.edge.protocol.payload import Payload
from farwatch.tools.mqtt.parsing import from_fields

_MAX_ZONES = 64


class Alert(Payload):
    latest: Annotated[MarkedEvent, BeforeValidator(partial(from_fields, MarkedEvent))]
    peak: float
    zones: tuple[str, ...]
    updated: float
    """When its latest message was made, in Unix time."""
    inset: tuple[int, int, int, int] | None = None
    """Where the snapshot shows the target, enlarged."""
    view: tuple[int, int] | None = None
    """The size of the whole view in the snapshot."""
    size: tuple[int, int] | None = None
    """The target's largest box. That of `end` does not count, since it is of the last faint trace."""
    camera_time: float | None = None
    """Of its first message, by the camera's own clock, however wrong."""

    @property
    def path(self) -> Sequence[tuple[float, float]]:
        x, y, width, height = self.latest.box
        return self.latest.path or [(x + width / 2, y + height / 2)]


def fold(alert: Alert | None, message: MarkedEvent, when: float) -> Alert:
    """Messages may come in any order, and any may be missing."""
    alert = alert or Alert.model_construct(latest=message, peak=message.score, zones=(), updated=when)
    changes: dict[str, object] = {
        "peak": max(alert.peak, message.score),
        "zones": tuple(sorted({*alert.zones, *message.zones}))[:_MAX_ZONES],
        "camera_time": min(message.time.timestamp(), (alert.camera_time or alert.latest.time.timestamp())),
    }
    sizes = [one.box[2:] for one in (message, alert.latest) if one.type != "end"]
    changes["size"] = max(filter(None, [alert.size, *sizes]), key=lambda size: (math.prod(size), size), default=None)
    if (message.type == "end", message.seq) > (alert.latest.type == "end", alert.latest.seq):
        changes |= {"latest": message, "updated": when}
    if message.frame_size:
        changes["view"] = view_size(message.frame_size)
        if message.type == "start":
            changes["inset"] = tuple(inset_place(Box(*message.box), message.frame_size))
    return alert.model_copy(update=changes)
