"""The nuisance benchmark behind docs/figures/events.md. It exits 1 if it falls short."""

import sys
from pathlib import Path
from typing import Annotated

import cv2
import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import FarwatchError
from farwatch.tools.stress.trials import Outcome, Trial, generated_background, recorded_background
from farwatch.tools.synthetic.nuisances import NUISANCES
from farwatch.tools.terminal import print_table, with_progress

app = typer.Typer(add_completion=False, help=__doc__, callback=lambda: None)


@app.command()
def nuisances(
    videos: Annotated[
        list[Path] | None, typer.Argument(help="Footage with no target. The default is generated.")
    ] = None,
    seed: int = 0,
    contrast: Annotated[float, typer.Option(help="Of the targets, in grey levels.")] = 70,
) -> None:
    """Lay each nuisance over each background, with a small target during it and another after it."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in NUISANCES}
    backgrounds = map(recorded_background, videos) if videos else (generated_background(f, seed) for f in (3, 10))
    for background, fps in with_progress(backgrounds, "Backgrounds"):
        for name in NUISANCES:
            outcomes[name].append(Trial(name, background, fps, seed, contrast).run(WatchSettings()))
    rows = [
        [
            name,
            str(sum(len(outcome.false_events) for outcome in each)),
            *(f"{sum(outcome.found[index] for outcome in each)} of {len(each)}" for index in (0, 1)),
        ]
        for name, each in outcomes.items()
    ]
    print_table("At default settings", ("Nuisance", "False events", "Found during", "Found after"), rows)
    raise typer.Exit(any(o.false_events or not all(o.found) for each in outcomes.values() for o in each))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    try:
        app()
    except FarwatchError as error:
        print("farwatch:", error, file=sys.stderr)
        sys.exit(error.exit_status)
