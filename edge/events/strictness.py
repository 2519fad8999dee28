"""What `threshold` and a zone's `sensitivity` ask of a track.

Together they give a *strictness*, which is 1 at the profile's default threshold. Each doubling asks for four times the
odds from the network. Beyond 2 it also asks for surprise, so that a high threshold means nearly what it says.
"""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import Profile
from farwatch.edge.events.tracks import Track

Score = TypeVar("Score", float, NDArray[np.float64])

CONFIRMING_LOG_ODDS = 3.0
"""How much more confidence an event needs to be confirmed than to start."""

_FREE_OF_SURPRISE = 2.0
_LOG_ODDS_PER_E = 2.0
_LAST_WITH_EXTRA = 4.0  # beyond this strictness, even the plainest target would not have the extra confidence


def strictness_of(score: Score, profile: Profile) -> Score:
    """The strictness of a threshold at this score."""
    return (score - profile.resting) / (profile.threshold - profile.resting)


def threshold_of(strictness: float, profile: Profile) -> float:
    return profile.resting + strictness * (profile.threshold - profile.resting)


def confidence_asked(strictness: float) -> float:
    return _LOG_ODDS_PER_E * math.log(strictness)


def least_score(strictness: float, profile: Profile) -> float:
    return max(threshold_of(strictness - _FREE_OF_SURPRISE, profile), profile.least)


def strictness_met(track: Track, profile: Profile, extra_log_odds: float = 0.0) -> float:
    """The highest at which a track would start an event now, if it also had to have so much confidence to spare."""
    by_confidence = _strictness_at(track.confidence - extra_log_odds)
    if by_confidence >= _LAST_WITH_EXTRA:
        by_confidence = _strictness_at(track.confidence)
    return min(by_confidence, _FREE_OF_SURPRISE + strictness_of(track.detection.score, profile))


def _strictness_at(confidence: float) -> float:
    return math.exp(min(confidence / _LOG_ODDS_PER_E, 20))
