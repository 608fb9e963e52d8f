"""Networks that get one participant's strings, in that participant's order."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from experiments.common.seeding import generator
from experiments.grammars.sampling import Stimulus
from experiments.sessions.cohort import Cohort
from modeling.grammar._architectures import ARCHITECTURES, fit_budget
from modeling.grammar._scoring import credit
from modeling.grammar._training import stack_members, train
from modeling.grammar.settings import Course, Settings
from modeling.runs.jobs import Unit

_CELL = ["architecture", "parameters", "layers", "learning_rate"]
_SESSION = ["participant", "grammar", "block", "trial", "position", "string", "grammatical"]


def yoked_units(
    settings: Settings,
    courses: Sequence[Course],
    cohorts: Sequence[Cohort],
    chosen: pd.DataFrame,
    device: str,
) -> Iterator[Unit]:
    """A unit for each participant and each of their grammar's `chosen` cells."""
    for cohort in cohorts:
        course = next(course for course in courses if course.grammar == cohort.grammar)
        cells = chosen.loc[chosen["grammar"] == cohort.grammar.name, _CELL].to_dict("records")
        # Ids are the user's text, so a number stands for them in file names.
        for number, (_, session) in enumerate(cohort.trials.groupby("participant")):
            for cell in cells:
                name = "_".join(map(str, [cohort.grammar.name, *cell.values(), number]))
                yield Unit(name, partial(yoke, settings, course, session, cell, device))


def yoke(
    settings: Settings, course: Course, session: pd.DataFrame, cell: dict[Any, Any], device: str
) -> dict[str, pd.DataFrame]:
    """One row a trial: how the cell's networks, one for each seed, answered before learning."""
    architecture, parameters, layers, rate = (cell[key] for key in _CELL)
    stack_class = ARCHITECTURES[architecture]
    shape = fit_budget(course.grammar, architecture, parameters, layers, settings.activation)
    identity = (
        course.grammar.name,
        architecture,
        parameters,
        layers,
        session["participant"].iloc[0],
    )
    trials = [
        Stimulus(*pair) for pair in zip(session["string"], session["grammatical"], strict=True)
    ]
    checkpoints = [*(count for count in course.checkpoints if count < len(trials)), len(trials)]
    answers = []
    for seeds in stack_members(stack_class, shape, settings.n_seeds):
        rngs = (generator(settings.seed, "yoked weights", *identity, seed) for seed in seeds)
        initial = [stack_class.initial_weights(shape, rng) for rng in rngs]
        stack = stack_class(shape, initial, [rate] * len(seeds), device)
        answers.append(train(stack, trials, checkpoints, probes=[]).online)
    responses = np.concatenate(answers)
    table = session[_SESSION].assign(
        participant_response=session["response"],
        **cell,
        p_grammatical=np.nan_to_num(responses, nan=0.5).mean(0),
        accuracy=credit(responses, session["grammatical"].to_numpy()).mean(0),
        n_networks=len(responses),
        n_diverged=np.isnan(responses).sum(0),
        simulated=session["simulated"],
    )
    return {"yoked": table}
