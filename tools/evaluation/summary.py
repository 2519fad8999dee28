"""The figures for one method on one set of clips, and how they are written as text and JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from farwatch.tools.evaluation import metrics
from farwatch.tools.evaluation.chips import Scores
from farwatch.tools.evaluation.metrics import Sample

RATES = {"1%": 0.01, "0.1%": 0.001}
"""The false-alarm rates at which detection is reported."""
FIGURES = {"auc": "AUC"} | {f"detection_at_{name}": f"Found at {name}" for name in RATES}
"""JSON keys and table headings."""


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% confidence interval. What cannot be measured is NaN."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return figure_text(self.value) + ("" if math.isnan(self.low) else f" ({self.low:.2f}-{self.high:.2f})")


@dataclass(frozen=True)
class Summary:
    positives: int
    negatives: int
    pooled: dict[str, Estimate]
    thresholds: dict[str, float]
    """The pooled threshold at each of `RATES`."""
    clip_mean: dict[str, Estimate]
    """Each clip has its own threshold here, and the same weight."""
    clips: dict[str, dict[str, float]]


def summarise(samples: Mapping[str, Sample]) -> Summary:
    """Summarise one sample per clip. Intervals come from resampling whole clips, since frames are not independent."""
    each = list(samples.values())
    pooled, draws = metrics.pool(each), metrics.resample_clips(len(each))
    clips = {name: _figures(sample) for name, sample in samples.items()}
    resampled = [metrics.resampled_auc(each, draws)]
    resampled += [metrics.resampled_detection_rate(each, draws, rate) for rate in RATES.values()]
    can_vary = sum(sample.positives.size > 0 for sample in each) > 1

    def estimate(value: float, resamples: Scores) -> Estimate:
        return Estimate(value, *(metrics.interval(resamples) if can_vary else (math.nan, math.nan)))

    def clip_mean(key: str) -> Estimate:
        values = np.array([figures[key] for figures in clips.values()])
        mean = float(np.nanmean(values)) if np.isfinite(values).any() else math.nan
        return estimate(mean, metrics.resampled_mean(values, draws))

    return Summary(
        positives=pooled.positives.size,
        negatives=pooled.negatives.size,
        pooled={key: estimate(value, r) for (key, value), r in zip(_figures(pooled).items(), resampled, strict=True)},
        thresholds={name: metrics.threshold_at(pooled, rate) for name, rate in RATES.items()},
        clip_mean={key: clip_mean(key) for key in FIGURES},
        clips=clips,
    )


def _figures(sample: Sample) -> dict[str, float]:
    values = [metrics.auc(sample), *(metrics.detection_rate(sample, rate) for rate in RATES.values())]
    return dict(zip(FIGURES, values, strict=True))


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def method_table(title: str, summaries: Mapping[str, Summary]) -> Table:
    first = next(iter(summaries.values()))
    header = ["Method", *FIGURES.values(), *(f"{heading}, clip mean" for heading in FIGURES.values())]
    rows = [[name, *map(str, [*s.pooled.values(), *s.clip_mean.values()])] for name, s in summaries.items()]
    return Table(f"{title}: {first.positives:,} target chips and {first.negatives:,} empty ones", header, rows)


def clip_table(title: str, summaries: Mapping[str, Summary]) -> Table:
    rows = [
        [clip, name, *map(figure_text, summary.clips[clip].values())]
        for clip in next(iter(summaries.values())).clips
        for name, summary in summaries.items()
    ]
    return Table(f"{title}, each clip at its own threshold", ["Clip", "Method", *FIGURES.values()], rows)


def figure_text(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"


def as_json(content: Mapping[str, object]) -> str:
    return to_json({"schema": 1, **content}, indent=2, inf_nan_mode="null").decode()
