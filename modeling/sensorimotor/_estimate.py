"""The cost of a network, from a few timed steps."""

from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from experiments.tasks import TASKS
from modeling.language.models import find_model
from modeling.runs.devices import one_fast_thread
from modeling.runs.estimate import seconds_of
from modeling.sensorimotor._plan import Plan, start_learner, start_stage
from modeling.sensorimotor.testing import HOLDOUT_BATCH, N_REPEATS, TEST_BATCH

_N_TIMED, _N_TASKS = 5, 5


def step_seconds(plan: Plan, device: str) -> dict[str, float]:
    """For each stage. A frozen encoder adds nothing to a step, so it is not even fetched."""
    learns = plan.model.tuned or plan.model.blank
    model = plan.model if learns or not plan.model.has_encoder else find_model("structure")
    few = plan.taught[plan.taught["task"].isin(plan.taught["task"].unique()[-_N_TASKS:])]
    plan, found = replace(plan, model=model, instructions=few, device=device), {}
    with (
        one_fast_thread(),
        torch.inference_mode(False),
        torch.enable_grad(),
        TemporaryDirectory() as folder,
    ):
        learner = start_learner(plan)
        for name, _, _ in plan.stages():
            trainer = start_stage(plan, learner, name, Path(folder), 0)
            found[name] = median(seconds_of(trainer.step) for _ in range(_N_TIMED))
    return found


def network_seconds(
    plan: Plan, step: dict[str, float], max_steps: int | None
) -> tuple[float, float]:
    """Training and tests, if the criterion is met at once, and if it never is."""
    recipe, n_held = plan.recipe, len(plan.held_out)
    curve = HOLDOUT_BATCH * N_REPEATS if recipe.full_curves else recipe.batch_size
    tested = (
        3 * n_held * HOLDOUT_BATCH + 3 * (len(TASKS) - n_held) * TEST_BATCH
    ) * recipe.test_batches
    # A trial without learning costs a third.
    tests = (
        (n_held * recipe.curve_batches * curve + tested / 3) / recipe.batch_size * step["training"]
    )

    def total(soonest: bool) -> float:
        left, seconds = max_steps or plan.n_steps, 0.0
        for name, stage, n_steps in plan.stages():
            if soonest and stage.criterion:
                n_steps = min(n_steps, stage.min_epochs * stage.epoch_steps)
            seconds += min(n_steps, left) * step[name]
            left -= n_steps
            if left < 0:
                return seconds
        return seconds + tests

    return total(True), total(False)
