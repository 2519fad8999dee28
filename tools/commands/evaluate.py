"""`farwatch evaluate`: accuracy on labelled clips."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.edge.errors import InputError
from farwatch.tools.evaluation import options
from farwatch.tools.evaluation.chips import Rule
from farwatch.tools.evaluation.clips import Clip, folder_name, load_clips
from farwatch.tools.evaluation.event_benchmark import run_benchmark
from farwatch.tools.evaluation.events import evaluate_events, event_json, event_table
from farwatch.tools.evaluation.held_out import is_held_out
from farwatch.tools.evaluation.methods import check_memory, choose_methods
from farwatch.tools.evaluation.pictures import load_sprites
from farwatch.tools.evaluation.pixel_report import evaluate_pixels
from farwatch.tools.evaluation.plots import plot_events, plot_grid
from farwatch.tools.evaluation.report import render_report, roc_panels
from farwatch.tools.evaluation.results import SetResult, evaluate_set
from farwatch.tools.evaluation.summary import as_json, clip_table, method_table
from farwatch.tools.evaluation.watchers import Watchers, choose_watchers
from farwatch.tools.options import AsJson, parse_chip
from farwatch.tools.synthetic.sprites import Sprite
from farwatch.tools.terminal import path_text, print_table

log = logging.getLogger(__name__)

QUICK_FRAMES, WINDOWS = 60, 4
USUAL_METHODS = f"{DEFAULT_PROFILE},motion"


def main(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR", help="Each is a set of clips, or one clip.")],
    methods: options.Methods = USUAL_METHODS,
    rule: Annotated[Rule | None, typer.Option(help="Use one chip rule, and not both.")] = None,
    chip: Annotated[str | None, typer.Option(metavar="WxH", help="Chip size, in place of each clip's own.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help=f"Score only {QUICK_FRAMES} frames of each clip.")] = False,
    sweep: Annotated[bool, typer.Option("--sweep", help="Also score the baselines at other settings.")] = False,
    per_clip: Annotated[bool, typer.Option("--per-clip", help="Also print each clip's figures.")] = False,
    events: Annotated[bool, typer.Option(help="Also score the events of each profile, in a second pass.")] = True,
    pixels: Annotated[
        bool, typer.Option("--pixels", help="Score pixels, and not chips. Default: FRAIM's four.")
    ] = False,
    maps: Annotated[Path | None, typer.Option(help="As --pixels, and draw the saliency maps side by side.")] = None,
    intruders: Annotated[
        Path | None,
        typer.Option(metavar="SPRITES", help="Run the event benchmark: paste these cut-outs into the empty clips."),
    ] = None,
    rates: Annotated[str, typer.Option(metavar="FPS,...", help="Of the event benchmark.")] = "1,3,5,10,30",
    held_out: Annotated[bool, typer.Option("--held-out", help="Only the clips that training leaves out.")] = False,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="The event benchmark's detector and events, such as a model.")
    ] = None,
    plot: options.Plot = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with the curves and worst mistakes.")] = None,
    json: AsJson = False,
) -> None:
    """Measure accuracy on labelled clips, beside other methods.

    A clip is a folder with a video and gt.txt (MOT text: frame,id,x,y,w,h). docs/reference/evaluate.md has the details.
    """
    options.check_outputs(plot, report, maps)
    if intruders:
        if report or rule or pixels or maps or sweep or chip:
            raise InputError("--intruders does not go with --report, --rule, --pixels, --maps, --sweep or --chip")
        watchers = choose_watchers(
            None if methods == USUAL_METHODS else options.split_list(methods, "--methods"), config
        )
        clips = [clip for folder in folders for clip in _clips(folder, None, held_out)]
        _benchmark_events(clips, load_sprites(intruders), watchers, _parse_rates(rates), quick, json, plot)
        return
    if config:
        raise InputError("--config is for the event benchmark, so it needs --intruders")
    chosen = choose_methods(options.split_list(methods, "--methods"), sweep=sweep)
    sets = [_load_set(_clips(folder, parse_chip(chip) if chip else None, held_out), quick) for folder in folders]
    check_memory(chosen, [clip.grid for clips in sets for clip in clips])

    names = [folder_name(folder) for folder in folders]
    names = names if len(set(names)) == len(names) else [path_text(folder) for folder in folders]
    if pixels or maps:
        if report or rule:
            raise InputError("--report and --rule are about chips, so they do not go with --pixels or --maps")
        profiles = None if methods == USUAL_METHODS else [*chosen]
        evaluate_pixels(
            dict(zip(names, sets, strict=True)), profiles, per_clip=per_clip, json=json, plot=plot, maps=maps
        )
        return
    rules = [rule] if rule else [*Rule]
    results = [evaluate_set(name, clips, chosen, rules) for name, clips in zip(names, sets, strict=True)]
    watched = {name: evaluate_events(clips, chosen) for name, clips in zip(names, sets, strict=True) if events}

    if json:
        by_set = {result.name: {rule.value: result.summaries[rule] for rule in rules} for result in results}
        by_event = {name: event_json(profiles) for name, profiles in watched.items()}
        print(as_json({"quick": quick, "sets": by_set, "events": by_event}))
    else:
        _print_tables(results, per_clip)
        for name in filter(watched.get, watched):
            print_table(*event_table(name, watched[name], per_clip=per_clip))
    if plot:
        plot.write_bytes(plot_grid([roc_panels(result) for result in results], plot.suffix))
    if report:
        report.write_text(render_report(results, watched, quick=quick), "utf-8")


def _benchmark_events(
    clips: list[Clip],
    sprites: list[Sprite],
    watchers: Watchers,
    rates: list[float],
    quick: bool,
    json: bool,
    plot: Path | None,
) -> None:
    if nameless := [clip.name for clip in clips if any(box.id < 0 for own in clip.boxes.values() for box in own)]:
        raise InputError(f"the event benchmark counts movers by their ids, but these have -1: {', '.join(nameless)}")
    clips = [clip.shortened(QUICK_FRAMES) for clip in clips] if quick else clips
    results = run_benchmark(clips, sprites, watchers, rates, windows=1 if quick else WINDOWS)
    if json:
        print(as_json(results.as_json()))
    else:
        for table in results.tables():
            print_table(*table)
    if plot:
        plot.write_bytes(plot_events(results, plot.suffix))


def _parse_rates(text: str) -> list[float]:
    with contextlib.suppress(ValueError):
        rates = sorted({float(rate) for rate in options.split_list(text, "--rates")})
        if all(0.1 <= rate <= 240 for rate in rates):
            return rates
    raise InputError(f"--rates takes frame rates from 0.1 to 240, such as 1,5,30, not {text!r}")


def _clips(folder: Path, chip: tuple[int, int] | None, held_out: bool) -> list[Clip]:
    if not (clips := [clip for clip in load_clips(folder, chip) if not held_out or is_held_out(clip)]):
        raise InputError(f"{folder}: no clip here is from a source that training leaves out")
    return clips


def _load_set(clips: list[Clip], quick: bool) -> list[Clip]:
    if unlabelled := [clip.name for clip in clips if clip.is_empty]:
        log.warning("no targets in a gt.txt, so every chip counts as empty: %s", ", ".join(unlabelled))
    return [clip.shortened(QUICK_FRAMES) for clip in clips] if quick else clips


def _print_tables(results: Sequence[SetResult], per_clip: bool) -> None:
    for result in results:
        for rule, summaries in result.summaries.items():
            print_table(*method_table(result.title(rule), summaries))
            if per_clip:
                print_table(*clip_table(result.title(rule), summaries))
