"""Each nuisance over each background, with a small target that crosses during it and another soon after."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.protocol.events import EventMessage
from farwatch.edge.sources import open_footage
from farwatch.tools.bench.report import Row, print_rows
from farwatch.tools.options import AsJson
from farwatch.tools.synthetic.crossing import Crossing
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.lookalikes import LOOKALIKES
from farwatch.tools.synthetic.nuisances import NUISANCES, Episode
from farwatch.tools.terminal import with_progress

TARGET_PX = 12
_ONSET_FRAME = 75  # every profile has learned the scene by then
EFFECTS = NUISANCES | {name: LOOKALIKES[name] for name in ("drifting-snow", "lamp-insects", "housing-drops", "lamps")}


def main(
    videos: Annotated[list[Path] | None, typer.Argument(help="Footage with no target. Default: generated.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    contrast: Annotated[float, typer.Option(help="Of the targets, in grey levels.")] = 70,
    as_json: AsJson = False,
) -> None:
    """Watch small targets through each generated nuisance.

    One crosses during it and another after it. Exit 1 on any false event or missed target.
    """
    outcomes: dict[str, list[Outcome]] = {name: [] for name in EFFECTS}
    backgrounds = map(recorded_background, videos) if videos else (generated_background(f, seed) for f in (3, 10))
    for background, fps in with_progress(backgrounds, "Backgrounds"):
        for name, each in outcomes.items():
            each.append(NuisanceTrial(name, background, fps, seed, contrast).run(WatchSettings()))
    rows: list[Row] = [
        {"nuisance": name, "trials": len(each), "false events": sum(len(one.false_events) for one in each)}
        | {f"found {when}": sum(one.found[index] for one in each) for index, when in enumerate(("during", "after"))}
        for name, each in outcomes.items()
    ]
    print_rows("At default settings", rows, as_json=as_json)
    raise typer.Exit(any(one.false_events or not all(one.found) for each in outcomes.values() for one in each))


class Outcome(NamedTuple):
    false_events: list[EventMessage]
    found: tuple[bool, ...]
    """For each target: the one during the nuisance, and the one after."""


@dataclass
class NuisanceTrial:
    nuisance: str
    background: Sequence[Pixels]
    """BGR pictures, at least `frame_count(fps)` of them."""
    fps: float
    seed: int = 0
    contrast: float = 70
    """Of the targets, in grey levels."""

    def __post_init__(self) -> None:
        height, width = self.background[0].shape[:2]
        random, crossing_s = np.random.default_rng([self.seed, *self.nuisance.encode()]), _crossing_s(self.fps)
        self._episode = Episode(width, height, self.fps, 1.4 * crossing_s, random)
        self._onset_s = _ONSET_FRAME / self.fps
        self.targets = []
        for delay_s in (0.2 * crossing_s, self._episode.seconds + random.uniform(1, 2)):
            centre = complex(width * random.uniform(0.3, 0.7), height * random.uniform(0.4, 0.8))
            way = random.uniform(20, 35) * complex(random.choice([-1, 1]), random.uniform(-0.3, 0.3))
            start_s = self._onset_s + delay_s
            course = centre - way, centre + way, start_s, start_s + crossing_s
            self.targets.append(Crossing(TARGET_PX, self.contrast, *course))

    def frames(self) -> Iterator[Frame]:
        effect = EFFECTS[self.nuisance](self._episode)
        for index in range(frame_count(self.fps)):
            picture, time = self.background[index].copy(), index / self.fps
            for target in self.targets:
                target.paint(picture, time)
            yield Frame(effect(picture, time - self._onset_s), time)

    def run(self, settings: WatchSettings) -> Outcome:
        pipeline = Pipeline(settings, fps=self.fps)
        return self.judge(message for frame in self.frames() for message in pipeline.process(frame).events)

    def judge(self, messages: Iterable[EventMessage]) -> Outcome:
        """An event that does not start on a target is false, even if it comes upon one later."""
        false_events, found = [], set()
        for message in (message for message in messages if message.type != "end"):
            hits = {
                target for target in self.targets if target.is_in(Box(*message.box), (message.frame - 1) / self.fps)
            }
            found |= hits
            if message.type == "start" and not hits:
                false_events.append(message)
        return Outcome(false_events, tuple(target in found for target in self.targets))


def generated_background(fps: float = 10, seed: int = 0) -> tuple[list[Pixels], float]:
    scene = Desert(480, 320, fps=fps, seed=seed, walker_frames=range(0))
    return [frame.bgr() for frame in scene.frames(frame_count(fps))], fps


def recorded_background(path: Path) -> tuple[list[Pixels], float]:
    with open_footage(path) as source:
        needed = frame_count(source.fps)
        pictures = [frame.bgr() for frame in itertools.islice(source, needed)]
    if len(pictures) < needed:
        raise InputError(f"{path}: a trial needs {needed} frames, and this has {len(pictures)}")
    return pictures, source.fps


def frame_count(fps: float) -> int:
    return _ONSET_FRAME + math.ceil((2.4 * _crossing_s(fps) + 2) * fps)


def _crossing_s(fps: float) -> float:
    return max(2.2, 12 / fps)
