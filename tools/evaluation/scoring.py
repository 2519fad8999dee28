"""Run methods over footage, and keep only the chip scores and their labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from farwatch.edge.frame import Frame
from farwatch.tools.evaluation.chips import ChipGrid, Labels, Mask, Rule, Scores
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.methods import Method
from farwatch.tools.evaluation.metrics import Sample, split_scores
from farwatch.tools.evaluation.pictures import SharedPicture
from farwatch.tools.evaluation.truth import TruthBox


@dataclass(frozen=True, eq=False)
class ChipLog:
    """Arrays of scored frames × chip rows × chip columns."""

    scores: dict[str, Scores]
    labels: dict[Rule, Labels]

    def sample(self, method: str, rule: Rule) -> Sample:
        return split_scores(self.scores[method], self.labels[rule])


def score_frames(
    frames: Iterable[tuple[Frame, Iterable[TruthBox]]],
    methods: Mapping[str, Method],
    grid: ChipGrid,
    fps: float,
    first_scored_frame: int,
    inside: Mask | None = None,
) -> ChipLog:
    """Feed every frame to every method, in one pass."""
    scorers = {name: start(grid, fps) for name, start in methods.items()}
    scores: dict[str, list[Scores]] = {name: [] for name in methods}
    labels: dict[Rule, list[Labels]] = {rule: [] for rule in Rule}
    for number, (frame, boxes) in enumerate(frames, 1):
        picture = SharedPicture(frame)
        latest = {name: scorer(picture) for name, scorer in scorers.items()}
        if number >= first_scored_frame:
            for name in methods:
                scores[name].append(latest[name])
            for rule in Rule:
                labels[rule].append(grid.label(boxes, rule, inside))
    return ChipLog({name: np.array(scores[name]) for name in methods}, {rule: np.array(labels[rule]) for rule in Rule})


def score_clip(clip: Clip, methods: Mapping[str, Method]) -> ChipLog:
    frames = ((frame, clip.boxes.get(number, [])) for number, frame in clip.frames())
    return score_frames(frames, methods, clip.grid, clip.fps, clip.first_scored_frame, clip.inside)
