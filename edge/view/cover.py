"""Which part of the view something at the lens hides."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.view.known import LEAST_SQUARES, KnownView, Match, Squares
from farwatch.edge.view.summary import FrameSummary, Plane, agreement, quantile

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
    seen, light = match.squares, np.log((match.light + _BLACK) / (known.light + _BLACK))
    gain, fade, relit = _lighting(light, match, known)
    # Haze and a burnt-out sky each leave some squares as bright as they were.
    jump = np.maximum(light - max(gain, 0), min(gain, 0) - light)
    expected = min(fade, 1) * known.texture
    flat = match.texture < np.maximum(_FLAT, 0.3 * expected)
    gone = match.agreement < 0.5 * np.maximum(known.solidity, 0.7)

    wiped = gone & flat & (expected > 2 * _FLAT)
    replaced = gone & known.solid & (expected > _FLAT) & ~flat
    if np.count_nonzero(jump > 0.5) >= _LEAST_PATCH:  # unlike waves in a shadow, a patterned cover holds still
        plain = flat | (jump > 0.5) & (agreement(match.marks, last.marks) > 0.8)
    else:
        plain = flat
    blotted = gone & plain & (jump > 0.25) & (not recalled or abs(gain) < 0.1)  # another day has another sky
    blank_share = (wiped | blotted & flat).mean()
    if np.count_nonzero(seen) < LEAST_SQUARES and replaced.mean() > min(max(blank_share, 0.15), 0.3):
        return Cover(np.zeros_like(seen), relit)  # it shows another scene
    if relit:  # then what has gone dark may just be out of the light
        sure = likely = wiped & known.solid & (match.light > _DARK)
    else:
        sure = wiped | blotted | replaced & ((jump > 0.2) | (match.texture > 2 * known.texture))
        likely = sure | replaced | ~seen & (jump > 0.1)
    return Cover(_patches(likely, sure), relit)


def _lighting(light: Plane, match: Match, known: KnownView) -> tuple[float, float, bool]:
    """Of what is still in sight: the log of its gain, the gain of its texture, and whether the gain is uneven."""
    seen = match.squares
    if np.count_nonzero(seen) >= LEAST_SQUARES / 2:
        gain, fade = quantile(light[seen], 0.5), quantile(match.texture[seen] / (known.texture[seen] + 1e-3), 0.5)
        return gain, fade, quantile(np.abs(light[seen] - gain), 0.6) > 0.15
    gain = quantile(light, 0.5)
    if quantile(np.abs(light - gain), 0.9) < 0.1:  # a faint view, whose exposure has changed
        return gain, math.exp(gain), False
    return 0.0, 1.0, bool(not known.has_ground and np.count_nonzero(np.abs(light) < 0.05) < LEAST_SQUARES)


def _patches(likely: Squares, sure: Squares) -> Squares:
    """The large connected patches of `likely` that are at least a quarter `sure`."""
    if np.count_nonzero(sure) < _LEAST_PATCH / 4:
        return np.zeros_like(sure)
    count, labels = cv2.connectedComponents(likely.astype(np.uint8), connectivity=4)
    sizes, sures = (np.bincount(labels[mask], minlength=count) for mask in (likely, sure))
    return np.asarray(((sizes >= _LEAST_PATCH) & (4 * sures >= sizes))[labels.astype(np.intp)])
