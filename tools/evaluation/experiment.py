"""The second experiment of Voorhies, Elazary and Itti: camouflaged targets of several sizes under rising noise."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from farwatch.tools.evaluation import metrics
from farwatch.tools.evaluation.chips import Rule
from farwatch.tools.evaluation.clips import LEARNING_FRAMES, Clip
from farwatch.tools.evaluation.methods import Method
from farwatch.tools.evaluation.metrics import Sample
from farwatch.tools.evaluation.scoring import score_frames
from farwatch.tools.evaluation.summary import Summary, summarise
from farwatch.tools.evaluation.trials import Background, cut_background, generate_background, trial_frames
from farwatch.tools.synthetic.sprites import Sprite


class Condition(NamedTuple):
    size: int
    noise: float

    def __str__(self) -> str:
        return f"{self.size} px, σ = {self.noise:g}"


@dataclass(frozen=True, kw_only=True)
class Design:
    sizes: Sequence[int]
    noises: Sequence[float]
    offset: int
    windows: int
    targets: int
    """In each window."""
    frames: int
    fps: float
    chip: tuple[int, int]
    rule: Rule
    seed: int

    @property
    def conditions(self) -> list[Condition]:
        return [Condition(size, noise) for size in self.sizes for noise in self.noises]

    @property
    def runs(self) -> int:
        return self.windows * self.targets * len(self.conditions)


class Run(NamedTuple):
    condition: Condition
    window: int
    samples: dict[str, Sample]
    """By method."""


@dataclass(frozen=True)
class PermutationTest:
    """The permutation test of two methods, on the mean of their differences in each run's AUC."""

    better: str
    worse: str
    difference: float
    p: float


@dataclass(frozen=True)
class ExperimentResults:
    methods: dict[str, Summary]
    mean_auc: dict[str, float]
    """Over the runs that have both target chips and empty ones. The best method comes first."""
    tests: list[PermutationTest]


def run_trials(
    design: Design, backgrounds: Sequence[Clip], sprites: Sequence[Sprite], methods: Mapping[str, Method]
) -> Iterator[Run]:
    """Score every run. With no backgrounds, they are generated."""
    for window in range(1, min(design.windows, len(backgrounds))):
        _background(design, backgrounds, window)  # refuses a short one now, and not an hour into the run
    order = np.random.default_rng(design.seed).permutation(len(sprites))
    for window in range(design.windows):
        scene = _background(design, backgrounds, window)
        for target, condition in itertools.product(range(design.targets), design.conditions):
            sprite = sprites[order[(window * design.targets + target) % len(sprites)]]
            frames = trial_frames(
                scene, sprite, *condition, seed=[design.seed, 2, window, target], offset=design.offset
            )
            log = score_frames(frames, methods, scene.grid, scene.fps, LEARNING_FRAMES + 1)
            yield Run(condition, window, {name: log.sample(name, design.rule) for name in methods})


def _background(design: Design, backgrounds: Sequence[Clip], window: int) -> Background:
    rng = np.random.default_rng([design.seed, 1, window])
    if backgrounds:
        return cut_background(backgrounds[window % len(backgrounds)], design.fps, design.frames, rng)
    return generate_background(design.fps, design.frames, design.chip, rng)


def findings(runs: Sequence[Run], seed: int) -> ExperimentResults:
    return ExperimentResults(_summaries(runs), *_comparisons(runs, seed))


def _summaries(runs: Sequence[Run]) -> dict[str, Summary]:
    """The runs over one window share their false alarms, so they count as one clip."""
    windows = {window: [run for run in runs if run.window == window] for window in sorted({r.window for r in runs})}
    by_window = {f"window {window + 1}": pool_runs(over) for window, over in windows.items()}
    return {name: summarise({key: pooled[name] for key, pooled in by_window.items()}) for name in runs[0].samples}


def pool_runs(runs: Sequence[Run]) -> dict[str, Sample]:
    return {name: metrics.pool([run.samples[name] for run in runs]) for name in runs[0].samples}


def _comparisons(runs: Sequence[Run], seed: int) -> tuple[dict[str, float], list[PermutationTest]]:
    usable = [run for run in runs if all(sample.has_both for sample in run.samples.values())]
    if not usable:
        return {}, []
    aucs = {name: np.array([metrics.auc(run.samples[name]) for run in usable]) for name in runs[0].samples}
    means = {name: float(aucs[name].mean()) for name in sorted(aucs, key=lambda name: -aucs[name].mean())}
    return means, [
        PermutationTest(
            better, worse, means[better] - means[worse], metrics.permutation_p(aucs[better] - aucs[worse], seed)
        )
        for better, worse in itertools.combinations(means, 2)
    ]
