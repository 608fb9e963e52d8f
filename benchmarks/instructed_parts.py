"""What the experiments on single instructed networks share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from experiments.common.tables import write_table
from modeling.runs.devices import one_fast_thread, resolve_compute
from modeling.sensorimotor._plan import Plan
from modeling.sensorimotor.learner import Learner, save_learner
from modeling.sensorimotor.study import plan_study

DATA = Path(__file__).resolve().parents[1] / "data"


def brisk_plan(model: str, holdout: int, precision: str) -> Plan:
    """With seed 0, on one core."""
    compute = resolve_compute("cpu", 1)
    study = plan_study(
        [model], [holdout], range(1), "brisk", None, False, False, compute, precision
    )
    return study.plans[0]


def changed(plan: Plan, **settings: object) -> Plan:
    """The plan, with other settings in its recipe."""
    return replace(plan, recipe=plan.recipe.model_copy(update=settings))


@contextmanager
def one_training_thread() -> Iterator[None]:
    """`one_fast_thread`, but with the gradients that it turns off."""
    with one_fast_thread(), torch.inference_mode(False), torch.enable_grad():
        yield


def store_network(plan: Plan, learner: Learner, folder: Path) -> None:
    """A network whose training has ended, for `load_network`."""
    trained = plan.taught["task"].unique().tolist()
    facts = {"holdout": plan.holdout, "seed": plan.seed, "complete": True, "trained_tasks": trained}
    save_learner(learner, folder, facts)


def add_rows(rows: pd.DataFrame, settings: Mapping[str, object], path: Path) -> None:
    """Print them, and put them in the table in place of any with the same settings."""
    table = rows.assign(**settings)[[*settings, *rows.columns]]
    print(table.to_string(index=False))
    if path.exists():
        earlier = pd.read_csv(path)
        same = (earlier[[*settings]] == pd.Series(settings)).all(axis=1)
        table = pd.concat([earlier[~same], table])
    write_table(table.sort_values([*settings], kind="stable"), path)
