"""`farwatch experiment`: accuracy on camouflaged targets under noise."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.edge.errors import InputError
from farwatch.tools.evaluation import options
from farwatch.tools.evaluation.chips import Rule
from farwatch.tools.evaluation.clips import Clip, load_clips
from farwatch.tools.evaluation.experiment import Condition, Design, ExperimentResults, findings, pool_runs, run_trials
from farwatch.tools.evaluation.methods import choose_methods
from farwatch.tools.evaluation.pictures import load_sprites
from farwatch.tools.evaluation.plots import Panel, plot_grid
from farwatch.tools.evaluation.results import RULE_NAMES
from farwatch.tools.evaluation.summary import FIGURES, as_json, figure_text, method_table
from farwatch.tools.evaluation.trials import FRAMES, WINDOW
from farwatch.tools.options import AsJson, parse_chip
from farwatch.tools.synthetic.sprites import generated_sprites
from farwatch.tools.terminal import path_text, print_table, with_progress

log = logging.getLogger(__name__)

Number = TypeVar("Number", int, float)

FULL_SIZE = 20, 5, FRAMES  # windows, targets in each, frames
QUICK_SIZE = 3, 1, 110


def main(
    backgrounds: Annotated[Path | None, typer.Option(help="Clips or videos with no target in them.")] = None,
    sprites: Annotated[Path | None, typer.Option(help="A folder of PNG cut-outs with transparency.")] = None,
    methods: options.Methods = f"{DEFAULT_PROFILE},paper",
    sizes: Annotated[str, typer.Option(metavar="PX,...", help="The targets' longest sides.")] = "10,40,80",
    noise: Annotated[str, typer.Option(metavar="SIGMA,...", help="Gaussian noise, in grey levels.")] = "0,5,10,20,40",
    offset: Annotated[int, typer.Option(min=0, max=127, help="Grey levels between target and ground.")] = 20,
    windows: Annotated[int | None, typer.Option(min=1, max=1000, help="Pieces of background (default 20).")] = None,
    targets: Annotated[int | None, typer.Option(min=1, max=100, help="Targets over each piece (default 5).")] = None,
    fps: Annotated[float, typer.Option(help="Skip frames of the backgrounds to come near this rate.")] = 10,
    chip: Annotated[str, typer.Option(metavar="WxH", help="The default is a whole piece.")] = "{}x{}".format(*WINDOW),
    rule: Annotated[Rule, typer.Option(help="How a target makes chips positive.")] = Rule.PAPER,
    seed: Annotated[int, typer.Option(min=0, help="Sets the pieces, sprites, paths, noise and permutations.")] = 0,
    quick: Annotated[bool, typer.Option("--quick", help="3 pieces of 110 frames, with 1 target each.")] = False,
    plot: options.Plot = None,
    json: AsJson = False,
) -> None:
    """Measure accuracy on camouflaged targets under noise, as Voorhies, Elazary and Itti did.

    Backgrounds and sprites that you do not give are generated. docs/reference/evaluate.md has the details.
    """
    chosen = choose_methods(options.split_list(methods, "--methods"))
    options.check_outputs(plot)
    if not 0.01 <= fps <= 1000:
        raise InputError(f"--fps must be from 0.01 to 1000, not {fps:g}")
    usual_windows, usual_targets, frames = QUICK_SIZE if quick else FULL_SIZE
    design = Design(
        sizes=_numbers(sizes, "--sizes", int, 2, 128),
        noises=_numbers(noise, "--noise", float, 0, 255),
        offset=offset,
        windows=windows or usual_windows,
        targets=targets or usual_targets,
        frames=frames,
        fps=fps,
        chip=parse_chip(chip),
        rule=rule,
        seed=seed,
    )
    clips = _load_backgrounds(backgrounds, design) if backgrounds else []
    cut_outs = load_sprites(sprites) if sprites else generated_sprites(seed)
    inputs = {"backgrounds": path_text(backgrounds or "generated"), "sprites": path_text(sprites or "generated")}
    log.info("backgrounds: %(backgrounds)s; sprites: %(sprites)s", inputs)

    runs = list(with_progress(run_trials(design, clips, cut_outs, chosen), "runs", design.runs))
    runs_in = {condition: [run for run in runs if run.condition == condition] for condition in design.conditions}
    each, overall = {condition: findings(some, seed) for condition, some in runs_in.items()}, findings(runs, seed)

    if json:
        conditions = [condition._asdict() | vars(found) for condition, found in each.items()]
        print(as_json({**inputs, "design": design, "conditions": conditions, "overall": overall}))
    else:
        _print_conditions(each)
        print_table(*method_table(f"All {len(runs)} runs pooled, {RULE_NAMES[rule]}", overall.methods))
    if plot:
        rows = [[Condition(size, sigma) for sigma in design.noises] for size in design.sizes]
        panels = [[Panel(str(condition), pool_runs(runs_in[condition])) for condition in row] for row in rows]
        plot.write_bytes(plot_grid(panels, plot.suffix, logarithmic=False))


def _numbers(text: str, option: str, kind: Callable[[str], Number], least: int, most: int) -> list[Number]:
    try:
        values = sorted({kind(item) for item in options.split_list(text, option)})
    except ValueError:
        values = []
    if not 1 <= len(values) <= 10 or not all(least <= value <= most for value in values):
        raise InputError(f"{option} takes 1 to 10 numbers from {least} to {most}, with commas between, not {text!r}")
    return values


def _load_backgrounds(folder: Path, design: Design) -> list[Clip]:
    clips = load_clips(folder, design.chip)
    if labelled := [clip.name for clip in clips if not clip.is_empty]:
        raise InputError(f"a background must have no targets, but these list some: {', '.join(labelled)}")
    return clips


def _print_conditions(each: Mapping[Condition, ExperimentResults]) -> None:
    names = [*next(iter(each.values())).methods]

    def show(title: str, cells: Callable[[ExperimentResults], Sequence[str]]) -> None:
        print_table(title, ["Condition", *names], ([str(condition), *cells(f)] for condition, f in each.items()))

    def pooled(key: str) -> Callable[[ExperimentResults], list[str]]:
        return lambda found: [figure_text(summary.pooled[key].value) for summary in found.methods.values()]

    def against_best(found: ExperimentResults) -> list[str]:
        best = next(iter(found.mean_auc), None)
        notes = {best: "best"} | {test.worse: f"p={test.p:.4f}" for test in found.tests if test.better == best}
        return [f"{found.mean_auc[name]:.3f} ({notes[name]})" if best else "-" for name in names]

    for key in ("auc", "detection_at_1%"):
        show(f"{FIGURES[key]}, pooled", pooled(key))
    show("Mean AUC of a run, and the permutation test against the best method", against_best)
