"""Many networks of one shape, trained on the same strings as one computation.

The networks differ in their weights and learning rates. Every tensor keeps them on its
first axis and nothing sums over that axis, so a diverged network cannot touch another.
Gradients are written out by hand: autograd's bookkeeping costs more than these small
products do.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from modeling.grammar.learners._optimizers import Optimizer

Batch = TypeVar("Batch")
Weights = list[NDArray[np.floating[Any]]]


@dataclass(frozen=True)
class Shape:
    """A network's size. `layers` counts the output; each hidden layer has `width` units."""

    letters: str
    max_length: int
    layers: int
    width: int
    activation: str = "relu"


class Stack(ABC, Generic[Batch]):
    """Hidden layers, which a subclass defines, under one sigmoid unit with squared error.

    A layer is one matrix (n_inputs, n_units), in which the bias is the row that meets
    a constant input of 1.

    Parameters
    ----------
    initial : one `initial_weights` result for each network
    rates : one learning rate for each network
    """

    optimizer_class: ClassVar[type[Optimizer]]
    rate_range: ClassVar[tuple[float, float]]

    def __init__(
        self, shape: Shape, initial: Sequence[Weights], rates: Sequence[float], device: str
    ) -> None:
        self.shape = shape
        self.weights = [
            torch.from_numpy(np.stack(layer)).to(device) for layer in zip(*initial, strict=True)
        ]
        self.optimizer = self.optimizer_class(self.weights, self.tensor(rates))

    @classmethod
    @abstractmethod
    def hidden_inputs(cls, shape: Shape) -> list[int]:
        """The number of rows in each hidden layer's matrix."""

    @classmethod
    @abstractmethod
    def initial_hidden(cls, n_inputs: int, width: int, rng: np.random.Generator) -> NDArray[Any]:
        """Draw one hidden layer, (n_inputs, width)."""

    @abstractmethod
    def encode(self, strings: Sequence[str]) -> Batch:
        """Turn strings into this architecture's input, shared by the whole stack."""

    @abstractmethod
    def forward(self, batch: Batch, trace: list[Any] | None) -> Tensor:
        """Return the last hidden layer, (n_networks, n_strings, width).

        Given a `trace`, append to it whatever `backward` will need.
        """

    @abstractmethod
    def backward(self, batch: Batch, trace: list[Any], error: Tensor) -> None:
        """Update the hidden layers from the loss's gradient at `forward`'s result."""

    @classmethod
    def n_parameters(cls, shape: Shape) -> int:
        return (sum(cls.hidden_inputs(shape)) + 1) * shape.width + 1

    @classmethod
    def initial_weights(cls, shape: Shape, rng: np.random.Generator) -> Weights:
        """One network's layers, drawn on the host so that every device gets the same."""
        hidden = [cls.initial_hidden(n, shape.width, rng) for n in cls.hidden_inputs(shape)]
        return [layer.astype(np.float32) for layer in (*hidden, glorot(shape.width, 1, rng))]

    def tensor(self, values: Any) -> Tensor:
        """Put numbers on the stack's device, in its precision."""
        return torch.as_tensor(values, dtype=self.weights[0].dtype, device=self.weights[0].device)

    def logits(self, batch: Batch) -> Tensor:
        """Evidence that each string is grammatical, (n_networks, n_strings)."""
        return self._read_out(self.forward(batch, None))

    def learn(self, batch: Batch, grammatical: Tensor) -> Tensor:
        """Make one update from the labels (n_strings,); return the logits from before it."""
        trace: list[Any] = []
        hidden = self.forward(batch, trace)
        logits = self._read_out(hidden)
        output = logits.sigmoid()
        error = (output - grammatical) * output * (1 - output) * (2 / len(grammatical))
        error = self.optimizer.begin_step(error)
        hidden_error = error[:, :, None] * self.weights[-1][:, :-1].mT
        self.optimizer.update(-1, with_constant(hidden), error[:, None].mT)
        self.backward(batch, trace, hidden_error)
        return logits

    def finite(self) -> Tensor:
        """Whether each network's weights are all finite, (n_networks,)."""
        # A sum carries any NaN or infinity along, in a single pass.
        return torch.stack([layer.sum((1, 2)) for layer in self.weights]).isfinite().all(0)

    def _read_out(self, hidden: Tensor) -> Tensor:
        # As a row times a matrix, which BLAS does several times faster than the transpose.
        row = self.weights[-1].flatten(1)[:, None]
        return torch.baddbmm(row[:, :, -1:], row[:, :, :-1], hidden.mT)[:, 0]


def glorot(n_inputs: int, n_units: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Glorot-uniform weights above a row of zero biases, (n_inputs + 1, n_units)."""
    limit = np.sqrt(6 / (n_inputs + n_units))
    return np.vstack([rng.uniform(-limit, limit, (n_inputs, n_units)), np.zeros(n_units)])


def with_constant(activity: Tensor, *more: Tensor) -> Tensor:
    """Append the bias's input of 1, then `more`, along the last axis."""
    return torch.cat([activity, activity.new_ones(*activity.shape[:-1], 1), *more], dim=-1)
