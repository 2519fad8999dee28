"""Teaching the network that judges tracks, and setting how much confidence is enough."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from farwatch.edge.config.events import EventSettings
from farwatch.edge.events.detections import detections_of
from farwatch.edge.events.peaks import Peaks
from farwatch.edge.events.tracks import FEATURES, Tracker
from farwatch.tools.terminal import with_progress
from farwatch.tools.train.model import Model
from farwatch.tools.train.samples import EMPTY, REAL, Record

_ROW = np.dtype(
    [
        ("features", np.float32, FEATURES),
        ("take", np.int32),
        ("target", np.int32),
        ("track", np.int32),
        ("lately", np.float32),
    ]
)
_BESIDE_ROUNDS = 3  # so soon after a target, its track is neither true nor false
_STRANGE_SHARE, _STRANGENESS = 0.6, 2.5
_FALSE_WEIGHT, _CLEAR_WEIGHT = 3.0, 0.2
_CLEAR_LOGIT, _CLEAR_ROUNDS = 4.0, 20


class Replay(NamedTuple):
    """Every track of some takes, in each round in which it could have started an event."""

    records: list[Record]
    rows: NDArray[np.void]


class Tally(NamedTuple):
    found: int
    targets: int
    false_events: int
    megapixel_seconds: float


def replay(records: Sequence[Record], strange: np.random.Generator | None = None) -> Replay:
    """With `strange`, the empty peaks of most takes get higher logits, as they do in weather that is new."""
    rows = []
    for take, record in enumerate(with_progress(records, "Following tracks")):
        outputs = record.peaks["outputs"].copy()
        if strange and strange.random() < _STRANGE_SHARE:
            outputs[record.peaks["target"] == EMPTY, 0] += strange.uniform(0, _STRANGENESS)
        rows += [(features, take, *rest) for features, *rest in _rows(record, outputs)]
    return Replay([*records], np.array(rows, _ROW))


def _rows(record: Record, outputs: NDArray[np.float32]) -> Iterator[tuple[NDArray[np.float32], int, int, float]]:
    tracker, rules, on_target = Tracker(), EventSettings(), dict[int, int]()
    bounds = np.searchsorted(record.peaks["round"], np.arange(len(record.times) + 1))
    for round_, now in enumerate(record.times):
        span = slice(*bounds[round_ : round_ + 2])
        peaks = Peaks(record.peaks["place"][span].astype(complex), record.peaks["score"][span].astype(float))
        seen, targets = (
            tracker.update(detections_of(peaks, outputs[span], record.peaks["shade"][span]), now),
            record.peaks["target"][span],
        )
        on_target |= {track.number: round_ for track in seen if targets[track.detection.peak] != EMPTY}
        lasting = [
            track for track in seen if track.detections > 2 and now - track.first_seen_at > rules.min_duration_s - 0.01
        ]
        for track, features in zip(*tracker.describe(lasting), strict=True):
            target, is_clear = targets[track.detection.peak], round_ - on_target.get(track.number, -99) > _BESIDE_ROUNDS
            if target >= 0 or (is_clear and not record.is_labelled):
                yield features, target, track.number, track.lately


def teach_judging(model: Model, tracks: Replay, *, steps: int, rate: float) -> None:
    """What counts is a track's highest confidence: once is enough to find a target, or to raise a false event."""
    rows, is_target = tracks.rows, tracks.rows["target"] >= 0
    keys = np.stack([rows["take"], np.where(is_target, rows["target"], -1 - rows["track"])], axis=1)
    groups, group_of_row = np.unique(keys, axis=0, return_inverse=True)
    features, group, is_false = (torch.tensor(each) for each in (rows["features"], group_of_row, groups[:, 1] < 0))
    # A target that is plain to the first network must not have to wait.
    is_clear = torch.tensor(is_target & (rows["lately"] > _CLEAR_LOGIT))
    optimiser = torch.optim.AdamW(model.judge.parameters(), rate, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, cycle_momentum=False)
    for _ in with_progress(range(steps), "Learning to judge"):
        is_drawn = torch.rand(len(groups)) < 1500 / len(groups)
        drawn = is_drawn[group]
        confidences = model.judge(features[drawn] + 0.04 * torch.randn(int(drawn.sum()), FEATURES))[:, 0]
        highest = _highest(confidences, group[drawn], len(groups))[is_drawn]
        losses = torch.where(is_false[is_drawn], _FALSE_WEIGHT * functional.softplus(highest), _miss_loss(highest))
        waiting = _miss_loss(confidences[is_clear[drawn]]).sum() / _CLEAR_ROUNDS
        optimiser.zero_grad()
        torch.autograd.backward((losses.sum() + _CLEAR_WEIGHT * waiting) / max(len(losses), 1))
        optimiser.step()
        schedule.step()


def _miss_loss(confidences: Tensor) -> Tensor:
    return functional.softplus(-confidences)


def _highest(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return torch.zeros(groups).scatter_reduce(0, group, values, "amax", include_self=False)


def tally(model: Model, tracks: Replay, bar: float = 0.0) -> Tally:
    rows = tracks.rows[_confidences(model, tracks) >= bar]
    pasted, false = rows[(rows["target"] >= 0) & (rows["target"] < REAL)], rows[rows["target"] == EMPTY]
    return Tally(
        len(np.unique(pasted[["take", "target"]])),
        sum(record.targets for record in tracks.records),
        len(np.unique(false[["take", "track"]])),
        sum(record.size[0] * record.size[1] * len(record.times) / 5e6 for record in tracks.records),
    )


def move_bar(model: Model, bar: float) -> None:
    """Make this confidence the new 0."""
    last = model.judge[-1]
    assert isinstance(last, nn.Linear)
    with torch.no_grad():
        last.bias -= bar


def _confidences(model: Model, tracks: Replay) -> NDArray[np.float32]:
    with torch.no_grad():
        confidences: NDArray[np.float32] = model.judge(torch.tensor(tracks.rows["features"]))[:, 0].numpy()
    return confidences
