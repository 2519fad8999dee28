"""Teaching the network that looks at crops."""

import logging

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from farwatch.edge.events.crops import network_inputs
from farwatch.edge.events.detections import to_outputs
from farwatch.edge.frame import Pixels
from farwatch.tools.terminal import with_progress
from farwatch.tools.train.model import Model
from farwatch.tools.train.muon import Muon
from farwatch.tools.train.samples import EMPTY, REAL, Record, Samples

log = logging.getLogger(__name__)

_TARGETS, _EMPTIES = 96, 160  # in a batch
_STEPS_A_DRAW = 250
_LENGTHS_WEIGHT = 1.5
_LEAST_INTEREST, _SURELY_EMPTY = 0.03, -4.0


def teach_looking(model: Model, samples: Samples, *, steps: int, rate: float, random: np.random.Generator) -> None:
    """The empty peaks that the network last liked best are drawn most often."""
    peaks, crops = samples.peaks, samples.crops
    lengths = np.hstack([to_outputs(peaks[name]) for name in ("offset", "extent", "step")])
    target_weights, is_trusted = _target_weights(samples), _trusted(samples)
    liking = 1 / (1 + np.exp(-peaks["outputs"][:, 0].clip(-9, 9).astype(float)))
    parameters = [*model.towers.parameters(), *model.head.parameters()]
    inner = [each for each in parameters[:-2] if each.ndim > 1]
    others = [each for each in parameters[:-2] if each.ndim == 1] + parameters[-2:]
    optimisers = Muon(inner, rate, weight_decay=0.02), torch.optim.Adam(others, rate / 5, fused=True)
    schedules = [torch.optim.lr_scheduler.LinearLR(each, 1, 0.01, steps) for each in optimisers]
    is_target = torch.arange(_TARGETS + _EMPTIES) < _TARGETS
    model.to(memory_format=torch.channels_last)
    for step in with_progress(range(steps), "Learning to look"):
        if step % _STEPS_A_DRAW == 0:
            empty_weights = (peaks["target"] == EMPTY) * (_LEAST_INTEREST + is_trusted * liking**0.6)
            hard_targets = target_weights * (0.3 + np.sqrt(liking * (1 - liking)))  # but not the invisible ones
            draws = np.hstack([_draw(hard_targets, _TARGETS, random), _draw(empty_weights, _EMPTIES, random)])
        batch = draws[step % _STEPS_A_DRAW]
        seen, wanted = _varied(crops[batch], lengths[batch], random)
        outputs = _forward(model, seen)
        loss = functional.binary_cross_entropy_with_logits(outputs[:, 0], is_target.float())
        is_known = wanted.isfinite() & is_target[:, None]
        errors = functional.smooth_l1_loss(outputs[:, 1:], wanted.nan_to_num(), reduction="none", beta=0.2)
        model.zero_grad()
        torch.autograd.backward(loss + _LENGTHS_WEIGHT * (errors * is_known).mean())
        for each in (*optimisers, *schedules):
            each.step()
        liking[batch] = outputs[:, 0].detach().sigmoid().numpy()


def looked_at(model: Model, samples: Samples) -> list[Record]:
    """The records, with this model's outputs in place of the scout's. What the scout was sure is empty stays so."""
    peaks, crops = samples.peaks, samples.crops
    (doubtful,) = np.nonzero((peaks["outputs"][:, 0] > _SURELY_EMPTY) | (peaks["target"] >= 0))
    model.to(memory_format=torch.channels_last)
    for first in with_progress(range(0, doubtful.size, 128), "Looking again"):
        batch = doubtful[first : first + 128]  # of one size, since PyTorch compiles its kernels anew for each
        with torch.no_grad():
            peaks["outputs"][batch] = _forward(model, crops[batch]).numpy()
    return [record._replace(peaks=peaks[span]) for record, span in samples.spans()]


def _forward(model: Model, crops: Pixels) -> Tensor:
    is_brief = torch.cpu._is_avx512_bf16_supported()  # elsewhere, 16-bit floats are slower
    kind = torch.bfloat16 if is_brief else torch.float32
    inputs = {
        name: torch.from_numpy(planes).to(kind, memory_format=torch.channels_last)
        for name, planes in network_inputs(crops).items()
    }
    with torch.autocast("cpu", enabled=is_brief):
        outputs: Tensor = model(inputs)
    return outputs.float()


def _draw(weights: NDArray[np.floating], count: int, random: np.random.Generator) -> NDArray[np.int64]:
    return random.choice(len(weights), (_STEPS_A_DRAW, count), p=weights / weights.sum())


def _varied(crops: Pixels, lengths: NDArray[np.float32], random: np.random.Generator) -> tuple[Pixels, Tensor]:
    """Mirror half of the samples, and turn a few upside down or on their side."""
    mirrored, upended, turned = (random.random((3, len(crops))).T < [0.5, 0.15, 0.15]).T
    crops[mirrored], lengths[mirrored] = crops[mirrored, :, :, ::-1], lengths[mirrored] * [-1, 1, 1, 1, -1, 1]
    crops[upended], lengths[upended] = crops[upended, :, ::-1], lengths[upended] * [1, -1, 1, 1, 1, -1]
    crops[turned], lengths[turned] = crops[turned].swapaxes(2, 3), lengths[turned][:, [1, 0, 3, 2, 5, 4]]
    return crops, torch.from_numpy(lengths)


def _target_weights(samples: Samples) -> NDArray[np.float64]:
    """A large or long-lived target has many peaks, and must not crowd out the faint ones."""
    weights = []
    for record in samples.records:
        targets = record.peaks["target"]
        _, which, counts = np.unique(targets, return_inverse=True, return_counts=True)
        weights.append((targets >= 0) * (1 + (targets >= REAL)) / np.sqrt(np.maximum(counts[which], 15)))
    return np.concatenate(weights)


def _trusted(samples: Samples) -> NDArray[np.bool_]:
    return np.concatenate([np.full(len(record.peaks), not record.is_labelled) for record in samples.records])
