"""Pauses between attempts."""

import random


class Backoff:
    """Each pause is about twice the last. The spread keeps a fleet from calling its broker all at once."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s, self._longest_s = first_s, longest_s
        self.reset()

    def reset(self) -> None:
        self._pause_s = self._first_s

    def next(self) -> float:
        pause_s, self._pause_s = self._pause_s, min(2 * self._pause_s, self._longest_s)
        return pause_s * random.uniform(0.75, 1)
