"""What the analyses need of a trained network, stored so that they run without torch."""

from collections.abc import Iterator
from math import pi
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experiments.common.files import replacing
from experiments.tasks import TASKS
from experiments.tasks.instructions import TRAINING
from modeling.language.features import layer_states
from modeling.sensorimotor._plan import Plan
from modeling.sensorimotor._stimuli import N_STEPS, Stimuli
from modeling.sensorimotor.batches import Batches, Indices, repeated, take
from modeling.sensorimotor.learner import Learner

FORMAT_VERSION = 1
ACTIVITY = "activity.npz"
# Five test batches make the paper's 250 trials a task.
TRIALS_A_BATCH = 50
N_DIRECTIONS = 24
_TRIALS_AT_ONCE = 10  # Of each task.


def store_activity(plan: Plan, learner: Learner, n_batches: int, folder: Path) -> Path:
    recorder = _Recorder(plan, learner)
    table, held_out, n_trials = recorder.table, plan.held_out, n_batches * TRIALS_A_BATCH
    # A rule model is told a task in one way only.
    told = table if plan.model.reads else table.drop_duplicates("task")
    sentences = told["instruction"].tolist()
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "tasks": [*TASKS],
        "held_out": np.array(held_out, str),
        "instruction_tasks": told["task"].tolist(),
        "instructions": sentences if plan.model.reads else told["task"].tolist(),
        "embedding": take(recorder.values, told.index.tolist()).cpu().numpy(),
        "layers": _halved(layer_states(plan.model, sentences, learner.encoder)),
        "sensorimotor": _halved(recorder.at_onset([*TASKS], [*TASKS], n_trials)),
        "swapped": _halved(recorder.at_onset([*held_out], plan.swapped, n_trials)),
        "directions": np.arange(N_DIRECTIONS) * 360 / N_DIRECTIONS,
        "tuning": _halved(torch.stack([*recorder.tuning(2 * n_batches)])),
    }
    with replacing(folder / ACTIVITY) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
    return folder / ACTIVITY


class _Recorder:
    def __init__(self, plan: Plan, learner: Learner) -> None:
        table = plan.instructions
        self.table = table = table[table["set"] == TRAINING].reset_index(drop=True)
        self.network, self.source, self.seed = learner.network, plan.source(), plan.seed
        self.batches = Batches(table, self.source, plan.seed)
        features = learner.features(table["task"].tolist(), table["instruction"].tolist())
        self.values = self.network.embed(features)

    def at_onset(self, tasks: list[str], told: list[str], n_trials: int) -> Tensor:
        """The states (n_tasks, n_trials, n_units) after the first step that shows a stimulus.

        Batches mix the tasks, or a batch's level of noise would give its task away.
        """
        if not tasks:
            return torch.empty(0, n_trials, self.network.u.shape[1])
        ids, other = (self.source.ids(names).repeat(_TRIALS_AT_ONCE) for names in (tasks, told))
        found = []
        for batch in range(n_trials // _TRIALS_AT_ONCE):
            generator = self.source.generator(self.seed, "activity", batch)
            stimuli = self.source.stimuli(ids, generator)
            onset = stimuli.onset.where(stimuli.strength > 0, N_STEPS).amin((1, 2))
            sentences = self.batches.sentences(other.cpu().numpy(), "activity", batch)
            states = self._states(ids, stimuli, sentences, generator, noise=True)
            found.append(states[onset // self.source.stride, torch.arange(len(ids))])
        return torch.cat(found).view(n_trials, len(tasks), -1).transpose(0, 1)

    def tuning(self, n_trials: int) -> Iterator[Tensor]:
        """Each task's mean state (n_directions, n_units) while its first stimulus is on.

        The same noise-free trials are turned so that this stimulus lies in each direction.
        """
        source = self.source
        directions = torch.arange(N_DIRECTIONS, device=source.device) * (2 * pi / N_DIRECTIONS)
        for name, task in TASKS.items():
            generator, ids = source.generator(self.seed, "tuning"), source.ids([name] * n_trials)
            drawn = source.stimuli(ids, generator)
            stimuli = Stimuli(
                *(part.repeat(N_DIRECTIONS, *[1] * (part.ndim - 1)) for part in drawn)
            )
            trials = torch.arange(len(stimuli.noise))
            attended = {"mod1": 0, "mod2": 1}.get(task.modality, stimuli.strength[..., 0].argmax(1))
            first = trials, attended, 0
            turn = directions.repeat_interleave(n_trials) - stimuli.direction[first]
            stimuli = stimuli._replace(direction=stimuli.direction + turn[:, None, None])
            sentences = self.batches.sentences(repeated(name, n_trials), "tuning")
            states = self._states(
                ids.repeat(N_DIRECTIONS),
                stimuli,
                np.tile(sentences, N_DIRECTIONS),
                generator,
                False,
            )
            on = source.share_from(stimuli.onset[first]) - source.share_from(stimuli.offset[first])
            means = (states * on[..., None]).sum(0) / on.sum(0)[:, None]
            yield means.view(N_DIRECTIONS, n_trials, -1).mean(1)

    def _states(
        self,
        tasks: Tensor,
        stimuli: Stimuli,
        sentences: Indices,
        generator: torch.Generator,
        noise: bool,
    ) -> Tensor:
        inputs = self.source.render(tasks, stimuli, generator, noise).inputs
        states: Tensor = self.network(take(self.values, sentences), inputs)[1]
        return states


def _halved(states: Tensor) -> Any:
    """Three digits are far finer than the noise, and a network's file is 22 MB instead of 43."""
    largest = torch.finfo(torch.float16).max
    return states.clamp(-largest, largest).half().cpu().numpy()
