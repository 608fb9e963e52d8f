"""The control for fine-tuning: the same further steps, with an encoder that does not learn.

    python benchmarks/instructed_tuning_control.py --model sbert --holdout 0

It trains a frozen network, and scores it before and after those steps.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.instructed_parts import (
    DATA,
    add_rows,
    brisk_plan,
    one_training_thread,
    store_network,
)
from benchmarks.instructed_wording import SCORES, TEST, score_wording, untrained_sentences
from experiments.common.cli import run_script
from modeling.language.cache import fetch
from modeling.sensorimotor import load_network
from modeling.sensorimotor._plan import Plan, start_learner, start_stage, train
from modeling.sensorimotor._recipe import Stage, load_recipe
from modeling.sensorimotor._training import Trainer
from modeling.sensorimotor.learner import Learner
from modeling.sensorimotor.testing import Examiner

STUDY = DATA / "results" / "instructed" / "tuning"


def train_control(plan: Plan, tuning: Stage, folder: Path) -> Learner:
    """It gets the tuned twin's trials and sentences, but no dropout in the encoder."""
    learner = start_learner(plan)
    first = start_stage(plan, learner, "training", folder, 0)
    reached = first.run(plan.n_steps, "Frozen").best
    identity = plan.holdout, "tuning"
    further = Trainer(learner, plan.taught, first.batches, tuning, identity, folder, reached)
    further.means = None  # A tuned network reads each sentence as it is.
    further.run(tuning.n_steps, "Control")
    assert plan.recipe.projection and learner.network.projection is not None
    learner.network.projection.mul_(plan.recipe.projection.final_gain)
    return learner


def control_scores(plan: Plan, learner: Learner, folder: Path) -> pd.DataFrame:
    tests = Examiner(plan, learner).performance(plan.recipe.test_batches)
    store_network(plan, learner, folder)
    styles = score_wording(load_network(folder), untrained_sentences(TEST)).query("trained == 1")
    rows = pd.concat([tests, styles.assign(condition=TEST)])
    return rows.groupby("condition", as_index=False)[SCORES].mean()


def main(
    model: str = "sbert",
    holdout: int = 0,
    seed: int = 0,
    runs: Path = DATA / "runs" / "tuning-control",
    out: Path = STUDY / "control.csv",
) -> None:
    """--model is sbert or gpt."""
    plan = replace(brisk_plan(model, holdout, "float32"), seed=seed)
    tuning = load_recipe(STUDY / "brisk-tuning.toml", f"{model}-tuned").tuning
    folder = runs / plan.name
    fetch(plan.model, plan.instructions["instruction"].tolist(), False, True)
    with one_training_thread():
        before = control_scores(plan, train(plan, folder, None, "Frozen")[0], folder)
        after = control_scores(plan, train_control(plan, tuning, folder), folder)
    rows = pd.concat([before.assign(steps=0), after.assign(steps=tuning.n_steps)])
    add_rows(rows[["steps", *before]], {"model": model, "holdout": holdout, "seed": seed}, out)


if __name__ == "__main__":
    run_script(main, "Stopped. The same command goes on from the last checkpoint.")
