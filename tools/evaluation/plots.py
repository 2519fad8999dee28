"""Grids of ROC curves, and of targets found against false events."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from farwatch.tools.evaluation.event_benchmark import Results
from farwatch.tools.evaluation.metrics import Sample, auc, roc_curve
from farwatch.tools.evaluation.watchers import DEFAULT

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
    """A panel for each frame rate, and a line through each method's settings. A ring marks its default."""
    rates, methods = ([*dict.fromkeys(getattr(key, name) for key in results.tallies)] for name in ("fps", "method"))
    with matplotlib.rc_context({"font.size": 9}):
        figure = Figure(figsize=(0.8 + 2.4 * len(rates), 3.4), layout="constrained")
        panels = figure.subplots(1, len(rates), squeeze=False, sharex=True, sharey=True)[0]
        for (axes, fps), (index, method) in itertools.product(zip(panels, rates, strict=True), enumerate(methods)):
            points = {
                key.setting: (tally.false_events.total(), results.share_found(key))
                for key, tally in results.tallies.items()
                if (key.method, key.fps) == (method, fps)
            }
            colour = _COLOURS[index % len(_COLOURS)]
            axes.plot(*zip(*points.values(), strict=True), ".-", color=colour, label=method, clip_on=False)
            axes.plot(*points[DEFAULT], "o", color=colour, fillstyle="none", markersize=9, clip_on=False)
            axes.set(title=f"{fps:g} frames/s", xscale="symlog", ylim=(0, 1))
            axes.grid(True, alpha=0.3)
        panels[0].set_xlim(left=0)
        panels[0].yaxis.set_major_formatter(_PERCENT)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(methods))
        figure.supxlabel(f"False events in {results.seconds:.0f} s of empty footage")
        figure.supylabel("Intruders found")
        return _saved(figure, suffix)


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
