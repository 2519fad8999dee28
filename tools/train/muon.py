"""Muon (Keller Jordan and others, 2024): momentum whose every direction takes a step of the same length."""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.Optimizer):  # type: ignore[misc]
    """PyTorch's own takes no convolutions."""

    def __init__(self, weights: Sequence[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    def step(self) -> None:
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(weights.grad, 1 - _MOMENTUM)
            direction = _orthogonal(weights.grad.lerp(momentum, _MOMENTUM).flatten(1))
            weights.data.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                direction.view_as(weights), alpha=group["lr"]
            )


def _orthogonal(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        square = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(square, square, square, beta=b, alpha=c), matrix, beta=a)
    return matrix
