"""The training loop: checkpoints, stopping, and rolling back from a collapse."""

import json
import math
import sys
import time
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from experiments.common.errors import InputError
from experiments.common.seeding import generator
from experiments.tasks import TASKS
from modeling.runs.devices import products_in
from modeling.runs.progress import StepReport
from modeling.runs.tensors import read_tensors, write_tensors
from modeling.sensorimotor._projection import task_means
from modeling.sensorimotor._recipe import Stage
from modeling.sensorimotor.batches import Batch, Batches, Indices, take
from modeling.sensorimotor.learner import Learner
from modeling.sensorimotor.scoring import score_trials
from modeling.sensorimotor.update import Updater

CHECK_STEPS = 50
SAVE_SECONDS, MAX_SAVE_SECONDS = 10, 600
# Accuracy over CHECK_STEPS that is this far under its best means that the network has collapsed.
COLLAPSE = 0.3
ROLLBACK_RATE, MAX_ROLLBACKS = 0.7, 8
_LAST_BATCHES = 3


@dataclass
class Progress:
    """All that a stage needs to go on, besides weights and optimisers.

    Attributes
    ----------
    window : the batches' accuracies since the last check
    recent : each task's accuracy in its last three batches
    log : step and accuracy at each check
    best : the highest of those, or the accuracy that the stage began with
    rollbacks : the steps at which the network collapsed
    """

    step: int = 0
    seconds: float = 0
    best: float = 0
    precisions: list[str] = field(default_factory=list)
    converged: bool = False
    window: list[float] = field(default_factory=list)
    recent: list[list[float]] = field(default_factory=lambda: [[] for _ in TASKS])
    n_trials: list[int] = field(default_factory=lambda: [0] * len(TASKS))
    log: list[tuple[int, float]] = field(default_factory=list)
    rollbacks: list[int] = field(default_factory=list)

    def copy(self) -> "Progress":
        return Progress(**{name: copy(value) for name, value in vars(self).items()})


class Trainer:
    """Trains one stage. `instructions` are the training sentences of trained tasks, and no others.

    A step depends on its number and on the checkpoint alone, so a resumed stage ends with the
    same weights as an unbroken one.
    """

    def __init__(
        self,
        learner: Learner,
        instructions: pd.DataFrame,
        batches: Batches,
        stage: Stage,
        identity: tuple[str, str],
        folder: Path,
        accuracy: float,
    ) -> None:
        self.learner, self.batches, self.stage, self.identity = learner, batches, stage, identity
        self.sentences = instructions["instruction"].tolist()
        self.features = (
            None
            if learner.encoder
            else learner.features(instructions["task"].tolist(), self.sentences)
        )
        # For each sentence its task's mean, and how much further from that it gets with each step.
        self.means: Tensor | None = None
        self.ramp = 0.0
        projection = learner.recipe.projection
        if projection and learner.network.projection is not None and self.features is not None:
            self.means = task_means(self.features, pd.factorize(instructions["task"])[0])
            self.ramp = projection.spread / stage.n_steps
        self.updater, self.progress = Updater(learner, stage), Progress(best=accuracy)
        self.next_save, self.n_stacked = 0.0, 1
        self.path = folder / f"{identity[1]}.safetensors"
        # A state is safe once a later check has passed too: a collapse may begin just before one.
        self.safe: dict[str, Tensor] = {}
        self.pending: dict[str, Tensor] = {}
        if self.path.exists():
            stored = read_tensors(self.path)
            self.pending = _under("pending", stored)
            self.safe = _under("safe", stored) or self.pending
            self._restore(_under("now", stored) or self.pending)
        else:
            self.safe = self.pending = self._snapshot()

    def run(self, n_steps: int, label: str) -> Progress:
        """Train up to step `n_steps`, or to the criterion. Without a `label`, in silence."""
        if self.ended(n_steps):
            return self.progress
        report = StepReport(label, self.progress.step, n_steps, bool(self.stage.criterion))
        while not self.ended(n_steps):
            start = time.process_time()
            self.check(self.step(), label)
            self.progress.seconds += time.process_time() - start
            log = self.progress.log
            report.show(self.progress.step, f", accuracy {log[-1][1]:.0%}" if log else "")
        self.save()
        return self.progress

    def ended(self, n_steps: int) -> bool:
        return self.progress.step >= n_steps or self.progress.converged

    def steps_to_check(self, n_steps: int) -> int:
        return min(CHECK_STEPS - self.progress.step % CHECK_STEPS, n_steps - self.progress.step)

    def rate(self, step: int) -> float:
        return self.stage.schedule(step) * ROLLBACK_RATE ** len(self.progress.rollbacks)

    def save(self) -> None:
        self._save(self._snapshot())

    def step(self) -> bool:
        """Whether the loss was finite."""
        step = self.progress.step
        batch = self.batches.for_training(self.learner.recipe, self.stage, step, *self.identity)
        loss, outputs = self.updater.step(self._features(batch), batch.trials, self.rate(step))
        self.record(batch.tasks, score_trials(batch.trials, outputs)[0].cpu().numpy())
        return math.isfinite(loss)

    def record(self, tasks: Indices, correct: NDArray[np.bool_]) -> None:
        """Count a step, and see whether it meets the criterion."""
        progress = self.progress
        progress.step += 1
        precision = str(self.learner.network.precision).removeprefix("torch.")
        progress.precisions = sorted({*progress.precisions, precision})
        progress.window.append(float(correct.mean()))
        counts, hits = np.bincount(tasks).tolist(), np.bincount(tasks, correct).tolist()
        for task, (n_trials, n_correct) in enumerate(zip(counts, hits, strict=True)):
            if n_trials:
                progress.n_trials[task] += n_trials
                progress.recent[task] = [*progress.recent[task], n_correct / n_trials][
                    -_LAST_BATCHES:
                ]
        if self.stage.criterion and progress.step >= self.stage.min_epochs * self.stage.epoch_steps:
            recent = [progress.recent[task] for task in np.flatnonzero(self.batches.counts)]
            progress.converged = all(
                len(r) == _LAST_BATCHES and min(r) > self.stage.criterion for r in recent
            )

    def _features(self, batch: Batch) -> Tensor:
        if self.features is not None:
            own = take(self.features, batch.sentences)
            if self.means is None:
                return own
            return take(self.means, batch.sentences).lerp(own, self.ramp * self.progress.step)
        assert self.learner.encoder
        rows, inverse = np.unique(batch.sentences, return_inverse=True)
        self.learner.encoder.train(self.learner.model.tuned)
        with torch.random.fork_rng():  # Dropout can use no generator but the global one.
            rng = generator(self.batches.seed, "dropout", *self.identity, self.progress.step)
            torch.manual_seed(int(rng.integers(2**63)))
            with products_in(self.learner.network.precision, self.learner.network.u.device):
                features = self.learner.encoder([self.sentences[row] for row in rows])
        return take(features.float(), inverse)

    def check(self, finite: bool, label: str) -> None:
        """After a step: if a check is due, keep this state or roll back."""
        progress = self.progress
        if finite and progress.step % CHECK_STEPS:
            return
        accuracy = float(np.mean(progress.window))
        if finite and accuracy >= progress.best - COLLAPSE:
            progress.log.append((progress.step, accuracy))
            progress.window, progress.best = [], max(progress.best, accuracy)
            self.safe, self.pending = self.pending, self._snapshot()
        elif len(progress.rollbacks) == MAX_ROLLBACKS:
            raise InputError(
                f"Training collapsed {MAX_ROLLBACKS + 1} times. Lower the recipe's rates."
            )
        else:
            self._restore(self.safe)
            self.progress.rollbacks = [*progress.rollbacks, progress.step]
            self.progress.seconds = progress.seconds
            self.safe = self.pending = self._snapshot()
            if label:
                print(
                    f"{label}: collapsed; back to step {self.progress.step:,} at a lower rate",
                    file=sys.stderr,
                )
        if (start := time.monotonic()) >= self.next_save:
            self._save({})
            # With a transformer's layers, or for a whole stack, checkpoints are half a gigabyte.
            pause = 200 * self.n_stacked * (time.monotonic() - start)
            self.next_save = start + min(max(SAVE_SECONDS, pause), MAX_SAVE_SECONDS)

    def _snapshot(self) -> dict[str, Tensor]:
        text = bytearray(json.dumps(vars(self.progress)).encode())
        tensors = self.learner.weights() | self.updater.state()
        return {name: t.to("cpu", copy=True) for name, t in tensors.items()} | {
            "progress": torch.frombuffer(text, dtype=torch.uint8)
        }

    def _restore(self, snapshot: dict[str, Tensor]) -> None:
        self.learner.set_weights(snapshot)
        self.updater.set_state(snapshot)
        self.progress = _progress(snapshot)

    def _save(self, now: dict[str, Tensor]) -> None:
        parts = {"safe": self.safe, "pending": self.pending, "now": now}
        write_tensors(
            self.path, {f"{p}/{n}": t.clone() for p, part in parts.items() for n, t in part.items()}
        )


def copy_latest_state(checkpoint: Path, to: Path) -> None:
    """A checkpoint of a third the size, from which a collapse can go back no further."""
    write_tensors(to, {f"pending/{name}": t for name, t in _latest(checkpoint).items()})


def checkpoint_step(checkpoint: Path) -> int:
    """From which training would go on."""
    return _progress(_latest(checkpoint)).step if checkpoint.exists() else 0


def _latest(checkpoint: Path) -> dict[str, Tensor]:
    stored = read_tensors(checkpoint)
    return _under("now", stored) or _under("pending", stored)


def _progress(snapshot: dict[str, Tensor]) -> Progress:
    return Progress(**json.loads(snapshot["progress"].numpy().tobytes()))


def _under(prefix: str, stored: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        n.removeprefix(f"{prefix}/"): t for n, t in stored.items() if n.startswith(f"{prefix}/")
    }
