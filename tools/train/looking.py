"""Teaching the network that looks at crops."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from farwatch.edge.events.crops import PLANES, network_inputs
from farwatch.edge.frame import Pixels
from farwatch.kernels.history import SIDE
from farwatch.tools.train.model import TorchModel
from farwatch.tools.train.muon import Muon
from farwatch.tools.train.samples import SAMPLE, Samples

_TARGETS, _EMPTIES = 104, 152  # in a batch
_CHUNK = 64  # the inputs of so many looks fit the cache
_LENGTHS_WEIGHT = 1.5
_WARM_UP_STEPS = 50


class RecentSamples:
    """The newest samples. Each is replaced before the network can learn it by heart."""

    def __init__(self, capacity: int) -> None:
        self.facts, self.crops = np.zeros(capacity, SAMPLE), np.empty((capacity, PLANES, SIDE, SIDE), np.uint8)
        self.count = 0
        """How many there have been."""

    def add(self, samples: Samples) -> None:
        slots = (self.count + np.arange(len(samples.facts))) % len(self.facts)
        self.facts[slots], self.crops[slots] = samples
        self.count += len(slots)

    def batches(self, count: int, random: np.random.Generator) -> Iterator[tuple[Pixels, NDArray[np.void]]]:
        is_empty, weights = self.facts["is_target"] == 0, self.facts["weight"].astype(float)
        kinds = (weights * ~is_empty, _TARGETS), (weights * is_empty, _EMPTIES)
        draws = [random.choice(len(each), (count, size), p=each / each.sum()) for each, size in kinds if each.any()]
        for batch in np.hstack(draws) if draws else ():
            yield _varied(self.crops[batch], self.facts[batch], random)


class Lessons:
    """The optimisers of some layers, whose rate falls to nothing in so many steps."""

    def __init__(self, layers: Sequence[nn.Module], *, steps: int, rate: float) -> None:
        *parameters, last_weights, last_bias = (each for layer in layers for each in layer.parameters())
        inner = [each for each in parameters if each.ndim > 1]
        others = [*(each for each in parameters if each.ndim == 1), last_weights, last_bias]
        self._optimisers = Muon(inner, rate, weight_decay=0.02), torch.optim.Adam(others, rate / 5, fused=True)

        def share(step: int) -> float:
            return min((step + 1) / _WARM_UP_STEPS, 1) * max(1 - step / steps, 0.005)

        self._schedules = [torch.optim.lr_scheduler.LambdaLR(each, share) for each in self._optimisers]

    def learn(self, loss: Tensor) -> None:
        for optimiser in self._optimisers:
            optimiser.zero_grad()
        torch.autograd.backward(loss)
        for each in (*self._optimisers, *self._schedules):
            each.step()


def looking_loss(model: TorchModel, crops: Pixels, facts: NDArray[np.void]) -> Tensor:
    outputs = _forward(model, crops)
    is_target, lengths = (torch.tensor(facts[name].copy(), device=model.device) for name in ("is_target", "lengths"))
    surprises = functional.binary_cross_entropy_with_logits(outputs[:, 0], is_target.nan_to_num(), reduction="none")
    errors = functional.smooth_l1_loss(outputs[:, 1:], lengths.nan_to_num(), reduction="none", beta=0.2)
    return (surprises * is_target.isfinite()).mean() + _LENGTHS_WEIGHT * (errors * lengths.isfinite()).mean()


def _forward(model: TorchModel, crops: Pixels) -> Tensor:
    is_brief = model.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()  # elsewhere, it is slower
    kind = torch.bfloat16 if is_brief else torch.float32
    chunks = [network_inputs(crops[first : first + _CHUNK]) for first in range(0, len(crops), _CHUNK)]
    inputs = {
        name: torch.cat([torch.from_numpy(chunk[name]).to(kind, memory_format=torch.channels_last) for chunk in chunks])
        for name in chunks[0]
    }
    with torch.autocast("cpu", enabled=is_brief):
        return model({name: planes.to(model.device) for name, planes in inputs.items()}).float()


def _varied(crops: Pixels, facts: NDArray[np.void], random: np.random.Generator) -> tuple[Pixels, NDArray[np.void]]:
    """Mirror half of the samples, and turn a few upside down or on their side."""
    lengths = facts["lengths"]
    mirrored, upended, turned = (random.random((3, len(crops))).T < [0.5, 0.15, 0.15]).T
    crops[mirrored], lengths[mirrored] = crops[mirrored, :, :, ::-1], lengths[mirrored] * [-1, 1, 1, 1, -1, 1]
    crops[upended], lengths[upended] = crops[upended, :, ::-1], lengths[upended] * [1, -1, 1, 1, 1, -1]
    crops[turned], lengths[turned] = crops[turned].swapaxes(2, 3), lengths[turned][:, [1, 0, 3, 2, 5, 4]]
    return crops, facts
