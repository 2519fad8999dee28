"""Messages as the pipeline makes them."""

from datetime import datetime, timezone

from farwatch.edge.protocol.events import EventMessage


def event(kind="start", **fields):
    when = {"time": datetime.now(timezone.utc), "time_trusted": True, "frame": 1}
    what = {"score": 2.0, "threshold": 1.0, "box": (1, 2, 3, 4), "chips": ()}
    return EventMessage(**{"device": "cam", "event": "e1", "type": kind, "seq": 0} | when | what | fields)
