"""Why `structure` fails held-out matching tasks, and why `simple` scores what it does.

    python benchmarks/instructed_low_scores.py --model structure --holdout 1
    python benchmarks/instructed_low_scores.py --model simple --holdout 1

Each command trains on one hold-out group, and adds its rows to that model's table.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.linalg import null_space
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.instructed_parts import DATA, add_rows, brisk_plan, changed, one_training_thread
from experiments.common.cli import run_script
from experiments.common.errors import InputError
from experiments.tasks import TASKS
from modeling.sensorimotor._plan import Plan, start_learner, start_stage, train
from modeling.sensorimotor._recipe import Stage, load_recipe
from modeling.sensorimotor.batches import Batches, repeated
from modeling.sensorimotor.learner import Learner
from modeling.sensorimotor.scoring import SCORES
from modeling.sensorimotor.testing import Examiner, mean_scores, outputs_of

MATCHING = [name for name, task in TASKS.items() if task.family == "matching"]
# Shorter than brisk, with about as many trials of the matching tasks.
SHORT_EPOCHS, MATCHING_SHARE = 10, 16.0
N_TRIALS, LOOK_EVERY = 64, 400


def with_family_row(rules: Tensor) -> Tensor:
    """The matching tasks' vectors gain a unit vector that is orthogonal to all the rules."""
    unused = torch.from_numpy(null_space(rules.numpy())[:, 0])
    return rules + torch.tensor([name in MATCHING for name in TASKS])[:, None] * unused


def structure_scores(plan: Plan, folder: Path) -> Iterator[pd.DataFrame]:
    """Two networks with the same first weights and trials, which differ in that row alone."""
    plan = changed(
        plan,
        training=plan.recipe.training.model_copy(update={"max_epochs": SHORT_EPOCHS}),
        shares=plan.recipe.shares | {"matching": MATCHING_SHARE},
    )
    for vectors in ("published", "with a family row"):
        learner = start_learner(plan)
        if vectors != "published":
            learner.rules = with_family_row(learner.features([*TASKS], []))
        start_stage(plan, learner, "training", folder / vectors, 0).run(plan.n_steps, vectors)
        table = Examiner(plan, learner).performance(plan.recipe.test_batches)
        kept = table["task"].isin(MATCHING) & table["condition"].isin(["trained", "zero_shot"])
        yield table[kept].assign(vectors=vectors)


def scores_when_told(plan: Plan, learner: Learner, told: str) -> list[float]:
    """Means over the trials of all the other tasks."""
    batches = Batches(plan.instructions, plan.source(), plan.seed)
    values, scores = learner.features([told], []).expand(N_TRIALS, -1), []
    for task in (name for name in TASKS if name != told):
        trials = batches.draw(repeated(task, N_TRIALS), "default", task, told).trials
        scores.append(mean_scores(trials, outputs_of(learner, values, trials)))
    return [*np.mean(scores, 0)]


def simple_scores(plan: Plan, folder: Path) -> Iterator[pd.DataFrame]:
    """A brisk network, and the same one during an epoch of the paper's way of training."""
    learner, paper = train(plan, folder, None, "brisk")[0], load_recipe("paper", "simple")
    stage = paper.training
    last_rate = stage.rate * stage.schedule(stage.min_epochs * stage.epoch_steps - 1)
    epoch = Stage(rate=last_rate, epoch_steps=stage.epoch_steps, max_epochs=1)
    plan = changed(replace(plan, recipe=paper), stride=plan.recipe.stride, training=epoch)
    learner = replace(learner, recipe=plan.recipe)
    # Every look is needed, so this epoch never resumes.
    (folder / "paper" / "training.safetensors").unlink(missing_ok=True)
    trainer = start_stage(plan, learner, "training", folder / "paper", 0)
    for n_steps in range(0, epoch.n_steps + 1, LOOK_EVERY):
        trainer.run(n_steps, "paper")
        own = Examiner(plan, learner).performance(1).query("condition == 'trained'")
        rows = [
            (told, int(told not in plan.held_out), *scores_when_told(plan, learner, told))
            for told in (plan.held_out if n_steps else TASKS)
        ]
        yield pd.DataFrame(rows, columns=["told", "told_trained", *SCORES]).assign(
            paper_steps=n_steps, accuracy_on_trained_tasks=own["accuracy"].mean()
        )


def main(
    model: str = "structure",
    holdout: int = 1,
    runs: Path = DATA / "runs" / "low-scores",
    out: Path = DATA / "results" / "instructed" / "low_scores",
) -> None:
    """Groups 1, 5, 6 and 7 each hold out a matching task."""
    tests = {"structure": structure_scores, "simple": simple_scores}
    if model not in tests:
        raise InputError(f"--model must be {' or '.join(tests)}; got {model!r}.")
    plan = brisk_plan(model, holdout, "float32")
    with one_training_thread():
        rows = pd.concat(tests[model](plan, runs / plan.name))
    add_rows(rows, {"holdout": holdout}, out / f"{model}.csv")


if __name__ == "__main__":
    run_script(main, "Stopped. The same command goes on from the last checkpoint.")
