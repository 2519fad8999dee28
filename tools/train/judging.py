"""Teaching the network that judges tracks, and setting how much confidence is enough."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from farwatch.kernels.track_features import FEATURES
from farwatch.tools.terminal import with_progress
from farwatch.tools.train.model import JUDGES, TorchModel, new_judge
from farwatch.tools.train.replay import Replay
from farwatch.tools.train.samples import EMPTY, REAL
from farwatch.tools.train.stakes import Case, cases_of

_TRACKS_A_STEP, _FEATURE_NOISE = 500, 0.15
_ALARM_LOG_ODDS = 2.0  # for a false track: about what it takes to be confirmed, before the threshold is set
_AIM_LOG_ODDS = 4.5  # for a target: well over that
_OLD_ROUNDS, _OLD_WEIGHT = 18, 0.02
_CONFIRMED_MISS_WEIGHT, _CLEAR_LOGIT, _CLEAR_WEIGHT = 0.1, 4.0, 0.01


class JudgeScore(NamedTuple):
    found: int
    targets: int
    false_events: int
    megapixel_seconds: float


def teach_judging(model: TorchModel, replays: Sequence[Replay], *, steps: int, random: np.random.Generator) -> None:
    """Several small judges learn apart, and are then averaged: each alone is erratic about what it has seldom seen."""
    if cases := [case for replay in replays for case in cases_of(replay)]:
        model.seat_judges([_taught_judge(cases, steps, random) for _ in range(JUDGES)])


def _taught_judge(cases: Sequence[Case], steps: int, random: np.random.Generator) -> nn.Sequential:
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
    # Weighty cases are drawn more often, and then count for less each time.
    chances = (weights + alarm_weights).sqrt().double().numpy()
    chances /= chances.sum()
    shares = torch.tensor(1 / (chances * len(cases) * _TRACKS_A_STEP), dtype=torch.float32)
    judge = new_judge()
    optimiser = torch.optim.AdamW(judge.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, steps, cycle_momentum=False)
    draws = random.choice(len(cases), (steps, _TRACKS_A_STEP), p=chances)
    for drawn in with_progress(draws, "Learning to judge", steps):
        own = np.arange(_TRACKS_A_STEP).repeat(lengths[drawn])
        indices = (starts[drawn] - lengths[drawn].cumsum() + lengths[drawn])[own] + np.arange(own.size)
        confidences = judge(features[indices] + _FEATURE_NOISE * torch.randn(own.size, FEATURES))[:, 0]
        highest = torch.zeros(drawn.size).scatter_reduce(0, torch.tensor(own), confidences, "amax", include_self=False)
        losses = weights[drawn] * torch.where(is_false[drawn], functional.softplus(highest), _miss_loss(highest))
        losses += alarm_weights[drawn] * functional.softplus(highest - _ALARM_LOG_ODDS)
        waiting = _CLEAR_WEIGHT * is_clear[indices] * _miss_loss(confidences)
        waiting += _OLD_WEIGHT * is_old[indices] * functional.softplus(_AIM_LOG_ODDS - confidences)
        optimiser.zero_grad()
        torch.autograd.backward(shares[drawn] @ losses.index_add(0, torch.tensor(own), waiting))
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
    allowed = false_events_per_megapixel_s * sum(replay.megapixel_seconds for replay in replays)
    if len(highest) > allowed:
        threshold = np.interp(allowed, range(len(highest)), sorted(highest, reverse=True))
        with torch.no_grad():
            model.verdict[-1].bias -= float(threshold) + 1e-3


def _confidences(model: TorchModel, replay: Replay) -> NDArray[np.float32]:
    with torch.no_grad():
        confidences: NDArray[np.float32] = model.verdict(torch.tensor(replay.rows["features"]))[:, 0].numpy()
    return confidences
