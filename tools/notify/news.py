"""One thing that a person is to be told."""

from pydantic import BaseModel

from farwatch.edge.protocol.events import Position

RELAY = ""
"""Stands for the device in news about the relay itself. No camera can have this id."""


class Alert(BaseModel, frozen=True):
    device: str
    time: float
    """In Unix time: when it happened or, if the camera's clock was not set, when the relay heard of it."""
    time_trusted: bool = True
    event: str
    zones: tuple[str, ...] = ()
    position: Position | None = None
    test: bool = False


class Bulletin(BaseModel, frozen=True):
    """News about a camera or the relay, and not about a target."""

    device: str
    time: float
    title: str
    text: str


News = Alert | Bulletin
