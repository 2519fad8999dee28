"""Which part of the view something at the lens hides."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.view.known import LEAST_SQUARES, SOLID, KnownView, Match, Squares
from farwatch.edge.view.summary import FrameSummary, Plane, agreement, quantile

# Grey levels
_FLAT = 0.35  # of texture, which noise stays under
_BLACK = 10  # is added, so that noise in the dark is not a large ratio
_DARK = 35

# Changes of a square's light, as the logarithm of their ratio
_UNCHANGED, _SLIGHT, _UNEVEN, _PLAIN, _BLOT, _STRONG, _MORE_THAN_CLOUD = 0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 0.9

# Shares of what a square usually has
_FLATTENED_TEXTURE, _GONE_AGREEMENT = 0.3, 0.5

_HELD_STILL = 0.8  # an agreement with the frame before
_OTHER_SCENE_SHARES = 0.15, 0.3  # of the view. So much shows other things, and more than has gone blank.
_KEPT_TEXTURE = 0.7
_LEAST_PATCH = 12  # squares


class Cover(NamedTuple):
    hidden: Squares
    sudden: Squares
    """The squares whose light has just jumped. Cloud comes gradually."""
    relit: bool
    """Whether what is still in sight is lit differently, as by a lamp or by infrared."""

    @property
    def share(self) -> float:
        return np.count_nonzero(self.hidden) / self.hidden.size


def find_cover(match: Match, known: KnownView, last: FrameSummary, before: Cover | None, *, recalled: bool) -> Cover:
    """A hidden square no longer shows what it did, and has changed in a way that the rest of the view has not."""
    seen, light = match.squares, np.log((match.light + _BLACK) / (known.light + _BLACK))
    gain, fade, relit = _lighting(light, match, known)
    sudden = np.abs(np.log((match.light + _BLACK) / (last.light + _BLACK))) > _PLAIN
    gone = match.agreement < _GONE_AGREEMENT * np.maximum(known.solidity, SOLID)
    if np.count_nonzero(gone) < _LEAST_PATCH / 4:
        return Cover(np.zeros_like(seen), sudden, relit)
    # Haze and a burnt-out sky each leave some squares as bright as they were.
    jump = np.maximum(light - max(gain, 0), min(gain, 0) - light)
    expected = min(fade, 1) * known.texture
    flat = match.texture < np.maximum(_FLAT, _FLATTENED_TEXTURE * expected)
    if _has_only_drifted(match, known):
        was_suspect = before.hidden | before.sudden if before else False
        gone &= known.solid | sudden | was_suspect | (jump > _MORE_THAN_CLOUD)

    wiped = gone & flat & (expected > 2 * _FLAT)
    replaced = gone & known.solid & (expected > _FLAT) & ~flat
    plain = flat
    if np.count_nonzero(jump > _STRONG) >= _LEAST_PATCH:  # unlike waves in a shadow, a patterned cover holds still
        plain = flat | ((jump > _STRONG) & (agreement(match.marks, last.marks) > _HELD_STILL))
    is_same_sky = not recalled or abs(gain) < _SLIGHT
    blotted = gone & plain & (jump > _BLOT) & is_same_sky
    blank_share = (wiped | (blotted & flat)).mean()
    if np.count_nonzero(seen) < LEAST_SQUARES and replaced.mean() > np.clip(blank_share, *_OTHER_SCENE_SHARES):
        return Cover(np.zeros_like(seen), sudden, relit)
    if relit:  # then what has gone dark may just be out of the light
        sure = likely = wiped & known.solid & (match.light > _DARK)
    else:
        is_changed = (jump > _PLAIN) | (match.texture > 2 * known.texture)
        sure = wiped | blotted | (replaced & is_changed)
        likely = sure | replaced | (~seen & (jump > _SLIGHT))
    return Cover(_patches(likely, sure), sudden, relit)


def _has_only_drifted(match: Match, known: KnownView) -> bool:
    """Of what is not solid. Cloud takes its texture to other squares, and a cover takes it away."""
    usual, now = known.texture[~known.solid], match.texture[~known.solid]
    if np.count_nonzero(usual > 2 * _FLAT) < LEAST_SQUARES:
        return False
    most = quantile(usual, 0.9) * 2  # so that the edge of a cover does not make up for what it hides
    return bool(now.clip(max=most).sum() > _KEPT_TEXTURE * usual.sum())


def _lighting(light: Plane, match: Match, known: KnownView) -> tuple[float, float, bool]:
    """Of what is still in sight: the log of its gain, the gain of its texture, and whether the gain is uneven."""
    seen = match.squares
    if np.count_nonzero(seen) >= LEAST_SQUARES / 2:
        gain, fade = quantile(light[seen], 0.5), quantile(match.texture[seen] / (known.texture[seen] + 1e-3), 0.5)
        return gain, fade, quantile(np.abs(light[seen] - gain), 0.6) > _UNEVEN
    gain = quantile(light, 0.5)
    if quantile(np.abs(light - gain), 0.9) < _SLIGHT:  # a faint view, whose exposure has changed
        return gain, math.exp(gain), False
    return 0.0, 1.0, bool(not known.has_ground and np.count_nonzero(np.abs(light) < _UNCHANGED) < LEAST_SQUARES)


def _patches(likely: Squares, sure: Squares) -> Squares:
    """The large connected patches of `likely` that are at least a quarter `sure`."""
    if np.count_nonzero(sure) < _LEAST_PATCH / 4:
        return np.zeros_like(sure)
    count, labels = cv2.connectedComponents(likely.astype(np.uint8), connectivity=4)
    sizes, sures = np.bincount(labels[likely], minlength=count), np.bincount(labels[sure], minlength=count)
    is_cover = (sizes >= _LEAST_PATCH) & (4 * sures >= sizes)
    return np.asarray(is_cover[labels.astype(np.intp)])
