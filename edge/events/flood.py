"""One notice in place of a flood of events."""

import math
from collections import deque
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.events import EventSettings
from farwatch.kernels.history import Places

_BLOCK_PX = 32  # the peaks of one target share a few blocks
_BLOCKS_PER_OPEN_EVENT = 3
# An eruption has twice as many blocks as a round has looks. A small view has more looks for its size, but few blocks.
_ERUPTING_SHARE, _FEWEST_BLOCKS, _MOST_OF_THE_VIEW = 0.1, 80, 0.6
_STANDS_OUT = 3.0  # times the crowd's strength
_HALF_LIFE_S = 4.0  # of that bar, since the detector gets used to a crowd sooner than to each of its members
_ERUPTION_ROUNDS, _ERUPTION_S = 5, 2.0  # anything briefer is not worth a notice, unless it held an event back
_CALM_S = 10.0


class FloodNews(NamedTuple):
    type: Literal["flood", "flood_over"]
    held_back: int


class FloodGate:
    """Events start again the moment there is room. Only the closing notice waits for calm.

    A *strength* is surprise as a multiple of the threshold.
    """

    def __init__(self, width: int, height: int) -> None:
        self.active = False
        blocks = width * height / _BLOCK_PX**2
        self._erupting_blocks = round(max(_ERUPTING_SHARE * blocks, min(_FEWEST_BLOCKS, _MOST_OF_THE_VIEW * blocks)))
        self._starts: deque[tuple[float, bool]] = deque()
        """When each recent event started, and whether it was confirmed then."""
        self._least_strength, self._observed_at = 0.0, -math.inf
        self._erupting_rounds, self._erupting_since = 0, math.inf
        self._held_back, self._troubled_at = 0, -math.inf

    def most_blocks(self, rules: EventSettings) -> int:
        """It is an eruption if more than so many are over the threshold."""
        return max(_BLOCKS_PER_OPEN_EVENT * rules.max_open, self._erupting_blocks)

    def observe(self, crowd: float, now: float) -> None:
        """Take each round, with the strength that more than `most_blocks` reach."""
        while self._starts and self._starts[0][0] <= now - 60:
            self._starts.popleft()
        if crowd <= 1:
            self._least_strength, self._erupting_rounds, self._erupting_since = 0.0, 0, math.inf
            return
        faded = self._least_strength * 0.5 ** ((now - self._observed_at) / _HALF_LIFE_S)
        self._least_strength, self._observed_at = max(_STANDS_OUT * crowd, faded), now
        self._erupting_rounds, self._erupting_since = self._erupting_rounds + 1, min(self._erupting_since, now)
        if self._erupting_rounds >= _ERUPTION_ROUNDS and now - self._erupting_since >= _ERUPTION_S:
            self._troubled_at = now

    def has_room(self, strength: float, rules: EventSettings, open_events: int, *, is_sure: bool) -> bool:
        """Events that are merely possible must not use up the room of a confirmed one."""
        starts = sum(was_sure or not is_sure for _, was_sure in self._starts)
        within_limits = open_events < rules.max_open and starts < rules.max_per_minute
        return within_limits and strength >= self._least_strength

    def admit(self, now: float, *, is_sure: bool) -> None:
        self._starts.append((now, is_sure))

    def hold(self, now: float, *, is_new: bool) -> None:
        self._held_back, self._troubled_at = self._held_back + is_new, now

    def news(self, now: float) -> list[FloodNews]:
        if self._troubled_at == now and not self.active:
            self.active = True
            return [FloodNews("flood", self._held_back)]
        return self.close() if self.active and now - self._troubled_at >= _CALM_S else []

    def close(self) -> list[FloodNews]:
        news = [FloodNews("flood_over", self._held_back)] if self.active else []
        self.active, self._held_back, self._erupting_rounds = False, 0, 0
        return news


def strength_of_blocks(places: Places, strengths: NDArray[np.float64], count: int) -> float:
    """The strength that more than `count` blocks reach, if that is over 1."""
    (strong,) = np.nonzero(strengths > 1)
    if strong.size <= count:
        return 0
    strong = strong[np.argsort(-strengths[strong])]
    blocks = places[strong].real // _BLOCK_PX + 1j * (places[strong].imag // _BLOCK_PX)
    firsts = np.sort(np.unique(blocks, return_index=True)[1])
    return float(strengths[strong[firsts[count]]]) if firsts.size > count else 0
