"""A budget of false events, as users write it."""

import re
from typing import NamedTuple

from farwatch.edge.errors import InputError

_UNITS_S = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 30 * 86400}
_SHORT_UNITS = {"s": "second", "sec": "second", "min": "minute", "h": "hour", "hr": "hour", "d": "day"}
_FORM = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?|\.[0-9]{1,6}) *(?:/|per | an? ) *([a-z]+)")


class Budget(NamedTuple):
    events: float
    unit: str

    @property
    def per_second(self) -> float:
        return self.events / _UNITS_S[self.unit]

    def __str__(self) -> str:
        return f"{self.events:g}/{self.unit}"


def parse_budget(text: str) -> Budget:
    form = _FORM.fullmatch(text.strip().lower())
    unit = _SHORT_UNITS.get(form[2], form[2].removesuffix("s")) if form else None
    if form is None or unit not in _UNITS_S:
        raise InputError(f"--false-events takes a number per {', '.join(_UNITS_S)}, such as 2/day, not {text[:40]!r}")
    if not float(form[1]):
        raise InputError("--false-events must be above 0: no threshold can promise none at all. Try 1/month")
    return Budget(float(form[1]), unit)
