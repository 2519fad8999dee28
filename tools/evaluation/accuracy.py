"""The tables of docs/figures/accuracy.md: `python -m farwatch.tools.evaluation.accuracy CORPUS`, or `make accuracy`."""

import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path

import typer

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.edge.errors import FarwatchError
from farwatch.tools.evaluation import options
from farwatch.tools.evaluation.chips import Rule
from farwatch.tools.evaluation.clips import load_clips
from farwatch.tools.evaluation.experiment import Design, findings, run_trials
from farwatch.tools.evaluation.methods import Method, choose_methods
from farwatch.tools.evaluation.pictures import load_sprites
from farwatch.tools.evaluation.results import evaluate_set
from farwatch.tools.evaluation.summary import FIGURES, Summary
from farwatch.tools.evaluation.trials import FRAMES
from farwatch.tools.terminal import print_table, with_progress

LABELLED = ("far", "clutter")
CAMOUFLAGE = Design(
    sizes=(10, 40),
    noises=(0, 6, 12),
    offset=20,
    windows=12,
    targets=1,
    frames=FRAMES,
    fps=10,
    chip=(64, 64),
    rule=Rule.CENTRE,
    seed=0,
)
QUICK_CAMOUFLAGE = dataclasses.replace(CAMOUFLAGE, noises=(6,), windows=6, frames=130)


def measure(corpus: Path, methods: Mapping[str, Method], *, quick: bool = False) -> dict[str, dict[str, Summary]]:
    """By set and method. `quick` takes only the three smallest clips of `clutter`, and fewer runs."""
    sets = {name: load_clips(corpus / name) for name in LABELLED}
    backgrounds, sprites = load_clips(corpus / "backgrounds", CAMOUFLAGE.chip), load_sprites(corpus / "sprites")
    design = QUICK_CAMOUFLAGE if quick else CAMOUFLAGE
    if quick:
        sets["clutter"] = sorted(sets["clutter"], key=lambda clip: clip.grid.width)[:3]
    found = {
        name: evaluate_set(name, clips, methods, [Rule.CENTRE]).summaries[Rule.CENTRE] for name, clips in sets.items()
    }
    runs = list(with_progress(run_trials(design, backgrounds, sprites, methods), "camouflage", design.runs))
    return found | {"camouflage": findings(runs, design.seed).methods}


def main(corpus: Path, methods: options.Methods = f"{DEFAULT_PROFILE},flicker,surprise,baselines") -> None:
    """CORPUS holds the folders far, clutter, backgrounds and sprites."""
    try:
        chosen = choose_methods(options.split_list(methods, "--methods"))
        far, clutter, camouflage = measure(corpus, chosen).values()
    except FarwatchError as error:
        print("farwatch:", error, file=sys.stderr)
        raise typer.Exit(error.exit_status) from None
    header = ["Method", "Far", "Clutter", "Clutter, clip mean", "Camouflage"]
    for key, title in FIGURES.items():
        figures = {m: [far[m].pooled, clutter[m].pooled, clutter[m].clip_mean, camouflage[m].pooled] for m in chosen}
        print_table(title, header, ([name, *(str(column[key]) for column in row)] for name, row in figures.items()))


if __name__ == "__main__":
    typer.run(main)
