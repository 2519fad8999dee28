"""What is owed to a destination: an alert, or a bulletin."""

from typing import Literal

from pydantic import BaseModel

from farwatch.tools.hub.alert import INTRUDERS, Alert

__all__ = ["RELAY", "Alert", "Bulletin", "News", "Queue", "queue_of"]

RELAY = ""
"""Stands for the device in news about the relay itself. No camera can have this id."""

Queue = Literal["faults", "people", "rest"]
"""Each is paced and digested apart, so that neither a fault nor a person is buried among the rest."""


class Bulletin(BaseModel, frozen=True):
    """News about a camera or the relay, and not about a target."""

    device: str
    time: float
    title: str
    text: str
    is_routine: bool = False


News = Alert | Bulletin


def queue_of(news: News) -> Queue:
    if isinstance(news, Alert):
        return "people" if news.label in INTRUDERS else "rest"
    return "rest" if news.is_routine else "faults"
