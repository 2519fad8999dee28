"""`evaluate --pixels`: a table, ROC and DET curves, and the saliency maps side by side."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from farwatch.edge.config.profiles import FRAIM_PROFILES, PROFILES
from farwatch.edge.errors import InputError
from farwatch.kernels.planes import Plane
from farwatch.tools.evaluation import metrics
from farwatch.tools.evaluation.chips import Scores
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.pixels import FINE_PERCENTILES, PixelCounts, count_frame, label_pixels, saliency_maps
from farwatch.tools.evaluation.summary import Estimate, Table, as_json, figure_text
from farwatch.tools.terminal import print_table, with_progress

MOST_PICTURED_CLIPS = 40

_PERCENTILES = (99, *FINE_PERCENTILES)
_HEADINGS = ["AUC", *(f"Found above {percentile}%" for percentile in _PERCENTILES)]
_PANEL_PX = 400

SetCounts = Mapping[str, Mapping[str, PixelCounts]]
"""By profile, then by clip."""


class _Example(NamedTuple):
    clip: Clip
    frame: int
    panels: dict[str, Scores]
    """The grey frame, then each profile's map."""


def evaluate_pixels(
    sets: Mapping[str, Sequence[Clip]],
    profiles: Sequence[str] | None,
    *,
    per_clip: bool,
    json: bool,
    plot: Path | None,
    maps: Path | None,
) -> None:
    """Score the pixels of these profiles, or of FRAIM's four, and print and draw the results."""
    profiles = profiles or FRAIM_PROFILES
    if others := [name for name in profiles if name not in PROFILES]:
        raise InputError(f"--pixels scores profiles ({', '.join(PROFILES)}), and {others[0]} is not one")
    results: dict[str, SetCounts] = {}
    examples: list[_Example] = []
    for name, clips in sets.items():
        scored = {clip.name: _score_clip(clip, profiles, examples) for clip in with_progress(clips, name)}
        results[name] = {profile: {clip: one[profile] for clip, one in scored.items()} for profile in profiles}

    if json:
        print(as_json({"pixels": {name: _records(counts) for name, counts in results.items()}}))
    else:
        for name, counts in results.items():
            print_table(*_table(name, counts, per_clip))
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):  # a name may hold dollar signs
        if plot:
            _save(_curves(results), plot)
        if maps:
            _save(_side_by_side(examples, profiles), maps)


def _score_clip(clip: Clip, profiles: Sequence[str], examples: list[_Example]) -> dict[str, PixelCounts]:
    """Also add the middle one of the scored frames that have a target to `examples`."""
    last = min(filter(None, (clip.last_scored_frame, clip.frame_limit)), default=np.inf)
    labelled = sorted(number for number in clip.boxes if clip.first_scored_frame <= number <= last)
    pictured = labelled[len(labelled) // 2] if labelled else clip.first_scored_frame
    totals = {profile: PixelCounts() for profile in profiles}
    for number, frame, maps in saliency_maps(clip, profiles):
        for profile, counts in count_frame(label_pixels(clip, clip.boxes.get(number, ())), maps).items():
            totals[profile] += counts
        if number == pictured and len(examples) < MOST_PICTURED_CLIPS:
            planes = {"frame": frame.grey()} | {profile: plane for profile, (plane, _) in maps.items()}
            examples.append(_Example(clip, number, {name: _panel(plane) for name, plane in planes.items()}))
    return totals


def _panel(plane: Plane) -> Scores:
    scale = min(_PANEL_PX / max(plane.shape), 1)
    size = [max(round(side * scale), 1) for side in plane.shape[::-1]]
    return np.asarray(cv2.resize(plane.astype(np.float64), size, interpolation=cv2.INTER_AREA), np.float64)


def _figures(counts: PixelCounts) -> list[float]:
    return [counts.auc, *map(counts.found_at, _PERCENTILES)]


def _mean_auc(clips: Mapping[str, PixelCounts]) -> Estimate:
    aucs = np.array([counts.auc for counts in clips.values()])
    known = aucs[np.isfinite(aucs)]
    resampled = metrics.resampled_mean(aucs, metrics.resample_clips(len(aucs))) if known.size > 1 else np.empty(0)
    return Estimate(float(known.mean()) if known.size else np.nan, *metrics.interval(resampled))


def _table(name: str, results: SetCounts, per_clip: bool) -> Table:
    rows = []
    for profile, clips in results.items():
        each = clips.items() if per_clip else ()
        rows += [[f"{profile}, {clip}", *map(figure_text, _figures(counts)), ""] for clip, counts in each]
        rows.append([profile, *map(figure_text, _figures(sum(clips.values(), PixelCounts()))), str(_mean_auc(clips))])
    return Table(f"{name}, pixels above each frame's own percentiles", ["Profile", *_HEADINGS, "AUC, clip mean"], rows)


def _records(results: SetCounts) -> dict[str, object]:
    def record(counts: PixelCounts) -> dict[str, object]:
        return {"auc": counts.auc} | {f"found_above_{at}%": counts.found_at(at) for at in _PERCENTILES}

    records: dict[str, object] = {}
    for profile, clips in results.items():
        pooled = sum(clips.values(), PixelCounts())
        false_positives, true_positives = pooled.roc.tolist()
        records[profile] = record(pooled) | {
            "clip_mean_auc": _mean_auc(clips),
            "roc": {"false_positive_rate": false_positives, "true_positive_rate": true_positives},
            "clips": {clip: record(counts) for clip, counts in clips.items()},
        }
    return records


def _curves(results: Mapping[str, SetCounts]) -> Figure:
    figure = Figure(figsize=(8.8, 3.8 * len(results)), layout="constrained")
    for (roc, det), name in zip(figure.subplots(len(results), 2, squeeze=False), results, strict=True):
        for profile, clips in results[name].items():
            pooled = sum(clips.values(), PixelCounts())
            false_positives, true_positives = pooled.roc
            roc.plot(false_positives, true_positives, label=f"{profile} {figure_text(pooled.auc)}")
            det.plot(false_positives[1:-1], 1 - true_positives[1:-1])
        roc.set(title=f"{name}, ROC", ylabel="True-positive rate", xlim=(0, 1), ylim=(0, 1.01))
        det.set(title=f"{name}, DET", ylabel="Miss rate", xlim=(1e-3, 1), ylim=(1e-3, 1), xscale="log", yscale="log")
        roc.legend(title="AUC", loc="lower right")
        for axes in (roc, det):
            axes.grid(alpha=0.3)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_major_formatter("{x:g}")
    figure.supxlabel("False-positive rate: share of empty pixels above the percentile")
    return figure


def _side_by_side(examples: Sequence[_Example], profiles: Sequence[str]) -> Figure:
    columns = 1 + len(profiles)
    figure = Figure(figsize=(3 * columns, 2.6 * len(examples)), layout="constrained")
    for row, (clip, frame, panels) in zip(
        figure.subplots(len(examples), columns, squeeze=False), examples, strict=True
    ):
        for axes, (name, panel) in zip(row, panels.items(), strict=True):
            axes.imshow(
                panel, "gray" if name == "frame" else "inferno", extent=(0, clip.grid.width, clip.grid.height, 0)
            )
            axes.set(title=f"{clip.name}, frame {frame}" if name == "frame" else name, xticks=[], yticks=[])
        for box in clip.boxes.get(frame, ()):
            row[0].add_patch(Rectangle((box.x, box.y), box.width, box.height, fill=False, color="#56b4e9"))
    return figure


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(image := io.BytesIO(), format=path.suffix.lower().lstrip("."), dpi=120)
    path.write_bytes(image.getvalue())
