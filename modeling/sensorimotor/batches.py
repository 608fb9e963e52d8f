"""Which tasks, sentences and trials a step gets. No model has any say in that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from experiments.common.seeding import generator
from experiments.tasks import TASKS
from modeling.sensorimotor._recipe import Recipe, Stage
from modeling.sensorimotor.trials import Trials, TrialSource

Indices = NDArray[np.int64]


class Batch(NamedTuple):
    """`tasks` are positions in TASKS, and `sentences` rows of the table of instructions."""

    tasks: Indices
    sentences: Indices
    trials: Trials


class Batches:
    def __init__(self, instructions: pd.DataFrame, source: TrialSource, seed: int) -> None:
        """`instructions` holds the sentences that may be drawn, sorted by task."""
        self.source, self.seed = source, seed
        self.rows = instructions.index.to_numpy()
        self.counts = instructions["task"].value_counts().reindex([*TASKS], fill_value=0).to_numpy()
        self.starts = self.counts.cumsum() - self.counts

    def draw(self, tasks: Indices, *identity: str | int, told: Indices | None = None) -> Batch:
        """Trials of `tasks`, each with a sentence of its own task or of the one it is `told`."""
        on_device = torch.from_numpy(tasks).to(self.source.device)
        trials = self.source.draw(on_device, self.generator(*identity))
        return Batch(tasks, self.sentences(tasks if told is None else told, *identity), trials)

    def generator(self, *identity: str | int) -> torch.Generator:
        return self.source.generator(self.seed, "trials", *identity)

    def sentences(self, tasks: Indices, *identity: str | int) -> Indices:
        draws = generator(self.seed, "sentences", *identity).integers(self.counts[tasks])
        return np.asarray(self.rows[self.starts[tasks] + draws])

    def for_training(self, recipe: Recipe, stage: Stage, step: int, *identity: str) -> Batch:
        tasks, source = self.training_tasks(recipe, stage, step, *identity), self.source
        ids, rng = torch.from_numpy(tasks).to(source.device), self.generator(*identity, step)
        trials = source.render(ids, source.stimuli(ids, rng), source.own(rng), True)
        return Batch(tasks, self.sentences(tasks, *identity, step), trials)

    def training_tasks(self, recipe: Recipe, stage: Stage, step: int, *identity: str) -> Indices:
        trained = np.flatnonzero(self.counts)
        if recipe.shares:
            shares = np.array([recipe.share(task) for task in TASKS.values()])[trained]
            rng = generator(self.seed, "tasks", *identity, step)
            # In pairs, so that exactly half of a conditional task's trials call for a response.
            pairs = rng.choice(trained, recipe.batch_size // 2, p=shares / shares.sum())
            return pairs.repeat(2)
        epoch, place = divmod(step, stage.epoch_steps)
        rng = generator(self.seed, "tasks", *identity, epoch)
        order = rng.permutation(np.resize(rng.permutation(trained), stage.epoch_steps))
        return np.full(recipe.batch_size, order[place])


def repeated(task: str, n_trials: int) -> Indices:
    return np.full(n_trials, [*TASKS].index(task))


def take(features: Tensor, rows: Indices | Sequence[int]) -> Tensor:
    return features[torch.as_tensor(rows, device=features.device)]
