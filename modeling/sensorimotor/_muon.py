"""Muon: momentum, orthogonalised. Unlike torch.optim.Muon, in the precision that we choose.

PyTorch's always works in bfloat16, which a processor without hardware for it takes a hundred
times as long over.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_N_ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    """For matrices with more rows than columns. Steps are scaled to the size of AdamW's."""

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, precision: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalise(matrix.grad.lerp(momentum, _MOMENTUM).to(self.precision))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.add_(update, alpha=-0.2 * group["lr"] * max(matrix.shape) ** 0.5)


def _orthogonalise(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_N_ITERATIONS):
        gram = matrix.T @ matrix
        matrix = torch.addmm(matrix, matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), beta=a)
    return matrix
