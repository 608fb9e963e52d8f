"""The paper's calibration: confidence tasks call for a response where a network is right."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from experiments.common.errors import InputError
from modeling.sensorimotor._confidence import CONTRAST, NOISE, ConfidenceCells
from modeling.sensorimotor._plan import Plan
from modeling.sensorimotor.learner import Learner
from modeling.sensorimotor.testing import mean_scores, outputs_of
from modeling.sensorimotor.trials import TrialSource

# Each confidence task, and the task whose rule the network is given on its trials.
MEASURED_WITH = {"ConDM": "DM", "ConAntiDM": "AntiDM"}
N_TRIALS = 100
RESPOND_ABOVE, REPRESS_BELOW = 0.95, 0.75


def measure_cells(plan: Plan, learner: Learner) -> pd.DataFrame:
    """The accuracy in each cell, of a rule network that has not met the confidence tasks."""
    rows = []
    for cell in range(len(NOISE)):
        only = ConfidenceCells([[cell]] * 2, [[cell]] * 2)
        source = TrialSource(plan.recipe.stride, only, plan.device)
        for task, rule in MEASURED_WITH.items():
            trials = source.draw(
                source.ids([task] * N_TRIALS), source.generator(plan.seed, "calibration", cell)
            )
            trials = replace(trials, respond=torch.ones_like(trials.respond))
            values = learner.network.embed(learner.features([rule] * N_TRIALS, []))
            accuracy = mean_scores(trials, outputs_of(learner, values, trials))[0]
            rows.append((task, cell, NOISE[cell], CONTRAST[cell], accuracy))
    return pd.DataFrame(rows, columns=["task", "cell", "noise", "contrast", "accuracy"])


def calibrated_cells(table: pd.DataFrame) -> ConfidenceCells:
    respond, repress = [], []
    for task in MEASURED_WITH:
        rows = table[table["task"] == task]
        accuracy = np.round(rows["accuracy"], 6)
        respond.append(rows["cell"][accuracy > RESPOND_ABOVE].tolist())
        repress.append(rows["cell"][accuracy < REPRESS_BELOW].tolist())
        if not (respond[-1] and repress[-1]):
            raise InputError(
                f"Calibration failed: for {task}, {len(respond[-1])} cells are above "
                f"{RESPOND_ABOVE:.0%} and {len(repress[-1])} below {REPRESS_BELOW:.0%}. It takes a "
                "fully trained network; or leave out --calibrate."
            )
    return ConfidenceCells(respond, repress)
