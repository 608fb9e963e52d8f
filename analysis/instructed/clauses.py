"""Do tasks with a conditional clause generalise worse than plain imperatives?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from analysis.bayes import BayesTTest, bayes_ttest
from analysis.bayes.inputs import sample
from analysis.bayes.integration import Array
from analysis.bayes.wording import signed
from analysis.instructed.contrasts import MIN_GROUPS, Welch, require_seeds, welch
from experiments.common.errors import InputError
from experiments.common.seeding import generator
from experiments.tasks import TASKS
from experiments.tasks.table import find_task

# Half of a conditional task's trials call for no response.
WITHHOLDING = 0.5
N_RESAMPLES, N_SHUFFLES = 9_999, 50


@dataclass(frozen=True, repr=False, eq=False)
class ClauseTest:
    """Mean scores of the two kinds of task, and a two-sided permutation test of their `difference`.

    Attributes
    ----------
    null : the difference under other divisions of the tasks; all of them, if there are few
    """

    conditional: float
    imperative: float
    difference: float
    p: float
    n_conditional: int
    n_imperative: int
    null: Array

    def __repr__(self) -> str:
        return (
            f"Conditional {self.conditional:.3f} ({self.n_conditional} tasks), imperative "
            f"{self.imperative:.3f} ({self.n_imperative}): "
            f"difference {signed(self.difference, 3)}, p = {self.p:.3g} "
            f"from {len(self.null):,} permutations of the tasks."
        )


def clause_test(scores: "Mapping[str, float] | pd.Series[float]", *, seed: int = 0) -> ClauseTest:
    """Test conditional minus imperative scores. Tasks are the sample, not seeds.

    Parameters
    ----------
    scores : by the task's name. Where a Series has a task several times, once for each seed,
        those values are averaged.

    Raises
    ------
    InputError
        For an unknown task, a missing score, or under two tasks of either kind.

    Examples
    --------
    >>> clause_test({"Go": 0.9, "DM": 1.0, "AntiGo": 0.95, "DMS": 0.5, "Dur1": 0.6, "COMP1": 0.7}).p
    0.1
    """
    series = pd.Series(scores)
    names = [find_task(str(name)).name for name in series.index]
    means = pd.Series(sample("scores", series, 1), names).groupby(level=0).mean()
    conditional = _conditional(means.index)
    groups = means[conditional].to_numpy(), means[~conditional].to_numpy()
    test = stats.permutation_test(
        groups,
        lambda first, second, axis: first.mean(axis) - second.mean(axis),
        n_resamples=N_RESAMPLES,
        rng=generator(seed, "clauses"),
    )
    return ClauseTest(
        float(groups[0].mean()),
        float(groups[1].mean()),
        float(test.statistic),
        float(test.pvalue),
        len(groups[0]),
        len(groups[1]),
        test.null_distribution,
    )


def clauses_over_groups(scores: "pd.Series[float]") -> BayesTTest:
    """Test the hold-out groups' conditional minus imperative means, from scores by (group, task).

    A group's tasks share networks, and a network may be poor at all its conditional ones.
    """
    conditional = _conditional(scores.index.get_level_values(1))
    first, second = (scores[own].groupby(level=0).mean() for own in (conditional, ~conditional))
    if len(differences := (first - second).dropna()) < MIN_GROUPS:
        raise InputError(f"That needs {MIN_GROUPS} hold-out groups with both kinds of task.")
    return bayes_ttest(differences)


def clause_effects(by_seed: pd.DataFrame) -> Array:
    """Each seed's conditional minus imperative score, from scores (task, seed)."""
    return _difference(by_seed.to_numpy(), _conditional(by_seed.index))


def papers_clause_test(by_seed: pd.DataFrame, seed: int) -> Welch:
    """Welch's test of the seeds' differences against those under 50 shuffles of the tasks each.

    Seeds share each task's difficulty, so it rejects a true null far too often.
    """
    require_seeds(by_seed)
    conditional, rng = _conditional(by_seed.index), generator(seed, "shuffles")
    shuffled = [
        _difference(scores, rng.permutation(conditional))
        for scores in by_seed.to_numpy().T
        for _ in range(N_SHUFFLES)
    ]
    return welch(clause_effects(by_seed), np.array(shuffled))


def _difference(scores: Array, conditional: Array) -> Array:
    return np.asarray(scores[conditional].mean(0) - scores[~conditional].mean(0))


def _conditional(tasks: "pd.Index[str]") -> Array:
    flags = np.array([TASKS[task].conditional for task in tasks], bool)
    if min(flags.sum(), (~flags).sum()) < 2:
        raise InputError(
            "The test needs two conditional and two imperative tasks; there are "
            f"{flags.sum()} and {(~flags).sum()}."
        )
    return flags
