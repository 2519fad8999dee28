"""What a camera can see, and the tests for glare, darkness and a frozen stream.

docs/how-it-works/blindness.md has the test for each state.
"""

from typing import Literal, NamedTuple

import numpy as np

from farwatch.edge.frame import Frame
from farwatch.edge.view.known import KnownView
from farwatch.edge.view.summary import (
    LAYOUT_PARTS,
    LEAST_STRUCTURE,
    NIGHT_BRIGHTNESS,
    FrameSummary,
    Plane,
    deviation,
    likeness,
    quantile,
)

_ALL_BURNT, _MOSTLY_BURNT, _MORE_BURNT_THAN_USUAL = 0.95, 0.5, 0.35  # shares of the view
_PARTLY_HIDDEN, _MOSTLY_HIDDEN = 0.33, 0.64  # a half and three quarters, less the squares along the cover's edge
_STILL_PARTLY_HIDDEN, _STILL_MOSTLY_HIDDEN = 0.23, 0.58  # it takes a clear change to end a cover
_VANISHED_CONTRAST, _VANISHED_LIKENESS = 0.3, 0.35
_ONE_THING_SHARE = 0.15
_DUSK_BRIGHTNESS, _DUSK_SHARE_OF_USUAL = 50, 1 / 3
_VIVID, _COLOUR_SAMPLES = 64, 16  # grey levels between a pixel's channels, and pixels a side

_LIVELY_SHARE, _LIVELY_S, _FROZEN_LIVELY_S = 1 / 3, 3.0, 5.0
_FROZEN_STILL_S, _FROZEN_STILL_FRAMES = 30.0, 300  # longer than encoders wait between keyframes


class ViewState(NamedTuple):
    state: Literal["learning", "watching", "degraded", "blind"]
    reason: str | None = None

    @property
    def is_obstructed(self) -> bool:
        return self.state == "blind" or self == PARTLY_COVERED


CLEAR = ViewState("watching")
LEARNING, TURNED = ViewState("learning"), ViewState("learning", "turned")
COVERED, DEFOCUSED = ViewState("blind", "covered"), ViewState("blind", "defocused")
DAZZLED, FROZEN = ViewState("blind", "dazzled"), ViewState("blind", "frozen")
NIGHT, FOG = ViewState("degraded", "night"), ViewState("degraded", "fog")
STORM, PARTLY_COVERED = ViewState("degraded", "storm"), ViewState("degraded", "partly_covered")
SHAKING, MOVING = ViewState("degraded", "shaking"), ViewState("degraded", "moving")
"""These two are blind instead, once hardly a frame is of use."""


def judge_light(
    frame: Frame, summary: FrameSummary, known: KnownView, hidden_share: float, reported: ViewState
) -> ViewState | None:
    """Glare, a cover or darkness, if there is any."""
    if summary.burnt_share > min(_ALL_BURNT, max(_MOSTLY_BURNT, known.burnt_share + _MORE_BURNT_THAN_USUAL)):
        return DAZZLED
    if any(_has_vanished(summary.layout[rows], known.layout[rows]) for rows in LAYOUT_PARTS):
        return COVERED
    if hidden_share > (_STILL_MOSTLY_HIDDEN if reported == COVERED else _MOSTLY_HIDDEN):
        return COVERED
    if hidden_share > (_STILL_PARTLY_HIDDEN if reported.is_obstructed else _PARTLY_HIDDEN):
        return PARTLY_COVERED
    dark = max(NIGHT_BRIGHTNESS, min(_DUSK_BRIGHTNESS, _DUSK_SHARE_OF_USUAL * known.brightness))
    return NIGHT if summary.brightness < dark and not _is_vivid(frame) else None


def _is_vivid(frame: Frame) -> bool:
    """The deep blue of a thermal palette has little luma, but no night is so rich in colour."""
    if not frame.has_colour:
        return False
    sample = frame.bgr(
        slice(None, None, frame.height // _COLOUR_SAMPLES), slice(None, None, frame.width // _COLOUR_SAMPLES)
    )
    return bool(np.ptp(sample, axis=2).mean() > _VIVID)


def _has_vanished(layout: Plane, known: Plane) -> bool:
    """Darkness and fog dim the layout as well, but what is left still matches it."""
    usual = deviation(known)
    if usual < LEAST_STRUCTURE or deviation(layout) >= _VANISHED_CONTRAST * usual:
        return False
    was_one_thing = quantile(np.abs(known), 1 - _ONE_THING_SHARE) < usual / 4  # which may just have left
    return not was_one_thing and likeness(layout, known) < _VANISHED_LIKENESS


class FreezeCheck:
    """Tells a stream that has frozen from an encoder that repeats a still scene until its next keyframe."""

    def __init__(self, now: float) -> None:
        self._changed_at = self._lively_since = now
        self._changed_frame, self._was_lively = 0, False

    def is_frozen(self, summary: FrameSummary, last: FrameSummary, now: float, frame_number: int) -> bool:
        if not np.array_equal(summary.sample, last.sample):
            # Only a stream that never repeats itself anywhere, as with sensor noise, is known to be wrong at once.
            self._was_lively = self._changed_at - self._lively_since >= _LIVELY_S
            self._changed_at, self._changed_frame = now, frame_number
            if summary.flickering_share(last) > _LIVELY_SHARE:
                return False
        self._lively_since = now
        if self._was_lively:
            return now - self._changed_at >= _FROZEN_LIVELY_S
        return now - self._changed_at >= _FROZEN_STILL_S and frame_number - self._changed_frame >= _FROZEN_STILL_FRAMES
