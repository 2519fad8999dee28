"""A calibration, as sentences or as JSON."""

import math
import textwrap
from dataclasses import dataclass
from pathlib import Path

from farwatch.edge.config.watch import WatchSettings
from farwatch.tools.calibration.budget import Budget
from farwatch.tools.calibration.candidates import Counts, threshold_at
from farwatch.tools.calibration.choice import Choice, seconds_needed
from farwatch.tools.calibration.limits import LEAST_FOUND, TRIES, Column, Limit, Limits
from farwatch.tools.terminal import path_text, print_table


@dataclass(frozen=True)
class Calibration:
    settings: WatchSettings
    """As they were before."""
    budget: Budget
    counted: Counts
    choice: Choice
    limits: Limits | None
    written_to: Path | None

    @property
    def threshold(self) -> float:
        return threshold_at(self.choice.factor, self.settings)

    def as_dict(self) -> dict[str, object]:
        return {
            "schema": 1,
            "profile": self.settings.detector.profile,
            "threshold": self.threshold,
            "previous_threshold": self.settings.threshold,
            "false_events_per_day": self.budget.per_second * 86400,
            "seconds": self.counted.seconds,
            "seconds_needed": seconds_needed(self.budget),
            "extrapolated": self.choice.extrapolated,
            "stopped_short": not self.choice.is_enough,
            "counts": [
                {
                    "threshold": threshold_at(candidate.factor, self.settings),
                    "events": candidate.events,
                    "flood": candidate.flooded,
                }
                for candidate in self.counted.candidates
            ],
            **{name: self._limits_as_list(column) for name, column in self._columns().items()},
            "written_to": self.written_to and path_text(self.written_to),
        }

    def print(self) -> None:
        profile, length = self.settings.detector.profile, _duration(self.counted.seconds)
        print(f"Threshold {self.threshold:g} for {profile} (it was {self.settings.threshold:g}).\n")
        if self.choice.extrapolated:
            _say(
                f"The footage is too short for a budget of {self.budget}: it has {length}, and measuring that rate "
                f"takes at least {_duration(seconds_needed(self.budget))}. The threshold is extrapolated."
            )
        else:
            _say(f"In {length} of footage this threshold met the budget of {self.budget}, with 95% confidence.")
        if not self.choice.is_enough:
            _say("This footage supports going no higher, so the budget may still be missed. Record for longer.")
        self._print_counts()
        self._print_limits()
        if self.written_to:
            print(f"Written to {path_text(self.written_to)}")
        else:
            print(
                f'Nothing was written. For a config:\n\n[detector]\nprofile = "{profile}"\nthreshold = {self.threshold}'
            )

    def _print_counts(self) -> None:
        candidates = self.counted.candidates
        clean = max(
            (index + 1 for index, candidate in enumerate(candidates) if candidate.events or candidate.flooded),
            default=0,
        )
        rows = [
            (
                f"{threshold_at(candidate.factor, self.settings):g}",
                f"{candidate.events}{', and a flood' if candidate.flooded else ''}",
            )
            for candidate in candidates[: clean + 1]
        ]
        print_table("Confirmed false events in the footage", ("Threshold", "Events"), rows)

    def _columns(self) -> dict[str, Column]:
        now, before = self.threshold, self.settings.threshold
        return {
            "limits": Column(now, "possible"),
            "confirmed_limits": Column(now, "confirmed"),
            "previous_limits": Column(before, "possible"),
            "previous_confirmed_limits": Column(before, "confirmed"),
        }

    def _limits_as_list(self, column: Column) -> list[dict[str, object]] | None:
        return [limit._asdict() for limit in self.limits[column]] if self.limits else None

    def _print_limits(self) -> None:
        if self.limits is None:
            _say("No target could be tried: the footage is too short for one to cross, or zones leave it no room.")
            return
        columns = {column: self.limits[column] for column in self._columns().values()}
        header = [f"{'Found' if level == 'possible' else 'Confirmed'} at {each:g}" for each, level in columns]
        rows = [
            [f"{limits[0].size_px} px", *(str(limit.contrast or "never") for limit in limits)]
            for limits in zip(*columns.values(), strict=True)
        ]
        title = (
            f"The least contrast, in grey levels, of a pasted target that is caught in {LEAST_FOUND} tries of {TRIES}"
        )
        print_table(title, ("Height", *header), rows)
        now, before = (self.limits[Column(each, "confirmed")] for each in (self.threshold, self.settings.threshold))
        if found := [limit for limit in self.limits[Column(self.threshold, "possible")] if limit.contrast]:
            size_px, contrast = found[0]
            _say(f"The smallest target still found is {size_px} pixels tall, at {contrast} grey levels.")
        if lost := [f"{new.size_px} px" for new, old in zip(now, before, strict=True) if _is_worse(new, old)]:
            _say(f"Faint targets that were confirmed before are now lost, at these heights: {', '.join(lost)}.")


def _is_worse(new: Limit, old: Limit) -> bool:
    return (new.contrast or math.inf) > (old.contrast or math.inf)


def _say(text: str) -> None:
    print(textwrap.fill(text, 100), end="\n\n")


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, length = next(((unit, length) for unit, length in units if seconds >= 2 * length), ("seconds", 1))
    return f"{seconds / length:.3g} {unit}"
