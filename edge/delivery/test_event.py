"""A marked event, to try the path from the outbox to a phone."""

import cv2
import numpy as np

from farwatch.edge.evidence.labels import Label
from farwatch.edge.protocol.events import EventMessage, MarkedEvent, Picture
from farwatch.edge.protocol.payload import new_id
from farwatch.edge.system.clock import WallTime

_CARD_SIZE = 640, 360


def make_test_event(device: str, when: WallTime, zones: frozenset[str]) -> tuple[list[EventMessage], list[Picture]]:
    """A start, its end and its picture, which shows none of the privacy zones."""
    fields = {"device": device, "time": when.time, "time_trusted": when.trusted, "event": (event := new_id())}
    fields |= {"test": True, "seq": 0, "frame": 0, "score": 0, "threshold": 0, "box": (0, 0, 0, 0), "chips": ()}
    label = Label(frame_size=_CARD_SIZE, rotation=0, close_up=None, masked=zones)
    picture = Picture(event, 0, label.on_jpeg(make_test_card()))
    return [MarkedEvent.model_validate(fields | {"type": kind}) for kind in ("start", "end")], [picture]


def make_test_card() -> bytes:
    card = np.full(_CARD_SIZE[::-1], 40, np.uint8)
    cv2.putText(card, "farwatch test", (100, 200), cv2.FONT_HERSHEY_SIMPLEX, 2, (255,), 3, cv2.LINE_AA)
    return cv2.imencode(".jpg", card)[1].tobytes()
