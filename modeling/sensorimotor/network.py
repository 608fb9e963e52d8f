"""The sensorimotor network: a task's 64 values and the senses in, a motor ring out."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from modeling.sensorimotor._gru import Recurrence, Workspace
from modeling.sensorimotor._products import Readout
from modeling.sensorimotor.trials import N_INPUTS, N_OUTPUTS

N_TASK_VALUES = 64


class Network(nn.Module):
    """
    Parameters
    ----------
    n_features : the width of what the language model or rule gives
    hidden : widths between that and the 64 task values, all with ReLU. Empty is one linear
        layer, and None is no layer at all.
    projection : (n_features, n_dimensions) a fixed linear map before those layers
    """

    centre: Tensor
    scale: Tensor
    projection: Tensor | None

    def __init__(
        self,
        n_features: int,
        hidden: list[int] | None,
        n_units: int,
        projection: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(n_features))
        self.register_buffer("scale", torch.ones(n_features))
        self.register_buffer("projection", projection)
        width = n_features if projection is None else projection.shape[1]
        self.embedding = nn.Sequential()
        for widths in pairwise([] if hidden is None else [width, *hidden, N_TASK_VALUES]):
            self.embedding.extend([nn.Linear(*widths), *[nn.ReLU()] * bool(hidden)])
        self.w = nn.Parameter(torch.empty(3 * n_units, N_TASK_VALUES + N_INPUTS))
        self.u = nn.Parameter(0.5 * torch.eye(n_units).repeat(3, 1))
        self.b, self.c = (nn.Parameter(torch.empty(3 * n_units)) for _ in range(2))
        self.readout = Readout(n_units, N_OUTPUTS)
        self.precision, self.workspace = torch.float32, Workspace()

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator, readout_bias: float | None) -> None:
        """The embedding is drawn last, so that all models start from the same GRU."""
        for weights, spread in ((self.w, self.w.shape[1] ** -0.5), (self.b, 1), (self.c, 1)):
            weights.copy_(torch.from_numpy(rng.normal(0, spread, weights.shape)))
        for layer in (self.readout, *self.embedding):
            for weights in layer.parameters():
                bound = layer.in_features**-0.5
                weights.copy_(torch.from_numpy(rng.uniform(-bound, bound, weights.shape)))
        if readout_bias is not None:
            self.readout.bias.fill_(readout_bias)

    def prepare(self, features: Tensor) -> Tensor:
        """What the embedding's trained layers get."""
        scaled = (features - self.centre) / self.scale
        return scaled if self.projection is None else scaled @ self.projection

    def embed(self, features: Tensor) -> Tensor:
        """Task values (n_trials, 64) from features (n_trials, n_features)."""
        values: Tensor = self.embedding(self.prepare(features))
        return values

    def forward(self, values: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the outputs (n_steps, n_trials, 33), and the states that they are read from."""
        n_units, pad = self.u.shape[1], nn.functional.pad
        task = torch.addmm(self.b, values, self.w[:, :N_TASK_VALUES].T)
        constant = pad(task, (0, n_units)) + pad(self.c, (n_units, 0))
        u = self.u if torch.is_grad_enabled() else self.u.detach()
        w = (self.w if torch.is_grad_enabled() else self.w.detach())[:, N_TASK_VALUES:]
        states = Recurrence.apply(inputs, constant, w, u, self.precision, self.workspace)  # type: ignore[no-untyped-call]
        return self.readout(states), states
