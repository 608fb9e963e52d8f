"""Choose the settings of fine-tuning, on validation sentences of trained tasks alone.

    python benchmarks/instructed_tuning.py --model sbert --rate 1e-4

It tunes one `brisk` network with those settings, and adds its score to the table. All settings
start from the same frozen network, which is trained once. With --steps 0 that one is scored.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.instructed_wording import (
    SCORES,
    VARIED_VALIDATION,
    score_wording,
    untrained_sentences,
)
from experiments.common.cli import run_script
from experiments.common.tables import write_table
from modeling.language.cache import fetch
from modeling.runs.devices import one_fast_thread, resolve_compute
from modeling.sensorimotor._plan import Plan, train
from modeling.sensorimotor.learner import save_learner
from modeling.sensorimotor.study import plan_study

DATA = Path(__file__).resolve().parents[1] / "data"
OUT = DATA / "results" / "instructed" / "tuning" / "search.csv"
HOLDOUT, SEED = "0", 0
SETTINGS = ["model", "rate", "steps"]
FROZEN = "training.safetensors"


def tuned_plan(model: str, rate: float, steps: int, precision: str) -> Plan:
    name, compute = model + "-tuned" * bool(steps), resolve_compute("cpu", 1)
    (plan,) = plan_study(
        [name], [HOLDOUT], range(SEED, SEED + 1), "brisk", None, False, False, compute, precision
    ).plans
    changes = {"embedding_rate": rate, "epoch_steps": steps, "max_epochs": 1}
    tuning = plan.recipe.tuning.model_copy(update=changes if steps else {})
    return replace(plan, recipe=plan.recipe.model_copy(update={"tuning": tuning}))


@torch.inference_mode(False)
@torch.enable_grad()
def validation_scores(plan: Plan, frozen: Path, folder: Path) -> dict[str, object]:
    train(plan, frozen, plan.recipe.training.n_steps, "Frozen")
    folder.mkdir(exist_ok=True)
    shutil.copyfile(frozen / FROZEN, folder / FROZEN)
    learner, stages, complete = train(plan, folder, None, "Tuned")
    trained = plan.taught["task"].unique().tolist()
    facts = {"holdout": HOLDOUT, "seed": SEED, "complete": complete, "trained_tasks": trained}
    save_learner(learner, folder, facts)
    sentences = untrained_sentences(VARIED_VALIDATION).query("task in @trained")
    return {
        **score_wording(folder, sentences)[SCORES].mean(),
        "last_training_accuracy": stages[-1].log[-1][1],
        "precision": " and ".join(stages[-1].precisions),
        "tuning_core_seconds": round(sum(stage.seconds for stage in stages[1:])),
    }


def main(
    model: str = "sbert",
    rate: float = 1e-4,
    steps: int = 200,
    precision: str = "auto",
    runs: Path = DATA / "runs" / "tuning-search",
    out: Path = OUT,
) -> None:
    """--rate is the recipe's embedding_rate, at which the encoder learns."""
    rate *= bool(steps)
    plan, frozen = tuned_plan(model, rate, steps, precision), runs / model
    fetch(plan.model, plan.instructions["instruction"].tolist(), False, True)
    with one_fast_thread():
        scores = validation_scores(plan, frozen, frozen / f"rate-{rate:g}_steps-{steps}")
    row = pd.DataFrame([{"model": model, "rate": rate, "steps": steps, **scores}])
    table = pd.concat([pd.read_csv(out), row]) if out.exists() else row
    write_table(table.drop_duplicates(SETTINGS, keep="last").sort_values(SETTINGS), out)
    print(row.to_string(index=False))


if __name__ == "__main__":
    run_script(main, "Stopped. The same command goes on from the last checkpoint.")
