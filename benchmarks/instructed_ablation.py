"""Which of `brisk`'s changes costs `sbert` its accuracy on new tasks.

    python benchmarks/instructed_ablation.py --recipe brisk --sentences framed --holdout 0
    python benchmarks/instructed_ablation.py --recipe quick --sentences framed --project --holdout 0

Each command trains one network, and adds its rows to the table.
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
    changed,
    one_training_thread,
    store_network,
)
from benchmarks.instructed_wording import SCORES, study_wording
from experiments.common.cli import run_script
from experiments.common.errors import InputError
from experiments.tasks import read_instructions
from experiments.tasks.instructions import FRAMED, OURS
from modeling.language.cache import fetch
from modeling.sensorimotor._plan import Plan, train
from modeling.sensorimotor._recipe import load_recipe
from modeling.sensorimotor.testing import Examiner


def ablated(brisk: Plan, recipe: str, sentences: str, project: bool) -> Plan:
    """`project` adds all of brisk's [projection] settings, so the wording starts easy too."""
    if sentences not in OURS:
        raise InputError(f"--sentences must be {' or '.join(OURS)}; got {sentences!r}.")
    own, table = load_recipe(recipe, brisk.model.kind), read_instructions(OURS[sentences])
    return changed(
        replace(brisk, recipe=own, instructions=table),
        sentences=sentences,
        projection=brisk.recipe.projection if project else own.projection,
    )


def scores_of(plan: Plan, folder: Path) -> pd.DataFrame:
    """The usual tests on the network's own sentences, then those that all networks share."""
    fetch(plan.model, plan.instructions["instruction"].tolist(), False, True)
    learner = train(plan, folder, None, folder.name)[0]
    tests = Examiner(plan, learner).performance(plan.recipe.test_batches)
    store_network(plan, learner, folder)
    shared = study_wording(folder)
    shared["condition"] = shared["set"] + shared["trained"].map({1: ", trained", 0: ", held out"})
    return pd.concat([tests, shared]).groupby("condition", as_index=False)[SCORES].mean()


def main(
    recipe: str = "brisk",
    sentences: str = FRAMED,
    project: bool = False,
    holdout: int = 0,
    runs: Path = DATA / "runs" / "ablation",
    out: Path = DATA / "results" / "instructed" / "low_scores" / "sbert.csv",
) -> None:
    """With seed 0, in float32."""
    plan = ablated(brisk_plan("sbert", holdout, "float32"), recipe, sentences, project)
    recipe, projected = plan.recipe.name, int(plan.recipe.projection is not None)
    folder = runs / f"{plan.name}_{recipe}_{sentences}{'_projected' * projected}"
    with one_training_thread():
        rows = scores_of(plan, folder)
    settings = {"recipe": recipe, "sentences": sentences, "projected": projected}
    add_rows(rows, settings | {"holdout": holdout}, out)


if __name__ == "__main__":
    run_script(main, "Stopped. The same command goes on from the last checkpoint.")
