"""Which part of the view something at the lens hides."""

from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.view.known import LEAST_SQUARES, KnownView, Match, Squares
from farwatch.edge.view.summary import FrameSummary, agreement, quantile

_FLAT = 0.35  # grey levels of texture, which noise stays under
_BLACK = 10  # is added to grey levels, so that noise in the dark is not a large ratio
_DARK = 35
_LEAST_PATCH = 12  # squares


class Cover(NamedTuple):
    hidden: Squares
    relit: bool
    """Whether what is still in sight is lit differently, as by a lamp or by infrared."""

    @property
    def share(self) -> float:
        return np.count_nonzero(self.hidden) / self.hidden.size


def find_cover(match: Match, known: KnownView, last: FrameSummary, *, recalled: bool) -> Cover:
    """A hidden square no longer shows what it did, and has changed in a way that the rest of the view has not."""
    seen = match.squares
    light = np.log((match.light + _BLACK) / (known.light + _BLACK))
    gain, fade, relit = 0.0, 1.0, False
    if np.count_nonzero(seen) >= LEAST_SQUARES / 2:
        gain, fade = quantile(light[seen], 0.5), quantile(match.texture[seen] / (known.texture[seen] + 1e-3), 0.5)
        relit = quantile(np.abs(light[seen] - gain), 0.6) > 0.15
    elif not known.has_ground:  # as of the sky, which changes all over
        relit = bool(np.count_nonzero(np.abs(light) < 0.05) < LEAST_SQUARES)
    # Haze and a burnt-out sky each leave some squares as bright as they were.
    jump = np.maximum(light - max(gain, 0), min(gain, 0) - light)
    expected = min(fade, 1) * known.texture
    flat = match.texture < np.maximum(_FLAT, 0.3 * expected)
    gone = match.agreement < 0.5 * np.maximum(known.solidity, 0.7)

    wiped = gone & flat & (expected > 2 * _FLAT)
    replaced = gone & known.solid & (expected > _FLAT) & ~flat
    if np.count_nonzero(seen) < LEAST_SQUARES and replaced.mean() > min(max(wiped.mean(), 0.15), 0.3):
        return Cover(np.zeros_like(seen), relit)  # it shows another scene
    if relit:  # then what has gone dark may just be out of the light
        sure = likely = wiped & known.solid & (match.light > _DARK)
    else:
        rougher = match.texture > 2 * known.texture
        plain = flat
        if np.count_nonzero(jump > 0.5) >= _LEAST_PATCH:  # unlike waves in a shadow, a patterned cover holds still
            plain = flat | (jump > 0.5) & (agreement(match.marks, last.marks) > 0.8)
        blotted = gone & plain & (jump > 0.25) & (not recalled or abs(gain) < 0.1)  # another day has another sky
        sure = wiped | blotted | replaced & ((jump > 0.2) | rougher)
        likely = sure | replaced | ~seen & (jump > 0.1)
    return Cover(_patches(likely, sure), relit)


def _patches(likely: Squares, sure: Squares) -> Squares:
    """The large connected patches of `likely` that are at least a quarter `sure`."""
    if np.count_nonzero(sure) < _LEAST_PATCH / 4:
        return np.zeros_like(sure)
    count, labels = cv2.connectedComponents(likely.astype(np.uint8), connectivity=4)
    sizes, sures = (np.bincount(labels[mask], minlength=count) for mask in (likely, sure))
    return np.asarray(((sizes >= _LEAST_PATCH) & (4 * sures >= sizes))[labels.astype(np.intp)])
