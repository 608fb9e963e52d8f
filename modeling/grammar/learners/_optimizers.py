"""The paper's two optimisers, for stacks in which each network has its own rate.

Both follow the Keras of the paper's time. A step updates each layer as soon as the error
has passed it, while the layer is still in the cache.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor


class Optimizer(ABC):
    """Updates `weights`, each (n_networks, n_inputs, n_units), at `rates` (n_networks,)."""

    def __init__(self, weights: list[Tensor], rates: Tensor) -> None:
        self.weights = weights
        self.rates = rates
        self.memory = [torch.zeros_like(layer) for layer in weights]

    def begin_step(self, error: Tensor) -> Tensor:
        """Return the output error (n_networks, n_strings) that is to be propagated back."""
        return error

    @abstractmethod
    def update(self, layer: int, inputs: Tensor, delta: Tensor) -> None:
        """Update a layer from its `inputs` and the error `delta`, each (n_networks, n_rows, n)."""


class NesterovSGD(Optimizer):
    """v = 0.9 v + r g; w -= r g + 0.9 v; with r = rate / (1 + 1e-6 step)."""

    MOMENTUM = 0.9
    DECAY = 1e-6
    n_steps = 0

    def begin_step(self, error: Tensor) -> Tensor:
        # Gradients are linear in the error, so scaling it spares a pass over every weight.
        rates = self.rates / (1 + self.DECAY * self.n_steps)
        self.n_steps += 1
        return error * rates[:, None]

    def update(self, layer: int, inputs: Tensor, delta: Tensor) -> None:
        # As r g = v_new - 0.9 v_old, the gradient can go straight into the velocity.
        weights, velocity = self.weights[layer], self.memory[layer]
        weights.add_(velocity, alpha=self.MOMENTUM)
        _accumulate(velocity, inputs, delta, keep=self.MOMENTUM)
        weights.sub_(velocity, alpha=1 + self.MOMENTUM)


class RMSprop(Optimizer):
    """a = 0.9 a + 0.1 g²; w -= rate g / (√a + 1e-8)."""

    RHO = 0.9
    EPSILON = 1e-8

    def update(self, layer: int, inputs: Tensor, delta: Tensor) -> None:
        mean_square = self.memory[layer]
        gradient = _accumulate(torch.empty_like(mean_square), inputs, delta, keep=0)
        mean_square.mul_(self.RHO).addcmul_(gradient, gradient, value=1 - self.RHO)
        # The square root, by two vector instructions: sqrt calls a slower library routine.
        gradient.div_(mean_square.rsqrt().reciprocal_().add_(self.EPSILON))
        self.weights[layer].addcmul_(gradient, self.rates[:, None, None], value=-1)


def _accumulate(total: Tensor, inputs: Tensor, delta: Tensor, keep: float) -> Tensor:
    """Replace `total` by `keep` times itself plus the gradient. At 0, its contents are ignored."""
    if total.shape[-1] > 1:
        return total.baddbmm_(inputs.mT, delta, beta=keep)
    # BLAS makes a row several times faster than a column.
    total.view(len(total), 1, -1).baddbmm_(delta.mT, inputs, beta=keep)
    return total
