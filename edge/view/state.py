"""What a camera can see. docs/how-it-works/blindness.md has the test for each."""

from typing import Literal, NamedTuple


class ViewState(NamedTuple):
    state: Literal["learning", "watching", "degraded", "blind"]
    reason: str | None = None

    @property
    def is_obstructed(self) -> bool:
        return self.state == "blind" or self == PARTLY_COVERED


CLEAR, LEARNING, TURNED = ViewState("watching"), ViewState("learning"), ViewState("learning", "turned")
COVERED, DEFOCUSED, DAZZLED, FROZEN = (ViewState("blind", why) for why in ("covered", "defocused", "dazzled", "frozen"))
NIGHT, FOG, STORM, PARTLY_COVERED = (ViewState("degraded", why) for why in ("night", "fog", "storm", "partly_covered"))
SHAKING, MOVING = ViewState("degraded", "shaking"), ViewState("degraded", "moving")
"""These two are blind instead, once hardly a frame is of use."""
