"""What one frame says of the lens and the light, against the known view."""

import numpy as np

from farwatch.edge.view.known import KnownView
from farwatch.edge.view.state import CLEAR, COVERED, DAZZLED, DEFOCUSED, FOG, NIGHT, PARTLY_COVERED, ViewState
from farwatch.edge.view.summary import NIGHT_BRIGHTNESS, FrameSummary, Plane, likeness, quantile

LEAST_STRUCTURE, _LEAST_DETAIL = 1.0, 0.5  # grey levels; a clear sky has less of both, and so nothing to lose
_PARTLY_HIDDEN, _MOSTLY_HIDDEN = 0.33, 0.64  # a half and three quarters, less the squares along the cover's edge
_ROWS = slice(None), slice(9, 39)  # the layout, and its middle: a burned-in clock outlasts whatever befalls the lens


def judge_light(summary: FrameSummary, known: KnownView, hidden_share: float, reported: ViewState) -> ViewState | None:
    """Glare, a cover or darkness, if there is any. It takes a clear change to end a cover that is `reported`."""
    if summary.burnt_share > 0.95 or summary.burnt_share > max(0.5, known.burnt_share + 0.35):
        return DAZZLED
    if any(_has_vanished(summary.layout[rows], known.layout[rows]) for rows in _ROWS):
        return COVERED
    if hidden_share > _MOSTLY_HIDDEN - 0.06 * (reported == COVERED):
        return COVERED
    if hidden_share > _PARTLY_HIDDEN - 0.1 * reported.is_obstructed:
        return PARTLY_COVERED
    return NIGHT if summary.brightness < max(NIGHT_BRIGHTNESS, min(50, known.brightness / 3)) else None


def judge_clarity(summary: FrameSummary, known: KnownView) -> ViewState:
    """A lens out of focus loses fine detail and keeps the broad shapes. Haze takes from both alike."""
    detailed = known.details >= max(_LEAST_DETAIL, quantile(known.details, 0.95) / 4)
    if np.count_nonzero(detailed) < 3:
        return CLEAR
    kept = summary.details / np.maximum(known.details, _LEAST_DETAIL)
    # A lake that falls calm loses its detail too, so go by what stands still. A caption or two may stay sharp.
    still = detailed & (known.stillness > 0.6)
    details_kept = quantile(kept[still], 0.7) if np.count_nonzero(still) >= 3 else kept[detailed].max()
    contrasts = ((np.abs(summary.layout[rows]).mean(), known.contrast[rows].mean()) for rows in _ROWS)
    structure_kept = min((now / usual for now, usual in contrasts if usual >= LEAST_STRUCTURE / 2), default=1)
    if details_kept < 0.55 * min(structure_kept, 0.9):
        return DEFOCUSED
    light_kept = min(summary.brightness / max(known.brightness, 1), 1)
    return FOG if max(quantile(kept[detailed], 0.5), 0.7 * structure_kept) < 0.45 * light_kept else CLEAR


def _has_vanished(layout: Plane, known: Plane) -> bool:
    """Darkness and fog dim the layout as well, but what is left still matches it."""
    return bool(known.std() >= LEAST_STRUCTURE and layout.std() < 0.3 * known.std()) and likeness(layout, known) < 0.35
