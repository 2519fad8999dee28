"""The lowest threshold that meets a budget. docs/reference/calibrate.md gives the reasoning."""

import math
from typing import NamedTuple

from farwatch.edge.errors import FarwatchError
from farwatch.tools.calibration.budget import Budget
from farwatch.tools.calibration.candidates import Candidate, Counts
from farwatch.tools.scan.log import clock_text

_DOUBT_SIGMAS = 1.645  # 95%, one-sided
_TAIL_EVENTS = 10
_MOST_STEPS_GUESSED, _STEPS_WITHOUT_A_TAIL = 4, 1  # a guess from a minute of footage must not blind a camera
_USUAL_FALL, _USUAL_FALL_WEIGHT = 0.4, 5  # the share of events that reach the next candidate, and its worth in events


class Choice(NamedTuple):
    factor: float
    """On the scale of the counted's candidates."""
    extrapolated: bool
    is_enough: bool = True
    """False if the extrapolation had to stop short."""


def upper_limit(count: int) -> float:
    """The most events that this count lets one expect, at 95%, by Byar's approximation. It is 3 for a count of 0."""
    return (count + 1) * (1 - 1 / (9 * (count + 1)) + _DOUBT_SIGMAS / (3 * math.sqrt(count + 1))) ** 3


def seconds_needed(budget: Budget) -> float:
    """The least footage that can show that a budget is met."""
    return upper_limit(0) / budget.per_second


def choose(counted: Counts, budget: Budget) -> Choice:
    allowed, top, candidates = budget.per_second * counted.seconds, counted.candidates[-1], _usable(counted.candidates)
    if shown := [candidate for candidate in candidates if upper_limit(candidate.events) <= allowed]:
        return Choice(shown[0].factor, extrapolated=False)
    if top.events or top.flooded:
        raise FarwatchError(
            f"even the highest threshold gives events{_whereabouts(top)}. Calibrate on footage with no real target "
            "in it, or cover what always moves with a zone that has ignore = true"
        )
    if not any(candidate.events or candidate.flooded for candidate in counted.candidates):
        return Choice(1, extrapolated=True)  # there is no tail to follow
    clean = next(candidate for candidate in candidates if not candidate.events)
    step = top.factor / counted.candidates[-2].factor
    wanted = clean.factor * step ** math.log(allowed / upper_limit(0), _fall(candidates))
    steps = _MOST_STEPS_GUESSED if candidates[0].events >= _TAIL_EVENTS else _STEPS_WITHOUT_A_TAIL
    # Short footage can show that the default is too low for a scene, but not that a lower one is safe.
    factor = max(min(wanted, clean.factor * step**steps, top.factor), 1)
    return Choice(factor, extrapolated=True, is_enough=factor >= wanted)


def _usable(candidates: list[Candidate]) -> list[Candidate]:
    """Low thresholds merge patches and so give fewer events. Let counts only fall, from above the last flood."""
    first = max((index + 1 for index, candidate in enumerate(candidates) if candidate.flooded), default=0)
    return [
        Candidate(candidates[index].factor, max(r.events for r in candidates[index:]))
        for index in range(first, len(candidates))
    ]


def _fall(candidates: list[Candidate]) -> float:
    """Fit a geometric tail to the strongest events. The fewer there are, the more the usual fall counts."""
    first = max((index for index, candidate in enumerate(candidates) if candidate.events >= _TAIL_EVENTS), default=0)
    counts = [candidate.events for candidate in candidates[first:]]
    return (sum(counts[1:]) + _USUAL_FALL * _USUAL_FALL_WEIGHT) / (sum(counts) + _USUAL_FALL_WEIGHT)


def _whereabouts(candidate: Candidate) -> str:
    return (
        f", first at {clock_text(candidate.first[0])} near ({candidate.first[1].x}, {candidate.first[1].y})"
        if candidate.first
        else ""
    )
