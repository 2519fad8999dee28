"""A calibration, as sentences or as JSON."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

from farwatch.edge.config.watch import WatchSettings
from farwatch.tools.calibration.budget import Budget
from farwatch.tools.calibration.choice import Choice, seconds_needed
from farwatch.tools.calibration.ladder import Ladder, threshold_at
from farwatch.tools.calibration.limits import LEAST_FOUND, TRIES, Limit
from farwatch.tools.terminal import path_text, print_table


@dataclass(frozen=True)
class Calibration:
    settings: WatchSettings
    """As they were before."""
    budget: Budget
    ladder: Ladder
    choice: Choice
    limits: list[Limit] | None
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
            "seconds": self.ladder.seconds,
            "seconds_needed": seconds_needed(self.budget),
            "extrapolated": self.choice.extrapolated,
            "stopped_short": not self.choice.is_enough,
            "counts": [
                {"threshold": threshold_at(rung.factor, self.settings), "events": rung.events, "flood": rung.flooded}
                for rung in self.ladder.rungs
            ],
            "limits": self.limits and [limit._asdict() for limit in self.limits],
            "written_to": self.written_to and path_text(self.written_to),
        }

    def print(self) -> None:
        profile, length = self.settings.detector.profile, _duration(self.ladder.seconds)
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
        rungs = self.ladder.rungs
        clean = max((index + 1 for index, rung in enumerate(rungs) if rung.events or rung.flooded), default=0)
        rows = [
            (f"{threshold_at(rung.factor, self.settings):g}", f"{rung.events}{', and a flood' if rung.flooded else ''}")
            for rung in rungs[: clean + 1]
        ]
        print_table("False events in the footage", ("Threshold", "Events"), rows)

    def _print_limits(self) -> None:
        if self.limits is None:
            _say("No target could be tried: the footage is too short for one to cross, or zones leave it no room.")
            return
        rows = [
            (f"{size} px", f"{contrast} grey levels" if contrast else "not found") for size, contrast in self.limits
        ]
        title = f"Targets composited into the footage, and found in at least {LEAST_FOUND} tries of {TRIES}"
        print_table(title, ("Height", "Least contrast"), rows)
        if found := [(contrast, size) for size, contrast in self.limits if contrast]:
            _say(
                "The smallest target still found is {1} pixels tall, at {0} grey levels. ".format(*found[0])
                + "The faintest is {} grey levels, at {} pixels.".format(*min(found))
            )


def _say(text: str) -> None:
    print(textwrap.fill(text, 100), end="\n\n")


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, length = next(((unit, length) for unit, length in units if seconds >= 2 * length), ("seconds", 1))
    return f"{seconds / length:.3g} {unit}"
