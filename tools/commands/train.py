"""`farwatch train`: a second look from footage, or one that is adapted to a site."""

import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.events.network import SHIPPED_MODEL, Network
from farwatch.edge.system.files import write_whole
from farwatch.tools.evaluation.clips import Clip, load_clips
from farwatch.tools.evaluation.event_benchmark import run_benchmark
from farwatch.tools.evaluation.event_results import Key
from farwatch.tools.evaluation.held_out import is_held_out
from farwatch.tools.evaluation.watchers import DEFAULT, Farwatch
from farwatch.tools.options import check_writable
from farwatch.tools.synthetic.sprites import generated_sprites
from farwatch.tools.terminal import print_table

log = logging.getLogger(__name__)

_LEAST_FRAMES = 120
_LEARNED_SHARE = 2 / 3
_LEAST_TO_CURE = 3  # a fall from fewer false events to none is often chance
_REPORT_FPS, _REPORT_WINDOWS = 5.0, 12


def main(
    out: Annotated[Path, typer.Option(metavar="F.onnx", help="Where to write the model.")],
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="DIR", help="Sets of clips, with or without a gt.txt.")
    ] = None,
    empty: Annotated[
        list[Path] | None, typer.Option(metavar="FOOTAGE", help="Your site with no target in it. May be repeated.")
    ] = None,
    start: Annotated[
        Path | None, typer.Option("--from", metavar="F.onnx", help="Adapt this model, or the one that is `shipped`.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=1 << 32)] = 0,
    effort: Annotated[float, typer.Option(help="Times the usual number of clips and steps, from 0.001 to 20.")] = 1.0,
    work: Annotated[
        Path | None, typer.Option(help="Decode the footage into this folder. The default is a temporary one.")
    ] = None,
) -> None:
    """Train the second look, or adapt one to a site's own empty footage.

    With --empty and no DIR, it adapts the model that ships. docs/reference/train.md has the details.
    """
    if not (folders or empty):
        raise InputError("give folders of clips to train on, or --empty FOOTAGE to adapt the model that ships")
    if not 0.001 <= effort <= 20:
        raise InputError(f"--effort must be from 0.001 to 20, not {effort}")
    if start == Path("shipped") or not (start or folders):
        start = SHIPPED_MODEL
    from farwatch.tools.train.recipe import Recipe  # needs the `train` extra

    check_writable([out], [start, *(empty or [])])
    if start:
        Network(start)
    clips = _without_held_out([clip for folder in folders or [] for clip in _sets_in(folder)])
    parts = [_split(clip) for footage in empty or [] for clip in load_clips(footage)]
    learned, unseen = [first for first, _ in parts], [second for _, second in parts]

    with contextlib.nullcontext(work) if work else tempfile.TemporaryDirectory(dir=out.parent) as folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        recipe = Recipe(Path(folder), seed, effort)
        if start:
            model = recipe.adapt(start, learned, clips)
        else:
            model, scores = recipe.train(clips + learned)
            rows = [(level, f"{s.found} of {s.targets}", str(s.false_events)) for level, s in scores.items()]
            footage = f"{scores['possible'].megapixel_seconds:.0f} megapixel-seconds"
            print_table(f"In {footage} of weather that was new on the way", ("Level", "Found", "False events"), rows)
    write_whole(out, model.to_onnx(), mode=0o644)
    if unseen:
        _compare({"before": start or SHIPPED_MODEL, "after": out}, unseen, effort)
    print(f'Wrote {out}. To use it, set model = "{out.name}" under [events].')


def _sets_in(folder: Path) -> list[Clip]:
    """A set of clips, or a folder of such sets."""
    inner = sorted({path.parents[1] for path in folder.glob("*/*/meta.json")})
    return [clip for each in inner or [folder] for clip in load_clips(each)]


def _without_held_out(clips: list[Clip]) -> list[Clip]:
    if names := [clip.name for clip in clips if is_held_out(clip)]:
        log.info("left out, since the event benchmark reports on them: %s", ", ".join(names))
    return [clip for clip in clips if not is_held_out(clip)]


def _split(clip: Clip) -> tuple[Clip, Clip]:
    """The part to learn from, and the part to report on."""
    if not clip.is_empty:
        raise InputError(
            f"{clip.footage}: --empty takes footage with no target, but its gt.txt or meta.json lists some"
        )
    if (frames := sum(1 for _ in clip.frames())) < _LEAST_FRAMES:
        raise InputError(f"{clip.footage}: --empty needs at least {_LEAST_FRAMES} frames, and this has {frames}")
    cut = round(_LEARNED_SHARE * frames)
    return dataclasses.replace(clip, frame_limit=cut), dataclasses.replace(clip, skipped_frames=cut)


def _compare(models: dict[str, Path], clips: Sequence[Clip], effort: float) -> None:
    watchers = {
        name: partial(Farwatch, WatchSettings.model_validate({"events": {"model": path}}))
        for name, path in models.items()
    }
    windows = max(round(min(effort, 1) * _REPORT_WINDOWS / len(clips)), 1)
    results = run_benchmark(clips, generated_sprites(), watchers, [_REPORT_FPS], windows=windows)
    keys = {name: Key(name, DEFAULT, _REPORT_FPS) for name in models}
    false_events = {name: results.counts[key].false_events.total() for name, key in keys.items()}
    rows = [
        [
            name,
            str(false_events[name]),
            str(results.counts[key].confirmed_false_events),
            f"{results.share_found(key):.2f}",
        ]
        for name, key in keys.items()
    ]
    title = f"On the last third of the empty footage ({results.seconds:.0f} s), which training did not see"
    print_table(title, ("Model", "False events", "Of those, confirmed", "Pasted intruders found"), rows)
    if false_events["before"] < _LEAST_TO_CURE:
        print(
            f"This test cannot show a cure: the old model gave {false_events['before']} false events in that part. "
            "Record the nuisance again, and compare the two models on the new footage with `farwatch scan --config`."
        )
