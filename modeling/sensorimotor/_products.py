"""The network's matrix products, which are most of the cost of training.

PyTorch gives float32 products to Intel's MKL, which leaves AVX-512 unused on AMD's processors.
There they go to oneDNN, PyTorch's other library, which is faster.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# With fewer, the cost of calling oneDNN outweighs its speed.
_MIN_ROWS = 16


@cache
def onednn_is_faster() -> bool:
    features = torch.cpu.get_capabilities()
    # Only AMD's processors have SSE4a.
    return bool(features.get("sse4a") and features.get("avx512_f")) and all(
        hasattr(torch.ops.mkldnn, name) for name in ("_linear_pointwise", "_reorder_linear_weight")
    )


def product_adder(weights: Tensor, n_rows: int) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of `out` and `rows` that adds `rows @ weights` to `out`, for use on many steps.

    The product has the precision of `weights`; the sum keeps that of `out`.
    """
    if n_rows >= _MIN_ROWS and _for_onednn(weights):
        packed = torch.ops.mkldnn._reorder_linear_weight(weights.T.contiguous(), n_rows)
        return lambda out, rows: out.add_(_linear(rows, packed))
    weights = weights.contiguous()

    def add(out: Tensor, rows: Tensor) -> Tensor:
        if out.dtype == weights.dtype:
            return (out.addmm_ if out.ndim == 2 else out.baddbmm_)(rows, weights)
        return out.add_(rows.to(weights.dtype) @ weights)

    return add


def outer_sum(errors: Tensor, activity: Tensor, n_rows: int | None = None) -> Tensor:
    """The first `n_rows` of `errors.mT @ activity`, which is a matrix of weights' gradient."""
    if _for_onednn(errors):
        # A slice would have to be copied first: oneDNN takes a thousand times as long over one.
        return _linear(activity.T, errors.contiguous().T).T[:n_rows]
    return errors[..., :n_rows].mT @ activity


class Readout(nn.Linear):
    """A linear layer for the states of all steps at once."""

    def forward(self, input: Tensor) -> Tensor:
        if not _for_onednn(self.weight):
            return super().forward(input)
        rows = _Product.apply(input.flatten(0, -2), self.weight)  # type: ignore[no-untyped-call]
        return torch.unflatten(rows, 0, input.shape[:-1]) + self.bias


class _Product(torch.autograd.Function):
    """`rows @ weights.T` by oneDNN, which has no backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights)
        return _linear(rows, weights)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, Tensor]:
        (rows, weights), (errors,) = ctx.saved_tensors, outer
        if torch.is_grad_enabled():  # A second derivative is wanted, which oneDNN would make 0.
            return errors @ weights, errors.T @ rows
        return _linear(errors, weights.T), outer_sum(rows, errors).T


def _for_onednn(matrix: Tensor) -> bool:
    suits = matrix.is_cpu and (matrix.ndim, matrix.dtype) == (2, torch.float32)
    return suits and onednn_is_faster() and bool(torch.backends.mkldnn.enabled)


def _linear(rows: Tensor, weights: Tensor) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        rows, weights, None, "none", [], ""
    )
    return product
