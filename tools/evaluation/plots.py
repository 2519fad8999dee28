"""Grids of ROC curves, and of targets found against false events."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from farwatch.edge.events.strictness import CONFIRMING_LOG_ODDS
from farwatch.tools.evaluation.event_results import EventCounts, Key, Results
from farwatch.tools.evaluation.metrics import Sample, auc, roc_curve
from farwatch.tools.evaluation.watchers import DEFAULT, LEAST_CONFIDENCE

FORMATS = (".png", ".svg", ".pdf")

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
_LINES = ("-", "--", ":", "-.")
_PERCENT = FuncFormatter(lambda rate, _: f"{100 * rate:g}%")


class Panel(NamedTuple):
    title: str
    samples: Mapping[str, Sample]
    """By method, in the same order in every panel."""


def plot_grid(rows: Sequence[Sequence[Panel]], suffix: str = ".png", *, logarithmic: bool = True) -> bytes:
    """Return an image file in the format of `suffix`."""
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):  # a set's name may hold dollar signs
        figure = Figure(figsize=(4.4 * len(rows[0]), 3.8 * len(rows)), layout="constrained")
        for row, panels in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
            for axes, panel in zip(row, panels, strict=True):
                _draw(axes, panel, logarithmic)
        figure.supxlabel("False alarms: share of empty chips that fire")
        figure.supylabel("Share of target chips that fire")
        return _saved(figure, suffix)


def plot_events(results: Results, suffix: str) -> bytes:
    """For each frame rate: found against false events through each method's settings, and the tail of confidence."""
    rates, methods = ([*dict.fromkeys(getattr(key, name) for key in results.counts)] for name in ("fps", "method"))
    with matplotlib.rc_context({"font.size": 9}):
        figure = Figure(figsize=(0.8 + 2.6 * len(rates), 6), layout="constrained")
        upper, lower = figure.subplots(2, len(rates), squeeze=False, sharex="row", sharey="row")
        for (column, fps), (index, method) in itertools.product(enumerate(rates), enumerate(methods)):
            colour, key = _COLOURS[index % len(_COLOURS)], Key(method, DEFAULT, fps)
            _draw_settings(upper[column], results, key, colour)
            _draw_tail(lower[column], results.counts[key], colour)
        upper[0].set(xlim=(0, None), ylabel="Intruders found")
        upper[0].yaxis.set_major_formatter(_PERCENT)
        lower[0].set(ylim=(0.01, None), ylabel="False events that reach it")
        figure.legend(*upper[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(methods))
        figure.supxlabel(f"In {results.seconds:.0f} s of empty footage.\nDashes extend the tail.")
        return _saved(figure, suffix)


def _draw_settings(axes: Axes, results: Results, default: Key, colour: str) -> None:
    """A ring marks the default."""
    keys = [key for key in results.counts if key._replace(setting=DEFAULT) == default]
    points = {key: (results.counts[key].false_events.total(), results.share_found(key)) for key in keys}
    axes.plot(*zip(*points.values(), strict=True), ".-", color=colour, label=default.method, clip_on=False)
    axes.plot(*points[default], "o", color=colour, fillstyle="none", markersize=9, clip_on=False)
    axes.set(title=f"{default.fps:g} frames/s", xscale="symlog", xlabel="False events", ylim=(0, 1))
    axes.grid(True, alpha=0.3)


def _draw_tail(axes: Axes, counts: EventCounts, colour: str) -> None:
    confidences, ends = sorted(counts.false_confidences), (LEAST_CONFIDENCE, CONFIRMING_LOG_ODDS)
    axes.step(confidences, range(len(confidences), 0, -1), ".-", color=colour)
    if (expected := counts.tail(CONFIRMING_LOG_ODDS)) is not None:
        axes.plot(ends, (len(confidences), expected), "--", color=colour)
    axes.set(yscale="log", xlabel="Confidence", xticks=(LEAST_CONFIDENCE, 0, CONFIRMING_LOG_ODDS))
    axes.set_xticklabels((f"{LEAST_CONFIDENCE:.1f}", "possible", "confirmed"))
    axes.grid(True, alpha=0.3)


def _saved(figure: Figure, suffix: str) -> bytes:
    figure.savefig(image := io.BytesIO(), format=suffix.lower().lstrip("."), dpi=120)
    return image.getvalue()


def _draw(axes: Axes, panel: Panel, logarithmic: bool) -> None:
    for index, (method, sample) in enumerate(panel.samples.items()):
        if sample.has_both:
            lap, colour = divmod(index, len(_COLOURS))
            label = f"{method} {auc(sample):.3f}"
            axes.plot(*roc_curve(sample), _LINES[lap % len(_LINES)], color=_COLOURS[colour], label=label)
    if axes.lines:
        axes.legend(title="AUC", fontsize=7, title_fontsize=7, loc="lower right")
    else:
        axes.text(0.5, 0.5, "needs both target chips and empty ones", ha="center", transform=axes.transAxes)
    axes.set(title=panel.title, xscale="log" if logarithmic else "linear", xlim=(1e-4 * logarithmic, 1), ylim=(0, 1.01))
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.grid(alpha=0.3)
