"""Teaching the network that judges tracks, and setting how much confidence is enough."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from farwatch.kernels.track_features import FEATURES
from farwatch.tools.terminal import with_progress
from farwatch.tools.train.model import JUDGES, TorchModel, new_judge
from farwatch.tools.train.replay import LAMP_TRAVEL_PX, Replay
from farwatch.tools.train.samples import EMPTY, REAL

_TRACKS_A_STEP, _FEATURE_NOISE = 700, 0.1
_FALSE_WEIGHT, _UNFAMILIAR_WEIGHT, _LAMP_WEIGHT = 5.0, 4.0, 2.0
_FLAKE_WEIGHT, _FLAKE_PX = 4.0, 6.5
_STROBE_WEIGHT, _STROBE_ROUNDS = 8.0, 3
_REAL_WEIGHT, _COMPANION_WEIGHT, _RELIT_SHARE = 10.0, 4.0, 0.4
_LOOKALIKE_WEIGHT, _ALARM_WEIGHT, _ALARM_LOG_ODDS = 0.05, 30.0, 4.5
_OLD_ROUNDS, _OLD_WEIGHT = 18, 0.02
_AIM_LOG_ODDS = 4.5  # for a target: more than it takes to be confirmed
_CONFIRMED_MISS_WEIGHT, _CLEAR_LOGIT, _CLEAR_WEIGHT = 0.1, 4.0, 0.01


class _Case(NamedTuple):
    """A target, or a false track."""

    rows: NDArray[np.void]
    weight: float
    alarm_weight: float = 0.0
    """Of a false track's further cost, if it comes near to being confirmed."""


class JudgeScore(NamedTuple):
    found: int
    targets: int
    false_events: int
    megapixel_seconds: float


def teach_judging(model: TorchModel, replays: Sequence[Replay], *, steps: int, random: np.random.Generator) -> None:
    """Several small judges learn apart, and are then averaged: each alone is erratic about what it has seldom seen."""
    if cases := [case for replay in replays for case in _cases_of(replay)]:
        model.seat_judges([_taught_judge(cases, steps, random) for _ in range(JUDGES)])


def _cases_of(replay: Replay) -> Iterator[_Case]:
    """The kinds of track that are rare in training, but that users meet, weigh more."""
    keys = np.where(replay.rows["target"] >= 0, replay.rows["target"], -1 - replay.rows["track"])
    for key in np.unique(keys).tolist():
        rows, weight = replay.rows[keys == key], _FALSE_WEIGHT * (_UNFAMILIAR_WEIGHT if replay.is_unfamiliar else 1)
        if key >= REAL:
            yield _Case(rows, _REAL_WEIGHT)
        elif key >= 0:
            is_strobe = np.median(rows["gap_rounds"]) >= _STROBE_ROUNDS
            yield _Case(rows, _STROBE_WEIGHT if is_strobe else _COMPANION_WEIGHT if key in replay.companions else 1)
        elif replay.is_plain or rows["share_relit"].max() > _RELIT_SHARE:
            yield _Case(rows, weight)
        elif rows["travel_px"].max() < LAMP_TRAVEL_PX:
            yield _Case(rows, weight * _LAMP_WEIGHT)
        elif rows["size_px"].min() < _FLAKE_PX:
            yield _Case(rows, weight * _FLAKE_WEIGHT)
        else:  # dust and drops are commoner here than in life. They must wake nobody, nor make it doubt every walker
            yield _Case(rows, weight * _LOOKALIKE_WEIGHT, weight * _ALARM_WEIGHT)


def _taught_judge(cases: Sequence[_Case], steps: int, random: np.random.Generator) -> nn.Sequential:
    """What counts is a track's highest confidence: once is enough to find a target, or to raise a false event."""
    rows, lengths = np.concatenate([case.rows for case in cases]), np.array([len(case.rows) for case in cases])
    starts, features = lengths.cumsum() - lengths, torch.tensor(rows["features"])
    weights, alarm_weights = torch.tensor([(case.weight, case.alarm_weight) for case in cases]).T
    is_false = torch.tensor(rows["target"][starts] == EMPTY)
    # A target that is plain to the first network must not have to wait.
    is_clear = torch.tensor((rows["target"] >= 0) & (rows["lately"] > _CLEAR_LOGIT))
    # One that has been followed for long must be confirmed in the end, however faint it is.
    ages = np.arange(len(rows)) - starts.repeat(lengths)
    is_old = torch.tensor((rows["target"] >= 0) & (ages >= _OLD_ROUNDS))
    judge = new_judge()
    optimiser = torch.optim.AdamW(judge.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, steps, cycle_momentum=False)
    for _ in with_progress(range(steps), "Learning to judge"):
        drawn = random.integers(len(cases), size=_TRACKS_A_STEP)
        own = np.arange(_TRACKS_A_STEP).repeat(lengths[drawn])
        indices = (starts[drawn] - lengths[drawn].cumsum() + lengths[drawn])[own] + np.arange(own.size)
        confidences = judge(features[indices] + _FEATURE_NOISE * torch.randn(own.size, FEATURES))[:, 0]
        highest = torch.zeros(drawn.size).scatter_reduce(0, torch.tensor(own), confidences, "amax", include_self=False)
        losses = weights[drawn] * torch.where(is_false[drawn], functional.softplus(highest), _miss_loss(highest))
        losses += alarm_weights[drawn] * functional.softplus(highest - _ALARM_LOG_ODDS)
        waiting = _CLEAR_WEIGHT * _miss_loss(confidences[is_clear[indices]]).sum()
        waiting += _OLD_WEIGHT * functional.softplus(_AIM_LOG_ODDS - confidences[is_old[indices]]).sum()
        optimiser.zero_grad()
        torch.autograd.backward((losses.sum() + waiting) / drawn.size)
        optimiser.step()
        schedule.step()
    return judge


def _miss_loss(confidences: Tensor) -> Tensor:
    unconfirmed = functional.softplus(_AIM_LOG_ODDS - confidences)
    return functional.softplus(-confidences) + _CONFIRMED_MISS_WEIGHT * unconfirmed


def score(model: TorchModel, replays: Sequence[Replay], threshold: float) -> JudgeScore:
    found = false_events = 0
    for replay in replays:
        rows = replay.rows[_confidences(model, replay) >= threshold]
        found += np.unique(rows["target"][(rows["target"] >= 0) & (rows["target"] < REAL)]).size
        false_events += np.unique(rows["track"][rows["target"] == EMPTY]).size
    targets, footage = sum(each.targets for each in replays), sum(each.megapixel_seconds for each in replays)
    return JudgeScore(found, targets, false_events, footage)


def set_threshold(model: TorchModel, replays: Sequence[Replay], false_events_per_megapixel_s: float) -> None:
    """Make 0 the confidence at which these clips give so many false events."""
    highest = []
    for replay in replays:
        confidences, is_false = _confidences(model, replay), replay.rows["target"] == EMPTY
        tracks = replay.rows["track"]
        highest += [confidences[is_false & (tracks == track)].max() for track in np.unique(tracks[is_false])]
    allowed = int(false_events_per_megapixel_s * sum(replay.megapixel_seconds for replay in replays))
    if len(highest) > allowed:
        with torch.no_grad():
            model.verdict[-1].bias -= float(sorted(highest, reverse=True)[allowed]) + 1e-3


def _confidences(model: TorchModel, replay: Replay) -> NDArray[np.float32]:
    with torch.no_grad():
        confidences: NDArray[np.float32] = model.verdict(torch.tensor(replay.rows["features"]))[:, 0].numpy()
    return confidences
