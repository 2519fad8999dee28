"""The benchmarks behind docs/figures/events.md and docs/figures/speed.md. Each exits 1 if it falls short."""

import sys
from pathlib import Path
from typing import Annotated

import cv2
import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import FarwatchError
from farwatch.tools.stress.full_size import SIZE, WALKER_PX, keep_vigil, measure_cost
from farwatch.tools.stress.trials import Outcome, Trial, generated_background, recorded_background
from farwatch.tools.synthetic.nuisances import NUISANCES
from farwatch.tools.terminal import print_table, with_progress

app = typer.Typer(add_completion=False, help=__doc__)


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


@app.command()
def full_size(frames: Annotated[int, typer.Option(min=130)] = 1000, seed: int = 0) -> None:
    """Watch generated 16-megapixel frames for false events, and for one small walker."""
    vigil = keep_vigil(frames, seed=seed)
    row = [str(vigil.false_events), str(vigil.walker_events), f"{vigil.delay_frames} frames"]
    header = "False events", f"Events on a {WALKER_PX}-pixel walker", "Delay"
    print_table(f"{frames} frames of {SIZE[0]}x{SIZE[1]}", header, [row])
    raise typer.Exit(vigil[:2] != (0, 1))


@app.command()
def cost() -> None:
    """Time everything but the detector on 16-megapixel frames, beside OpenCV's MOG2."""
    quiet, *busy = costs = list(measure_cost())
    rows = [
        [case, f"{firing:.0%}", str(events), f"{mean_ms:.1f}", f"{worst_ms:.1f}", f"{mean_ms / mog2_ms:.1%}"]
        for case, firing, events, mean_ms, worst_ms, mog2_ms in costs
    ]
    header = "Scene", "Chips firing", "Events", "Mean ms", "Worst ms", "Mean, of MOG2's time"
    print_table(f"CPU time a frame; MOG2 takes {quiet.mog2_ms:.0f} ms", header, rows)
    raise typer.Exit(quiet.mean_ms > 0.05 * quiet.mog2_ms or any(c.mean_ms > 0.25 * c.mog2_ms for c in busy))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    try:
        app()
    except FarwatchError as error:
        print("farwatch:", error, file=sys.stderr)
        sys.exit(error.exit_status)
