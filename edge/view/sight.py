"""Whether the camera can see, judged against what it has seen before. docs/how-it-works/blindness.md has the tests."""

import math
from typing import Literal, NamedTuple

import numpy as np

from farwatch.edge.frame import Frame
from farwatch.edge.view.summary import FrameSummary, Plane, landmarks, likeness, shift


class Sight(NamedTuple):
    """What the camera can see."""

    state: Literal["learning", "watching", "degraded", "blind"]
    reason: str | None = None
    """Blind: covered, defocused, dazzled or frozen. Degraded: night, fog or storm. Learning: turned, or none."""


CLEAR, TURNED = Sight("watching"), Sight("learning", "turned")
COVERED, DEFOCUSED, DAZZLED, FROZEN = (Sight("blind", why) for why in ("covered", "defocused", "dazzled", "frozen"))
NIGHT, FOG = Sight("degraded", "night"), Sight("degraded", "fog")

_CHECK_S = 0.5
_HOLD_S = 3.0  # a bird on the housing, or a lorry's lights, pass sooner
_RECENT_S, _USUAL_S, _FOGGY_USUAL_S = 30.0, 3600.0, 86400.0
_LEAST_STRUCTURE, _LEAST_DETAIL = 1.0, 0.5  # grey levels; a clear sky has less of both, and so nothing to lose
_JOLT_S = 10.0
_FIRST_CHECKS = 8  # are averaged, since the very first frame may have a lorry in it
_ROWS = slice(None), slice(9, 39)  # the layout, and its middle: a burned-in clock outlasts whatever befalls the lens
_LIVELY_S, _FROZEN_LIVELY_S = 3.0, 5.0
_FROZEN_STILL_S, _FROZEN_STILL_FRAMES = 30.0, 300  # longer than encoders wait between keyframes


class _Repeats:
    """Tells a stream that has frozen from an encoder that repeats a still scene until its next keyframe."""

    def __init__(self, now: float) -> None:
        self._changed_at = self._lively_since = now
        self._changed_frame, self._was_lively = 0, False

    def is_frozen(self, changed_share: float, now: float, frame_number: int) -> bool:
        if changed_share:
            # Only a stream that never repeats itself anywhere, as with sensor noise, is known to be wrong at once.
            lively = changed_share > 1 / 3
            self._was_lively = self._changed_at - self._lively_since >= _LIVELY_S
            self._changed_at, self._changed_frame = now, frame_number
            if lively:
                return False
        self._lively_since = now
        if self._was_lively:
            return now - self._changed_at >= _FROZEN_LIVELY_S
        return now - self._changed_at >= _FROZEN_STILL_S and frame_number - self._changed_frame >= _FROZEN_STILL_FRAMES


class _Bearing:
    """Tells a camera that was turned from drifting cloud, which neither starts with a jolt nor stops."""

    def __init__(self, layout: Plane) -> None:
        self._last, self._jolted_at = landmarks(layout), -math.inf
        self._familiarity, self._checks = 0.0, 0

    def has_changed(self, layout: Plane, known_layout: Plane, now: float) -> bool:
        marks, known = landmarks(layout), landmarks(known_layout)
        if self._differ(marks, self._last, 0.01):
            self._jolted_at = now
        self._last = marks
        # Open water never looks like itself, so nothing can be told from it.
        if self._familiarity > 0.45 and now - self._jolted_at < _JOLT_S and self._differ(marks, known, 0.02):
            return True
        self._checks += 1
        self._familiarity += (likeness(marks, known) - self._familiarity) / min(self._checks, 60)
        return False

    def is_at_rest(self, now: float) -> bool:
        return now > self._jolted_at

    def _differ(self, marks: Plane, other: Plane, most_shift: float) -> bool:
        return likeness(marks, other) < 0.45 * self._familiarity or shift(marks, other) > most_shift


def _has_vanished(layout: Plane, known: Plane) -> bool:
    """Darkness and fog dim the layout as well, but what is left still matches it."""
    return bool(known.std() >= _LEAST_STRUCTURE and layout.std() < 0.3 * known.std()) and likeness(layout, known) < 0.35


class SightCheck:
    """`sight` is TURNED from the check that finds a new view until the next check."""

    def __init__(self, frame: Frame, now: float) -> None:
        self.sight = self._suspected = CLEAR
        self._suspected_at = self._checked_at = now
        self._frames, self._repeats = 0, _Repeats(now)
        self._last = FrameSummary.at(frame)
        self._adopt(self._last)

    def update(self, frame: Frame, now: float) -> Sight:
        self._frames += 1
        if now - self._checked_at < _CHECK_S:
            return self.sight
        summary = FrameSummary.at(frame)
        # However long the gap, one frame must not replace what is known of the view.
        elapsed, self._checked_at = min(now - self._checked_at, _RECENT_S / 5), now
        frozen = self._repeats.is_frozen(summary.changed_share(self._last), now, self._frames)
        verdict = self._judge(summary, now)
        if frozen and verdict.state != "blind" and summary.layout.std() >= _LEAST_STRUCTURE:
            verdict = FROZEN
        self._settle(verdict, now)
        if self.sight == TURNED:
            self._adopt(summary)
        elif verdict in (CLEAR, NIGHT, FOG):
            self._learn(summary, verdict, elapsed)
        self._last = summary
        return self.sight

    def _settle(self, verdict: Sight, now: float) -> None:
        if self.sight == TURNED:
            self.sight = self._suspected = CLEAR
        # A blind camera whose reason wavers is blind all the same.
        if verdict != self._suspected and not verdict.state == self._suspected.state == "blind":
            self._suspected_at = now
        self._suspected = verdict
        if verdict == FROZEN or now - self._suspected_at >= _HOLD_S:
            self.sight = verdict

    def _judge(self, summary: FrameSummary, now: float) -> Sight:
        if summary.burnt_share > 0.95 or summary.burnt_share > max(0.5, self._burnt_share + 0.35):
            return DAZZLED
        if any(_has_vanished(summary.layout[rows], self._layout[rows]) for rows in _ROWS):
            return COVERED
        if summary.brightness < 25 or summary.brightness < min(50, self._brightness / 3):
            return NIGHT
        changed = self._bearing.has_changed(summary.layout, self._layout, now)
        if changed and summary.details.mean() > 0.4 * self._details.mean():
            return TURNED if self._bearing.is_at_rest(now) else CLEAR
        return self._judge_clarity(summary)

    def _judge_clarity(self, summary: FrameSummary) -> Sight:
        """A lens out of focus loses fine detail and keeps the broad shapes. Haze takes from both alike."""
        detailed = self._details >= max(_LEAST_DETAIL, float(np.quantile(self._details, 0.95)) / 4)
        if np.count_nonzero(detailed) < 3:
            return CLEAR
        kept = summary.details / np.maximum(self._details, _LEAST_DETAIL)
        # A lake that falls calm loses its detail too, so go by what stands still. A caption or two may stay sharp.
        solid = detailed & (self._stillness > 0.6)
        details_kept = np.quantile(kept[solid], 0.7) if np.count_nonzero(solid) >= 3 else kept[detailed].max()
        contrasts = ((np.abs(summary.layout[rows]).mean(), self._contrast[rows].mean()) for rows in _ROWS)
        structure_kept = min((now / usual for now, usual in contrasts if usual >= _LEAST_STRUCTURE / 2), default=1)
        if details_kept < 0.55 * min(structure_kept, 0.9):
            return DEFOCUSED
        light_kept = min(summary.brightness / max(self._brightness, 1), 1)
        return FOG if max(np.median(kept[detailed]), 0.7 * structure_kept) < 0.45 * light_kept else CLEAR

    def _adopt(self, summary: FrameSummary) -> None:
        self._layout, self._contrast, self._details = summary.layout, np.abs(summary.layout), summary.details
        self._brightness, self._burnt_share, self._checks = summary.brightness, summary.burnt_share, 1
        self._bearing, self._stillness = _Bearing(summary.layout), np.zeros_like(summary.details)

    def _learn(self, summary: FrameSummary, verdict: Sight, elapsed: float) -> None:
        """The layout follows the shadows. The rest follows so slowly that fog or drifting focus is not learned."""
        self._checks += 1
        least_rate = 1 / self._checks if self._checks <= _FIRST_CHECKS and verdict == CLEAR else 0
        self._layout = self._layout + np.float32(max(least_rate, elapsed / _RECENT_S)) * (summary.layout - self._layout)
        if verdict == NIGHT:
            return
        rate = max(least_rate, elapsed / (_USUAL_S if verdict == CLEAR else _FOGGY_USUAL_S))
        self._contrast = self._contrast + np.float32(rate) * (np.abs(summary.layout) - self._contrast)
        self._details = self._details + np.float32(rate) * (summary.details - self._details)
        self._stillness += np.float32(rate) * (summary.stillness(self._last) - self._stillness)
        self._brightness += rate * (summary.brightness - self._brightness)
        self._burnt_share += rate * (summary.burnt_share - self._burnt_share)
