"""Choose the settings of fine-tuning, on validation sentences of trained tasks alone.

    python benchmarks/instructed_tuning.py --model sbert --rate 1e-4

It tunes one `brisk` network with those settings, and adds its score to the table. All settings
start from the same frozen network, which is trained once. With --steps 0 that one is scored.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.instructed_parts import (
    DATA,
    add_rows,
    brisk_plan,
    changed,
    one_training_thread,
    store_network,
)
from benchmarks.instructed_wording import (
    SCORES,
    VARIED_VALIDATION,
    score_wording,
    untrained_sentences,
)
from experiments.common.cli import run_script
from modeling.language.cache import fetch
from modeling.sensorimotor import load_network
from modeling.sensorimotor._plan import Plan, train

OUT = DATA / "results" / "instructed" / "tuning" / "search.csv"
HOLDOUT = 0
FROZEN = "training.safetensors"


def tuned_plan(model: str, rate: float, steps: int, precision: str) -> Plan:
    if not steps:
        return brisk_plan(model, HOLDOUT, precision)
    plan = brisk_plan(f"{model}-tuned", HOLDOUT, precision)
    changes = {"embedding_rate": rate, "epoch_steps": steps, "max_epochs": 1}
    return changed(plan, tuning=plan.recipe.tuning.model_copy(update=changes))


def validation_scores(plan: Plan, frozen: Path, folder: Path) -> dict[str, object]:
    train(plan, frozen, plan.recipe.training.n_steps, "Frozen")
    folder.mkdir(exist_ok=True)
    shutil.copyfile(frozen / FROZEN, folder / FROZEN)
    learner, stages, _ = train(plan, folder, None, "Tuned")
    store_network(plan, learner, folder)
    sentences = untrained_sentences(VARIED_VALIDATION)
    sentences = sentences[~sentences["task"].isin(plan.held_out)]
    return {
        **score_wording(load_network(folder), sentences)[SCORES].mean(),
        "last_training_accuracy": stages[-1].log[-1][1],
        "precision": " and ".join(stages[-1].precisions),
        "tuning_core_seconds": round(sum(stage.seconds for stage in stages[1:])),
    }


def main(
    model: str = "sbert",
    rate: float = 1e-4,
    steps: int = 200,
    precision: str = "float32",
    runs: Path = DATA / "runs" / "tuning-search",
    out: Path = OUT,
) -> None:
    """--rate is the recipe's embedding_rate, at which the encoder learns."""
    rate *= bool(steps)
    plan, frozen = tuned_plan(model, rate, steps, precision), runs / model
    fetch(plan.model, plan.instructions["instruction"].tolist(), False, True)
    with one_training_thread():
        scores = validation_scores(plan, frozen, frozen / f"rate-{rate:g}_steps-{steps}")
    add_rows(pd.DataFrame([scores]), {"model": model, "rate": rate, "steps": steps}, out)


if __name__ == "__main__":
    run_script(main, "Stopped. The same command goes on from the last checkpoint.")
