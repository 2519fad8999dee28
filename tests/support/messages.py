"""Messages as the pipeline makes them."""

from datetime import datetime, timezone

from farwatch.edge.protocol.events import EventMessage
from farwatch.tools.hub.alert import Alert


def event(kind="start", **fields):
    when = {"time": datetime.now(timezone.utc), "time_trusted": True, "frame": 1}
    what = {"score": 2.0, "threshold": 1.0, "box": (1, 2, 3, 4), "chips": ()}
    return EventMessage(**{"device": "cam", "event": "e1", "type": kind, "seq": 0} | when | what | fields)


def alert(event="e1", time=0, **fields):
    """The start of an incident, as the hub makes it."""
    usual = {"incident": "i1", "type": "start", "news": ["new"], "device": "mast", "events": [event], "started": time}
    return Alert(event=event, time=time, **usual | fields)
