"""Declared tolerances, and the worst error seen against one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Tolerance(NamedTuple):
    """An error may reach the larger of the two. With neither, values must be equal."""

    absolute: float = 0
    relative: float = 0

    def __str__(self) -> str:
        parts = [f"{self.absolute:g}"] * bool(self.absolute) + [f"{100 * self.relative:g}%"] * bool(self.relative)
        return " or ".join(parts) or "exact"


EXACT = Tolerance()


@dataclass
class Worst:
    """The comparison that has come nearest to its tolerance, or has gone furthest past it."""

    name: str
    tolerance: Tolerance
    error: float = 0
    at_value: float = 0
    share: float = 0
    """The error as a share of what was allowed there."""

    @property
    def passed(self) -> bool:
        return self.share <= 1

    def compare(self, fast: ArrayLike, plain: ArrayLike) -> None:
        fast, plain = np.asarray(fast, np.float64), np.asarray(plain, np.float64)
        if fast.shape != plain.shape:
            raise ValueError(f"{self.name}: the kernel gives {fast.shape}, but the reference {plain.shape}")
        errors = np.nan_to_num(abs(fast - plain), nan=np.inf)
        allowed = np.fmax(self.tolerance.absolute, self.tolerance.relative * abs(plain))
        with np.errstate(all="ignore"):
            shares = np.where(errors == 0, 0, errors / allowed)
        where = shares.argmax()
        if shares.flat[where] > self.share:
            self.error, self.at_value, self.share = (float(values.flat[where]) for values in (errors, plain, shares))
