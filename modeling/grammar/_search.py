"""The search: a whole learning curve for every learner, setting and seed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from experiments.common.errors import InputError
from experiments.common.seeding import generator
from experiments.grammars import Grammar
from modeling.grammar._datasets import draw_dataset
from modeling.grammar._entrant import Entrant
from modeling.grammar._learner import Learner, Setting, settings_of
from modeling.grammar._lesson import Array, Lesson, material_for
from modeling.grammar._scoring import decide, score_curves, score_lengths, tidy
from modeling.grammar.learners import Network
from modeling.grammar.learners.bigram import Bigram
from modeling.grammar.settings import Course, Settings
from modeling.runs.jobs import Unit

MAX_BUDGET_ERROR = 0.25
# A network's cell is given by these. Any other learner leaves them empty, and has a `setting`.
NO_CELL = dict.fromkeys(["parameters", "layers", "learning_rate"], np.nan)


def search_units(
    settings: Settings, courses: Sequence[Course], entrants: Sequence[Entrant], device: str
) -> Iterator[Unit]:
    # Seeds outermost: the pace is then even, and a seed's strings are drawn once for its cells.
    for seed, course, entrant in product(range(settings.n_seeds), courses, entrants):
        grammar, learner = course.grammar.name, entrant.learner
        if not isinstance(learner, Network):
            name = f"{grammar}_{entrant.key}_{seed}{course.tag}"
            yield Unit(
                name, partial(search_grid, settings, course, entrant, seed), f"Grammar {grammar}"
            )
            continue
        for budget, layers in product(settings.parameters, settings.layers):
            name = f"{grammar}_{learner.name}_{budget}_{layers}_{seed}{course.tag}"
            network = learner.on(device)
            yield Unit(name, partial(search_rates, settings, course, network, budget, layers, seed))


def baseline_units(settings: Settings, courses: Sequence[Course]) -> Iterator[Unit]:
    for seed, course in product(range(settings.n_seeds), courses):
        name = f"{course.grammar.name}_{seed}{course.tag}"
        yield Unit(name, partial(_baseline, settings, course, seed))


def network_setting(settings: Settings, parameters: int, layers: int, rate: float = 0) -> Setting:
    activation = settings.activation
    return {"parameters": parameters, "layers": layers, "rate": rate, "activation": activation}


def check_budgets(settings: Settings, grammar: Grammar, learner: Learner) -> None:
    if not isinstance(learner, Network):
        return
    for budget, layers in product(settings.parameters, settings.layers):
        shape = learner.shape(material_for(grammar), network_setting(settings, budget, layers))
        if abs((nearest := learner.stack.n_parameters(shape)) - budget) > MAX_BUDGET_ERROR * budget:
            raise InputError(
                f"--parameters {budget} is too few for {learner.name} with {layers} layers on "
                f"grammar {grammar.name}: the nearest network has {nearest}."
            )


def search_rates(
    settings: Settings, course: Course, network: Network, parameters: int, layers: int, seed: int
) -> dict[str, pd.DataFrame]:
    """Train one seed at every learning rate, from the same weights on the same strings."""
    rates = network.learning_rates(settings.n_learning_rates)
    cells = [network_setting(settings, parameters, layers, rate) for rate in rates]
    tested = _test(settings, course, network, cells, seed, parameters, layers)
    shape = network.shape(material_for(course.grammar), cells[0])
    cell = {"parameters": parameters, "layers": layers, "learning_rate": np.array(rates)[:, None]}
    size = {"width": shape.width, "n_parameters": network.stack.n_parameters(shape)}
    return _tables(settings, course, network, cell, size, seed, tested)


def search_grid(
    settings: Settings, course: Course, entrant: Entrant, seed: int
) -> dict[str, pd.DataFrame]:
    """The same for a learner's own grid."""
    grid = settings_of(entrant.learner)
    tested = _test(settings, course, entrant.learner, [*grid.values()], seed)
    cell = {**NO_CELL, "setting": np.array([*grid])[:, None]}
    size = {"width": np.nan, "n_parameters": np.nan}
    return _tables(settings, course, entrant.learner, cell, size, seed, tested)


def _test(
    settings: Settings,
    course: Course,
    learner: Learner,
    cells: Sequence[Setting],
    seed: int,
    *identity: int,
) -> Array:
    """Answers (n_cells, n_checkpoints, n_probes) to the seed's validation and test strings."""
    dataset, grammar = draw_dataset(settings, course, seed), course.grammar
    lesson = Lesson(material_for(grammar), dataset.training, course.checkpoints, dataset.probes)
    rng = generator(settings.seed, "weights", grammar.name, learner.name, *identity, seed)
    return decide(learner._follow(lesson, cells, [rng]).tested[0])


def _tables(
    settings: Settings,
    course: Course,
    learner: Learner,
    cell: Mapping[str, Any],
    size: Mapping[str, float],
    seed: int,
    tested: Array,
) -> dict[str, pd.DataFrame]:
    dataset = draw_dataset(settings, course, seed)
    who = {"grammar": course.grammar.name, "architecture": learner.name, **cell, "seed": seed}
    curves = score_curves(tested, dataset, course.checkpoints)
    return {
        "curves": tidy({**who, **curves, "diverged": np.isnan(tested).any(-1), **size}),
        "lengths": tidy(who | score_lengths(tested, dataset)),
    }


def _baseline(settings: Settings, course: Course, seed: int) -> dict[str, pd.DataFrame]:
    tested = _test(settings, course, Bigram(), [{}], seed)
    scores = score_curves(tested, draw_dataset(settings, course, seed), course.checkpoints)
    return {"baseline": tidy({"grammar": course.grammar.name, "seed": seed, **scores})}
