"""From responses to accuracy: overall, on seen and novel strings, and by length."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from experiments.grammars.sampling import Stimulus
from modeling.grammar._datasets import Dataset
from modeling.grammar._lesson import Array


def decide(p_grammatical: Array) -> Array:
    """1 for "grammatical" and 0 for "wrong". A diverged learner's NaN stays."""
    return np.where(np.isnan(p_grammatical), np.nan, p_grammatical > 0.5)


def credit(responses: Array, grammatical: Array) -> Array:
    """1 for a right answer, 0 for a wrong one, and chance for a diverged network's."""
    return np.where(np.isnan(responses), 0.5, responses == grammatical)


def score_curves(tested: Array, dataset: Dataset, checkpoints: Sequence[int]) -> dict[str, Array]:
    """Columns that broadcast to (n_learners, n_checkpoints).

    `tested` (n_learners, n_checkpoints, n_probes) holds the responses to `dataset.probes`.
    """
    correct = _correct(tested, dataset, dataset.test)
    grammatical = np.array([stimulus.grammatical for stimulus in dataset.test])
    first_trial: dict[str, float] = {}
    for trial, stimulus in enumerate(dataset.training, start=1):
        first_trial.setdefault(stimulus.string, trial)
    first_seen = np.array([first_trial.get(stimulus.string, np.inf) for stimulus in dataset.test])
    seen = first_seen <= np.array(checkpoints)[:, None]
    columns = {
        "trials": np.array(checkpoints),
        "validation_accuracy": _correct(tested, dataset, dataset.validation).mean(-1),
        "accuracy": correct.mean(-1),
    }
    for name, among in (("seen", seen), ("novel", ~seen)):
        columns[f"n_{name}"] = among.sum(-1)
        columns[f"{name}_accuracy"] = _mean(correct, among)
        # Seen strings are mostly grammatical and novel ones mostly wrong, so a mere bias
        # would look like memory. The mean of the two classes' accuracies is free of that.
        by_class = _mean(correct, among & grammatical), _mean(correct, among & ~grammatical)
        columns[f"{name}_balanced_accuracy"] = (by_class[0] + by_class[1]) / 2
    return columns


def score_lengths(tested: Array, dataset: Dataset) -> dict[str, Array]:
    """Columns that broadcast to (n_learners, n_lengths)."""
    correct = _correct(tested, dataset, dataset.test)
    lengths = np.array([len(stimulus.string) for stimulus in dataset.test])
    among = lengths == np.unique(lengths)[:, None]
    return {
        "length": np.unique(lengths),
        "n_strings": among.sum(-1),
        "accuracy": _mean(correct[:, -1:], among),
        "curve_accuracy": _mean(correct.mean(1, keepdims=True), among),
    }


def tidy(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Broadcast constants and arrays against each other into one row for each element."""
    arrays = np.broadcast_arrays(*map(np.asarray, columns.values()))
    return pd.DataFrame({name: array.ravel() for name, array in zip(columns, arrays, strict=True)})


def _correct(tested: Array, dataset: Dataset, stimuli: list[Stimulus]) -> Array:
    index = {string: i for i, string in enumerate(dataset.probes)}
    responses = tested[..., [index[stimulus.string] for stimulus in stimuli]]
    return credit(responses, np.array([stimulus.grammatical for stimulus in stimuli]))


def _mean(correct: Array, among: Array) -> Array:
    """The mean over the chosen strings of the last axis; NaN if there are none."""
    with np.errstate(invalid="ignore"):
        return np.asarray((correct * among).sum(-1) / among.sum(-1))
