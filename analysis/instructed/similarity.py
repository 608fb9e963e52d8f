"""How alike instructions are, layer by layer."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from analysis.bayes.integration import Array
from experiments.tasks import TASKS
from experiments.tasks.structure import dichotomies

RELATIONS = ("same task", "one factor apart", "rest of the family", "other families")


def similarity_tables(
    layers: Mapping[str, Mapping[str, Array]],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Means by relation for every layer; and task by task for the first and the last two."""
    tasks = np.array([*next(iter(layers.values()))])
    rows, columns = np.triu_indices(len(tasks))
    pairs = pd.DataFrame({"task": tasks[rows], "other": tasks[columns]})
    near = {frozenset(pair) for pairs in dichotomies().values() for pair in pairs}
    relations = [
        RELATIONS[[a == b, {a, b} in near, TASKS[a].family == TASKS[b].family, True].index(True)]
        for a, b in pairs.to_numpy()
    ]
    whole = pd.concat(
        pairs.assign(layer=name, relation=relations, similarity=_cosines(layer)[rows, columns])
        for name, layer in layers.items()
    ).dropna()
    means = whole.groupby(["layer", "relation"], sort=False)["similarity"].mean().reset_index()
    shown = whole[whole["layer"].isin([*[*layers][:1], *[*layers][-2:]])]
    return means, shown[["layer", "task", "other", "similarity"]].round(3)


def _cosines(layer: Mapping[str, Array]) -> Array:
    """(n_tasks, n_tasks) mean cosines of different sentences; NaN where a task has only one.

    They are taken about the layer's mean, since a transformer's raw states all point one way.
    """
    centre = np.concatenate([*layer.values()]).mean(0)
    units = [
        (s - centre) / np.linalg.norm(s - centre, axis=1, keepdims=True).clip(min=1e-300)
        for s in layer.values()
    ]
    sums, counts = np.array([u.sum(0) for u in units]), np.array([*map(len, units)])
    totals = sums @ sums.T - np.diag([np.square(u).sum() for u in units])
    n_pairs = np.outer(counts, counts) - np.diag(counts)
    return np.asarray(totals / np.where(n_pairs, n_pairs, np.nan))
