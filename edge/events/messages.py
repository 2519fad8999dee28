"""Turns findings into messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.finder import Change, EventFinder
from farwatch.edge.events.strictness import least_score, threshold_of
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import ChipScore, EventMessage, Notice, NoticeType
from farwatch.edge.system.clock import WallTime

_MAX_CHIPS = 16
_NOTICES = {
    "flood": "Too much is changing at once, so new events are being held back.",
    "flood_over": "The flood is over. Events held back: {held_back}.",
    "turned": "The camera was turned. It is learning the new view; check that its zones and site still fit.",
}


class MessageBuilder:
    def __init__(self, device: str, *, numbered: bool = True) -> None:
        self._device, self._numbered, self._seq = device, numbered, 0

    def notice(self, kind: NoticeType, frame: int, wall: WallTime, held_back: int = 0) -> Notice:
        text = _NOTICES[kind].format(held_back=held_back)
        return Notice(**self._header(frame, wall), type=kind, text=text, held_back=held_back)

    def event(
        self, change: Change, frame: int, wall: WallTime, chip: tuple[int, int], finder: EventFinder
    ) -> EventMessage:
        event, detection, ended = change.event, change.event.detection, change.type == "end"
        resting, trail = finder.profile.resting, [point + event.shift for point in event.trail.points]
        score = event.peak_score if ended else detection.score
        threshold = threshold_of(event.asked, finder.profile)
        threshold = threshold if score > threshold else least_score(event.asked, finder.profile)
        if self._numbered:
            self._seq += 1
        return EventMessage(
            **self._header(frame, wall),
            event=event.id,
            type=change.type,
            level="confirmed" if event.is_confirmed else "possible",
            confirms=change.confirms or None,
            seq=self._seq,
            score=round(score, 6),
            threshold=round(threshold, 6),
            margin=round((threshold_of(event.strictness, finder.profile) - resting) / (threshold - resting), 3),
            box=event.box,
            chips=_chips(event.chip_scores, event.box, chip),
            frame_size=(finder.grid.width, finder.grid.height),
            position=finder.locator.position(event.box),
            zones=tuple(event.zones if ended else finder.zones.names_at(trail[-1])),
            path=tuple(Box.around(point, 0j).within(finder.grid.width, finder.grid.height)[:2] for point in trail),
            duration_s=round(event.seen_at - event.first_seen_at, 3),
            reason=change.reason,
        )

    def _header(self, frame: int, wall: WallTime) -> dict[str, Any]:
        return {"device": self._device, "time": wall.time, "time_trusted": wall.trusted, "frame": frame}


def _chips(scores: NDArray[np.float64], box: Box, chip: tuple[int, int]) -> tuple[ChipScore, ...]:
    left, top = box.x // chip[0], box.y // chip[1]
    touched = scores[top : (box.y + box.height - 1) // chip[1] + 1, left : (box.x + box.width - 1) // chip[0] + 1]
    highest = (divmod(int(index), touched.shape[1]) for index in np.argsort(-touched, None, "stable")[:_MAX_CHIPS])
    return tuple(ChipScore(col=left + col, row=top + row, score=round(touched[row, col], 6)) for row, col in highest)
