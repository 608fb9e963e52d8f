"""Teaching the Production-RNN to say the instruction that drove a trial."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from experiments.common.errors import InputError
from experiments.common.seeding import generator
from modeling.production._plan import Speaker
from modeling.production._rnn import DROPOUT, PADDING, ProductionRNN, pooled
from modeling.runs.progress import StepReport
from modeling.runs.tensors import optimiser_state, read_tensors, set_optimiser_state, write_tensors
from modeling.sensorimotor.batches import Indices, take
from modeling.sensorimotor.learner import Learner
from modeling.sensorimotor.trials import TrialSource

_TRIALS_AT_ONCE = 256


class Instructed:
    """The frozen network's pooled activity when it is told rows of a table of instructions."""

    def __init__(
        self, speaker: Speaker, learner: Learner, source: TrialSource, table: pd.DataFrame
    ) -> None:
        self.identity, self.network, self.source = speaker.identity, learner.network, source
        self.tasks, self.sentences = table["task"].to_numpy(), table["instruction"].tolist()
        self.ids = source.ids(table["task"].tolist())
        self.values = self.network.embed(learner.features([*self.tasks], self.sentences))

    def activity(self, rows: Indices, *identity: str | int) -> Tensor:
        found = []
        for start in range(0, len(rows), _TRIALS_AT_ONCE):
            part = rows[start : start + _TRIALS_AT_ONCE]
            rng = self.source.generator(*self.identity, *identity, start)
            inputs = self.source.draw(take(self.ids, part), rng).inputs
            found.append(pooled(self.network(take(self.values, part), inputs)[1]))
        return torch.cat(found)

    def shuffled(self, n_each: int, purpose: str) -> tuple[Indices, Tensor]:
        """Trials of every sentence, in a random order, or a sentence's place in its batch would
        tell whether a response is due."""
        rows = np.arange(len(self.sentences)).repeat(n_each)
        rows = generator(*self.identity, purpose).permutation(rows)
        return rows, self.activity(rows, purpose)


def train_rnn(
    speaker: Speaker, taught: Instructed, checkpoint: Path, label: str
) -> tuple[ProductionRNN, int, float]:
    """The network, its steps, and their core-seconds. A kill loses at most an epoch."""
    start, recipe, n_units = time.process_time(), speaker.recipe.speaking, taught.network.u.shape[1]
    rnn = ProductionRNN(taught.sentences, n_units, generator(*speaker.identity, "speaker"))
    tokens, optimiser = (
        rnn.to(speaker.device).tokens(taught.sentences),
        torch.optim.Adam(rnn.parameters()),
    )
    lengths = (tokens != PADDING).sum(1).cpu().numpy()
    pool_rows, pool = taught.shuffled(recipe.trials_a_sentence or 1, "pool")
    if recipe.standardise:  # One scale for all: on its own, a nearly silent unit would be huge.
        rnn.centre.copy_(pool.mean(0))
        rnn.scale.copy_((pool - rnn.centre).square().mean().sqrt().clamp(min=1e-6))
    first, seconds = 0, 0.0
    if checkpoint.exists():
        stored = read_tensors(checkpoint)
        rnn.load_state_dict({name: stored[name] for name in rnn.state_dict()})
        set_optimiser_state([optimiser], stored)
        first, seconds = int(stored["step"]), float(stored["seconds"])

    n_steps = min(recipe.n_steps, speaker.max_steps or recipe.n_steps)
    report = StepReport(label, first, n_steps)
    for step in range(first, n_steps):
        rng = generator(*speaker.identity, "speaking", step)
        if recipe.trials_a_sentence:
            places = rng.integers(len(pool), size=recipe.batch_size)
            rows, activity = pool_rows[places], take(pool, places)
        else:
            own = np.flatnonzero(taught.tasks == rng.choice(np.unique(taught.tasks)))
            rows = rng.choice(own, recipe.batch_size)
            activity = taught.activity(rows, "speaking", step)
        n_positions = rnn.n_positions if recipe.score_padding else lengths[rows].max()
        wanted = take(tokens, rows)[:, :n_positions]
        epoch = step // recipe.epoch_steps
        forced = rng.random() < np.interp(epoch, [0, recipe.max_epochs], recipe.teacher_forcing)
        kept = torch.from_numpy(rng.random(activity.shape) >= DROPOUT).to(activity) / (1 - DROPOUT)
        logits = rnn(activity, n_positions, wanted if forced else None, kept)
        unscored = -1 if recipe.score_padding else PADDING
        loss = nn.functional.cross_entropy(
            logits.flatten(0, 1), wanted.flatten(), ignore_index=unscored
        )
        loss.backward()  # type: ignore[no-untyped-call]
        if recipe.clip_norm:
            nn.utils.clip_grad_norm_(rnn.parameters(), recipe.clip_norm)
        optimiser.param_groups[0]["lr"] = recipe.rate_at(step)
        optimiser.step()
        optimiser.zero_grad()
        report.show(step + 1)
        if (step + 1) % recipe.epoch_steps == 0 or step + 1 == n_steps:
            if not all(weights.isfinite().all() for weights in rnn.parameters()):
                raise InputError("The Production-RNN blew up. Lower the recipe's [speaking] rate.")
            clock = {"step": step + 1, "seconds": seconds + time.process_time() - start}
            state = rnn.state_dict() | optimiser_state([optimiser])
            write_tensors(checkpoint, state | {name: torch.tensor(v) for name, v in clock.items()})
    return rnn, n_steps, seconds + time.process_time() - start
