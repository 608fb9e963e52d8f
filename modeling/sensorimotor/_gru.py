"""A GRU with ReLU for tanh, whose backward pass through time is written by hand.

    r = σ(W_r x + b_r + U_r h + c_r), and z likewise
    n = relu(W_n x + b_n + r ⊙ (U_n h + c_n))
    h ← (1 − z) ⊙ n + z ⊙ h

A step's gates lie side by side as [n | r | z | U_n h + c_n]. The input's product fills the first
three and the state's is added to the last three, so W has the rows n, r, z and U has r, z, n.
The weights' gradients are products over 50 steps at a time, whose errors still lie in the cache.
"""

from typing import Any

import torch
from torch import Tensor

from modeling.sensorimotor._products import outer_sum, product_adder

INITIAL_ACTIVITY = 0.1
# Rows a power of two apart would compete for the same cache lines.
_PADDING = 16
_SPAN = 50
_aten = torch.ops.aten
_Views = list[tuple[Tensor, ...]]


class Workspace:
    """Memory kept from step to step, since fresh pages cost as much as the gates' arithmetic.

    A second forward pass overwrites the first, and autograd then refuses the first's backward.
    """

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Tensor, _Views]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, since pickled views would no longer share their buffer."""
        return Workspace, ()

    def get(
        self, name: str, like: Tensor, shape: tuple[int, ...], parts: list[slice]
    ) -> tuple[Tensor, _Views]:
        """A buffer, and each step's `parts` of its last axis: slicing inside a loop is slow."""
        kept = self._kept[name][0] if name in self._kept else None
        if kept is None or (kept.shape, kept.dtype, kept.device) != (
            shape,
            like.dtype,
            like.device,
        ):
            kept = like.new_empty(shape)
            self._kept[name] = kept, [*zip(*(kept[..., p].unbind() for p in parts), strict=True)]
        return self._kept[name]


def _gates(size: int, *spans: tuple[int, int]) -> list[slice]:
    return [slice(first * size, end * size) for first, end in spans]


class Recurrence(torch.autograd.Function):
    """States (n_steps, n_trials, n_units), given

    inputs : (n_steps, n_trials, n_inputs), which get no gradient
    constant : (n_trials, 4 n_units) all that the gates get on every step: biases and the task
    w, u : (3 n_units, n_inputs) and (3 n_units, n_units)
    precision : of the matrix products

    In a stack, each has an axis of networks before that of the trials, or of the rows.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        constant: Tensor,
        w: Tensor,
        u: Tensor,
        precision: torch.dtype,
        workspace: Workspace,
    ) -> Tensor:
        (n_steps, *trials, _), size = inputs.shape, u.shape[-1]
        n_kept = n_steps
        if not any(ctx.needs_input_grad):
            # One step's gates are enough. They are this call's own, so threads can share a network.
            n_kept, workspace = 1, Workspace()
        # All gates; the input's three; the state's three; r and z; and the four singly.
        parts = _gates(size, (0, 4), (0, 3), (1, 4), (1, 3), (0, 1), (1, 2), (2, 3), (3, 4))
        shape = (n_kept, *trials, 4 * size + _PADDING)
        gates, views = workspace.get("gates", u, shape, parts)
        states = u.new_empty(n_steps + 1, *trials, size)
        states[0] = INITIAL_ACTIVITY
        add_sensed, add_fed_back = (product_adder(m.mT.to(precision), trials[-1]) for m in (w, u))
        hs = states.unbind()
        for step, x in enumerate(inputs.unbind()):
            whole, sensed, fed_back, rz, n, r, z, recurrent = views[step % n_kept]
            whole.copy_(constant)
            add_sensed(sensed, x)
            add_fed_back(fed_back, hs[step])
            rz.sigmoid_()
            torch.lerp(n.addcmul_(r, recurrent).relu_(), hs[step], z, out=hs[step + 1])
        ctx.save_for_backward(inputs, u, gates, states)
        ctx.precision, ctx.workspace, ctx.views = precision, workspace, views
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        inputs, u, gates, states = ctx.saved_tensors
        size, add_error = u.shape[-1], product_adder(u.to(ctx.precision), inputs.shape[-2])
        # The state's errors lie apart from n's, since oneDNN is slow on a slice of a matrix.
        kept = (min(len(gates), _SPAN), *gates.shape[1:-1])
        parts = _gates(size, (0, 3), (0, 2), (0, 1), (1, 2), (2, 3))
        errors, d_views = ctx.workspace.get("errors", gates, (*kept, 3 * size), parts)
        n_errors, d_ns = ctx.workspace.get("n's errors", gates, (*kept, size), [slice(None)])
        hs, d_outputs = states.unbind(), outer[0].unbind()
        d_h, d_constant = torch.zeros_like(hs[0]), gates.new_zeros(*hs[0].shape[:-1], 4 * size)
        d_w, d_u = gates.new_zeros(*u.shape[:-1], inputs.shape[-1]), gates.new_zeros(u.shape)
        sum_n, sum_fed_back = d_constant.split([size, 3 * size], -1)
        for step in reversed(range(len(inputs))):
            _, _, _, rz, n, r, z, recurrent = ctx.views[step]
            d_fed_back, d_rz, d_r, d_z, d_recurrent = d_views[step % _SPAN]
            (d_n,) = d_ns[step % _SPAN]
            d_h += d_outputs[step]
            torch.sub(hs[step], n, out=d_z).mul_(d_h)
            torch.addcmul(d_h, d_h, z, value=-1, out=d_n)
            _aten.threshold_backward.grad_input(d_n, n, 0, grad_input=d_n)
            torch.mul(d_n, recurrent, out=d_r)
            torch.mul(d_n, r, out=d_recurrent)
            _aten.sigmoid_backward.grad_input(d_rz, rz, grad_input=d_rz)
            add_error(d_h.mul_(z), d_fed_back)
            sum_n += d_n
            sum_fed_back += d_fed_back
            if step % _SPAN == 0 and any(ctx.needs_input_grad[2:4]):
                n_steps = min(_SPAN, len(inputs) - step)
                flat, flat_n, sensed, before = (
                    part[:n_steps].to(ctx.precision).movedim(0, -3).flatten(-3, -2)
                    for part in (errors, n_errors, inputs[step:], states[step:])
                )
                d_w[..., :size, :] += outer_sum(flat_n, sensed)
                d_w[..., size:, :] += outer_sum(flat, sensed, 2 * size)
                d_u += outer_sum(flat, before)
        return None, d_constant, d_w, d_u, None, None
