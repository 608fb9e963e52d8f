"""One step of learning: the loss, clipping and the optimisers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from modeling.runs.tensors import optimiser_state, set_optimiser_state
from modeling.sensorimotor._muon import Muon
from modeling.sensorimotor._recipe import Recipe, Stage
from modeling.sensorimotor.learner import Learner
from modeling.sensorimotor.trials import Trials


def motor_loss(recipe: Recipe, trials: Trials, logits: Tensor, states: Tensor) -> Tensor:
    if recipe.loss == "squared":
        loss = (trials.mask * (logits.sigmoid() - trials.targets).square()).mean()
    else:
        loss = nn.functional.binary_cross_entropy_with_logits(logits, trials.targets, trials.mask)
    if recipe.activity_penalty:
        flat = states.flatten()
        loss = loss + recipe.activity_penalty / len(flat) * flat.dot(flat)
    return loss


class Updater:
    def __init__(self, learner: Learner, stage: Stage) -> None:
        self.recipe, self.network = learner.recipe, learner.network
        network = learner.network
        matrices = [network.w, network.u]
        motor = [
            network.b,
            network.c,
            *network.readout.parameters(),
            *matrices * (not stage.muon_rate),
        ]
        language = [
            *network.embedding.parameters(),
            *(learner.encoder.trained().values() if learner.encoder else ()),
        ]
        groups = [
            {"params": motor, "lr": stage.rate},
            {"params": language, "lr": stage.embedding_rate or stage.rate},
        ]
        fused = network.u.device.type in ("cpu", "cuda")
        self.optimisers: list[torch.optim.Optimizer] = [torch.optim.Adam(groups, fused=fused)]
        if stage.muon_rate:
            self.optimisers.append(
                Muon(matrices, stage.muon_rate, stage.weight_decay, network.precision)
            )
        self.groups = [
            (g, g["lr"]) for optimiser in self.optimisers for g in optimiser.param_groups
        ]
        self.parameters = [weights for group, _ in self.groups for weights in group["params"]]

    def step(self, features: Tensor, trials: Trials, rate: float = 1) -> tuple[Tensor, Tensor]:
        """Learn from a batch at a multiple of the rates. Return its earlier loss and outputs."""
        logits, states = self.network(self.network.embed(features), trials.inputs)
        loss = motor_loss(self.recipe, trials, logits, states)
        loss.backward()  # type: ignore[no-untyped-call]
        if self.recipe.clip_value:
            nn.utils.clip_grad_value_(self.parameters, self.recipe.clip_value)
        if self.recipe.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip_norm)
        for group, base in self.groups:
            group["lr"] = base * rate
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach(), logits.detach().sigmoid()

    def state(self) -> dict[str, Tensor]:
        return optimiser_state(self.optimisers)

    def set_state(self, stored: Mapping[str, Tensor]) -> None:
        set_optimiser_state(self.optimisers, stored)
        # Loading replaces the groups' dictionaries.
        new = [group for optimiser in self.optimisers for group in optimiser.param_groups]
        self.groups = [(group, base) for group, (_, base) in zip(new, self.groups, strict=True)]
