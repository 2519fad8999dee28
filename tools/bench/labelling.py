"""How often real movers get the right label, and false events none, from the close-ups that a camera would send."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Box
from farwatch.edge.pipeline import Pipeline
from farwatch.tools import options
from farwatch.tools.bench.report import Row, print_rows
from farwatch.tools.evaluation.clips import Clip, load_clip
from farwatch.tools.evaluation.held_out import is_held_out
from farwatch.tools.identify.labeller import load_labeller
from farwatch.tools.identify.labels import UNKNOWN, Label
from farwatch.tools.terminal import with_progress

# Every clip of six repositories. No prompt, threshold or model may be chosen on these.
_HELD_OUT = (
    "trail_",
    "pets09_",
    "sbi_",
    "coral_",
    "forest_thermal",
    "lwir_hedgehog_wood",
    "lwir_possum_trap",
    "lwir_small_animal",
)
_THERMAL = ("ir_", "lwir_", "ltir_", "forest_thermal")
_EMPTY_SETS = ("backgrounds", "timelapse", "weather")
_LOOSELY_BOXED_SETS = ("far", "sky")

# A gt.txt does not say what its targets are. In these clips they are all of one kind.
_NAMES_OF_KINDS: dict[Label, tuple[str, ...]] = {
    "person": ("pedestrians", "ucsd_peds", "pets09"),
    "vehicle": ("highway", "traffic", "ngsim", "cdnet_fall"),
    "boat": ("canoe", "coral"),
    "bird": ("_bird_",),
    "aircraft": ("_airplane_", "_helicopter_", "_drone_"),
}
_SIZES = {"under 16 px": 0, "16 to 27 px": 16, "28 to 63 px": 28, "64 px and more": 64}


class TrueMover(NamedTuple):
    kind: Label
    box: Box


@dataclass
class FilmedEvent:
    is_thermal: bool
    close_ups: list[bytes] = field(default_factory=list)
    movers: list[TrueMover] = field(default_factory=list)
    """What was truly in each close-up that showed something."""

    @property
    def kind(self) -> Label:
        return Counter(mover.kind for mover in self.movers).most_common(1)[0][0] if self.movers else UNKNOWN

    @property
    def group(self) -> str:
        if not self.movers:
            return "False events"
        size = max(mover.box.size for mover in self.movers)
        name = [name for name, least in _SIZES.items() if size >= least][-1]
        return f"{'Thermal' if self.is_thermal else 'Visible'}, {name}"


def main(
    corpus: Annotated[Path, typer.Argument(help="The test footage, with its sets as folders.")],
    development: Annotated[bool, typer.Option("--development", help="Use the clips that are not held out.")] = False,
    threshold: Annotated[float | None, typer.Option(help="A lower one gives more false events.")] = None,
    identify_model: options.IdentifyModel = None,
    as_json: options.AsJson = False,
) -> None:
    """Count right and wrong labels on real movers, by size."""
    folders = sorted(path.parent for path in corpus.glob("*/*/meta.json"))
    if not folders:
        raise InputError(f"{corpus}: found no SET/CLIP/meta.json")
    labeller, settings = load_labeller(identify_model), options.load_settings(None, threshold=threshold)
    results: list[tuple[FilmedEvent, Label]] = []
    costs_s = [0.0]
    for folder in with_progress(folders, "Clips", len(folders)):
        clip = load_clip(folder)
        if (clip.name.startswith(_HELD_OUT) or is_held_out(clip)) == development:
            continue
        for event in film_events(clip, settings):
            began = time.thread_time()
            labels = [labeller.label(len(results), close_up) for close_up in event.close_ups]
            costs_s.append(time.thread_time() - began)
            results.append((event, labels[-1]))
    title = f"Labels. An event took at most {max(costs_s):.2f} s of CPU."
    print_rows(title, table(results), as_json=as_json)


def film_events(clip: Clip, settings: WatchSettings) -> list[FilmedEvent]:
    """The events on known movers, and all events of empty footage. Others may be on movers that nobody has listed."""
    set_name = clip.footage.parent.parent.name
    movers = [] if set_name in _EMPTY_SETS else list(_movers(clip))
    if not movers and set_name not in _EMPTY_SETS:
        return []
    pipeline, events = Pipeline(settings, fps=clip.fps), dict[str, FilmedEvent]()
    for number, frame in clip.frames():
        for shot in pipeline.photograph(pipeline.process(frame), frame):
            if shot.kind != "crop":
                continue
            event = events.setdefault(shot.message.event, FilmedEvent(clip.name.startswith(_THERMAL)))
            event.close_ups.append(shot.encode())
            box = Box(*shot.message.box)
            touched = [mover for when, mover in movers if when == number and mover.box.gap_to(box) < 0]
            if touched:
                mover = min(touched, key=lambda mover: abs(mover.box.centre - box.centre))
                event.movers.append(mover._replace(box=box) if set_name in _LOOSELY_BOXED_SETS else mover)
    return [event for event in events.values() if event.movers or not movers]


def _movers(clip: Clip) -> Iterator[tuple[int, TrueMover]]:
    """Each mover in each frame. Those of `meta.json` have boxes only in key frames."""
    for mover in json.loads(clip.footage.with_name("meta.json").read_bytes()).get("movers", []):
        key_frames, *sides = np.transpose(mover["boxes"])
        for number in range(key_frames[0], key_frames[-1] + 1):
            yield number, TrueMover(mover["kind"], Box(*(round(np.interp(number, key_frames, side)) for side in sides)))
    for kind, names in _NAMES_OF_KINDS.items():
        if any(name in clip.name for name in names):
            for number, boxes in clip.boxes.items():
                yield from ((number, TrueMover(kind, Box(*map(round, box[:4])))) for box in boxes)


def table(results: Sequence[tuple[FilmedEvent, Label]]) -> list[Row]:
    groups = [f"{light}, {size}" for light in ("Visible", "Thermal") for size in _SIZES]
    rows: list[Row] = []
    for group in (*groups, "False events"):
        pairs = [(event.kind, label) for event, label in results if event.group == group]
        labelled = [(kind, label) for kind, label in pairs if label != UNKNOWN]
        hidden = [kind in ("person", "vehicle") and label in ("animal", "bird") for kind, label in labelled]
        rows.append(
            {
                "movers": group,
                "events": len(pairs),
                "right": sum(kind == label for kind, label in labelled),
                "unknown": len(pairs) - len(labelled),
                "wrong": sum(kind != label for kind, label in labelled),
                "person_or_vehicle_as_wildlife": sum(hidden),
            }
        )
    return rows
