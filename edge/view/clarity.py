"""Blur and fog. A lens out of focus loses fine detail and keeps the broad shapes. Haze takes from both alike."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.view.known import KnownView, Squares
from farwatch.edge.view.state import CLEAR, DEFOCUSED, FOG, ViewState
from farwatch.edge.view.summary import LAYOUT_PARTS, LEAST_STRUCTURE, FrameSummary, Plane, likeness, quantile

_LEAST_DETAIL = 0.5  # grey levels; a clear sky has less, and so nothing to lose
_LEAST_PATCHES, _LEAST_SPREAD = 3, 4  # of 8 across and 6 down
_STILL = 0.6  # a patch's usual correlation with the one before
_LIKE_BRIGHTNESS, _LIKE_LAYOUT = 1.25, 0.6
_MOST_LIGHTS = 16
_COMPARED_EVERY_S = 30.0


class _Limits(NamedTuple):
    """How little may be left of what a known view had."""

    detail: float
    """In focus, against what is left of the broad shapes."""
    blurred_share: float
    """Of the patches that stand still. A caption or two may stay sharp."""
    contrast: float
    """Without fog, against what is left of the light."""


_OF_THE_LAST_HOUR = _Limits(detail=0.55, blurred_share=0.7, contrast=0.45)
# Noise reduction, an overcast sky and snow all take something from the best, so it takes more to fall short of that.
_OF_THE_BEST = _Limits(detail=0.35, blurred_share=0.85, contrast=0.3)
_OF_THE_BEST_TO_RECOVER = _Limits(detail=0.42, blurred_share=0.85, contrast=0.36)


class ClarityCheck:
    """Dew, frost and grime come too slowly to stand out from the last hour, so the best in each light is kept too."""

    def __init__(self, remembered: Iterable[KnownView] = ()) -> None:
        self._best = list(remembered)
        """The light that was seen most recently is last."""
        self._fallen_from: KnownView | None = None
        self._compared_at = self._noted_at = -np.inf

    def judge(self, summary: FrameSummary, known: KnownView, now: float) -> ViewState:
        if self._fallen_from is None and now - self._compared_at >= _COMPARED_EVERY_S:
            self._compared_at = now
            self._fallen_from = next((best for best in self._best if _falls_short(summary, best)), None)
        if self._fallen_from:  # it is kept through changes of light, or the next light would learn the blur
            verdict = _judged(summary, self._fallen_from, _OF_THE_BEST_TO_RECOVER)
            if verdict != CLEAR:
                return verdict
            self._fallen_from = None
        return _judged(summary, known, _OF_THE_LAST_HOUR)

    def note(self, known: KnownView, now: float) -> None:
        """Keep a view if it is the clearest so far in its light."""
        if now - self._noted_at < _COMPARED_EVERY_S:
            return
        self._noted_at = now
        earlier = next((best for best in reversed(self._best) if _is_like_light(best, known)), None)
        is_clearer = earlier is None or quantile(known.details, 0.5) > quantile(earlier.details, 0.5)
        best = earlier if earlier and not is_clearer else replace(known)
        self._best = [*(other for other in self._best if other is not earlier), best][-_MOST_LIGHTS:]


def _is_like_light(one: KnownView, other: KnownView) -> bool:
    darker, brighter = sorted((one.brightness, other.brightness))
    return brighter <= _LIKE_BRIGHTNESS * darker and likeness(one.layout, other.layout) > _LIKE_LAYOUT


def _falls_short(summary: FrameSummary, best: KnownView) -> bool:
    """With as much light as it had then, falling on the same things, a view should be about as clear."""
    return (
        best.brightness <= _LIKE_BRIGHTNESS * summary.brightness
        and _judged(summary, best, _OF_THE_BEST) != CLEAR
        and likeness(summary.layout, best.layout) > _LIKE_LAYOUT
    )


def _mean(plane: Plane) -> float:
    return cv2.mean(plane)[0]  # several times as quick as NumPy's


def _are_spread(patches: Squares) -> bool:
    """Detail in one place may be an animal's, and go with it."""
    rows, columns = np.nonzero(patches)
    return len(rows) >= _LEAST_PATCHES and bool(max(rows[-1] - rows[0], np.ptp(columns)) >= _LEAST_SPREAD)


def _judged(summary: FrameSummary, known: KnownView, least: _Limits) -> ViewState:
    detailed = known.details >= max(_LEAST_DETAIL, quantile(known.details, 0.95) / 4)
    if not _are_spread(detailed):
        return CLEAR
    kept = summary.details / np.maximum(known.details, _LEAST_DETAIL)
    # A lake that falls calm loses its detail too, so go by what stands still.
    still = detailed & (known.stillness > _STILL)
    details_kept = quantile(kept[still], least.blurred_share) if _are_spread(still) else kept[detailed].max()
    contrasts = ((_mean(np.abs(summary.layout[rows])), _mean(known.contrast[rows])) for rows in LAYOUT_PARTS)
    structure_kept = min((now / usual for now, usual in contrasts if usual >= LEAST_STRUCTURE / 2), default=1)
    if details_kept < least.detail * min(structure_kept, 0.9):
        return DEFOCUSED
    light_kept = min(summary.brightness / max(known.brightness, 1), 1)
    contrast_kept = max(quantile(kept[detailed], 0.5), 0.7 * structure_kept)
    return FOG if contrast_kept < least.contrast * light_kept else CLEAR
