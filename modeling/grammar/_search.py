"""The search: a whole learning curve for every depth, rate and seed."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from experiments.common.seeding import generator
from modeling.grammar._architectures import ARCHITECTURES, fit_budget, learning_rates
from modeling.grammar._bigram import bigram_responses
from modeling.grammar._datasets import draw_dataset
from modeling.grammar._scoring import score_curves, score_lengths, tidy
from modeling.grammar._training import stack_members, train
from modeling.grammar.settings import Course, Settings
from modeling.runs.jobs import Unit


def search_units(settings: Settings, courses: Sequence[Course], device: str) -> Iterator[Unit]:
    # Seeds outermost: the pace is then even, and a seed's strings are drawn once for its cells.
    for seed, course, architecture, parameters, layers in product(
        range(settings.n_seeds),
        courses,
        settings.architectures,
        settings.parameters,
        settings.layers,
    ):
        which = (architecture, parameters, layers, seed)
        name = "_".join(map(str, [course.grammar.name, *which]))
        yield Unit(name, partial(search_rates, settings, course, *which, device))


def baseline_units(settings: Settings, courses: Sequence[Course]) -> Iterator[Unit]:
    for seed, course in product(range(settings.n_seeds), courses):
        yield Unit(f"{course.grammar.name}_{seed}", partial(_baseline, settings, course, seed))


def search_rates(
    settings: Settings,
    course: Course,
    architecture: str,
    parameters: int,
    layers: int,
    seed: int,
    device: str,
) -> dict[str, pd.DataFrame]:
    """Train one seed at every learning rate, from the same weights on the same strings."""
    grammar, stack_class = course.grammar, ARCHITECTURES[architecture]
    shape = fit_budget(grammar, architecture, parameters, layers, settings.activation)
    rng = generator(settings.seed, "weights", grammar.name, architecture, parameters, layers, seed)
    initial = stack_class.initial_weights(shape, rng)
    dataset = draw_dataset(settings, course, seed)
    rates = learning_rates(architecture, settings.n_learning_rates)
    stacks = (
        stack_class(shape, [initial] * len(members), [rates[i] for i in members], device)
        for members in stack_members(stack_class, shape, len(rates))
    )
    tested = np.concatenate(
        [
            train(stack, dataset.training, course.checkpoints, dataset.probes).tested
            for stack in stacks
        ]
    )
    network = {
        "grammar": grammar.name,
        "architecture": architecture,
        "parameters": parameters,
        "layers": layers,
        "learning_rate": np.array(rates)[:, None],
        "seed": seed,
    }
    curves = {
        **score_curves(tested, dataset, course.checkpoints),
        "diverged": np.isnan(tested).any(-1),
        "width": shape.width,
        "n_parameters": stack_class.n_parameters(shape),
    }
    return {
        "curves": tidy(network | curves),
        "lengths": tidy(network | score_lengths(tested, dataset)),
    }


def _baseline(settings: Settings, course: Course, seed: int) -> dict[str, pd.DataFrame]:
    dataset = draw_dataset(settings, course, seed)
    tested = bigram_responses(dataset.training, course.checkpoints, dataset.probes)[None]
    scores = score_curves(tested, dataset, course.checkpoints)
    return {"baseline": tidy({"grammar": course.grammar.name, "seed": seed, **scores})}
