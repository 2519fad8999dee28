"""Whether the camera can see, judged against what it has seen before. docs/blindness.md explains each test."""

import math

import numpy as np

from farwatch.edge.events.glance import Glance, likeness, shift
from farwatch.edge.events.messages import Sight
from farwatch.edge.frame import Frame

CLEAR, TURNED = Sight("watching"), Sight("learning", "turned")
COVERED, DEFOCUSED, DAZZLED, FROZEN = (Sight("blind", why) for why in ("covered", "defocused", "dazzled", "frozen"))
NIGHT, FOG = Sight("degraded", "night"), Sight("degraded", "fog")

_CHECK_S = 0.5
_HOLD_S = 3.0  # a bird on the housing, or a lorry's lights, pass sooner
_RECENT_S, _USUAL_S, _FOGGY_USUAL_S = 30.0, 3600.0, 86400.0
_LEAST_STRUCTURE, _LEAST_DETAIL = 1.0, 0.5  # grey levels; a clear sky has less of both, and so nothing to lose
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


class SightCheck:
    """`sight` is TURNED from the check that finds a new view until the next check."""

    def __init__(self, frame: Frame, now: float) -> None:
        self.sight = self._suspected = CLEAR
        self._suspected_at = self._checked_at = now
        self._frames, self._repeats = 0, _Repeats(now)
        self._last = Glance.at(frame)
        self._adopt(self._last)

    def update(self, frame: Frame, now: float) -> Sight:
        self._frames += 1
        if now - self._checked_at < _CHECK_S:
            return self.sight
        glance = Glance.at(frame)
        # However long the gap, one frame must not replace what is known of the view.
        elapsed, self._checked_at = min(now - self._checked_at, _RECENT_S / 5), now
        frozen = self._repeats.is_frozen(glance.changed_share(self._last), now, self._frames)
        verdict = self._judge(glance)
        if frozen and verdict.state != "blind" and glance.structure >= _LEAST_STRUCTURE:
            verdict = FROZEN
        self._settle(verdict, now)
        if self.sight == TURNED:
            self._adopt(glance)
        elif verdict in (CLEAR, NIGHT, FOG):
            self._learn(glance, verdict, elapsed)
        self._last = glance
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

    def _judge(self, glance: Glance) -> Sight:
        if glance.burnt_share > 0.95 or (glance.burnt_share > 0.5 and glance.burnt_share > self._burnt_share + 0.35):
            return DAZZLED
        structure = float(self._layout.std())
        had_structure = structure >= _LEAST_STRUCTURE
        alike = likeness(glance.layout, self._layout)
        if had_structure and alike < 0.5 and glance.structure < max(0.3 * structure, _LEAST_STRUCTURE / 2):
            return COVERED
        if glance.brightness < 25 or glance.brightness < min(50, self._brightness / 3):
            return NIGHT

        # A lens out of focus loses fine detail everywhere and keeps the broad shapes. Haze takes from both alike.
        detailed = self._details >= _LEAST_DETAIL
        if np.count_nonzero(detailed) >= 4:
            details_kept = glance.details[detailed] / self._details[detailed]
            structure_kept = glance.structure / max(self._structure, _LEAST_STRUCTURE)
            light_kept = min(glance.brightness / max(self._brightness, 1), 1)
            if np.quantile(details_kept, 0.75) < 0.5 * min(structure_kept, 0.8):
                return DEFOCUSED if alike >= 0.5 else COVERED
            if alike >= 0.5 and max(float(np.median(details_kept)), 0.7 * structure_kept) < 0.45 * light_kept:
                return FOG

        if had_structure and (alike < 0.4 or shift(glance.layout, self._layout) > 0.02):
            # Drifting cloud also slides away from what was known, but it does not then stop.
            at_rest = likeness(glance.layout, self._last.layout) > 0.8
            if at_rest and shift(glance.layout, self._last.layout) < 0.002:
                return TURNED
        return CLEAR

    def _adopt(self, glance: Glance) -> None:
        self._layout, self._details = glance.layout, glance.details
        self._brightness, self._structure, self._burnt_share = glance.brightness, glance.structure, glance.burnt_share

    def _learn(self, glance: Glance, verdict: Sight, elapsed: float) -> None:
        """The layout follows the shadows. The rest follows so slowly that fog or drifting focus is not learned."""
        rate = -math.expm1(-elapsed / _RECENT_S)
        self._layout = self._layout + np.float32(rate) * (glance.layout - self._layout)
        if verdict == NIGHT:
            return
        rate = elapsed / (_USUAL_S if verdict == CLEAR else _FOGGY_USUAL_S)
        self._details = self._details + np.float32(rate) * (glance.details - self._details)
        self._brightness += rate * (glance.brightness - self._brightness)
        self._structure += rate * (glance.structure - self._structure)
        self._burnt_share += rate * (glance.burnt_share - self._burnt_share)
